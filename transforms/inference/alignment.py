"""Finds the feature lists whose step counts agree, from three facts about each pair of lists."""

import base64
import zlib
from collections.abc import Collection, Mapping, Sequence

import numpy as np

# In some record: both lists have steps; they have different numbers; only the first has any.
_TOGETHER, _DIFFER, _ALONE = 1, 2, 4
_FIRST_LOOK = 8  # Records; most pairs that differ at all do so within these.


class Alignment:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._facts = np.zeros((0, 0), np.uint8)

    def add(self, steps: Mapping[str, np.ndarray]) -> None:
        """`steps` has the step counts of each list in the same records."""
        if len(steps) < 2:
            return
        alike: dict[bytes, int] = {}
        classes = [alike.setdefault(counts.tobytes(), len(alike)) for counts in steps.values()]
        distinct = np.stack([np.frombuffer(counts, np.int64) for counts in alike])
        self._note(list(steps), _facts_of(distinct)[classes][:, classes])

    def _note(self, names: Sequence[str], facts: np.ndarray) -> None:
        numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in names]
        if new := len(self._numbers) - len(self._facts):
            self._facts = np.pad(self._facts, (0, new))
        self._facts[np.ix_(numbers, numbers)] |= facts

    def groups(self, binding: Collection[str]) -> tuple[tuple[str, ...], ...]:
        """Sets of lists that `aligned` accepts. With no steps, all but `binding` are exempt."""
        names = sorted(self._numbers)
        order = [self._numbers[name] for name in names]
        facts = self._facts[order][:, order]
        binds = np.array([name in binding for name in names], bool)
        clash = (facts & _DIFFER > 0) | ((facts & _ALONE > 0) & binds)
        clash |= clash.T
        group_of = np.arange(len(names))  # A group is known by its first member.
        for index in range(len(names)):
            earlier = group_of[:index]
            met = earlier[facts[index, :index] & _TOGETHER > 0]
            if len(fitting := np.setdiff1d(met, earlier[clash[index, :index]])):
                group_of[index] = fitting[0]
        groups: dict[int, list[str]] = {}
        for name, first in zip(names, group_of.tolist(), strict=True):
            groups.setdefault(first, []).append(name)
        return tuple(tuple(group) for group in groups.values() if len(group) > 1)

    def state(self) -> tuple[list[str], str]:
        packed = zlib.compress(self._facts.tobytes(), 1)
        return list(self._numbers), base64.b64encode(packed).decode()

    def absorb(self, state: tuple[list[str], str]) -> None:
        names, packed = state
        if names:
            facts = np.frombuffer(zlib.decompress(base64.b64decode(packed)), np.uint8)
            self._note(names, facts.reshape(len(names), len(names)))


def _facts_of(steps: np.ndarray) -> np.ndarray:
    """For a row of step counts a list. Nothing more is sought about a pair that differs."""
    facts = np.full((len(steps), len(steps)), _DIFFER, np.uint8)
    for index, own in enumerate(steps):
        records = np.flatnonzero(own)
        first = steps[:, records[:_FIRST_LOOK]]
        others = np.flatnonzero(((first == 0) | (first == first[index])).all(axis=1))
        theirs = steps[np.ix_(others, records)]
        has_steps = theirs > 0
        facts[index, others] = (
            _TOGETHER * has_steps.any(axis=1)
            + _DIFFER * (has_steps & (theirs != own[records])).any(axis=1)
            + _ALONE * ~has_steps.all(axis=1)
        )
    return facts
