"""Short cuts for YAML with very long lists, on which ruamel.yaml takes 0.1 ms a value."""

import re
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.cyaml import CParser
from yaml.resolver import Resolver

_WORD = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)\Z)[A-Za-z][\w/]*", re.ASCII)
_NEEDS_ONLY_QUOTES = re.compile(r"(?![A-Za-z_/][\w/]*\Z)[ !#-\[\]-~]*", re.ASCII)


class _Composer(Composer, CParser, Resolver):
    """libyaml's events. Its own composer would overflow the stack on deep nesting."""

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        Resolver.__init__(self)


def composed(text: str) -> Any:
    """The document's root node, or None at any fault, which ruamel.yaml words better."""
    try:
        return _Composer(text).get_single_node()
    except (yaml.YAMLError, UnicodeError):
        return None


def spelled(value: object) -> str | None:
    """An item of a list in brackets, as `to_yaml` writes it, if that is evident."""
    if isinstance(value, bytes) and value.isascii():
        value = value.decode()
    if type(value) is int or (isinstance(value, str) and _WORD.fullmatch(value)):
        return str(value)
    return f'"{value}"' if isinstance(value, str) and _NEEDS_ONLY_QUOTES.fullmatch(value) else None
