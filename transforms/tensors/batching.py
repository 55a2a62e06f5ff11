"""From windows of Arrow rows to batches of arrays: shuffled, bucketed, and prepared ahead."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqbeam.schemas.model import Column
from seqbeam.transforms.columns.flat import Flat, ragged_rank
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.tensors.layouts import check_count
from seqbeam.transforms.tensors.view import Arrays, View, find_column

_Item = TypeVar("_Item")

BUFFER_BYTES = 64 << 20  # Of records as they were serialized, and the shapes that they fill.
CHUNK_BYTES = 4 << 20

Chunk = dict[str, Flat]  # Consecutive batches, of which only the last can be short.


@dataclass(frozen=True)
class Batcher:
    view: View
    batch_size: int
    shuffle: bool
    bucket_by: Column | None
    buffer_rows: int | None

    @property
    def columns(self) -> list[Column]:
        """Those that a window must have."""
        bucket = {self.bucket_by.name: self.bucket_by} if self.bucket_by else {}
        return list((self.view.sources | bucket).values())

    def window_batches(self, row_bytes: int) -> int:
        if not self.shuffle and not self.bucket_by:
            return self.chunk_batches(row_bytes)
        return max(1, -(-(self.buffer_rows or BUFFER_BYTES // row_bytes) // self.batch_size))

    def chunk_batches(self, row_bytes: int) -> int:
        return max(1, CHUNK_BYTES // (row_bytes * self.batch_size))

    def chunks(
        self, window: pa.RecordBatch, seed: tuple[int, ...], row_bytes: int, first_batch: int = 0
    ) -> Iterator[Chunk]:
        """Arrow's cost for each call is spread over as many batches as stay in the cache."""
        order = self._order(window, np.random.default_rng(seed))
        size = self.chunk_batches(row_bytes) * self.batch_size
        for start in range(first_batch * self.batch_size, len(window), size):
            rows = slice(start, start + size)
            yield self.view.flatten(window[rows] if order is None else window.take(order[rows]))

    def batches(self, chunks: Iterable[Chunk]) -> Iterator[Arrays]:
        for chunk in ahead(chunks):
            rows = next(iter(chunk.values())).rows
            for start in range(0, rows, self.batch_size):
                yield self.view.arrays(chunk, start, min(start + self.batch_size, rows))

    def _order(self, window: pa.RecordBatch, random: np.random.Generator) -> np.ndarray | None:
        if not self.bucket_by:
            return random.permutation(len(window)) if self.shuffle else None
        order = random.permutation(len(window)) if self.shuffle else np.arange(len(window))
        whole = len(order) - len(order) % self.batch_size
        # The remainder is set aside before sorting, or dropping it would drop the longest records.
        order, remainder = order[:whole], order[whole:]
        lengths = pc.list_value_length(window[self.bucket_by.name]).to_numpy()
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


class RowQueue:
    """Hands out a stream of batches in pieces of any size."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches = iter(batches)
        self._held: pa.RecordBatch | None = None

    def take(self, rows: int) -> list[pa.RecordBatch]:
        """Fewer only at the end."""
        pieces = []
        while rows:
            batch = self._held if self._held else next(self._batches, None)
            if batch is None:
                break
            pieces.append(batch[:rows])
            self._held, rows = batch[rows:], rows - len(pieces[-1])
        return pieces


def ahead(items: Iterable[_Item]) -> Generator[_Item, None, None]:
    """`items`, with the next one made in a thread while the last is in use."""
    iterator = iter(items)
    pool = ThreadPoolExecutor(1, "seqbeam-ahead")
    try:
        upcoming = pool.submit(next, iterator, None)
        while (item := upcoming.result()) is not None:
            upcoming = pool.submit(next, iterator, None)
            yield item
    finally:
        # No waiting: the garbage collector may close this generator from the pool's own thread.
        pool.shutdown(wait=False)
