"""Which rows make which batch. It is all arithmetic, so resuming reads nothing that came before.

An epoch lays the parts end to end and gives each rank one stretch of those rows. A rank's stretch
is cut into one for each of its readers, whose batches are meant to be taken in turn. A reader
goes through its stretch a window at a time, and rows change places only within a window.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqbeam.transforms.columns.cells import owners, splits_of

#: A shuffled window draws on this many places, so that one batch mixes distant parts.
LANES = 4


class EpochRows(NamedTuple):
    """A reader's rows in one epoch."""

    epoch: int
    rows: range
    first_batch: int  # Those before it are skipped.


class ShuffleWindow(NamedTuple):
    lane_rows: list[int]  # How many of its rows each lane gives.
    seed: tuple[int, ...]
    first_batch: int


@dataclass(frozen=True)
class Epochs:
    part_rows: tuple[int, ...]
    batch_size: int
    window_batches: int
    seed: int | None  # None keeps the order.
    drop_remainder: bool
    rank: int
    world_size: int
    equal_batches: bool

    @property
    def batches(self) -> int:
        """Of this rank, in each epoch."""
        return self._batches_in(len(self._rank_rows()))

    def stretches(self, start: int, epochs: int | None, readers: int) -> Iterator[EpochRows]:
        """What gives batch `start`, counted over all epochs, and every `readers`th after it."""
        rows, batches = self._rank_rows(), self.batches
        each, extra = divmod(batches, readers)
        while batches and (epochs is None or start < epochs * batches):
            epoch, batch = divmod(start, batches)
            first_batch, reader = divmod(batch, readers)
            before, count = reader * each + min(reader, extra), each + (reader < extra)
            own_rows = rows[before * self.batch_size : (before + count) * self.batch_size]
            yield EpochRows(epoch, own_rows, first_batch)
            start += (count - first_batch) * readers

    def windows(self, stretch: EpochRows) -> tuple[list[range], list[ShuffleWindow]]:
        """The rows left to read in each lane, and the windows that take them."""
        total, size = len(stretch.rows), self.window_batches * self.batch_size
        lanes = 1 if self.seed is None or total <= size else LANES

        def shares(rows: int) -> np.ndarray:
            return (min(rows, total) + np.arange(lanes)) // lanes

        first_window, first_batch = divmod(stretch.first_batch, self.window_batches)
        bounds = splits_of(shares(total))
        starts = bounds[:-1] + shares(first_window * size)
        windows = [
            ShuffleWindow(
                (shares(row + size) - shares(row)).tolist(),
                (self.seed or 0, stretch.epoch, 1 + stretch.rows[row]),
                first_batch if row == first_window * size else 0,
            )
            for row in range(first_window * size, total, size)
        ]
        return [stretch.rows[a:b] for a, b in zip(starts, bounds[1:], strict=True)], windows

    def pieces(self, epoch: int, rows: range) -> Iterator[tuple[int, range]]:
        """Those rows of an epoch, as the index of a part and rows of that part."""
        order, turn, total = np.arange(len(self.part_rows)), 0, sum(self.part_rows)
        if self.seed is not None:
            random = np.random.default_rng((self.seed, epoch, 0))
            # Starting anywhere varies what a rank gets and what is dropped, even with one part.
            order, turn = random.permutation(order), int(random.integers(total))
        bounds = splits_of(np.array(self.part_rows)[order])
        while rows:
            row = (rows.start + turn) % total
            place = int(owners(bounds, np.array(row)))
            start = row - int(bounds[place])
            piece = range(start, self.part_rows[order[place]])[: len(rows)]
            yield int(order[place]), piece
            rows = rows[len(piece) :]

    def _rank_rows(self) -> range:
        total, ranks = sum(self.part_rows), self.world_size
        rows = range(total * self.rank // ranks, total * (self.rank + 1) // ranks)
        batches = self._batches_in(total // ranks if self.equal_batches else len(rows))
        return rows[: batches * self.batch_size]

    def _batches_in(self, rows: int) -> int:
        return rows // self.batch_size if self.drop_remainder else -(-rows // self.batch_size)
