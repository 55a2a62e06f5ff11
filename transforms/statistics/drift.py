"""How far each column of a profile has moved from a baseline, and whether that is too far."""

import math
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from seqbeam.schemas.errors import suggestion
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.statistics import changes
from seqbeam.transforms.statistics.bins import Shares, category_shares, number_shares
from seqbeam.transforms.statistics.profile import ColumnProfile, Profile
from seqbeam.transforms.statistics.spreads import Categories, Numbers
from seqbeam.transforms.words import plural

Measure = Literal["presence", "values", "steps", "value_counts", "column", "type"]

_MEASURES: tuple[Measure, ...] = ("values", "steps", "value_counts")
_REFUSALS_SHOWN = 10
# Two samples of n numbers from one source stay below 13 / n in 999 of 1,000 cases.
_MOST_BY_CHANCE = 13
_FEW_RECORDS = 200


@dataclass(frozen=True)
class Drift:
    """One column's largest Jensen-Shannon divergence, in bits, and the measure that gave it."""

    score: float
    measure: Measure
    change: str  # In words, such as "median 7.4, was 740".


@dataclass(frozen=True)
class DriftBudget:
    most: float | None = None
    by_column: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, limits: Iterable[tuple[str | None, float]]) -> "DriftBudget":
        """Each is for a column, or for all others. Of two for the same, the later holds."""
        by_name = dict(limits)
        by_column = {name: limit for name, limit in by_name.items() if name is not None}
        return cls(by_name.get(None), by_column)

    @property
    def is_set(self) -> bool:
        return self.most is not None or bool(self.by_column)

    def limit(self, column: str) -> float | None:
        return self.by_column.get(column, self.most)

    def allows(self, column: str, drift: Drift) -> bool:
        limit = self.limit(column)
        return limit is None or drift.score <= limit

    def check_names(self, columns: Collection[str]) -> None:
        for name in self.by_column:
            if name not in columns:
                raise UsageError(
                    f"--max_drift names the column {name!r}, which neither side has. "
                    f"{suggestion(name, columns)}"
                )

    def over(self, drifts: Mapping[str, Drift]) -> list[tuple[str, Drift]]:
        return [(name, drift) for name, drift in drifts.items() if not self.allows(name, drift)]

    def refusals(self, drifts: Mapping[str, Drift]) -> list[str]:
        over, refusals = self.over(drifts), []
        for name, drift in over[:_REFUSALS_SHOWN]:
            enough = math.ceil(round(100 * drift.score, 6)) / 100
            refusals.append(
                f"{name!r} has drifted by {drift.score:.3g} ({drift.change}), and the budget is "
                f"{self.limit(name):g}. To allow it, pass --max_drift "
                f"{shlex.quote(f'{name}={enough:g}')}."
            )
        if more := len(over[_REFUSALS_SHOWN:]):
            refusals.append(f"{more:,} more are over their budget. --json lists every column.")
        return refusals


def drifts(new: Profile, baseline: Profile) -> dict[str, Drift]:
    """Of every column on either side, worst first."""
    found = {
        name: max(_measures(name, new, baseline), key=lambda drift: drift.score)
        for name in new.columns | baseline.columns
    }
    return dict(sorted(found.items(), key=lambda pair: -pair[1].score))


def presence(column: ColumnProfile, profile: Profile) -> float:
    return column.present / (profile.records or 1)


def _measures(name: str, new: Profile, baseline: Profile) -> Iterator[Drift]:
    now, before = new.columns.get(name), baseline.columns.get(name)
    if now is None or before is None:
        yield Drift(1.0, "column", "only in the baseline" if now is None else "not in the baseline")
        return
    if now.kind != before.kind:
        yield Drift(1.0, "type", f"{now.kind} ({now.type}), was {before.kind} ({before.type})")
        return
    present = presence(now, new), presence(before, baseline)
    score = Shares(*(np.array([share, 1 - share]) for share in present)).divergence()
    words = changes.share_change("in {} of records", *present)
    yield Drift(score, "presence", words if score else changes.NO_CHANGE)
    for measure in _MEASURES:
        if drift := _spread_drift(measure, now, before):
            yield _with_doubt(drift, min(now.present, before.present))


def _with_doubt(drift: Drift, records: int) -> Drift:
    if records >= _FEW_RECORDS or drift.score * records > _MOST_BY_CHANCE:
        return drift
    change = f"{drift.change}, but in only {plural(records, 'record')}, so perhaps by chance"
    return replace(drift, change=change)


def _spread_drift(measure: Measure, now: ColumnProfile, before: ColumnProfile) -> Drift | None:
    """None where nothing moved, or a side has nothing to compare, which its presence tells."""
    new, baseline = now.spreads.get(measure), before.spreads.get(measure)
    if new is None or baseline is None or not now.present or not before.present:
        return None
    if isinstance(new, Categories) and isinstance(baseline, Categories):
        values, shares = category_shares(new, baseline, min(now.present, before.present))
        return Drift(shares.divergence(), measure, changes.category_change(values, shares))
    assert isinstance(new, Numbers) and isinstance(baseline, Numbers)
    unit, among = {
        "values": ("", "values"),
        "steps": ("step", "records"),
        "value_counts": ("value", "steps" if "steps" in now.spreads else "records"),
    }[measure]
    shares = number_shares(new, baseline)
    if not shares.divergence():
        return None
    words = changes.number_change(new, baseline, shares, unit, among)
    return Drift(shares.divergence(), measure, words)
