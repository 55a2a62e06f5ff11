"""`_profile.json`: what an output keeps of its statistics, to be merged and compared later."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqbeam.schemas.dtypes import BYTES_TYPES
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.statistics.collector import Collector, ColumnStatistics
from seqbeam.transforms.statistics.distribution import Distribution
from seqbeam.transforms.statistics.spreads import (
    Categories,
    Numbers,
    Spread,
    merged_spread,
    spread_from_state,
)
from seqbeam.transforms.statistics.summaries import Sketch
from seqbeam.transforms.statistics.tally import Tally

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ColumnProfile:
    type: str
    present: int  # Records with at least one value.
    spreads: dict[str, Spread]  # Of `values`, `steps` and `value_counts`, where they apply.

    @property
    def kind(self) -> str:
        """Columns of one kind can be merged and compared, whatever their exact types."""
        values = "text" if self.type in BYTES_TYPES else "numbers"
        return f"a feature list of {values}" if "steps" in self.spreads else values


@dataclass(frozen=True)
class Profile:
    records: int
    columns: dict[str, ColumnProfile]
    unknown_features: frozenset[str] = frozenset()

    def to_bytes(self) -> bytes:
        columns = {
            name: {
                "type": column.type,
                "present": column.present,
                "spreads": {measure: spread.state() for measure, spread in column.spreads.items()},
            }
            for name, column in self.columns.items()
        }
        fields = {
            "format_version": FORMAT_VERSION,
            "records": self.records,
            "unknown_features": sorted(self.unknown_features),
            "columns": columns,
        }
        return json.dumps(fields).encode() + b"\n"

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Profile":
        """From the JSON of `to_bytes`."""
        columns = {
            name: ColumnProfile(
                str(column["type"]),
                int(column["present"]),
                {measure: spread_from_state(state) for measure, state in column["spreads"].items()},
            )
            for name, column in fields["columns"].items()
        }
        return cls(int(fields["records"]), columns, frozenset(fields["unknown_features"]))


def profile_of(collector: Collector, unknown_features: Iterable[str] = ()) -> Profile:
    columns = {
        statistics.column.name: _column(statistics, collector.records)
        for statistics in collector.columns
    }
    return Profile(collector.records, columns, frozenset(unknown_features))


def merged_profile(profiles: Mapping[str, Profile]) -> Profile:
    """One for all, by their folders. A column that an output lacks has no value there."""
    versions: dict[str, dict[str, ColumnProfile]] = {}
    for folder, profile in profiles.items():
        for name, column in profile.columns.items():
            versions.setdefault(name, {})[folder] = column
    return Profile(
        sum(profile.records for profile in profiles.values()),
        {name: _merged_column(name, by_folder) for name, by_folder in versions.items()},
        frozenset().union(*(profile.unknown_features for profile in profiles.values())),
    )


def fixed_value_counts(shape: Iterable[Any], filled: int, empty: int) -> Numbers:
    """The numbers of values in records or steps of a fixed shape, which have all or none."""
    return Numbers.of(np.array([0, math.prod(shape)]), np.array([empty, filled], np.float64))


def _column(statistics: ColumnStatistics, records: int) -> ColumnProfile:
    feature, distributions = statistics.column.feature, statistics.distributions
    spreads: dict[str, Spread] = {
        measure: _spread(distributions[measure])
        for measure in ("values", "steps", "value_counts")
        if measure in distributions and (measure, feature.type) != ("values", "timestamp")
    }
    if not feature.is_ragged:
        filled = distributions["values"].count // feature.fixed_size
        empty = statistics.empty_steps if "steps" in spreads else records - filled
        spreads["value_counts"] = fixed_value_counts(feature.shape, filled, empty)
    return ColumnProfile(feature.type, statistics.present, spreads)


def _spread(distribution: Distribution) -> Spread:
    kept = distribution.kept
    tally, error = (
        Sketch(kept) if isinstance(kept, Tally) else (kept.quantiles or kept.frequent).total()
    )
    if not distribution.is_numeric:
        tally = tally.ascending()  # So that equal rows give an equal file.
        return Categories(tally, distribution.count, np.full(len(tally.counts), error), error)
    nan, infinite = distribution.nan, distribution.infinite
    return Numbers.of(tally.values.to_numpy(), tally.counts, nan=nan, infinite=infinite)


def _merged_column(name: str, by_folder: Mapping[str, ColumnProfile]) -> ColumnProfile:
    (first_folder, first), *others = by_folder.items()
    for folder, other in others:
        if other.kind != first.kind:
            raise UsageError(
                f"the column {name!r} is {first.kind} ({first.type}) in {first_folder}, but "
                f"{other.kind} ({other.type}) in {folder}. Name only outputs that agree."
            )
    columns = list(by_folder.values())
    spreads = {
        measure: merged_spread([column.spreads[measure] for column in columns])
        for measure in first.spreads
        if all(measure in column.spreads for column in columns)
    }
    return ColumnProfile(columns[-1].type, sum(column.present for column in columns), spreads)
