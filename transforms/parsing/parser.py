"""From serialized records to a RecordBatch and rejects."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqbeam.schemas.arrow import arrow_schema
from seqbeam.schemas.errors import nearest
from seqbeam.schemas.model import Schema, checked_schema
from seqbeam.transforms.columns.cells import Cells, to_column
from seqbeam.transforms.columns.rules import ColumnCheck, Rules
from seqbeam.transforms.columns.verdicts import Reject, Verdicts
from seqbeam.transforms.errors import DataError
from seqbeam.transforms.parsing.decoders.tensorflow.diagnosis import Diagnosis, flag_malformed
from seqbeam.transforms.parsing.decoders.tensorflow.names import Names, names_in_record, screen
from seqbeam.transforms.parsing.decoders.tensorflow.op import NativeOp
from seqbeam.transforms.parsing.growth import MAX_RECORD_GROWTH, Growth, pieces
from seqbeam.transforms.parsing.packed import decode
from seqbeam.transforms.records.batches import BatchLimit

MAX_BATCH_BYTES = 2**31 - 1  # Arrow's offsets have 32 bits.

_BATCH_BYTES_PER_FEATURE = 16 << 10
_MAX_BATCH_CELLS = 1 << 22


@dataclass(frozen=True)
class Parsed:
    batch: pa.RecordBatch  # The accepted records, in order.
    accepted: np.ndarray  # True for each of them, among all that were given.
    rejects: list[Reject]
    unknown_features: frozenset[str]
    filled_columns: frozenset[str]  # Those that had a value in some record.
    growth_bytes: int  # What filled shapes add to the accepted records.


class _Read(NamedTuple):
    """What the op has made of some records, before anything is decoded or filled."""

    records: list[bytes]
    columns: list[Cells]
    verdicts: Verdicts
    unknown_features: frozenset[str]
    growth: np.ndarray


def batch_limit(schema: Schema) -> BatchLimit:
    """More bytes for a wide schema, to spread each column's fixed cost, but fewer records."""
    usual, width = BatchLimit(), max(1, len(schema.columns))
    size = min(max(usual.bytes, width * _BATCH_BYTES_PER_FEATURE), 4 * usual.bytes)
    return BatchLimit(size, max(1, min(usual.records, _MAX_BATCH_CELLS // width)))


class Parser:
    """Build one for a schema, and reuse it: the first call traces the op."""

    def __init__(self, schema: Schema) -> None:
        self.arrow_schema = arrow_schema(schema)
        self.batch_limit = batch_limit(schema)
        self._schema = schema
        self._rules = Rules(schema)
        self._columns = self._rules.columns
        self._reads_bytes = [
            any(feature.kind == "bytes_list" for feature in part.values())
            for part in (schema.context, schema.sequence)
        ]
        self._diagnosis = Diagnosis(self._columns, NativeOp(self._columns))
        self._growth = Growth(self._columns)

    def parse(self, records: Sequence[bytes]) -> Parsed:
        return self._checked(self._read(records))

    def parse_in_pieces(self, records: Sequence[bytes]) -> Iterator[tuple[slice, Parsed]]:
        """As `parse`, in bounded memory. There is one piece, unless the records grow far."""
        read = self._read(records)
        cuts = pieces(read.growth)
        for rows in cuts:
            yield rows, self._checked(read) if len(cuts) == 1 else self.parse(records[rows])

    def _read(self, records: Sequence[bytes]) -> _Read:
        records, verdicts = list(records), Verdicts(len(records))
        names, malformed = screen(records, *self._reads_bytes)
        for row in malformed:
            flag_malformed(verdicts, row)
            records[row] = b""  # Keeps the other rows in their places.
        columns = self._diagnosis.parse(records, verdicts)
        growth = self._growth.of_records(records, columns)
        if overgrown := np.flatnonzero(growth > MAX_RECORD_GROWTH).tolist():
            for row in overgrown:
                describe = functools.partial(_describe_overgrown, int(growth[row]))
                verdicts.flag(row, "too_large", None, 0, describe)
                records[row], growth[row] = b"", 0
            columns = self._diagnosis.parse(records, verdicts)
        return _Read(records, columns, verdicts, self._unknown(names), growth)

    def _checked(self, read: _Read) -> Parsed:
        records, columns, verdicts, unknown, growth = read
        filled = [
            c.name for c, cells in zip(self._columns, columns, strict=True) if len(cells.values)
        ]
        self._check_absent_lists(records, columns, verdicts)
        if unknown and self._schema.unknown_features == "reject":
            self._reject_unknown(records, verdicts)
        columns = [self._decoded(order, cells, verdicts) for order, cells in enumerate(columns)]
        self._rules.check(columns, verdicts)
        accepted, rejects = verdicts.accepted(), verdicts.rejects()
        arrays = [
            to_column(cells.keep(accepted) if rejects else cells, column)
            for column, cells in zip(self._columns, columns, strict=True)
        ]
        batch = pa.RecordBatch.from_arrays(arrays, schema=self.arrow_schema)
        return Parsed(
            batch, accepted, rejects, unknown, frozenset(filled), int(growth[accepted].sum())
        )

    def _unknown(self, names: Names) -> frozenset[str]:
        if self._schema.unknown_features == "ignore":
            return frozenset()
        context, sequence = self._schema.context, self._schema.sequence
        return names.context.difference(context) | names.sequence.difference(sequence)

    def _reject_unknown(self, records: list[bytes], verdicts: Verdicts) -> None:
        for row, record in enumerate(records):
            if (names := names_in_record(record)) and (unknown := self._unknown(names)):
                describe = functools.partial(self._describe_unknown, min(unknown))
                verdicts.flag(row, "unknown_feature", min(unknown), 0, describe)

    def _describe_unknown(self, name: str) -> str:
        keys = tuple(column.key for column in self._columns)
        if name in keys:
            return f"{name!r} is declared in the other of `context` and `sequence`. Move it"
        hint = f" (did its writer mean {match!r}?)" if (match := _nearest(name, keys)) else ""
        return f"{name!r} is not in the schema{hint}. Add it, or set `unknown_features: report`"

    def _check_absent_lists(
        self, records: list[bytes], columns: list[Cells], verdicts: Verdicts
    ) -> None:
        """To the op, an absent list and one with no steps look alike."""
        names_in = functools.cache(lambda row: names_in_record(records[row]))
        for order, (column, cells) in enumerate(zip(self._columns, columns, strict=True)):
            if cells.steps is None or not column.must_be_present or cells.steps.all():
                continue
            empty = np.flatnonzero(cells.steps == 0).tolist()
            absent = [
                r for r in empty if (names := names_in(r)) and column.key not in names.sequence
            ]
            ColumnCheck(column, order, cells, verdicts).flag_records(
                np.array(absent, np.int64),
                "missing",
                lambda _: "is not among the feature lists. Give it `required: false`",
            )

    def _decoded(self, order: int, cells: Cells, verdicts: Verdicts) -> Cells:
        column = self._columns[order]
        if not column.feature.decode:
            return cells
        decoded, faults = decode(cells, column.feature)
        check = ColumnCheck(column, order, cells, verdicts)
        for reason, culprits, describe in faults:
            check.flag_cells(culprits, reason, describe)
            verdicts.excuse_missing(cells.records_of(culprits), order)
        return decoded


def _describe_overgrown(growth: int) -> str:
    return (
        f"its gaps and tensors would fill {growth:,} bytes, and the limit is "
        f"{MAX_RECORD_GROWTH:,}. Give the feature a `shape` that starts with null"
    )


_nearest = functools.lru_cache(maxsize=1024)(nearest)


class ParseResult(NamedTuple):
    batch: pa.RecordBatch
    rejects: list[Reject]


def parse_records(records: Iterable[bytes], schema: Schema) -> ParseResult:
    """Parses and validates serialized SequenceExamples or Examples, as `parse` does.

    Returns the accepted records as one batch, and a reject for each of the others.
    """
    records = list(records)
    for record in records:
        if not isinstance(record, bytes):
            raise TypeError(
                f"expected a list of serialized records (bytes), found {type(record).__name__} in "
                "it. Call SerializeToString() on a message, or .numpy() on a tensor."
            )
    if sum(map(len, records)) > MAX_BATCH_BYTES:
        raise DataError("one batch holds at most 2 GiB of records. Pass fewer at a time.")
    parsed = Parser(checked_schema(schema)).parse(records)
    return ParseResult(parsed.batch, parsed.rejects)
