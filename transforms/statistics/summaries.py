"""Tallies cut down to a fixed size, which carry the error that the cuts have cost.

The error is added up as it is made, and not worked out from a formula, so it is true for any number
of merges in any order. tfx-bsl's quantile sketch cannot tell its own, and rounds int64 to float64.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqbeam.transforms.statistics.tally import Tally

_FAN_IN = 4


class Sketch(NamedTuple):
    tally: Tally
    error: float = 0.0  # The most by which a rank, or a value's count, can be out.

    def state(self) -> dict[str, Any]:
        return self.tally.state() | {"error": self.error}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Sketch":
        return cls(Tally.from_state(state), float(state["error"]))


def evenly_ranked(summaries: Sequence[Sketch], size: int) -> Sketch:
    """The middle number of each of `size` equal shares stands for its share."""
    numbers = np.concatenate([summary.tally.values.to_numpy() for summary in summaries])
    counts = np.concatenate([summary.tally.counts for summary in summaries])
    error = sum(summary.error for summary in summaries)
    if len(counts) > size:
        order = np.argsort(numbers, kind="stable")  # Which is quick on runs that ascend.
        ranks = counts[order].cumsum()
        share = float(ranks[-1]) / size
        numbers = numbers[order[np.searchsorted(ranks, (np.arange(size) + 0.5) * share)]]
        counts, error = np.full(size, share), error + share / 2
    return Sketch(Tally(pa.array(numbers), counts), error)


def commonest(summaries: Sequence[Sketch], size: int) -> Sketch:
    """At most `size` values. Their counts are never too high."""
    tally = Tally.plus(*(summary.tally for summary in summaries))
    error = sum(summary.error for summary in summaries)
    if len(tally.counts) > size:
        most_dropped = float(np.sort(tally.counts)[-size - 1])
        tally, error = tally.where(tally.counts > most_dropped), error + most_dropped
    return Sketch(tally, error)


class Ladder:
    """Merges summaries a few at a time, so that of n, each is cut down only about log n times."""

    def __init__(self, cut: Callable[[Sequence[Sketch], int], Sketch], size: int) -> None:
        self._cut = cut
        self._size = size
        self._rungs: list[list[Sketch]] = []

    def add(self, summary: Sketch) -> None:
        summary = self._cut([summary], self._size)
        for rung in self._rungs:
            if len(rung) + 1 < _FAN_IN:
                rung.append(summary)
                return
            summary = self._cut([*rung, summary], self._size)
            rung.clear()
        self._rungs.append([summary])

    def total(self) -> Sketch:
        """Of all that was added, which must be something."""
        total = self._cut([summary for rung in self._rungs for summary in rung], self._size)
        self._rungs = [*([] for _ in self._rungs[1:]), [total]]
        return total
