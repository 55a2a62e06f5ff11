"""A schema as YAML text, both ways.

Scalars are read as the text that was typed, and the model gives them the type that their place
calls for. So `NO` stays a country code, `1.10` stays a version, and `"5"` can be a count.
"""

import base64
import io
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.emitter import RoundTripEmitter
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from seqbeam.schemas import long_lists
from seqbeam.schemas.errors import Location, SchemaError, printable
from seqbeam.schemas.model import MAX_SCHEMA_VALUES, Feature, Schema

_TAG = "tag:yaml.org,2002:"
_LONG_TEXT, _LONG_LIST = 50_000, 1_000
_SECTIONS = ("context", "sequence")
_NO_BREAK_SPACE = "YAML does not take a no-break space (U+00A0) for a space. Type a plain one."
_NO_CHARACTER = "an escape stands for no character. Type the character itself, or use !!binary."


def from_yaml(text: str, source: str = "<schema>") -> Schema:
    """The schema in `text`. Errors name `source` and the line."""
    document = YamlDocument(source)
    fields = document.read(text, ())
    if not isinstance(fields, dict):
        raise SchemaError("expected `context:` or `sequence:`, with features below.", (), source)
    try:
        return Schema(**fields)
    except SchemaError as error:
        raise document.error(error.problem, error.location) from None


def settings_from_yaml(text: str, location: Location) -> dict[str, Any]:
    """The keys and values in `text`, read as they would be at that place of a schema."""
    try:
        settings = YamlDocument("").read(text, location)
    except SchemaError:
        settings = None
    if not isinstance(settings, dict):
        problem = f"expected settings, as in {{type: int64}}, found {text!r:.60}. Remove them."
        raise SchemaError(problem, location)
    return settings


def _syntax_error(error: MarkedYAMLError, text: str, source: str) -> SchemaError:
    mark = error.problem_mark or error.context_mark
    if text[mark.index : mark.index + 1] == "\t":
        problem = "YAML does not allow a tab here. Use spaces."
    elif (pasted := text.rfind("\xa0", 0, mark.index)) >= 0 and text.count(
        "\n", pasted, mark.index
    ) < 2:
        line = text.count("\n", 0, pasted) + 1
        return SchemaError(_NO_BREAK_SPACE, (), f"{source}:{line}")
    else:
        opened = error.context_mark or mark
        problem = (
            f"not valid YAML: {error.problem}. Check the indentation, quotes and brackets from "
            f"line {opened.line + 1} on."
        )
    return SchemaError(problem, (), f"{source}:{mark.line + 1}")


class YamlDocument:
    """Turns YAML nodes into dicts, lists and text, and remembers the line of each."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._lines: dict[Location, int] = {(): 1}
        self._nodes_left = MAX_SCHEMA_VALUES

    def error(self, problem: str, location: Location) -> SchemaError:
        known = location
        while known not in self._lines:
            known = known[:-1]
        return SchemaError(problem, location, f"{self._source}:{self._lines[known]}")

    def read(self, text: str, location: Location) -> Any:
        source = self._source
        yaml = YAML(typ="safe", pure=True)
        yaml.composer.warn_double_anchors = False
        try:
            root = long_lists.composed(text) if len(text) > _LONG_TEXT else None
            return self.plain(root or yaml.compose(text), location)
        except MarkedYAMLError as error:
            raise _syntax_error(error, text, source) from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            problem = f"the character {chr(error.character)!r} is no YAML text. Save it as UTF-8."
            raise SchemaError(problem, (), f"{source}:{line}") from None
        except RecursionError:
            raise SchemaError("nested too deeply, or an alias holds itself.", (), source) from None
        except AssertionError:  # How ruamel.yaml refuses a version.
            raise SchemaError("unknown YAML version. Remove the %YAML line.", (), source) from None
        except SchemaError:
            raise
        except (OverflowError, ValueError):
            raise SchemaError(_NO_CHARACTER, (), source) from None

    def plain(self, node: Any, location: Location) -> Any:
        self._nodes_left -= 1
        if self._nodes_left < 0:
            raise self.error(
                f"more than {MAX_SCHEMA_VALUES:,} values. Shorten the schema.", location[:3]
            )
        if node is None:
            return None
        if node.id == "mapping":
            return self._mapping(node, location)
        if node.id == "sequence":
            if len(location) == 1:
                for index, item in enumerate(node.value):
                    self._lines[*location, index] = item.start_mark.line + 1
            return [self.plain(item, (*location, index)) for index, item in enumerate(node.value)]
        return self._scalar(node, location)

    def holds_names(self, location: Location) -> bool:
        """Whether the keys there are the user's own names, whose letter case counts."""
        return len(location) == 1

    def _mapping(self, node: Any, location: Location) -> dict[str, Any]:
        holds_names = self.holds_names(location)
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if key_node.tag == _TAG + "merge":
                is_list = value_node.id == "sequence"
                for inherited in value_node.value if is_list else [value_node]:
                    if inherited.id != "mapping":
                        raise self.error("`<<` takes the alias of a mapping.", location)
                    merged = self.plain(inherited, location) | merged
                continue
            if key_node.id != "scalar":
                raise self.error("a key must be a name. Put it in quotes.", location)
            key = self._text(key_node, location)
            key = key if holds_names else key.lower()
            place = (*location, key)
            first_line = self._lines.get(place)
            self._lines[place] = key_node.start_mark.line + 1
            if key in own:
                raise self.error(f"already given on line {first_line}. Remove one.", place)
            own[key] = self.plain(value_node, place)
        fields = merged | own
        return fields if location else {k: v for k, v in fields.items() if v is not None}

    def _text(self, node: Any, location: Location) -> str:
        self._nodes_left -= len(node.value) // 64  # An alias can repeat a long text, too.
        if not node.style and node.value != node.value.strip("\xa0"):
            line = node.start_mark.line + 1
            raise SchemaError(_NO_BREAK_SPACE, location, f"{self._source}:{line}")
        try:  # JSON writers escape some characters as two halves.
            return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self.error(_NO_CHARACTER, location) from None

    def _scalar(self, node: Any, location: Location) -> str | bytes | None:
        text = self._text(node, location)
        if node.tag == _TAG + "binary":
            try:
                return base64.b64decode("".join(text.split()), validate=True)
            except ValueError:
                raise self.error("!!binary needs base64 text.", location) from None
        setting = location[2] if len(location) > 2 and location[0] in _SECTIONS else None
        if setting == "shape" and text.lower() in ("null", "none", "~", "-1"):
            return None
        if node.tag != _TAG + "null" or (location[:1] == ("aligned",) and text):
            return text
        if not text and (setting in Feature.model_fields or location == ("unknown_features",)):
            raise self.error("has no value. Give one, or remove the key.", location)
        if setting in ("default", "values"):
            raise self.error(
                "null is no value. Write `required: false` to allow a gap, or put the word in "
                "quotes if it is text.",
                location[:3],
            )
        return None


