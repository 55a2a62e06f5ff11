"""The loader's tf.data view, straight from TFRecords: read, parse in batches, then shuffle."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqbeam.schemas.model import Schema
from seqbeam.transforms.columns.flat import columns_with_provenance
from seqbeam.transforms.errors import DataError, UsageError
from seqbeam.transforms.parsing.parser import Parsed, Parser
from seqbeam.transforms.parsing.rejects import Rejected, from_fault, from_reject
from seqbeam.transforms.records.batches import UnitReader, whole
from seqbeam.transforms.records.shards import Shard, match_shards
from seqbeam.transforms.storage.schemes import storage_for
from seqbeam.transforms.tensors.batching import (
    Batcher,
    Chunk,
    RowQueue,
    ahead,
    bucket_column,
    check_options,
)
from seqbeam.transforms.tensors.epochs import LANES
from seqbeam.transforms.tensors.layouts import Layouts, as_tuple
from seqbeam.transforms.tensors.tf_data import dataset_of
from seqbeam.transforms.tensors.view import View

Path = str | os.PathLike[str]


def tfrecord_dataset(
    inputs: Path | Sequence[Path],
    schema: Schema,
    batch_size: int,
    *,
    columns: Sequence[str] | None = None,
    layout: Layouts = None,
    epochs: int | None = 1,
    shuffle: bool = False,
    seed: int = 0,
    buffer_rows: int | None = None,
    bucket_by: str | None = None,
    drop_remainder: bool = False,
    rank: int = 0,
    world_size: int = 1,
    prefetch: int | None = None,
    allow_missing_shards: bool = False,
    on_reject: Callable[[Rejected], object] | None = None,
) -> Any:
    """A `tf.data.Dataset` with the elements that `Loader` gives once `inputs` are parsed.

    `inputs` are as `--input`, and the other arguments as `Loader`'s. A rejected record or damage
    stops the dataset with an error, unless `on_reject` is given: it is then called with each,
    from a background thread, and reading goes on.
    """
    check_options(batch_size, epochs, seed, buffer_rows, rank, world_size)
    available = columns_with_provenance(schema, ())
    view = View(available, columns, layout)
    batcher = Batcher(view, batch_size, shuffle, bucket_column(bucket_by, available), buffer_rows)
    patterns = [os.fspath(path) for path in as_tuple(inputs)]
    shards = match_shards(patterns, storage_for, allow_missing_shards=allow_missing_shards).shards
    source = _Source(shards, Parser(schema), rank, world_size, on_reject or _refuse)
    stream = _Stream(source, batcher, epochs, seed, drop_remainder)
    return dataset_of(
        lambda _: batcher.batches(stream.chunks()),
        view,
        rows=batch_size if drop_remainder else None,
        prefetch=prefetch,
    )


class _Share(NamedTuple):
    """Every `stride`th record of a shard. The share that starts at 0 has its damage too."""

    shard: Shard
    first: int
    stride: int


@dataclass(frozen=True)
class _Source:
    shards: list[Shard]
    parser: Parser
    rank: int
    world_size: int
    on_reject: Callable[[Rejected], object]

    def rows(self, random: np.random.Generator | None) -> Iterator[Parsed]:
        """One epoch of this rank's accepted records, in batches that are not empty."""
        shards = self.shards
        if random:
            shards = [shards[index] for index in random.permutation(len(shards))]
        # Shards are dealt in whole rounds. Every rank reads the rest, and parses its share.
        dealt = len(shards) - len(shards) % self.world_size
        shares = [_Share(shard, 0, 1) for shard in shards[self.rank : dealt : self.world_size]]
        shares += [
            _Share(shard, (self.rank - number) % self.world_size, self.world_size)
            for number, shard in enumerate(shards[dealt:])
        ]
        count = LANES if random else 1
        lanes = [ahead(self._parsed(shares[lane::count])) for lane in range(count)]
        for item in itertools.chain.from_iterable(itertools.zip_longest(*lanes)):
            if item:
                parsed, rejects = item
                for reject in rejects:
                    self.on_reject(reject)
                if parsed.batch:
                    yield parsed

    def _parsed(self, shares: list[_Share]) -> Iterator[tuple[Parsed, list[Rejected]]]:
        for shard, first, stride in shares:
            position = 0
            for batch in UnitReader(whole(shard), storage_for, limit=self.parser.batch_limit):
                own = slice((first - position) % stride, None, stride)
                payloads, offsets = batch.payloads[own], batch.offsets[own]
                position += len(batch.payloads)
                rejects = [from_fault(shard.path, fault) for _, fault in batch.faults if not first]
                for rows, parsed in self.parser.parse_in_pieces(payloads):
                    for reject in parsed.rejects:
                        row = rows.start + reject.row
                        offset = int(offsets[row])
                        rejects.append(from_reject(shard.path, offset, payloads[row], reject))
                    yield parsed, sorted(rejects, key=lambda reject: reject.offset)
                    rejects = []


@dataclass(frozen=True)
class _Stream:
    source: _Source
    batcher: Batcher
    epochs: int | None
    seed: int
    drop_remainder: bool

    def chunks(self) -> Iterator[Chunk]:
        for epoch in itertools.count() if self.epochs is None else range(self.epochs):
            is_empty = True
            for number, (window, size) in enumerate(ahead(self._windows(epoch)), 1):
                is_empty = False
                seed = (self.seed, epoch, number, self.source.rank)
                yield from self.batcher.chunks(window, seed, size)
            if is_empty and self.epochs is None:
                raise UsageError(
                    f"the input gives no batch of {self.batcher.batch_size} to repeat. Use "
                    "smaller batches or fewer ranks."
                )

    def _windows(self, epoch: int) -> Iterator[tuple[pa.RecordBatch, int]]:
        """Each with the size of a row, which the first records give."""
        batcher = self.batcher
        random = np.random.default_rng((self.seed, epoch)) if batcher.shuffle else None
        batches = self.source.rows(random)
        if (first := next(batches, None)) is None:
            return
        size = 1 + (first.batch.nbytes + first.growth_bytes) // len(first.batch)
        names = [column.name for column in batcher.columns]
        queue = RowQueue(parsed.batch.select(names) for parsed in itertools.chain([first], batches))
        while pieces := queue.take(batcher.window_batches(size) * batcher.batch_size):
            window = pa.concat_batches(pieces)
            if self.drop_remainder:
                window = window[: len(window) - len(window) % batcher.batch_size]
            if window:
                yield window, size


def _refuse(reject: Rejected) -> None:
    raise DataError(
        f"{reject.file} at byte {reject.offset}: {reject.reason}: {reject.message}. To skip such "
        "records and be told of each, pass on_reject."
    )
