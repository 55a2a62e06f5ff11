"""The Arrow types of a schema's columns."""

import pyarrow as pa

from seqbeam.schemas.model import Column, Feature, Schema

PROVENANCE = (pa.field("_file", pa.string()), pa.field("_offset", pa.int64()))


def value_type(feature: Feature) -> pa.DataType:
    if feature.unit:
        return pa.timestamp(feature.unit, "UTC")
    return pa.type_for_alias({"bytes": "binary"}.get(feature.type, feature.type))


def column_type(column: Column) -> pa.DataType:
    """One list level for each dimension and for the step axis.

    Fixed dimensions are plain lists too: a null in a fixed_size_list cannot be read back from
    Parquet (apache/arrow#35692).
    """
    nested = value_type(column.feature)
    for _ in range(len(column.feature.shape) + column.is_sequence):
        nested = pa.list_(nested)
    return nested


def arrow_schema(schema: Schema, provenance: bool = False) -> pa.Schema:
    fields = [pa.field(column.name, column_type(column)) for column in schema.columns]
    return pa.schema([*fields, *(PROVENANCE if provenance else ())])


def nullable_columns(schema: Schema) -> set[str]:
    return {column.name for column in schema.columns if column.feature.is_nullable}
