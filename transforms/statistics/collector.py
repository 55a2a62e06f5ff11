"""Gathers the statistics of a unit's accepted records, and merges those of many units."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from seqbeam.schemas.model import Column, Schema
from seqbeam.transforms.columns.cells import Cells, from_column, lengths_of, splits_of
from seqbeam.transforms.statistics.distribution import Distribution
from seqbeam.transforms.statistics.estimates import Sizes

#: A schema with more features than this gets smaller sketches, so that it still fits in memory.
WIDE_FEATURES = 250
_SIZES = Sizes(distinct=4096, points=2048, counters=2048, held_bytes=256 << 10)
_WIDE_SIZES = Sizes(distinct=1024, points=512, counters=512, held_bytes=128 << 10)
_MAX_HELD_BYTES = 32 << 20


class ColumnStatistics:
    def __init__(self, column: Column, sizes: Sizes) -> None:
        self.column = column
        self.present = 0  # Records with at least one value.
        self.empty_steps = 0
        values = Distribution(column.feature.dtype, sizes)
        self.distributions = {"values": values}
        if column.is_sequence:
            self.distributions["steps"] = Distribution("int64", sizes)
        if column.feature.is_ragged:
            self.distributions["value_counts"] = Distribution("int64", sizes)
        if values.lengths:
            self.distributions["value_bytes"] = values.lengths

    def add(self, array: pa.Array) -> None:
        values = array
        if self.column.is_sequence:
            values, steps = array.flatten(), lengths_of(array)
            self.distributions["steps"].add(pa.array(steps))
        if self.column.feature.shape or values.null_count:
            values = self._count_cells(from_column(array, self.column))
        elif self.column.is_sequence:  # The usual case, with one value for each step, is quicker.
            self.present += int(np.count_nonzero(steps))
        else:
            self.present += len(values)
        self.distributions["values"].add(values)

    def _count_cells(self, cells: Cells) -> pa.Array:
        filled = int(np.count_nonzero(cells.counts))
        if cells.steps is None:
            self.present += filled
        elif filled == len(cells.counts):
            self.present += int(np.count_nonzero(cells.steps))
        else:
            self.empty_steps += len(cells.counts) - filled
            values = np.diff(splits_of(cells.counts)[splits_of(cells.steps)])
            self.present += int(np.count_nonzero(values))
        if "value_counts" in self.distributions:
            self.distributions["value_counts"].add(pa.array(cells.counts))
        return cells.values

    def state(self) -> dict[str, Any]:
        states = {name: distribution.state() for name, distribution in self.distributions.items()}
        return states | {"present": self.present, "empty_steps": self.empty_steps}

    def absorb(self, state: dict[str, Any]) -> None:
        self.present += state["present"]
        self.empty_steps += state["empty_steps"]
        for name, distribution in self.distributions.items():
            distribution.absorb(state[name])


class Collector:
    """`add` batches, or `absorb` what `to_bytes` gave elsewhere, in a tree of any depth."""

    def __init__(self, schema: Schema) -> None:
        columns = schema.columns
        sizes = _WIDE_SIZES if len(columns) > WIDE_FEATURES else _SIZES
        sizes = sizes._replace(held_bytes=min(sizes.held_bytes, _MAX_HELD_BYTES // len(columns)))
        self.records = 0
        self.columns = [ColumnStatistics(column, sizes) for column in columns]

    def add(self, batch: pa.RecordBatch) -> None:
        """`batch` has a row for each record, and the schema's columns."""
        self.records += batch.num_rows
        for statistics, array in zip(self.columns, batch.columns, strict=True):
            statistics.add(array)

    def to_bytes(self) -> bytes:
        """Lines of JSON: the number of records, then the state of each column."""
        lines = [json.dumps(statistics.state()).encode() for statistics in self.columns]
        return b"\n".join([b"%d" % self.records, *lines])

    def absorb(self, state: bytes) -> None:
        records, *lines = state.split(b"\n")
        self.records += int(records)
        for statistics, line in zip(self.columns, lines, strict=True):
            statistics.absorb(json.loads(line))
