"""Reads a unit as batches that are bounded in bytes, across as many shards as it takes."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from seqbeam.transforms.records.compression import (
    HEAD_BYTES,
    Compression,
    compression_of,
    open_stream,
)
from seqbeam.transforms.records.framing import DEFAULT_MAX_RECORD_BYTES, OVERHEAD
from seqbeam.transforms.records.reader import NO_STOP, Fault, FrameReader, Frames
from seqbeam.transforms.records.shards import Shard, StorageOf
from seqbeam.transforms.records.units import Range, Unit
from seqbeam.transforms.records.window import Window

_NONE = np.empty(0, np.int64)
_FAULT_WEIGHT = 512  # What a fault's objects take in memory, beyond its data.


class BatchLimit(NamedTuple):
    """A batch ends with the run of records that reaches either limit."""

    # The op alone is fastest on less, but threads then wait for each other's GIL more often.
    bytes: int = 4 << 20
    records: int = 1 << 16


@dataclass
class Batch:
    """Sound records, and the faults among them. Ranges are named by their index in the unit."""

    payloads: list[bytes] = field(default_factory=list)
    faults: list[tuple[int, Fault]] = field(default_factory=list)
    weight: int = 0
    # Of adjacent frames: the range, and each frame's offset with the last one's end.
    _runs: list[tuple[int, np.ndarray]] = field(default_factory=list)

    @property
    def offsets(self) -> np.ndarray:
        return np.concatenate([_NONE, *(bounds[:-1] for _, bounds in self._runs)])

    @property
    def frame_sizes(self) -> np.ndarray:
        return np.concatenate([_NONE, *(np.diff(bounds) for _, bounds in self._runs)])

    @property
    def ranges(self) -> np.ndarray:
        indices = np.array([index for index, _ in self._runs], np.int64)
        return np.repeat(indices, [len(bounds) - 1 for _, bounds in self._runs])

    def piece(self, rows: slice) -> "Batch":
        """These records, and the faults up to the next. The first piece has those before it."""
        count = len(self.payloads)
        if (rows.start, rows.stop) == (0, count):
            return self
        ranges, offsets, piece = self.ranges, self.offsets, Batch()
        for row in range(count)[rows]:
            piece.add(int(ranges[row]), Frames(offsets[row : row + 1], [self.payloads[row]]))
        start = (ranges[rows.start], offsets[rows.start]) if rows.start else (0, 0)
        stop = (ranges[rows.stop], offsets[rows.stop]) if rows.stop < count else (math.inf, 0)
        for index, fault in self.faults:
            if start <= (index, fault.offset) < stop:
                piece.add(index, fault)
        return piece

    def add(self, index: int, item: Frames | Fault) -> None:
        if isinstance(item, Fault):
            self.faults.append((index, item))
            self.weight += len(item.data) + _FAULT_WEIGHT
        else:
            self.payloads += item.payloads
            end = int(item.offsets[-1]) + len(item.payloads[-1]) + OVERHEAD
            self._runs.append((index, np.append(item.offsets, end)))
            self.weight += end - int(item.offsets[0])


class Extent(NamedTuple):
    """The uncompressed bytes that a range turned out to cover."""

    compression: Compression
    start: int
    end: int


class UnitReader:
    """Iterate once. `extents` then has an entry for each range."""

    def __init__(
        self,
        unit: Unit,
        storage_of: StorageOf,
        max_record_bytes: int = DEFAULT_MAX_RECORD_BYTES,
        limit: BatchLimit = BatchLimit(),  # noqa: B008
    ) -> None:
        self.extents: list[Extent] = []
        self.stored_bytes_read = 0
        self._unit = unit
        self._storage_of = storage_of
        self._max_record_bytes = max_record_bytes
        self._limit = limit

    def __iter__(self) -> Iterator[Batch]:
        batch, limit = Batch(), self._limit
        for index, part in enumerate(self._unit.ranges):
            for item in self._read(part, self._unit.true_start if index == 0 else None):
                for piece in _pieces(item, limit.records):
                    batch.add(index, piece)
                    if batch.weight >= limit.bytes or len(batch.payloads) >= limit.records:
                        yield batch
                        batch = Batch()
        if batch.weight:
            yield batch

    def _read(self, part: Range, true_start: int | None) -> Iterator[Frames | Fault]:
        shard, storage = part.shard, self._storage_of(part.shard.location)
        read_before = self.stored_bytes_read
        with _named_in_errors(shard), storage.open(shard.location) as file:
            compression = compression_of(file.read(HEAD_BYTES)) if part.is_whole else "none"
            window = Window(open_stream(file, shard.size, compression))
            reader = FrameReader(window, self._max_record_bytes)
            stop = NO_STOP if part.is_whole else part.stop
            start = true_start or 0
            if part.start and true_start is None:
                start, _ = reader.find_sound_frame(part.start, stop)
            for item in reader.read(start, stop):
                position = min(max(file.tell(), part.start), part.stop)
                self.stored_bytes_read = read_before + position - part.start
                yield item
            entry = storage.stat(shard.location)
            if entry is None or (entry.size, entry.version) != (shard.size, shard.version):
                raise OSError("it changed after the run was planned. Rerun with --overwrite")
        self.stored_bytes_read = read_before + part.stop - part.start
        self.extents.append(Extent(compression, start, reader.position))


def whole(shard: Shard) -> Unit:
    """A unit of one shard, for a reader that needs no plan."""
    return Unit(0, (Range(shard, 0, shard.size),))


def _pieces(item: Frames | Fault, most: int) -> Iterator[Frames | Fault]:
    if isinstance(item, Fault) or len(item.payloads) <= most:
        yield item
        return
    for first in range(0, len(item.payloads), most):
        yield Frames(item.offsets[first : first + most], item.payloads[first : first + most])


@contextlib.contextmanager
def _named_in_errors(shard: Shard) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot read {shard.path}: {error.strerror or error}") from error
