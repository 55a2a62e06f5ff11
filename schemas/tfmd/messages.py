"""TFMD messages in Python, where the notes on lost rules are warnings."""

import warnings

from tensorflow_metadata.proto.v0 import schema_pb2

from seqbeam.schemas.model import Schema
from seqbeam.schemas.tfmd.reading import from_tfmd
from seqbeam.schemas.tfmd.writing import to_tfmd


def schema_from_tfmd(message: schema_pb2.Schema, *, environment: str | None = None) -> Schema:
    """The schema that a TFMD message describes. Warns of each rule that is not carried over."""
    schema, notes = from_tfmd(message, environment)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return schema


def schema_to_tfmd(schema: Schema) -> schema_pb2.Schema:
    """A TFMD message for TFXIO. Warns of each setting that other tools will not apply."""
    message, notes = to_tfmd(schema)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return message
