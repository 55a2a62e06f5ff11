"""The pass of `encode`: read Parquet, check, serialize and write."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from seqbeam.schemas.model import Schema
from seqbeam.transforms.dataset import rejects
from seqbeam.transforms.dataset.manifest import DATA, REJECTED, Manifest, RejectExample
from seqbeam.transforms.encoding.encoder import Encoder
from seqbeam.transforms.encoding.fitting import misfit, unknown_columns
from seqbeam.transforms.errors import DataError
from seqbeam.transforms.formats.parquet_reader import read_parquet
from seqbeam.transforms.formats.protocol import PartFormat
from seqbeam.transforms.formats.table import FORMATS
from seqbeam.transforms.parsing.rejects import Rejected
from seqbeam.transforms.records.shards import Shard, StorageOf
from seqbeam.transforms.records.units import Range
from seqbeam.transforms.runs.attempt import Attempt
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.runs.receipts import MAX_UNKNOWN_FEATURES, Account, RangeLedger

_BATCH_BYTES = 1 << 20
_MAX_BATCH_ROWS = 1 << 12


class EncodePass:
    label, name = "encoding", ""

    def splittable(self, job: Job, large: Sequence[Shard]) -> set[str]:
        return {shard.location for shard in large}  # By row group.

    def part_format(self, job: Job) -> PartFormat:
        return FORMATS[job.settings.format].for_schema(job.read_schema(), job.settings)

    def work(self, job: Job, attempt: Attempt) -> Account:
        """A Parquet row has no bytes of its own: a reject has its row number as `offset`, and the
        ledger is one of rows. It counts every byte of a file as accepted."""
        schema, unit, progress = job.read_schema(), attempt.unit, attempt.progress
        encoder = Encoder(schema)
        reasons: Counter[str] = Counter()
        examples: dict[str, RejectExample] = {}
        unknown: set[str] = set()
        filled: set[str] = set()
        ledgers: list[RangeLedger] = []
        done = 0
        with (
            attempt.parts(DATA, self.part_format(job)) as parts,
            attempt.parts(REJECTED, rejects.FORMAT) as reject_parts,
        ):
            for part in unit.ranges:
                path, size = part.shard.path, part.stop - part.start
                with open_fitting(part.shard, schema, job.storage_of) as file:
                    unknown.update(unknown_columns(file.schema_arrow.names, schema))
                    rows = _rows_of(part, file)
                    position = rows.start
                    for batch in _batches(path, file, schema, rows):
                        encoded = encoder.encode(batch)
                        parts.write(pa.record_batch({"record": encoded.records}))
                        rejected = [
                            Rejected(path, position + row, 0, reason, feature, message, b"")
                            for row, reason, feature, message in encoded.rejects
                        ]
                        for row in rejected:
                            reasons[row.reason] += 1
                            examples.setdefault(row.reason, rejects.example_of(row))
                        if rejected:
                            reject_parts.write(rejects.to_batch(rejected))
                        filled |= encoded.filled_columns
                        position += len(batch)
                        progress.report(done + size * (position - rows.start) // len(rows))
                    ledgers.append(
                        RangeLedger(
                            uncompressed_bytes=size,
                            records=position - rows.start,
                            accepted_bytes=size,
                            rows=file.metadata.num_rows,
                        )
                    )
                done += size
        return Account(
            start=unit.ranges[0].start,
            end=unit.ranges[-1].stop,
            ledgers=ledgers,
            rejected_by_reason=reasons,
            reject_examples=examples,
            unknown_features=sorted(unknown)[:MAX_UNKNOWN_FEATURES],
            empty_features=[column.key for column in schema.columns if column.name not in filled],
        )

    def merge(self, job: Job, states: Iterable[bytes]) -> bytes:
        return b""  # It keeps no state.

    def side_files(self, job: Job, manifest: Manifest, state: bytes) -> dict[str, bytes]:
        return {}


@contextlib.contextmanager
def open_fitting(shard: Shard, schema: Schema, storage_of: StorageOf) -> Iterator[pq.ParquetFile]:
    """Raises DataError unless the file is Parquet, with columns that fit the schema."""
    storage = storage_of(shard.location)
    with storage.open(shard.location) as stream:
        try:
            file = pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
        except pa.ArrowInvalid as error:
            raise DataError(
                f"{shard.path} is not whole Parquet ({error}). Leave it out of --input."
            ) from None
        if problem := misfit(file.schema_arrow, schema):
            raise DataError(f"{shard.path}: {problem}")
        yield file
    entry = storage.stat(shard.location)
    if entry is None or (entry.size, entry.version) != (shard.size, shard.version):
        raise OSError(f"{shard.path} changed after the run was planned. Rerun with --overwrite")


def _rows_of(part: Range, file: pq.ParquetFile) -> range:
    """The row groups that begin in the range, if the rows were spread evenly over the bytes."""
    total, bounds = file.metadata.num_rows, [0]
    for group in range(file.num_row_groups):
        bounds.append(bounds[-1] + file.metadata.row_group(group).num_rows)

    def first_bound_from(offset: int) -> int:
        return next(row for row in bounds if row * part.shard.size >= offset * total)

    return range(first_bound_from(part.start), first_bound_from(part.stop))


def _batches(
    path: str, file: pq.ParquetFile, schema: Schema, rows: range
) -> Iterator[pa.RecordBatch]:
    if not rows:
        return
    names = [column.name for column in schema.columns]
    try:
        batch_rows = min(_MAX_BATCH_ROWS, 1 + _BATCH_BYTES // _row_bytes(file, names))
        yield from read_parquet(file, names, rows, batch_rows)
    except (OSError, pa.ArrowInvalid) as error:  # Arrow tells no bad page from a failed read.
        problem = " ".join(str(error).split())
        raise OSError(f"cannot read {path}: {problem}. If that lasts, restore the file") from None


def _row_bytes(file: pq.ParquetFile, names: list[str]) -> int:
    """The largest of three estimates, since a dictionary hides both many values and long ones."""
    groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
    stored = sum(group.total_byte_size for group in groups)
    values = sum(g.column(index).num_values for g in groups for index in range(g.num_columns))
    first_row = next(read_parquet(file, names, range(1), 1))
    return max(1, first_row.nbytes, max(stored, 4 * values) // file.metadata.num_rows)
