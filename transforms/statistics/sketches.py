"""Counts of distinct values, from the least of their hashes. They merge with no loss."""

import base64
import math

import numpy as np
import pyarrow as pa

_STANDARD_ERRORS = 3.3  # Either side of a normal estimate, for a probability of 0.999.


class DistinctBytes:
    def __init__(self, hashes: int) -> None:
        from tfx_bsl.sketches import KmvSketch  # A quarter of a second, which most runs can save.

        self._hashes = hashes
        self._sketch = KmvSketch(hashes)

    def add(self, values: pa.Array) -> None:
        self._sketch.AddValues(values)

    def estimate(self) -> tuple[int, float]:
        """The count, and its error as a share of the true count."""
        count = self._sketch.Estimate()
        return count, _relative_error(self._hashes) if count >= self._hashes else 0.0

    def state(self) -> str:
        return base64.b64encode(self._sketch.Serialize()).decode()

    def absorb(self, state: str) -> None:
        self._sketch.Merge(self._sketch.Deserialize(base64.b64decode(state)))


class DistinctNumbers:
    """The same in NumPy, since tfx-bsl takes longer to hash a number than a decoder to read it."""

    def __init__(self, hashes: int, bits: int) -> None:
        self._hashes = hashes
        self._bits = bits
        self._least = np.zeros(0, f"<u{bits // 8}")

    def add(self, values: pa.Array) -> None:
        keys = values.to_numpy().view(self._least.dtype)
        odd = keys.dtype.type(0x9E3779B97F4A7C15 >> (64 - self._bits) | 1)
        hashes = keys * odd  # Each step can be undone, so no two numbers share a hash.
        for _ in range(2):
            hashes ^= hashes >> (self._bits // 2)
            hashes *= odd
        self._keep(hashes)

    def _keep(self, hashes: np.ndarray) -> None:
        if len(self._least) == self._hashes:
            hashes = hashes[hashes < self._least[-1]]
        if len(hashes):
            both = np.sort(np.concatenate([self._least, hashes]))  # np.unique would hash again.
            self._least = both[np.append(True, both[1:] != both[:-1])][: self._hashes].copy()

    def estimate(self) -> tuple[int, float]:
        if len(self._least) < self._hashes:
            return len(self._least), 0.0
        count = (self._hashes - 1 << self._bits) // int(self._least[-1])
        return count, _relative_error(self._hashes)

    def state(self) -> str:
        return base64.b64encode(self._least.tobytes()).decode()

    def absorb(self, state: str) -> None:
        self._keep(np.frombuffer(base64.b64decode(state), self._least.dtype))


def _relative_error(hashes: int) -> float:
    return _STANDARD_ERRORS / math.sqrt(hashes - 2)
