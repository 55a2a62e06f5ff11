"""The files that `--statistics` adds to an output: the figures as JSON, and as a page."""

import json
import math
from collections.abc import Iterable
from importlib import resources
from typing import NamedTuple

import jinja2

from seqbeam.schemas.model import Schema
from seqbeam.transforms.dataset.manifest import STATISTICS_FILES, Manifest
from seqbeam.transforms.statistics.collector import Collector
from seqbeam.transforms.statistics.estimates import MAX_VALUE_BYTES
from seqbeam.transforms.statistics.figures import Figures, figures_of


def statistics_files(
    schema: Schema, states: Iterable[bytes], manifest: Manifest
) -> dict[str, bytes]:
    """`states` has one `Collector.to_bytes()` for each unit."""
    merged = Collector(schema)
    for state in states:
        merged.absorb(state)
    figures = figures_of(merged)
    as_json = json.dumps(figures, indent=1, allow_nan=False) + "\n"
    contents = (as_json.encode(), _render(figures, manifest).encode())
    return dict(zip(STATISTICS_FILES, contents, strict=True))


def _render(figures: Figures, manifest: Manifest) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        number=_number, percent=_percent, size=_size, visible=_visible, bars=_bars
    )
    environment.globals["max_value_bytes"] = MAX_VALUE_BYTES
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    return environment.from_string(source).render(figures=figures, manifest=manifest)


def _number(number: int | float) -> str:
    """Integers in full, and floats to about four digits."""
    if isinstance(number, int):
        return f"{number:,}"
    return f"{number:,.0f}" if 1_000 <= abs(number) < 1e15 else f"{number:.4g}"


def _percent(part: float, whole: float = 1) -> str:
    """Never rounds to all or to nothing."""
    share = 100 * part / whole if whole else 0
    if share in (0, 100):
        return f"{share:.0f}%"
    return "<0.1%" if share < 0.1 else ">99.9%" if share > 99.9 else f"{share:.1f}%"


def _size(count: int) -> str:
    power = min(int(math.log2(max(count, 1))) // 10, 5)
    return f"{count / 1024**power:.1f} {' KMGTP'[power]}iB" if power else f"{count} B"


def _visible(text: str) -> str:
    """Control and direction characters as escapes, so that none hides or reorders the page."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class _Bar(NamedTuple):
    height: float  # In percent of the tallest.
    label: str


def _bars(histogram: Figures) -> list[_Bar]:
    edges, counts = histogram["edges"], histogram["counts"]
    about, tallest = "about " if histogram["count_error"] else "", max(counts)
    bars = []
    for low, high, count in zip(edges, edges[1:], counts, strict=False):
        high = high - 1 if isinstance(high, int) else high
        extent = _number(low) if low == high else f"{_number(low)} to {_number(high)}"
        height = max(2.0, round(100 * count / tallest, 1)) if count else 0.0
        bars.append(_Bar(height, f"{extent}: {about}{count:,}"))
    return bars
