"""TFMD's environments, such as TRAINING and SERVING: which features the records of each have."""

from collections.abc import Iterator
from typing import TypeAlias

from tensorflow_metadata.proto.v0 import schema_pb2

from seqbeam.schemas.errors import SchemaError, suggestion

_Parent: TypeAlias = "schema_pb2.Schema | schema_pb2.StructDomain"


def keep_environment(message: schema_pb2.Schema, environment: str) -> None:
    """Removes the features that are not in `environment`, and then every mention of any."""
    defaults = list(message.default_environment)
    known = dict.fromkeys(map(str, [*defaults, *_named(message)]))
    if environment not in known:
        cure = suggestion(environment, known) or "It has none, so leave the environment out."
        raise SchemaError(f"{environment!r} is no environment of this schema. {cure}")
    _keep(message, environment, defaults)
    message.ClearField("default_environment")


def _named(parent: _Parent) -> Iterator[str]:
    for feature in parent.feature:
        yield from (*feature.in_environment, *feature.not_in_environment)
        yield from _named(feature.struct_domain)


def _keep(parent: _Parent, environment: str, defaults: list[str]) -> None:
    for index, feature in reversed(list(enumerate(parent.feature))):
        # With no default, a feature that names no environment is in all of them.
        homes = [*feature.in_environment, *defaults] or [environment]
        if environment not in homes or environment in feature.not_in_environment:
            del parent.feature[index]
            continue
        feature.ClearField("in_environment")
        feature.ClearField("not_in_environment")
        # What a struct holds is where the struct is, unless it says otherwise.
        _keep(feature.struct_domain, environment, defaults and [*defaults, environment])
