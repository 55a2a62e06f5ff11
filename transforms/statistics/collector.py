"""Gathers the statistics of a unit's accepted records, and merges those of many units."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqbeam.schemas.dtypes import BYTES_TYPES
from seqbeam.schemas.model import Column, Schema
from seqbeam.transforms.columns.cells import from_column, splits_of
from seqbeam.transforms.statistics.distribution import Distribution
from seqbeam.transforms.statistics.sketches import Sizes

#: A schema with more features than this gets smaller sketches, so that it still fits in memory.
WIDE_FEATURES = 250
_SIZES = Sizes(distinct=4096, points=1024, counters=1024)
_WIDE_SIZES = Sizes(distinct=1024, points=256, counters=256)
# Batches are held back until there is this much: a pass over a column has a fixed cost.
_HELD_BYTES_PER_FEATURE = 2 << 20
_MAX_HELD_BYTES = 32 << 20


class ColumnStatistics:
    def __init__(self, column: Column, sizes: Sizes) -> None:
        self.column = column
        self.present = 0  # Records with at least one value.
        self.empty_steps = 0
        self.distributions = {"values": Distribution(column.feature.dtype, sizes)}
        for name, applies in (
            ("steps", column.is_sequence),
            ("value_counts", column.feature.is_ragged),
            ("value_bytes", column.feature.type in BYTES_TYPES),
        ):
            if applies:
                self.distributions[name] = Distribution("int64", sizes)

    def add(self, array: pa.Array) -> None:
        cells = from_column(array, self.column)
        filled = int(np.count_nonzero(cells.counts))
        if cells.steps is None:
            self.present += filled
        elif filled == len(cells.counts):
            self.present += int(np.count_nonzero(cells.steps))
        else:
            self.empty_steps += len(cells.counts) - filled
            values = np.diff(splits_of(cells.counts)[splits_of(cells.steps)])
            self.present += int(np.count_nonzero(values))
        self.distributions["values"].add(cells.values)
        if "steps" in self.distributions:
            self.distributions["steps"].add(pa.array(cells.steps))
        if "value_counts" in self.distributions:
            self.distributions["value_counts"].add(pa.array(cells.counts))
        if "value_bytes" in self.distributions:
            self.distributions["value_bytes"].add(pc.binary_length(cells.values))

    def state(self) -> dict[str, Any]:
        states = {name: distribution.state() for name, distribution in self.distributions.items()}
        return states | {"present": self.present, "empty_steps": self.empty_steps}

    def absorb(self, state: dict[str, Any]) -> None:
        self.present += state["present"]
        self.empty_steps += state["empty_steps"]
        for name, distribution in self.distributions.items():
            distribution.absorb(state[name])


class Collector:
    """Either `add` batches and end with `to_bytes`, or `absorb` the bytes of other collectors."""

    def __init__(self, schema: Schema) -> None:
        columns = schema.columns
        sizes = _WIDE_SIZES if len(columns) > WIDE_FEATURES else _SIZES
        self.records = 0
        self.columns = [ColumnStatistics(column, sizes) for column in columns]
        self._held: list[pa.RecordBatch] = []
        self._held_bytes = 0
        self._bytes_to_hold = min(_HELD_BYTES_PER_FEATURE * len(columns), _MAX_HELD_BYTES)

    def add(self, batch: pa.RecordBatch) -> None:
        """`batch` has a row for each record, and the schema's columns."""
        self.records += batch.num_rows
        size = batch.get_total_buffer_size()
        if self._held_bytes + size > self._bytes_to_hold:
            self._release()
        self._held.append(batch)
        self._held_bytes += size
        if size > self._bytes_to_hold:
            self._release()

    def _release(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        if held:
            batch = held[0] if len(held) == 1 else pa.concat_batches(held)
            for statistics, array in zip(self.columns, batch.columns, strict=True):
                statistics.add(array)

    def to_bytes(self) -> bytes:
        """Lines of JSON: the number of records, then the state of each column."""
        self._release()
        lines = [json.dumps(statistics.state()).encode() for statistics in self.columns]
        return b"\n".join([b"%d" % self.records, *lines])

    def absorb(self, state: bytes) -> None:
        records, *lines = state.split(b"\n")
        self.records += int(records)
        for statistics, line in zip(self.columns, lines, strict=True):
            statistics.absorb(json.loads(line))
