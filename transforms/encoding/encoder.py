"""From rows to serialized records that parse back to the same rows."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from seqbeam.schemas.dtypes import BYTES_TYPES
from seqbeam.schemas.model import Column, Schema, checked_schema
from seqbeam.transforms.columns.cells import Cells
from seqbeam.transforms.columns.rules import ColumnCheck, Rules
from seqbeam.transforms.columns.verdicts import Reject, Verdicts
from seqbeam.transforms.encoding.fitting import batch_of, misfit, unknown_columns
from seqbeam.transforms.encoding.serializing import serialize
from seqbeam.transforms.encoding.unnesting import unnest
from seqbeam.transforms.errors import DataError

Rows: TypeAlias = pa.RecordBatch | pa.Table | Iterable[Mapping[str, Any]]

_BATCH_ROWS = 1 << 12


class Encoded(NamedTuple):
    records: pa.Array  # Of the accepted rows, in order.
    rejects: list[Reject]
    filled_columns: frozenset[str]


class Encoder:
    """Rejects a row that no record can express, or whose record `parse` would reject."""

    def __init__(self, schema: Schema) -> None:
        self._rules = Rules(schema)
        self._columns = self._rules.columns
        self._has_marker = [_default_breaks_rules(column) for column in self._columns]

    def check(self, batch: pa.RecordBatch) -> tuple[list[Cells], Verdicts]:
        """For a batch whose types are no misfit."""
        verdicts, cells = Verdicts(len(batch)), []
        for order, column in enumerate(self._columns):
            own = unnest(batch[column.name], column, order, verdicts)
            cells.append(_without_defaults(own, column) if self._has_marker[order] else own)
        self._rules.check(cells, verdicts)
        return cells, verdicts

    def encode(self, batch: pa.RecordBatch) -> Encoded:
        cells, verdicts = self.check(batch)
        filled = [c.name for c, own in zip(self._columns, cells, strict=True) if len(own.values)]
        if rejects := verdicts.rejects():
            cells = [own.keep(verdicts.accepted()) for own in cells]
        return Encoded(serialize(self._columns, cells), rejects, frozenset(filled))


def encode_rows(rows: Rows, schema: Schema) -> list[bytes]:
    """Serialized SequenceExamples, or Examples if the schema has no sequence: one for each row.

    `rows` are an Arrow batch or table, or dicts by column name. A null becomes an absent feature
    or an empty step. A row that `parse` would reject raises DataError.
    """
    checked_schema(schema)
    if not isinstance(rows, pa.RecordBatch | pa.Table):
        rows = batch_of(list(rows), schema)
    if problem := misfit(rows.schema, schema):
        raise DataError(problem)
    if unknown := unknown_columns(rows.schema.names, schema):
        warnings.warn(f"not in the schema, so not encoded: {unknown}", stacklevel=2)
    encoder = Encoder(schema)
    records: list[bytes] = []
    for batch in pa.table(rows).to_batches(_BATCH_ROWS):
        encoded = encoder.encode(batch)
        if encoded.rejects:
            row, reason, _, message = encoded.rejects[0]
            raise DataError(f"row {len(records) + row}: {reason}: {message}.")
        records += encoded.records.to_pylist()
    return records


def _default(column: Column) -> pa.Array:
    feature = column.feature
    declared = pa.binary() if feature.type in BYTES_TYPES else feature.dtype
    return pa.array(feature.default_values, declared)


def _default_breaks_rules(column: Column) -> bool:
    """Such a default, as -1 beside `min: 0`, only marks a gap, and must go back as one."""
    if column.feature.default is None:
        return False
    verdicts, default = Verdicts(1), _default(column)
    check = ColumnCheck(column, 0, Cells(default, np.array([len(default)])), verdicts)
    check.bounds()
    check.vocabulary()
    return bool(verdicts.rejects())


def _without_defaults(cells: Cells, column: Column) -> Cells:
    size = column.feature.fixed_size
    is_whole = cells.counts == size
    whole = cells.values.filter(np.repeat(is_whole, cells.counts))
    found, default = (a.to_numpy(zero_copy_only=False) for a in (whole, _default(column)))
    found = found.reshape(-1, size)
    is_same = (found == default) | ((found != found) & (default != default))  # NaN matches NaN.
    is_kept = np.ones(len(is_whole), bool)
    is_kept[is_whole] = ~is_same.all(axis=1)
    values = cells.values.filter(np.repeat(is_kept, cells.counts))
    return Cells(values, cells.counts * is_kept, cells.steps)
