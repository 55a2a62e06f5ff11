"""All that inference knows about some records: bounded in size, and mergeable."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

import pyarrow as pa

from seqbeam.transforms.inference.alignment import Alignment, AlignmentState
from seqbeam.transforms.inference.usage import Place, Sighting, State, Usage, either
from seqbeam.transforms.parsing.decoders.choice import decoder_named
from seqbeam.transforms.parsing.decoders.protocol import (
    MAX_FEATURES,
    Key,
    Occurrences,
    Scan,
    ScanAll,
    TooManyFeaturesError,
)


class _Stored(State):
    readable: Sighting | None
    features: list[tuple[Key, Usage]]
    alignment: AlignmentState
    skipped: dict[str, Sighting]
    diagnosis: tuple[Place, str] | None
    has_too_many_features: bool


class Census:
    def __init__(self, vocabulary: int = 0, decoder: str = "auto") -> None:
        self.features: dict[Key, Usage] = {}
        self.alignment = Alignment()
        self.skipped: dict[str, Sighting] = {}  # Other records, and spans, by reason.
        self.diagnosis: tuple[Place, str] | None = None  # Of the first damaged span.
        self.has_too_many_features = False
        self._readable: Sighting | None = None
        self._vocabulary = vocabulary
        self._decoder = decoder

    @property
    def records(self) -> int:
        """Those that could be read as a SequenceExample."""
        return self._readable.times if self._readable else 0

    @functools.cached_property
    def _scan(self) -> ScanAll:
        return decoder_named(self._decoder).for_census()

    def add(self, records: pa.Array | Sequence[bytes], place_of: Callable[[int], Place]) -> None:
        if self.has_too_many_features:
            return
        payloads = records if isinstance(records, pa.Array) else pa.array(records, pa.binary())
        try:
            for scan in self._scan(payloads):
                for row, reason in scan.unreadable.items():
                    self.skip(reason, Sighting(1, place_of(row)))
                if len(scan.rows):
                    self._add_scan(scan, functools.cache(place_of))
        except TooManyFeaturesError:
            self.has_too_many_features = True

    def skip(self, reason: str, sighting: Sighting, diagnosis: str | None = None) -> None:
        earlier = self.skipped.get(reason)
        self.skipped[reason] = earlier.plus(sighting) if earlier else sighting
        if diagnosis:
            self.diagnosis = either(self.diagnosis, (sighting.first, diagnosis), min)

    def _add_scan(self, scan: Scan, place_of: Callable[[int], Place]) -> None:
        by_key: dict[Key, list[Occurrences]] = defaultdict(list)
        for found in scan.features:
            by_key[found.key].append(found)
        usages = {
            key: Usage.of(own, scan.rows, place_of, self._vocabulary) for key, own in by_key.items()
        }
        self._add_usages(usages, Sighting(len(scan.rows), place_of(int(scan.rows[0]))))
        self.alignment.add({k.name: own for k, own in by_key.items() if k.is_sequence}, place_of)

    def _add_usages(self, usages: dict[Key, Usage], records: Sighting) -> None:
        """A feature that only one side has is a gap in all records of the other."""
        if len(self.features.keys() | usages.keys()) > MAX_FEATURES:
            raise TooManyFeaturesError
        for key in self.features.keys() - usages.keys():
            self.features[key].add_gaps(records)
        for key, usage in usages.items():
            if self.features.setdefault(key, usage) is usage:
                usage.add_gaps(self._readable)
            else:
                self.features[key].absorb(usage, self._vocabulary)
        self._readable = either(self._readable, records, Sighting.plus)

    def to_bytes(self) -> bytes:
        stored = _Stored(
            readable=self._readable,
            features=list(self.features.items()),
            alignment=self.alignment.state(),
            skipped=self.skipped,
            diagnosis=self.diagnosis,
            has_too_many_features=self.has_too_many_features,
        )
        return stored.model_dump_json().encode()

    def absorb(self, state: bytes) -> None:
        other = _Stored.model_validate_json(state)
        self.has_too_many_features |= other.has_too_many_features
        self.diagnosis = either(self.diagnosis, other.diagnosis, min)
        for reason, sighting in other.skipped.items():
            self.skip(reason, sighting)
        try:
            if other.readable:
                self._add_usages(dict(other.features), other.readable)
                self.alignment.absorb(other.alignment)
        except TooManyFeaturesError:
            self.has_too_many_features = True
