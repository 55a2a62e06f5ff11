"""Takes the census of one unit."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from seqbeam.transforms.inference.census import Census
from seqbeam.transforms.inference.usage import Place, Sighting
from seqbeam.transforms.records.batches import Batch, UnitReader, whole
from seqbeam.transforms.records.framing import DEFAULT_MAX_RECORD_BYTES
from seqbeam.transforms.records.shards import StorageOf
from seqbeam.transforms.records.units import Unit

# Batches are joined until there is this much, to spread each feature's fixed cost.
_BYTES_PER_FEATURE = 32 << 10
_MIN_JOINED_BYTES, _MAX_JOINED_BYTES = 3 << 20, 16 << 20


class InferenceOptions(NamedTuple):
    sample_records: int | None = None  # From the start of each shard; units are then whole shards.
    ranges: bool = False
    vocabulary: int = 0
    max_record_bytes: int = DEFAULT_MAX_RECORD_BYTES


class Survey(NamedTuple):
    census: Census
    start: int
    end: int


def survey_unit(
    unit: Unit, storage_of: StorageOf, options: InferenceOptions, report: Callable[[int], None]
) -> Survey:
    """`report` is told, now and then, how many of the unit's bytes are done."""
    intake = _Intake(Census(options.vocabulary))
    if options.sample_records is not None:
        for part in unit.ranges:
            reader = UnitReader(whole(part.shard), storage_of, options.max_record_bytes)
            for batch in _first(options.sample_records, iter(reader)):
                intake.add(batch, np.array([part.shard.path], object))
        return Survey(intake.flush(), 0, unit.ranges[-1].stop)
    paths = np.array([part.shard.path for part in unit.ranges], object)
    reader = UnitReader(unit, storage_of, options.max_record_bytes)
    for batch in reader:
        intake.add(batch, paths)
        report(reader.stored_bytes_read)
    return Survey(intake.flush(), reader.extents[0].start, reader.extents[-1].end)


def _first(count: int, batches: Iterator[Batch]) -> Iterator[Batch]:
    """One shard's batches, cut after `count` sound records."""
    for batch in batches:
        if len(batch.payloads) >= count:
            last = batch.offsets[count - 1]
            batch.faults = [(index, fault) for index, fault in batch.faults if fault.offset < last]
            del batch.payloads[count:]
            yield batch
            return
        count -= len(batch.payloads)
        yield batch


class _Intake:
    def __init__(self, census: Census) -> None:
        self._census = census
        self._records: list[bytes] = []
        self._paths: list[np.ndarray] = []
        self._offsets: list[np.ndarray] = []
        self._bytes = 0

    def add(self, batch: Batch, paths: np.ndarray) -> None:
        for index, fault in batch.faults:
            self._census.skip(fault.reason, Sighting(1, Place(paths[index], fault.offset)))
        self._records += batch.payloads
        self._paths.append(paths[batch.ranges[: len(batch.payloads)]])
        self._offsets.append(batch.offsets[: len(batch.payloads)])
        self._bytes += batch.weight
        wanted = _MIN_JOINED_BYTES + _BYTES_PER_FEATURE * len(self._census.features)
        if self._bytes >= min(wanted, _MAX_JOINED_BYTES):
            self.flush()

    def flush(self) -> Census:
        if self._records:
            paths, offsets = np.concatenate(self._paths), np.concatenate(self._offsets)
            self._census.add(self._records, lambda row: Place(paths[row], int(offsets[row])))
        self._records, self._paths, self._offsets, self._bytes = [], [], [], 0
        return self._census
