"""A profile from `_statistics.json` alone, for an output that has no `_profile.json`."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from seqbeam.schemas.dtypes import BYTES_TYPES
from seqbeam.transforms.statistics.figures import TOP_VALUES, Figures
from seqbeam.transforms.statistics.profile import ColumnProfile, Profile, fixed_value_counts
from seqbeam.transforms.statistics.spreads import Categories, Numbers, Spread
from seqbeam.transforms.statistics.tally import Tally

_POINTS = 1000
_HEADROOM = 256  # So that no slope between two quantiles overflows.
_UNLISTED_SHARE = 0.01  # A value with this share exceeds its error, and so can be a top value.


def coarse_profile(figures: Figures, unknown_features: Iterable[str]) -> Profile:
    records = int(figures["records"])
    columns = {name: _column(column, records) for name, column in figures["columns"].items()}
    return Profile(records, columns, frozenset(unknown_features))


def _column(figures: Figures, records: int) -> ColumnProfile:
    type_name, values = figures["type"], figures["values"]
    spreads: dict[str, Spread] = {}
    if type_name in BYTES_TYPES:
        spreads["values"] = _categories(values, type_name)
    elif type_name != "timestamp":
        spreads["values"] = _numbers(values)
    spreads |= {
        name: _numbers(figures[name]) for name in ("steps", "value_counts") if name in figures
    }
    if "value_counts" not in spreads:
        filled = values["count"] // int(np.prod(figures["shape"]))
        empty = figures.get("empty_steps", records - filled)
        spreads["value_counts"] = fixed_value_counts(figures["shape"], filled, empty)
    return ColumnProfile(type_name, int(figures["present"]), spreads)


def _categories(figures: Figures, type_name: str) -> Categories:
    top = figures["top"]
    values = [entry["value"].encode() for entry in top]
    if type_name == "bytes":
        values = [value.decode("unicode_escape").encode("latin-1") for value in values]
    counts = np.array([entry["count"] for entry in top], np.float64)
    unlisted = figures["count"] - counts.sum()
    most = counts.min() if len(top) == TOP_VALUES else _UNLISTED_SHARE * figures["count"]
    tally = Tally(pa.array(values, pa.binary()), counts)
    return Categories(tally, figures["count"], np.zeros(len(top)), max(min(most, unlisted), 0))


def _numbers(figures: Figures) -> Numbers:
    others = {"nan": figures["nan"], "infinite": figures["infinite"]}
    finite = figures["count"] - sum(others.values())
    if not finite:
        return Numbers(np.zeros(0, np.int64), np.zeros(0), **others)
    top, histogram = figures.get("top", ()), figures["histogram"]
    if sum(entry["count"] for entry in top if not entry["count_error"]) == finite:
        values, counts = ([entry[key] for entry in top] for key in ("value", "count"))
        return Numbers.of(np.array(values), np.array(counts, np.float64), **others)
    edges, is_integer = histogram["edges"], isinstance(figures["min"], int)
    if is_integer and edges[1] - edges[0] == 1 and not histogram["count_error"]:
        return Numbers.of(np.array(edges[:-1]), np.array(histogram["counts"], float), **others)
    quantiles = figures["quantiles"]["values"]
    knots = np.array([figures["min"], *quantiles.values(), figures["max"]], np.float64)
    # Each point ends its share, so that the quantiles of the points are the stored ones.
    shares = np.arange(1, _POINTS + 1) / _POINTS
    points = np.interp(shares, [0, *map(float, quantiles), 1], knots / _HEADROOM) * _HEADROOM
    if is_integer and np.abs(knots).max() < 2**62:
        points = np.ceil(points).astype(np.int64)
    weights = np.diff(np.round(shares * finite, 3), prepend=0)
    return Numbers.of(points, weights, **others, is_coarse=True)
