"""Rows to serialized records, for users' own pipelines."""

from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
import pyarrow as pa

from seqbeam.schemas.model import Schema, checked_schema
from seqbeam.transforms.encoding.encoder import encode_rows

_MAX_BATCH_ELEMENTS = 256


@beam.typehints.with_output_types(bytes)
class EncodeRows(beam.PTransform):
    """Dicts, RecordBatches or Tables to serialized records, as `encode_rows` does.

    A row that `parse` would reject fails the pipeline. To set such rows aside, validate first.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self._schema = checked_schema(schema)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        # A dict waits for others, to share the cost of each call; a batch is enough by itself.
        batches = rows | beam.BatchElements(
            min_batch_size=_MAX_BATCH_ELEMENTS,
            max_batch_size=_MAX_BATCH_ELEMENTS,
            element_size_fn=lambda row: 1 if isinstance(row, Mapping) else _MAX_BATCH_ELEMENTS,
        )
        return batches | "Encode" >> beam.FlatMap(_encode, self._schema)


def _encode(elements: list[Any], schema: Schema) -> Iterator[bytes]:
    rows = []
    for element in elements:
        if isinstance(element, pa.RecordBatch | pa.Table):
            yield from encode_rows(element, schema)
        else:
            rows.append(element)
    if rows:
        yield from encode_rows(rows, schema)
