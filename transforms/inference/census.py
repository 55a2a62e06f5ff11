"""All that inference knows about some records: bounded in size, and mergeable."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from seqbeam.transforms.inference.alignment import Alignment
from seqbeam.transforms.inference.usage import Place, Sighting, State, Usage
from seqbeam.transforms.parsing.decoders.tensorflow.eager_op import Key
from seqbeam.transforms.parsing.decoders.tensorflow.names import names_in_record
from seqbeam.transforms.parsing.decoders.tensorflow.scanner import (
    MAX_FEATURES,
    Group,
    Oddity,
    Scanner,
    TooManyFeaturesError,
)


class _Stored(State):
    records: int
    features: list[tuple[Key, Usage]]
    alignment: tuple[list[str], str]
    skipped: dict[str, Sighting]
    has_too_many_features: bool


class Census:
    def __init__(self, vocabulary: int = 0) -> None:
        self.records = 0  # Those that could be read as a SequenceExample.
        self.features: dict[Key, Usage] = {}
        self.alignment = Alignment()
        self.skipped: dict[str, Sighting] = {}  # Other records, and spans, by reason.
        self.has_too_many_features = False
        self._vocabulary = vocabulary
        self._scanner = Scanner()

    def add(self, records: Sequence[bytes], place_of: Callable[[int], Place]) -> None:
        if self.has_too_many_features:
            return
        try:
            for finding in self._scanner.scan(records):
                if isinstance(finding, Oddity):
                    self._add_oddity(finding, Sighting(1, place_of(finding.row)))
                else:
                    self._add_group(finding, records, place_of)
        except TooManyFeaturesError:
            self.has_too_many_features = True

    def skip(self, reason: str, sighting: Sighting) -> None:
        earlier = self.skipped.get(reason)
        self.skipped[reason] = earlier.plus(sighting) if earlier else sighting

    def _add_oddity(self, oddity: Oddity, sighting: Sighting) -> None:
        if oddity.reason == "mixed":
            self._add_usage(Key(True, oddity.name), Usage(mixed=sighting))
        else:
            self.skip(oddity.reason, sighting)

    def _add_group(
        self, group: Group, records: Sequence[bytes], place_of: Callable[[int], Place]
    ) -> None:
        @functools.cache
        def lists_in(index: int) -> frozenset[str]:
            names = names_in_record(records[group.rows[index]])
            assert names is not None
            return names.sequence

        @functools.cache
        def place_in_group(index: int) -> Place:
            return place_of(group.rows[index])

        steps = {}
        for key, cells in group.cells.items():
            usage = Usage.of(cells, group.kinds[key], place_in_group, self._vocabulary)
            if cells.steps is not None:
                steps[key.name] = cells.steps
                # To the op, an absent list and one with no steps look alike.
                doubtful = np.flatnonzero(cells.steps == 0).tolist()
                if self.is_always_listed(key) and all(key.name in lists_in(i) for i in doubtful):
                    usage.records_known_to_list_it = len(group.rows)
            self._add_usage(key, usage)
        self.alignment.add(steps)
        self.records += len(group.rows)

    def is_always_listed(self, key: Key) -> bool:
        """Whether every record has this feature list, if only with no steps."""
        usage = self.features.get(key)
        return (usage.records_known_to_list_it if usage else 0) == self.records

    def _add_usage(self, key: Key, usage: Usage) -> None:
        if key in self.features:
            self.features[key].absorb(usage, self._vocabulary)
        elif len(self.features) < MAX_FEATURES:
            self.features[key] = usage
        else:
            raise TooManyFeaturesError

    def to_bytes(self) -> bytes:
        stored = _Stored(
            records=self.records,
            features=list(self.features.items()),
            alignment=self.alignment.state(),
            skipped=self.skipped,
            has_too_many_features=self.has_too_many_features,
        )
        return stored.model_dump_json().encode()

    def absorb(self, state: bytes) -> None:
        other = _Stored.model_validate_json(state)
        self.records += other.records
        self.has_too_many_features |= other.has_too_many_features
        for reason, sighting in other.skipped.items():
            self.skip(reason, sighting)
        try:
            for key, usage in other.features:
                self._add_usage(key, usage)
            self.alignment.absorb(other.alignment)
        except TooManyFeaturesError:
            self.has_too_many_features = True
