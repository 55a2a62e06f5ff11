"""Beam's ReadFromTFRecord, protobuf for each record, and WriteToParquet."""

from typing import Any

import apache_beam as beam
import pyarrow as pa

from benchmarks.peers import Feature, arguments
from benchmarks.peers.beam_processes import pipeline
from seqbeam.transforms.parsing import messages  # Spares this peer the import of TensorFlow.

KINDS = {"int64": "int64_list", "float32": "float_list", "string": "bytes_list"}


def column_type(feature: Feature) -> pa.DataType:
    cell = pa.type_for_alias(feature.type.replace("bytes", "binary"))
    cell = cell if feature.is_scalar else pa.list_(cell)
    return pa.list_(cell) if feature.is_sequence else cell


def to_row(record: bytes, features: list[Feature]) -> dict[str, Any]:
    message, row = messages.SequenceExample.FromString(record), {}
    for name, type_name, is_scalar, is_sequence in features:
        kind = KINDS.get(type_name, "bytes_list")
        lists, context = message.feature_lists.feature_list, message.context.feature
        cells = lists[name].feature if is_sequence else [context[name]]
        values = [getattr(cell, kind).value[0 if is_scalar else slice(None)] for cell in cells]
        row[name] = values if is_sequence else values[0]
    return row


def main() -> None:
    shards, features, codec, output = arguments()
    schema = pa.schema([(feature.name, column_type(feature)) for feature in features])
    with pipeline() as graph:
        rows = graph | beam.io.ReadFromTFRecord(shards) | beam.Map(to_row, features)
        rows | beam.io.WriteToParquet(f"{output}/part", schema, codec=codec)


if __name__ == "__main__":
    main()
