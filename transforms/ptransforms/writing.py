"""Writing Parquet in users' own pipelines, through Beam's file sink."""

import os
from collections.abc import Collection
from typing import Any, BinaryIO

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.filebasedsink import FileBasedSink
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from seqbeam.schemas.arrow import arrow_schema, nullable_columns
from seqbeam.schemas.model import Schema, checked_schema
from seqbeam.transforms.dataset import rejects
from seqbeam.transforms.errors import DataError
from seqbeam.transforms.formats.parquet_writer import PART_BYTES, ParquetPartWriter
from seqbeam.transforms.parsing.rejects import Rejected
from seqbeam.transforms.ptransforms.coders import RecordBatchCoder
from seqbeam.transforms.ptransforms.outputs import count
from seqbeam.transforms.records.batches import BatchLimit
from seqbeam.transforms.records.shards import locate
from seqbeam.transforms.storage.protocol import join

_BATCH_BYTES = 1 << 20


@beam.typehints.with_input_types(pa.RecordBatch)
class WriteParquet(beam.PTransform):
    """Writes RecordBatches to `folder/part-*.parquet`, encoded as `parse` does. Gives the names.

    Columns beyond the schema's are kept. There is no manifest, and no order among parts. They
    replace the parts of an earlier run.
    """

    def __init__(self, folder: str | os.PathLike[str], schema: Schema) -> None:
        super().__init__()
        self._folder = locate(os.fspath(folder))
        self._schema = checked_schema(schema)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        sink = _Sink(self._folder, arrow_schema(self._schema), nullable_columns(self._schema))
        return batches | beam.io.Write(sink)


@beam.typehints.with_input_types(Rejected)
class WriteRejects(beam.PTransform):
    """Writes rejects to `folder/part-*.parquet`, with the columns of `_rejected`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__()
        self._folder = locate(os.fspath(folder))

    def expand(self, rejected: beam.PCollection) -> beam.PCollection:
        return (
            rejected
            | beam.BatchElements(
                _BATCH_BYTES, _BATCH_BYTES, element_size_fn=lambda r: len(r.record) + 256
            )
            | beam.Map(rejects.to_batch)
            | beam.io.Write(_Sink(self._folder, rejects.COLUMNS, ()))
        )


class _Part:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.encoder: ParquetPartWriter | None = None


class _Sink(FileBasedSink):
    def __init__(self, folder: str, columns: pa.Schema, nullable: Collection[str]) -> None:
        super().__init__(
            join(folder, "part"),
            RecordBatchCoder(),
            file_name_suffix=".parquet",
            compression_type=CompressionTypes.UNCOMPRESSED,
            max_records_per_shard=PART_BYTES // BatchLimit().bytes,
        )
        self._columns = columns
        self._nullable = nullable

    def pre_finalize(self, *_: Any, **__: Any) -> None:
        """Beam's would delete earlier parts only if there were just as many."""
        (found,) = FileSystems.match([f"{self.file_path_prefix.get()}-*-of-*.parquet"])
        if found.metadata_list:
            FileSystems.delete([file.path for file in found.metadata_list])

    def open(self, temp_path: str) -> _Part:
        return _Part(super().open(temp_path))

    def write_record(self, part: _Part, batch: pa.RecordBatch) -> None:
        batch = _arranged(batch, self._columns)
        part.encoder = part.encoder or ParquetPartWriter(part.file, batch.schema, self._nullable)
        part.encoder.write(batch)
        count("rows_written", batch.num_rows)

    def close(self, part: _Part) -> None:
        (part.encoder or ParquetPartWriter(part.file, self._columns, self._nullable)).close()
        part.file.close()


def _arranged(batch: pa.RecordBatch, columns: pa.Schema) -> pa.RecordBatch:
    """With the schema's columns first, and the others in name order."""
    types = dict(zip(batch.schema.names, batch.schema.types, strict=True))
    for field in columns:
        if (found := types.pop(field.name, None)) is None or found != field.type:
            raise DataError(
                f"the schema needs a column {field.name!r} of {field.type}, and the batch has "
                f"{found or 'none'}. Give WriteParquet the batches' schema, or validate them first."
            )
    return batch.select([*columns.names, *sorted(types)])
