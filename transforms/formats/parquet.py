"""Parquet, with a row for each record or for each step."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from seqbeam.schemas.arrow import arrow_schema, column_type, nullable_columns
from seqbeam.schemas.model import Column, Schema
from seqbeam.transforms.formats import parquet_writer
from seqbeam.transforms.formats.parquet_reader import read_parquet
from seqbeam.transforms.formats.protocol import PartFormat, WriteOptions
from seqbeam.transforms.formats.steps import STEP, steps_schema
from seqbeam.transforms.storage.protocol import Entry, Storage


class Parquet:
    holds_columns = True
    stores_nulls_as_zeros = False
    options: tuple[str, ...] = ("layout", "parquet_encodings", "provenance")

    def for_schema(self, schema: Schema, options: WriteOptions) -> PartFormat:
        columns, nullable = arrow_schema(schema, options.provenance), nullable_columns(schema)
        if options.layout == "steps":
            columns = steps_schema(schema, columns)
            nullable |= {STEP, *(column.name for column in schema.columns if column.is_sequence)}
        encodings = options.parquet_encodings
        return PartFormat(
            lambda sink: parquet_writer.ParquetPartWriter(sink, columns, nullable, encodings),
            parquet_writer.PART_BYTES,
            "parquet",
        )

    def read(
        self, storage: Storage, part: Entry, columns: Sequence[Column], rows: range, batch_rows: int
    ) -> Iterator[pa.RecordBatch]:
        with storage.open(part.path) as stream:
            file = pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
            if file.metadata.num_rows < rows.stop:
                raise ValueError(f"it has {file.metadata.num_rows:,} rows, not {rows.stop:,}")
            for batch in read_parquet(file, [column.name for column in columns], rows, batch_rows):
                yield _with_seconds(batch, columns)

    def count_rows(self, storage: Storage, part: Entry) -> int:
        with storage.open(part.path) as file:
            return pq.read_metadata(file).num_rows


def _with_seconds(batch: pa.RecordBatch, columns: Sequence[Column]) -> pa.RecordBatch:
    """Parquet has no unit of seconds, and holds such times in milliseconds."""
    for index, column in enumerate(columns):
        if column.feature.unit == "s":
            batch = batch.set_column(index, column.name, batch[index].cast(column_type(column)))
    return batch
