"""Streams a finished output as batches of tensors."""

import copy
import os
from collections.abc import Iterator, Sequence
from typing import Any, Self

import pyarrow as pa

from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.tensors.batching import Batcher, Chunk, Filled, bucket_column, check_options
from seqbeam.transforms.tensors.buffers import Lane
from seqbeam.transforms.tensors.epochs import Epochs
from seqbeam.transforms.tensors.layouts import Layouts, as_tuple, check_count
from seqbeam.transforms.tensors.parts import Parts
from seqbeam.transforms.tensors.view import Arrays, View


class Loader:
    """Batches from a Parquet or safetensors output, local or remote, in bounded memory.

    Iterating gives dicts of NumPy arrays. A loader keeps no state: the same arguments and output
    give the same batches, each time that it is iterated.

    Args:
        output: The folder that `parse` published, or several: a list, a glob, or a folder that
            holds them.
        batch_size: Records in a batch.
        split: The share to read, of outputs whose recipe has a `split`. The default is all.
        columns: The columns to read. The default is all.
        layout: Ragged(), Padded() or Sparse() for every column with a ragged axis, or a dict of
            layouts by column name.
        epochs: Passes over the data, each with its own shuffle and its own last batch. None is
            for ever.
        shuffle: Shuffles the parts, and the rows within a buffer.
        seed: Of the shuffle. Every rank needs the same.
        buffer_rows: Rows that are shuffled or bucketed together. The default is 64 MiB of records.
        bucket_by: A ragged column. Records of a like length in it then share a batch.
        drop_remainder: Leaves out an epoch's short last batch.
        rank: Which of `world_size` disjoint shares this loader reads.
        world_size: The number of training processes.
        equal_batches: Gives every rank as many batches, by leaving out rows where it must.
        start_batch: Batches to skip, counted over all epochs: the step to resume at.
    """

    def __init__(
        self,
        output: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        batch_size: int,
        *,
        split: str | None = None,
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
        equal_batches: bool = False,
        start_batch: int = 0,
    ) -> None:
        check_options(batch_size, epochs, seed, buffer_rows, rank, world_size)
        check_count("start_batch", start_batch, least=0)
        self._parts = parts = Parts([os.fspath(path) for path in as_tuple(output)], split)
        self.schema = parts.schema
        view = View(parts.columns, columns, layout)
        bucket = bucket_column(bucket_by, parts.columns)
        self._batcher = Batcher(view, batch_size, shuffle, bucket, buffer_rows, drop_remainder)
        self._row_bytes = parts.row_bytes
        self._plan = Epochs(
            part_rows=parts.rows,
            batch_size=batch_size,
            window_batches=self._batcher.window_batches(self._row_bytes),
            seed=seed if shuffle else None,
            drop_remainder=drop_remainder,
            rank=rank,
            world_size=world_size,
            equal_batches=equal_batches,
        )
        self._start_batch, self._epochs = start_batch, epochs
        if epochs is None and not self.batches_per_epoch:
            raise UsageError(
                f"the {sum(parts.rows):,} rows of {output} give rank {rank} of {world_size} no "
                f"batch of {batch_size} to repeat. Use smaller batches or fewer ranks."
            )

    @property
    def batches_per_epoch(self) -> int:
        return self._plan.batches

    def epoch(self, number: int) -> Self:
        """A loader of that epoch alone, counted from 0, less any batches before `start_batch`."""
        check_count("the epoch", number, least=0)
        loader = copy.copy(self)
        loader._start_batch = max(self._start_batch, number * self.batches_per_epoch)
        loader._epochs = number + 1
        return loader

    def __len__(self) -> int:
        if self._epochs is None:
            raise TypeError("with epochs=None there is no end. Use batches_per_epoch.")
        return max(0, self._epochs * self.batches_per_epoch - self._start_batch)

    def __iter__(self) -> Iterator[Arrays]:
        return self._batches(0, 1)

    def as_tensorflow(
        self,
        *,
        parallel_reads: int = 1,
        deterministic: bool = True,
        prefetch: int | None = None,
        reshuffle_each_iteration: bool = False,
    ) -> Any:
        """A `tf.data.Dataset` of dicts of dense, ragged and sparse tensors.

        Args:
            parallel_reads: Readers that take turns, each with a share of the rows and a buffer.
            deterministic: False takes a batch from whichever reader has one.
            prefetch: Batches to keep ready. The default is 2.
            reshuffle_each_iteration: Each iteration goes on to the epochs after the last one's,
                so that every epoch of Keras's `fit` has a shuffle of its own.
        """
        from seqbeam.transforms.tensors.tf_data import dataset_of

        check_count("parallel_reads", parallel_reads)
        length: int | None = -1
        if self._epochs is not None:
            is_steady = not reshuffle_each_iteration or len(self._later(1)) == len(self)
            length = len(self) if is_steady else None
        return dataset_of(
            lambda iteration, reader: self._later(iteration)._chunks(reader, parallel_reads),
            self._batcher,
            readers=parallel_reads,
            deterministic=deterministic,
            prefetch=prefetch,
            length=length,
            counts_iterations=reshuffle_each_iteration,
        )

    def as_torch(self) -> Any:
        """An `IterableDataset` of whole batches, for a `DataLoader` with `batch_size=None`."""
        from seqbeam.transforms.tensors.torch_data import TorchBatches

        return TorchBatches(self._batches, self.__len__)

    def _batches(self, reader: int, readers: int) -> Iterator[Arrays]:
        return self._batcher.batches(self._chunks(reader, readers))

    def _later(self, iterations: int) -> Self:
        """As many whole epochs as this loader touches, that many times further on."""
        if not iterations or self._epochs is None or not len(self):
            return self
        first = self._start_batch // self.batches_per_epoch
        shift = iterations * (self._epochs - first)
        loader = copy.copy(self)
        loader._start_batch = (first + shift) * self.batches_per_epoch
        loader._epochs = self._epochs + shift
        return loader

    def _chunks(self, reader: int, readers: int) -> Iterator[Chunk]:
        return self._batcher.chunks(self._filled(reader, readers))

    def _filled(self, reader: int, readers: int) -> Iterator[Filled]:
        for stretch in self._plan.stretches(self._start_batch + reader, self._epochs, readers):
            ranges, windows = self._plan.windows(stretch)
            columns = self._batcher.columns
            lanes = [Lane(self._read(stretch.epoch, rows), columns) for rows in ranges]
            for window in windows:
                yield from self._batcher.fill(lanes, window)

    def _read(self, epoch: int, rows: range) -> Iterator[pa.RecordBatch]:
        batch_rows = self._batcher.chunk_batches(self._row_bytes) * self._plan.batch_size
        for part, piece in self._plan.pieces(epoch, rows):
            yield from self._parts.read(part, piece, self._batcher.columns, batch_rows)
