"""TFMD schema files, in protobuf's text and binary forms."""

import re

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorflow_metadata.proto.v0 import schema_pb2

from seqbeam.schemas.errors import SchemaError, suggestion
from seqbeam.schemas.model import Schema
from seqbeam.schemas.tfmd.reading import from_tfmd
from seqbeam.schemas.tfmd.writing import to_tfmd

_HEADER = "# proto-file: tensorflow_metadata/proto/v0/schema.proto\n# proto-message: Schema\n"
# Many published schemas set this field, which the released schema.proto does not have.
_LEGACY_SWITCH = re.compile(r"^generate_legacy_feature_spec: *(true|false)", re.MULTILINE)
_UNKNOWN_FIELD = re.compile(r'Message type "([\w.]+)" has no field named "(\w+)"')


def from_text(text: str, source: str, environment: str | None) -> tuple[Schema, list[str]]:
    try:
        message = text_format.Parse(_LEGACY_SWITCH.sub("", text), schema_pb2.Schema())
    except text_format.ParseError as error:
        raise _syntax_error(error, source) from None
    except RecursionError:
        raise SchemaError("nested too deeply. Features hold one level of others at most.") from None
    schema, notes = from_tfmd(message, environment)
    if "true" in _LEGACY_SWITCH.findall(text):
        notes.append("Not carried over: `generate_legacy_feature_spec`")
    return schema, notes


def from_binary(data: bytes, environment: str | None) -> tuple[Schema, list[str]]:
    try:
        message = schema_pb2.Schema.FromString(data)
    except DecodeError:
        raise SchemaError("not a binary TFMD schema. If it is text, name it .pbtxt.") from None
    return from_tfmd(message, environment)


def to_text(schema: Schema) -> tuple[bytes, list[str]]:
    message, notes = to_tfmd(schema)
    return (_HEADER + text_format.MessageToString(message, as_utf8=True)).encode(), notes


def to_binary(schema: Schema) -> tuple[bytes, list[str]]:
    message, notes = to_tfmd(schema)
    return message.SerializeToString(deterministic=True), notes


def _syntax_error(error: text_format.ParseError, source: str) -> SchemaError:
    # protobuf starts with the position, and at times the whole line, before the cause.
    cause = re.sub(r"^\d+(:\d+)? : ('.*': )?", "", str(error), flags=re.DOTALL)
    cure = "Check the braces, quotes and spelling there."
    if unknown := _UNKNOWN_FIELD.match(cause):
        owner = schema_pb2.DESCRIPTOR.pool.FindMessageTypeByName(unknown[1])
        cure = suggestion(unknown[2], owner.fields_by_name)
    place = f"{source}:{error.GetLine()}" if error.GetLine() else source
    return SchemaError(
        f"not a TFMD schema in text form: {cause[:200].rstrip('.')}. {cure}", (), place
    )
