"""How records use one feature. Each part merges to the same result in any order."""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from seqbeam.schemas.dtypes import Kind
from seqbeam.transforms.columns.cells import Cells, splits_of

MAX_VOCABULARY = 1_000
_MAX_WORD_BYTES = 256
_Part = TypeVar("_Part")


class State(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants", defer_build=True)


class Place(NamedTuple):
    path: str
    offset: int

    def __str__(self) -> str:
        return f"{self.path} at byte {self.offset:,}"


class Sighting(NamedTuple):
    """How many times something occurs, and where first."""

    times: int
    first: Place

    def plus(self, other: "Sighting") -> "Sighting":
        return Sighting(self.times + other.times, min(self.first, other.first))


class Bounds(NamedTuple):
    least: int | float
    most: int | float

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Bounds | None":
        """None if there is no number but NaN. Adding 0 turns -0.0 into 0.0."""
        if not len(numbers) or np.isnan(least := np.fmin.reduce(numbers)):
            return None
        return cls(least.item() + 0, np.fmax.reduce(numbers).item() + 0)

    def plus(self, other: "Bounds") -> "Bounds":
        return Bounds(min(self.least, other.least), max(self.most, other.most))


def either(
    one: _Part | None, other: _Part | None, plus: Callable[[_Part, _Part], _Part]
) -> _Part | None:
    return other if one is None else one if other is None else plus(one, other)


class Values(State):
    """A feature's values of one kind."""

    records: Sighting
    counts: Bounds  # In a cell that has any.
    bounds: Bounds | None  # Of numbers, or of the lengths of bytes.
    has_nan: bool = False
    is_text: bool = False
    vocabulary: frozenset[int | str] | None = None  # None once there are too many.

    @classmethod
    def of(cls, cells: Cells, records: Sighting, counts: Bounds, vocabulary: int) -> Self:
        values = cells.values
        if pa.types.is_large_binary(values.type):
            bounds = Bounds.of(pc.binary_length(values).to_numpy())
            assert bounds is not None
            text = _as_text(values)
            are_words = text is not None and bounds.most <= _MAX_WORD_BYTES
            words = _distinct(text, vocabulary) if are_words else None
            return cls(
                records=records,
                counts=counts,
                bounds=bounds,
                is_text=text is not None,
                vocabulary=words,
            )
        numbers = values.to_numpy()
        return cls(
            records=records,
            counts=counts,
            bounds=Bounds.of(numbers),
            has_nan=bool(np.isnan(numbers).any()),
            vocabulary=_distinct(values, vocabulary) if numbers.dtype.kind == "i" else None,
        )

    def absorb(self, other: "Values", vocabulary: int) -> None:
        self.records = self.records.plus(other.records)
        self.counts = self.counts.plus(other.counts)
        self.bounds = either(self.bounds, other.bounds, Bounds.plus)
        self.has_nan |= other.has_nan
        self.is_text &= other.is_text
        words = self.vocabulary and other.vocabulary and self.vocabulary | other.vocabulary
        self.vocabulary = words if words and len(words) <= vocabulary else None


class Usage(State):
    by_kind: dict[Kind, Values] = {}
    # The rest is for feature lists.
    steps: Bounds | None = None  # Of the records that have any.
    records_with_steps: int = 0
    empty_steps: int = 0
    records_known_to_list_it: int = 0  # Short of all records if, and only if, some record lacks it.
    mixed: Sighting | None = None  # Records whose steps differ in kind.

    @classmethod
    def of(
        cls, cells: Cells, kind: Kind, place_of: Callable[[int], Place], vocabulary: int
    ) -> Self:
        usage, filled = cls(), int(np.count_nonzero(cells.counts))
        has_gaps, has_value = filled < len(cells.counts), cells.counts
        if cells.steps is not None:
            usage.steps = Bounds.of(cells.steps[cells.steps > 0])
            usage.records_with_steps = int(np.count_nonzero(cells.steps))
            usage.empty_steps = len(cells.counts) - filled
            has_value = cells.steps
            if has_gaps:
                has_value = np.diff(splits_of(cells.counts)[splits_of(cells.steps)])
        if counts := Bounds.of(cells.counts[cells.counts > 0] if has_gaps else cells.counts):
            rows = np.flatnonzero(has_value)
            records = Sighting(len(rows), place_of(int(rows[0])))
            usage.by_kind[kind] = Values.of(cells, records, counts, vocabulary)
        return usage

    def absorb(self, other: "Usage", vocabulary: int) -> None:
        for kind, values in other.by_kind.items():
            if self.by_kind.setdefault(kind, values) is not values:
                self.by_kind[kind].absorb(values, vocabulary)
        self.steps = either(self.steps, other.steps, Bounds.plus)
        self.records_with_steps += other.records_with_steps
        self.empty_steps += other.empty_steps
        self.records_known_to_list_it += other.records_known_to_list_it
        self.mixed = either(self.mixed, other.mixed, Sighting.plus)


def _as_text(values: pa.Array) -> pa.Array | None:
    try:
        return values.cast(pa.large_string())
    except pa.ArrowInvalid:
        return None


def _distinct(values: pa.Array, limit: int) -> frozenset[int | str] | None:
    # A look at the first values mostly shows that there are too many.
    if not limit or len(values[: 2 * limit].unique()) > limit:
        return None
    distinct = values.unique()
    return frozenset(distinct.to_pylist()) if len(distinct) <= limit else None
