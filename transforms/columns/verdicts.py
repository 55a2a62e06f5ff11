"""Which records of a batch are rejected, each for the first reason that applies."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

REASONS = (
    "corrupt",
    "too_large",
    "malformed",
    "missing",
    "type",
    "shape",
    "steps",
    "unaligned",
    "range",
    "vocabulary",
    "encoding",
    "unknown_feature",
)
_Message = str | Callable[[], str]  # A function spares the wording of a verdict that loses.


class Reject(NamedTuple):
    """Why the record at `row` of a batch was not accepted."""

    row: int
    reason: str
    feature: str | None
    message: str


class Verdicts:
    """Checks may come in any order: the earliest reason wins, and then the earliest feature."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._worst: dict[int, tuple[tuple[int, int], str | None, _Message]] = {}
        self._excused: set[tuple[int, int]] = set()

    def excuse_missing(self, rows: list[int], order: int) -> None:
        """These rows had a value for the feature, which an earlier check has taken away."""
        self._excused.update((row, order) for row in rows)

    def flag(
        self, row: int, reason: str, feature: str | None, order: int, message: _Message
    ) -> None:
        if reason == "missing" and (row, order) in self._excused:
            return
        rank = (REASONS.index(reason), order)
        if row not in self._worst or rank < self._worst[row][0]:
            self._worst[row] = (rank, feature, message)

    def flag_culprits(
        self,
        culprits: np.ndarray,
        rows: np.ndarray,
        reason: str,
        feature: str,
        order: int,
        describe: Callable[[int], str],
    ) -> None:
        """Flags `rows`, each described by the first of its culprits (values, cells or itself)."""
        rows, firsts = np.unique(rows, return_index=True)
        for row, culprit in zip(rows.tolist(), culprits[firsts].tolist(), strict=True):
            self.flag(row, reason, feature, order, functools.partial(describe, culprit))

    def accepted(self) -> np.ndarray:
        mask = np.ones(self._rows, bool)
        mask[list(self._worst)] = False
        return mask

    def rejects(self) -> list[Reject]:
        return [
            Reject(row, REASONS[rank[0]], feature, message() if callable(message) else message)
            for row, (rank, feature, message) in sorted(self._worst.items())
        ]
