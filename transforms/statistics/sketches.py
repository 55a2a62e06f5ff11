"""tfx-bsl's three sketches, each with its error, behind a cheap step that shrinks its input.

They take 30 to 160 ns a value, which is more than parsing the value does. `state()` is plain JSON
data, and `absorb` merges such a state in.
"""

import base64
import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tfx_bsl.sketches import KmvSketch, MisraGriesSketch, QuantilesSketch

from seqbeam.transforms.statistics.tally import Tally

#: The least probability with which each stated error holds.
CONFIDENCE = 0.999
_STANDARD_ERRORS = 3.3  # Either side of a normal estimate, for that probability.


class Sizes(NamedTuple):
    distinct: int  # Values that are counted exactly, and hashes that are kept after that.
    points: int  # Of a summary of ranks.
    counters: int  # For frequent values.


class Quantiles:
    def __init__(self, points: int) -> None:
        self._points = points
        self._sketch = QuantilesSketch(1 / points, 2**32, 1)
        self._pending: list[tuple[np.ndarray, np.ndarray]] = []
        self._weight = 0.0

    @property
    def rank_error(self) -> float:
        """In a unit and again in the merge: half a point going in and out, and one inside."""
        return 4 / self._points

    def add(self, numbers: np.ndarray, weights: np.ndarray) -> None:
        self._pending.append((numbers, weights))
        if sum(len(numbers) for numbers, _ in self._pending) >= 16 * self._points:
            self._feed()

    def _feed(self) -> None:
        numbers = np.concatenate([numbers for numbers, _ in self._pending], dtype=np.float64)
        order = np.argsort(numbers, kind="stable")
        ranks = np.concatenate([weights for _, weights in self._pending])[order].cumsum()
        self._pending = []
        self._weight += ranks[-1]
        share = ranks[-1] / self._points
        middles = np.searchsorted(ranks, (np.arange(self._points) + 0.5) * share)
        weights = np.full(self._points, share)
        self._sketch.AddValues(pa.array(numbers[order[middles]]), pa.array(weights))

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """Ascending numbers of equal weight that stand for all. Nothing can be added afterwards."""
        if self._pending:
            self._feed()
        middles = self._sketch.GetQuantiles(2 * self._points).values.to_numpy()[1::2]
        return middles, np.full(self._points, self._weight / self._points)

    def state(self) -> list[Any]:
        # The sketch's own form is up to a hundred times larger, and only pickle can read it.
        middles, weights = self.finish()
        return [_to_text(middles.astype("<f8").tobytes()), weights[0]]

    def absorb(self, state: list[Any]) -> None:
        middles = np.frombuffer(base64.b64decode(state[0]), "<f8")
        self.add(middles, np.full(len(middles), state[1]))


class Distinct:
    """Once there are plenty of distinct numbers, only one in 32 of them, by hash, is sketched."""

    _THINNING_BITS = 5

    def __init__(self, hashes: int) -> None:
        self._hashes = hashes
        self._whole: KmvSketch | None = KmvSketch(hashes)
        self._thinned = KmvSketch(hashes)

    def add(self, values: pa.Array) -> None:
        if pa.types.is_binary(values.type):
            assert self._whole is not None
            self._whole.AddValues(values)
            return
        keys = _bits(values.to_numpy())
        self._thinned.AddValues(pa.array(keys[_is_chosen(keys, self._THINNING_BITS)]))
        if self._whole is not None:
            self._whole.AddValues(pa.array(keys))
            if self._whole.Estimate() > self._hashes << self._THINNING_BITS:
                self._whole = None

    def estimate(self) -> tuple[int, float]:
        """The count, and its error as a share of the true count."""
        error = _STANDARD_ERRORS / math.sqrt(self._hashes - 2)
        if self._whole is None:
            return self._thinned.Estimate() << self._THINNING_BITS, error
        count = self._whole.Estimate()
        return count, error if count >= self._hashes else 0.0

    def state(self) -> list[Any]:
        sketches = (self._whole, self._thinned)
        return [None if sketch is None else _to_text(sketch.Serialize()) for sketch in sketches]

    def absorb(self, state: list[Any]) -> None:
        whole, thinned = state
        self._thinned.Merge(KmvSketch.Deserialize(base64.b64decode(thinned)))
        if whole is None:
            self._whole = None
        elif self._whole is not None:
            self._whole.Merge(KmvSketch.Deserialize(base64.b64decode(whole)))


class Frequent:
    def __init__(self, counters: int, value_type: pa.DataType) -> None:
        self._counters = counters
        self._type = value_type
        self._sketch = MisraGriesSketch(counters)

    @property
    def count_error(self) -> float:
        """As a share of all values: `add` can drop this much, and the sketch can add as much."""
        return 1 / (self._counters + 1)

    def add(self, tally: Tally) -> None:
        if len(tally.counts) > self._counters:
            tally = tally.where(tally.counts > np.sort(tally.counts)[-self._counters - 1])
        keys = tally.values
        if not pa.types.is_binary(self._type):
            keys = pa.array(_bits(keys.to_numpy()))
        # A full sketch scans all its counters for each new weighted value; a merge does so once.
        part = MisraGriesSketch(self._counters)
        part.AddValues(keys, pa.array(tally.counts.astype(np.float32)))
        self._sketch.Merge(part)

    def estimate(self) -> Tally:
        found = self._sketch.Estimate()
        values = found.field("values").cast(pa.binary())
        if not pa.types.is_binary(self._type):  # The sketch keeps a number as its digits.
            bits = pa.type_for_alias(f"uint{self._type.bit_width}")
            values = values.cast(pa.string()).cast(bits).view(self._type)
        return Tally(values, found.field("counts").to_numpy())

    def state(self) -> str:
        return _to_text(self._sketch.Serialize())

    def absorb(self, state: str) -> None:
        self._sketch.Merge(MisraGriesSketch.Deserialize(base64.b64decode(state)))


def _bits(numbers: np.ndarray) -> np.ndarray:
    return numbers.view(f"u{numbers.itemsize}")


def _is_chosen(keys: np.ndarray, bits: int) -> np.ndarray:
    """True for one in 2**bits of all keys, however regular they are."""
    width = 8 * keys.itemsize
    odd = keys.dtype.type(0x9E3779B97F4A7C15 >> (64 - width) | 1)
    hashes = keys * odd
    hashes ^= hashes >> (width // 2)
    hashes *= odd
    return hashes < 1 << (width - bits)


def _to_text(data: bytes) -> str:
    return base64.b64encode(data).decode()
