"""What is kept of values too varied to count exactly: sketches, fed by a sample that thins out."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqbeam.transforms.statistics.sketches import DistinctBytes, DistinctNumbers
from seqbeam.transforms.statistics.summaries import Ladder, Sketch, commonest, evenly_ranked
from seqbeam.transforms.statistics.tally import Tally

#: The least probability with which each stated error holds.
CONFIDENCE = 0.999
#: After n values, one in every n / SAMPLE_SIZE is drawn: work grows with the logarithm of n.
SAMPLE_SIZE = 65_536
#: Longer values count as distinct ones, but are never kept, so they are never top values.
MAX_VALUE_BYTES = 256
_LOG_ODDS = math.log(2 / (1 - CONFIDENCE))


class Sizes(NamedTuple):
    distinct: int  # Values that are counted exactly, and hashes that are kept after that.
    points: int  # Of a summary of ranks.
    counters: int  # For frequent values.
    held_bytes: int  # Of values that wait to be counted together.


class Estimates:
    def __init__(self, value_type: pa.DataType, sizes: Sizes) -> None:
        self.distinct: DistinctBytes | DistinctNumbers
        self.quantiles: Ladder | None = None
        if pa.types.is_binary(value_type):
            self.distinct = DistinctBytes(sizes.distinct)
        else:
            self.distinct = DistinctNumbers(sizes.distinct, value_type.bit_width)
            self.quantiles = Ladder(evenly_ranked, sizes.points)
        self.frequent = Ladder(commonest, sizes.counters)
        self._rank(Tally(pa.array([], value_type), np.zeros(0)))
        self._count = 0
        # The most values that one drawn value stands for; 0 if none was passed over. Units add
        # theirs up, which keeps the errors true even where they draw alike from like data.
        self._stride = 0
        self._random = np.random.default_rng(0)

    def add_tally(self, tally: Tally) -> None:
        self._count += int(tally.counts.sum())
        self.distinct.add(tally.values)
        if self.quantiles is None:
            tally = tally.where(pc.binary_length(tally.values).to_numpy() <= MAX_VALUE_BYTES)
        self._rank(tally)

    def add(self, values: pa.Array) -> None:
        self._count += len(values)
        self.distinct.add(values)
        drawn = self._draw(values)
        if self.quantiles is None:
            tally = Tally.of(drawn.filter(pc.less_equal(pc.binary_length(drawn), MAX_VALUE_BYTES)))
        else:
            numbers, counts = np.unique(drawn.to_numpy(), return_counts=True)
            tally = Tally(pa.array(numbers), counts)
        self._rank(Tally(tally.values, tally.counts * (len(values) / len(drawn))))

    def _draw(self, values: pa.Array) -> pa.Array:
        """One value from each of equal stretches, at random, since data often has a period."""
        stride = min(self._count // SAMPLE_SIZE, len(values))
        if stride <= 1:
            return values
        self._stride = max(self._stride, stride)
        draws = math.ceil(len(values) / stride)
        positions = (np.arange(draws) + self._random.random(draws)) * (len(values) / draws)
        return values.take(np.minimum(positions.astype(np.int64), len(values) - 1))

    def _rank(self, tally: Tally) -> None:
        self.frequent.add(Sketch(tally))
        if self.quantiles is not None:
            self.quantiles.add(Sketch(tally))

    def rank_error(self) -> float:
        """The sketch's error and the sample's, by Hoeffding's bound, as a share of all values."""
        assert self.quantiles is not None
        sketched = self.quantiles.total().error / self._count
        return sketched + math.sqrt(_LOG_ODDS * self._stride / (2 * self._count))

    def count_error(self, count: float) -> int:
        """How far a top value's `count` may be out. The sample's part is Bernstein's bound."""
        sketched = self.frequent.total().error
        scale = _LOG_ODDS * self._stride
        return math.ceil(sketched + math.sqrt(2 * scale * (count + sketched)) + 4 * scale)

    def state(self) -> dict[str, Any]:
        return {
            "count": self._count,
            "stride": self._stride,
            "distinct": self.distinct.state(),
            "frequent": self.frequent.total().state(),
            "quantiles": self.quantiles and self.quantiles.total().state(),
        }

    def absorb(self, state: dict[str, Any]) -> None:
        self._count += state["count"]
        self._stride += state["stride"]
        self.distinct.absorb(state["distinct"])
        self.frequent.add(Sketch.from_state(state["frequent"]))
        if self.quantiles is not None:
            self.quantiles.add(Sketch.from_state(state["quantiles"]))