def to_yaml(schema: Schema, comments: Mapping[str, str] | None = None, header: str = "") -> str:
    """YAML with a line for each feature. `comments` are keyed by column name."""
    document = CommentedMap()
    for column in schema.columns:
        section = document.setdefault(column.section, CommentedMap())
        section[_scalar(column.key)] = _flow(_changed(column.feature))
    if schema.aligned:
        document["aligned"] = [_group(group) for group in schema.aligned]
    if schema.unknown_features != "report":
        document["unknown_features"] = schema.unknown_features
    for column in schema.columns:
        if comment := (comments or {}).get(column.name):
            document[column.section].yaml_set_comment_before_after_key(
                column.key, before=printable(comment), indent=2
            )
    preamble = "".join(f"# {printable(line)}".rstrip() + "\n" for line in header.splitlines())
    return preamble + _dump(document)


def settings_to_yaml(settings: dict[str, Any]) -> str:
    return _dump(_flow(settings)).strip()


def _dump(document: CommentedMap) -> str:
    yaml, stream = YAML(), io.StringIO()
    yaml.Emitter = _Emitter
    yaml.width = 2**30
    yaml.indent(sequence=4, offset=2)
    yaml.representer.ignore_aliases = lambda _: True
    yaml.representer.add_representer(
        type(None), lambda representer, _: representer.represent_scalar(_TAG + "null", "null")
    )
    yaml.representer.add_representer(
        _Run, lambda representer, run: representer.represent_scalar(_TAG + "str", run)
    )
    yaml.dump(document, stream)
    return stream.getvalue()


class _Run(str):
    """Items of a list that are spelled already, with their commas."""


class _Emitter(RoundTripEmitter):
    def expect_node(self, *arguments: Any, **keywords: Any) -> None:
        if isinstance(run := getattr(self.event, "value", None), _Run):
            self.write_indicator(run, need_whitespace=True)
            self.state = self.states.pop()
        else:
            super().expect_node(*arguments, **keywords)


def _group(keys: tuple[str, ...]) -> Any:
    """In brackets if that fits a line, and else a name to a line."""
    return _flow(keys) if len(", ".join(keys)) <= 90 else [_scalar(key) for key in keys]


def _changed(feature: Feature) -> dict[str, Any]:
    return {key: value for key, value in feature if value != Feature.model_fields[key].default}


def _flow(value: Any) -> Any:
    items: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        items = CommentedMap((key, _flow(item)) for key, item in value.items())
    elif isinstance(value, tuple) and len(value) > _LONG_LIST:
        items = CommentedSeq(list(_in_runs(value)))
    elif isinstance(value, tuple):
        items = CommentedSeq(_flow(item) for item in value)
    else:
        return _scalar(value)
    items.fa.set_flow_style()
    return items


def _in_runs(values: tuple[Any, ...]) -> Iterator[Any]:
    spelled = zip(values, map(long_lists.spelled, values), strict=True)
    for is_evident, run in itertools.groupby(spelled, lambda pair: pair[1] is not None):
        if is_evident:
            yield _Run(", ".join(str(text) for _, text in run))
        else:
            yield from (_flow(value) for value, _ in run)


def _scalar(value: Any) -> Any:
    if isinstance(value, bytes) and value.isascii():
        value = value.decode()
    # Quoted, so that YAML 1.1 readers take these as text too.
    is_truth_word = isinstance(value, str) and value.lower() in ("yes", "no", "on", "off", "y", "n")
    if is_truth_word or (isinstance(value, str) and not value.replace("/", "_").isidentifier()):
        return DoubleQuotedScalarString(value)
    return value
