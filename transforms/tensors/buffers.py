"""Holds rows to be shuffled or bucketed together, in bounded memory however uneven they are.

A window is a number of rows, worked out from the size of a usual one. It is one buffer, unless
its rows turn out far larger: it is then taken as several. Where they end depends on the rows
alone, and not on how they were read, so that a resumed reader finds the same.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqbeam.schemas.arrow import column_type
from seqbeam.schemas.model import Column
from seqbeam.transforms.columns.cells import owners, splits_of
from seqbeam.transforms.columns.flat import is_text, ragged_rank
from seqbeam.transforms.storage.protocol import in_threads

BUFFER_BYTES = 64 << 20
WINDOW_CEILING = 5 * BUFFER_BYTES

_OFFSET_BYTES = 4
# A record can hold an integer in one byte. At eight, a usual window could pass the ceiling.
_INTEGER_BYTES = 4


class Weighed(NamedTuple):
    batch: pa.RecordBatch
    weights: np.ndarray  # About the bytes of each row as tensors.

    def rows(self, rows: slice) -> "Weighed":
        return Weighed(self.batch[rows], self.weights[rows])


class Lane:
    """A stream of rows, of which some are held ahead."""

    def __init__(self, batches: Iterable[pa.RecordBatch], columns: Sequence[Column]) -> None:
        self._unread = (Weighed(batch, _weights(batch, columns)) for batch in batches if batch)
        self._held: deque[Weighed] = deque()

    def look(self, rows: int, limit: float) -> tuple[int, int]:
        """How many of the next `rows` it takes to pass `limit` bytes, and their bytes."""
        count = total = index = 0
        while count < rows and total <= limit:
            if index == len(self._held):
                if (piece := next(self._unread, None)) is None:
                    break
                self._held.append(piece)
            ends = total + np.cumsum(self._held[index].weights[: rows - count])
            ends = ends[: np.searchsorted(ends, limit, side="right") + 1]
            count, total, index = count + len(ends), int(ends[-1]), index + 1
        return count, total

    def take(self, rows: int) -> list[Weighed]:
        """Of those that were looked at."""
        return _split_off(self._held, rows)


class Buffer:
    def __init__(self, pieces: Sequence[Weighed], columns: Sequence[Column]) -> None:
        self.weights = np.concatenate([piece.weights for piece in pieces])
        self.is_heavy = self.weights.sum() > 2 * BUFFER_BYTES
        batches = [piece.batch for piece in pieces]
        if any(batch.schema != batches[0].schema for batch in batches):  # Some text is coded.
            plain = pa.schema({column.name: column_type(column) for column in columns})
            batches = [batch.cast(plain) for batch in batches]
        # One batch is faster to take from, but joining them holds every row twice.
        self._batches = batches if self.is_heavy else [_joined(batches)]
        self._bounds = splits_of(np.array([len(batch) for batch in self._batches]))

    def __len__(self) -> int:
        return len(self.weights)

    def lengths(self, name: str) -> np.ndarray:
        return np.concatenate([pc.list_value_length(batch[name]) for batch in self._batches])

    def slice(self, start: int, stop: int) -> pa.RecordBatch:
        places = zip(self._batches, self._bounds[:-1].tolist(), strict=True)
        cuts = [batch[max(start - first, 0) : max(stop - first, 0)] for batch, first in places]
        return _joined([cut for cut in cuts if cut])

    def take(self, rows: np.ndarray) -> pa.RecordBatch:
        if len(self._batches) == 1:
            return self._batches[0].take(rows)
        holders = owners(self._bounds, rows)
        taken = [
            self._batches[holder].take(rows[holders == holder] - self._bounds[holder])
            for holder in np.unique(holders)
        ]
        return _joined(taken).take(np.argsort(np.argsort(holders, kind="stable")))

    def release(self) -> None:
        """Frees the rows, whoever may still refer to the buffer."""
        self._batches = []


def split_window(
    lanes: Sequence[Lane], counts: Sequence[int], batch_size: int, ceiling: float
) -> Iterator[list[Weighed]]:
    """The next `counts` rows of the lanes, or fewer where one ends, as the pieces of buffers.

    Every buffer but the last holds whole batches.
    """
    if (whole := _counts_if_within(lanes, counts, ceiling)) is not None:
        if any(whole):
            yield [piece for lane, n in zip(lanes, whole, strict=True) for piece in lane.take(n)]
        return
    left, held = dict(zip(lanes, counts, strict=True)), 0
    pieces: deque[Weighed] = deque()
    while True:
        ready = {lane: lane.look(n, BUFFER_BYTES // len(lanes))[0] for lane, n in left.items()}
        # As many from each lane, so that every buffer still mixes them all.
        if not (step := min(filter(None, ready.values()), default=0)):
            break
        for lane in (lane for lane, count in ready.items() if count):
            pieces += lane.take(step)
            left[lane] -= step
            held += step
        if held >= batch_size:
            yield _split_off(pieces, held - held % batch_size)
            held %= batch_size
    if pieces:
        yield _split_off(pieces, held)


def _counts_if_within(
    lanes: Sequence[Lane], counts: Sequence[int], ceiling: float
) -> list[int] | None:
    """Reads the lanes side by side, and no further than it takes to know."""

    def look(limit: float) -> list[tuple[int, int]]:
        if len(lanes) == 1:
            return [lanes[0].look(counts[0], limit)]
        shares = zip(lanes, counts, strict=True)
        return in_threads(lambda share: share[0].look(share[1], limit), shares)

    step = BUFFER_BYTES // len(lanes)
    limit = 2 * step if math.isfinite(ceiling) else ceiling
    while True:
        found = look(min(limit, ceiling))
        if sum(size for _, size in found) > ceiling:
            return None
        if all(size <= limit for _, size in found):
            return [count for count, _ in found]
        limit += step


def _split_off(pieces: deque[Weighed], rows: int) -> list[Weighed]:
    """Removes the first `rows` from the pieces, and returns them."""
    taken = []
    while rows:
        piece = pieces.popleft()
        if rows < len(piece.batch):
            pieces.appendleft(piece.rows(slice(rows, None)))
        taken.append(piece.rows(slice(rows)))
        rows -= len(taken[-1].batch)
    return taken


def _joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _weights(batch: pa.RecordBatch, columns: Sequence[Column]) -> np.ndarray:
    ends = np.zeros(len(batch) + 1, np.int64)
    for column in columns:
        ends += _bytes_before_rows(batch[column.name], column)
    return np.diff(ends)


def _bytes_before_rows(array: pa.Array, column: Column) -> np.ndarray:
    """Up to a constant. A null weighs as much as the zeros that it becomes."""
    feature, places = column.feature, np.arange(len(array) + 1)
    total = np.zeros_like(places)
    for _ in range(ragged_rank(column)):
        total += places * _OFFSET_BYTES
        array, places = array.values, array.offsets.to_numpy()[places].astype(np.int64)
    if not is_text(column):
        dtype = np.dtype(feature.dtype)
        size = min(dtype.itemsize, _INTEGER_BYTES) if dtype.kind in "iu" else dtype.itemsize
        return total + places * (feature.fixed_size * size)
    total += places * (feature.fixed_size * _OFFSET_BYTES)
    for _ in feature.fixed_dimensions:
        array, places = array.values, array.offsets.to_numpy()[places]
    return total + _text_before(array, places)


def _text_before(text: pa.Array, places: np.ndarray) -> np.ndarray:
    if not len(text):
        return np.zeros_like(places)
    if not pa.types.is_dictionary(text.type):
        return np.frombuffer(text.buffers()[1], np.int32)[text.offset + places]
    used = text[places[0] : places[-1]]
    lengths = pc.binary_length(used.dictionary).take(used.indices).fill_null(0)
    return splits_of(lengths.to_numpy())[places - places[0]]
