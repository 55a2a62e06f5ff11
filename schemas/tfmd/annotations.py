"""Settings that TFMD cannot express, kept in its annotations so that they survive a round trip."""

from typing import Any

from seqbeam.schemas.conversion import Settings
from seqbeam.schemas.errors import Location
from seqbeam.schemas.yaml_format import settings_from_yaml, settings_to_yaml

_PREFIX = "seqbeam: "


def annotate(message: Any, settings: Settings) -> None:
    if settings:
        message.annotation.comment.append(_PREFIX + settings_to_yaml(settings))


def annotated(message: Any, location: Location) -> Settings:
    settings: Settings = {}
    for comment in message.annotation.comment:
        if isinstance(comment, str) and comment.startswith(_PREFIX):
            settings |= settings_from_yaml(comment.removeprefix(_PREFIX), location)
    return settings
