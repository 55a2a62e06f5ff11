"""From windows of Arrow rows to batches of arrays: shuffled, bucketed, and prepared ahead."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from seqbeam.schemas.model import Column
from seqbeam.transforms.columns.cells import splits_of
from seqbeam.transforms.columns.flat import Flat, ragged_rank
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.tensors import buffers
from seqbeam.transforms.tensors.buffers import Buffer, Lane
from seqbeam.transforms.tensors.epochs import ShuffleWindow
from seqbeam.transforms.tensors.layouts import check_count
from seqbeam.transforms.tensors.view import Arrays, View, find_column

_Item = TypeVar("_Item")

CHUNK_BYTES = 4 << 20

Chunk = dict[str, Flat]  # Consecutive batches, of which only the last can be short.


class Filled(NamedTuple):
    buffer: Buffer
    seed: tuple[int, ...]
    first_batch: int  # Those before it are skipped.


@dataclass(frozen=True)
class Batcher:
    view: View
    batch_size: int
    shuffle: bool
    bucket_by: Column | None
    buffer_rows: int | None
    drop_remainder: bool

    @property
    def columns(self) -> list[Column]:
        """Those that a window must have."""
        bucket = {self.bucket_by.name: self.bucket_by} if self.bucket_by else {}
        return list((self.view.sources | bucket).values())

    @property
    def keeps_order(self) -> bool:
        return not self.shuffle and not self.bucket_by

    def window_batches(self, row_bytes: int) -> int:
        if self.keeps_order:
            return self.chunk_batches(row_bytes)
        return max(
            1, -(-(self.buffer_rows or buffers.BUFFER_BYTES // row_bytes) // self.batch_size)
        )

    def chunk_batches(self, row_bytes: int) -> int:
        return max(1, CHUNK_BYTES // (row_bytes * self.batch_size))

    def fill(self, lanes: Sequence[Lane], window: ShuffleWindow) -> Iterator[Filled]:
        """The window's rows, as one buffer unless they are too large for one."""
        ceiling: float = buffers.BUFFER_BYTES
        if not self.keeps_order:
            ceiling = math.inf if self.buffer_rows else buffers.WINDOW_CEILING
        seed, skipped = window.seed, window.first_batch
        groups = buffers.split_window(lanes, window.lane_rows, self.batch_size, ceiling)
        for number, pieces in enumerate(groups, 1):
            buffer = Buffer(pieces, self.columns)
            pieces.clear()
            yield Filled(buffer, seed, skipped)
            seed, skipped = (*window.seed, number), max(0, skipped - len(buffer) // self.batch_size)

    def chunks(self, filled: Iterable[Filled]) -> Iterator[Chunk]:
        """Arrow's cost for each call is spread over as many batches as stay in the cache."""
        for buffer, seed, first_batch in ahead(filled, unless=lambda item: item.buffer.is_heavy):
            rows = len(buffer) - len(buffer) % self.batch_size * self.drop_remainder
            order = self._order(buffer, rows, np.random.default_rng(seed))
            before = splits_of(buffer.weights if order is None else buffer.weights[order])
            starts = np.arange(first_batch * self.batch_size, rows, self.batch_size)
            starts = starts[np.diff(before[starts] // CHUNK_BYTES, prepend=-1) > 0].tolist()
            for start, stop in zip(starts, [*starts[1:], rows], strict=False):
                yield self.view.flatten(
                    buffer.slice(start, stop) if order is None else buffer.take(order[start:stop])
                )
            buffer.release()

    def cut(self, chunk: Chunk) -> Iterator[Arrays]:
        rows = next(iter(chunk.values())).rows
        for start in range(0, rows, self.batch_size):
            yield self.view.arrays(chunk, start, min(start + self.batch_size, rows))

    def batches(self, chunks: Iterable[Chunk]) -> Iterator[Arrays]:
        for chunk in ahead(chunks):
            yield from self.cut(chunk)

    def _order(self, buffer: Buffer, rows: int, random: np.random.Generator) -> np.ndarray | None:
        if not self.bucket_by:
            return random.permutation(rows) if self.shuffle else None
        order = random.permutation(rows) if self.shuffle else np.arange(rows)
        whole = rows - rows % self.batch_size
        # The remainder is set aside before sorting, or dropping it would drop the longest records.
        order, remainder = order[:whole], order[whole:]
        lengths = buffer.lengths(self.bucket_by.name)
        batches = order[np.argsort(lengths[order], kind="stable")].reshape(-1, self.batch_size)
        if self.shuffle:
            batches = random.permutation(batches)
        return np.concatenate([batches.ravel(), remainder])


def bucket_column(name: str | None, available: dict[str, Column]) -> Column | None:
    if name is None:
        return None
    if not ragged_rank(column := find_column(name, available)):
        raise UsageError(
            f"{name!r} has one length in every record, so it makes no buckets. Name a feature "
            "list, or a feature whose shape starts with null."
        )
    return column


def check_options(
    batch_size: int, epochs: int | None, seed: int, buffer_rows: int | None, rank: int, ranks: int
) -> None:
    check_count("batch_size", batch_size)
    check_count("seed", seed, least=0)
    check_count("world_size", ranks)
    check_count("rank", rank, least=0)
    for name, count in (("epochs", epochs), ("buffer_rows", buffer_rows)):
        if count is not None:
            check_count(name, count)
    if rank >= ranks:
        raise UsageError(
            f"rank counts from 0, so it must be below world_size, {ranks}, not {rank}."
        )


def ahead(
    items: Iterable[_Item], unless: Callable[[_Item], bool] = lambda _: False
) -> Generator[_Item, None, None]:
    """`items`, with the next one made in a thread while the last is in use, `unless` of that."""
    iterator = iter(items)
    pool = ThreadPoolExecutor(1, "seqbeam-ahead")
    try:
        upcoming = pool.submit(next, iterator, None)
        while (item := upcoming.result()) is not None:
            if unless(item):
                yield item
                upcoming = pool.submit(next, iterator, None)
            else:
                upcoming = pool.submit(next, iterator, None)
                yield item
    finally:
        # No waiting: the garbage collector may close this generator from the pool's own thread.
        pool.shutdown(wait=False)
