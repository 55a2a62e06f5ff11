"""One stream of values: counted exactly while few are distinct, and sketched after that."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqbeam.transforms.statistics.estimates import MAX_VALUE_BYTES, Estimates, Sizes
from seqbeam.transforms.statistics.moments import MAX_NUMBERS, Moments
from seqbeam.transforms.statistics.tally import Tally

_BLOCK_VALUES = MAX_NUMBERS  # Also few enough that each pass finds them in the cache.
_ARRAY_BYTES = 1024  # What an array costs beside its values.
_KEPT_AS = {"string": "binary", "bytes": "binary", "float16": "float32"}


class Distribution:
    """NaN and infinities are counted, and take no part in any other figure."""

    def __init__(self, type_name: str, sizes: Sizes) -> None:
        is_integer = "int" in type_name or type_name == "bool"
        widened = "int64" if is_integer and type_name != "uint64" else type_name
        self._type = pa.type_for_alias(_KEPT_AS.get(type_name, widened))
        self._sizes = sizes
        self.is_numeric = not pa.types.is_binary(self._type)
        self.count = self.nan = self.infinite = 0
        self.moments = Moments()
        self.kept: Tally | Estimates = Tally(pa.array([], self._type), np.zeros(0))
        self.lengths = None if self.is_numeric else Distribution("int64", sizes)  # In bytes.
        self._held: list[pa.Array] = []
        self._held_bytes = 0

    def add(self, values: pa.Array) -> None:
        """Small arrays wait for more, or for `state`, since each pass has a fixed cost."""
        size = values.get_total_buffer_size() + _ARRAY_BYTES
        if size >= self._sizes.held_bytes:
            self._count(values)
        elif len(values):
            self._held.append(values)
            self._held_bytes += size
            if self._held_bytes >= self._sizes.held_bytes:
                self._release()

    def _release(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        if held:
            self._count(pa.concat_arrays(held))

    def _count(self, values: pa.Array) -> None:
        # A short first block, since counting many values exactly is slow if they are all distinct.
        size = _BLOCK_VALUES if self.count else 4 * self._sizes.distinct
        self.count += len(values)
        while len(values):
            block = values[:size]
            block = block if block.type == self._type else block.cast(self._type)
            if self.lengths:
                self._add_bytes(block, self.lengths)
            elif pa.types.is_floating(self._type):
                self._add_floats(block.to_numpy())
            else:
                self._add_integers(block.to_numpy())
            values, size = values[size:], _BLOCK_VALUES

    def _add_bytes(self, values: pa.Array, lengths: "Distribution") -> None:
        if values.nbytes > 2 * MAX_VALUE_BYTES * len(values):
            self._estimates()  # Before a tally copies such long values.
        if isinstance(self.kept, Estimates):
            lengths.add(pc.binary_length(values))
            self.kept.add(values)
            return
        tally = Tally.of(values)
        sizes = pc.binary_length(tally.values).cast(pa.int64())
        lengths.count += len(values)
        lengths._add_tally(Tally(sizes, tally.counts).merged())
        if pc.max(sizes).as_py() > MAX_VALUE_BYTES:
            self._estimates()
        self._keep_tally(tally)

    def _add_floats(self, numbers: np.ndarray) -> None:
        moments = Moments.of(numbers)
        self.moments = self.moments.plus(moments)
        if moments.count < len(numbers):
            nan = int(np.count_nonzero(np.isnan(numbers)))
            self.nan += nan
            self.infinite += len(numbers) - moments.count - nan
            numbers = numbers[np.isfinite(numbers)]
        if len(numbers):
            self._keep(pa.array(numbers + 0 if moments.zeros else numbers))  # -0.0 becomes 0.0.

    def _add_integers(self, numbers: np.ndarray) -> None:
        least, most = int(numbers.min()), int(numbers.max())
        if most - least < len(numbers):
            self._add_tally(Tally.of_range(numbers, least))
        else:
            self.moments = self.moments.plus(Moments.of(numbers, extremes=(least, most)))
            self._keep(pa.array(numbers))

    def _add_tally(self, integers: Tally) -> None:
        self.moments = self.moments.plus(Moments.of(integers.values.to_numpy(), integers.counts))
        self._keep_tally(integers)

    def _keep(self, values: pa.Array) -> None:
        if isinstance(self.kept, Tally):
            self._keep_tally(Tally.of(values))
        else:
            self.kept.add(values)

    def _keep_tally(self, tally: Tally) -> None:
        if not len(tally.counts):
            return
        if isinstance(self.kept, Estimates) or len(tally.counts) > self._sizes.distinct:
            self._estimates().add_tally(tally)
            return
        self.kept = self.kept.plus(tally)
        if len(self.kept.counts) > self._sizes.distinct:
            self._estimates()

    def _estimates(self) -> Estimates:
        """Stops counting exactly, if that has not happened yet."""
        if isinstance(self.kept, Tally):
            tally, self.kept = self.kept, Estimates(self._type, self._sizes)
            self._keep_tally(tally)
        assert isinstance(self.kept, Estimates)
        return self.kept

    def state(self) -> dict[str, Any]:
        self._release()
        state: dict[str, Any] = {
            "counts": [self.count, self.nan, self.infinite],
            "moments": self.moments.state(),
        }
        if isinstance(self.kept, Estimates):
            return state | {"estimates": self.kept.state()}
        return state | {"tally": self.kept.state()}

    def absorb(self, state: dict[str, Any]) -> None:
        count, nan, infinite = state["counts"]
        self.count += count
        self.nan += nan
        self.infinite += infinite
        self.moments = self.moments.plus(Moments.from_state(state["moments"]))
        if "estimates" in state:
            self._estimates().absorb(state["estimates"])
        else:
            self._keep_tally(Tally.from_state(state["tally"]))
