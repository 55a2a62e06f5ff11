"""One column as flat values, the row splits of its ragged axes, and a mask for its nulls."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqbeam.schemas.dtypes import BYTES_TYPES
from seqbeam.schemas.model import Column, Feature, Schema, checked_schema
from seqbeam.transforms.columns.cells import from_column, splits_of
from seqbeam.transforms.errors import DataError, UsageError

_PROVENANCE = {"_file": "string", "_offset": "int64"}


@dataclass(frozen=True)
class Flat:
    values: np.ndarray | pa.Array  # Text and bytes stay in Arrow, flat, until they are asked for.
    row_splits: tuple[np.ndarray, ...]  # Outermost first.
    present: np.ndarray | None  # One for each record, or for each step of a feature list.
    words: np.ndarray | None = None  # Objects that `values` stand for, until they are sliced.

    @property
    def rows(self) -> int:
        return len(self.row_splits[0]) - 1 if self.row_splits else len(self.values)

    def slice(self, start: int, stop: int) -> "Flat":
        row_splits = []
        for splits in self.row_splits:
            row_splits.append(splits[start : stop + 1] - splits[start])
            start, stop = splits[start], splits[stop]
        present = None if self.present is None else self.present[start:stop]
        values = self.values[start:stop]
        return Flat(
            values if self.words is None else self.words.take(values), tuple(row_splits), present
        )


def columns_with_provenance(schema: Schema, names: Iterable[str]) -> dict[str, Column]:
    """The schema's columns by name, then those of `_file` and `_offset` that are in `names`."""
    extra = [Column(n, Feature(type=_PROVENANCE[n]), False) for n in names if n in _PROVENANCE]
    return {column.name: column for column in (*checked_schema(schema).columns, *extra)}


def is_text(column: Column) -> bool:
    return column.feature.type in BYTES_TYPES


def ragged_rank(column: Column) -> int:
    return column.is_sequence + column.feature.is_ragged


def flatten(array: pa.Array, column: Column) -> Flat:
    """Numbers come in the shape [values, *fixed dimensions]. A null is zeros, or empty strings."""
    feature = column.feature
    try:
        cells = from_column(array, column)
    except ValueError as error:
        raise _misfit(column, str(error)) from None
    row_splits = [] if cells.steps is None else [splits_of(cells.steps)]
    values, present = cells.values, None
    if feature.is_ragged:
        row_splits.append(splits_of(cells.counts // feature.fixed_size))
    else:
        fits = cells.counts == feature.fixed_size
        if not fits.all():
            if not feature.is_nullable or cells.counts[~fits].any():
                found = cells.counts[~fits].max()
                raise _misfit(column, f"{found} values where the shape is {list(feature.shape)}")
            values = _with_zeros(values, np.repeat(fits, feature.fixed_size), column)
        present = fits if feature.is_nullable else None
    if not is_text(column):
        values = values.to_numpy(zero_copy_only=False).reshape(-1, *feature.fixed_dimensions)
    return Flat(values, tuple(row_splits), present)


def with_words(flat: Flat, column: Column) -> Flat:
    """`flat`, with text that slices into object arrays of str or bytes, shaped as numbers are."""
    if not is_text(column):
        return flat
    # One object for each distinct value is far cheaper than one for each value.
    coded = pc.dictionary_encode(flat.values)
    codes = coded.indices.to_numpy().reshape(-1, *column.feature.fixed_dimensions)
    return replace(flat, values=codes, words=coded.dictionary.to_numpy(zero_copy_only=False))


def check_names(names_by_owner: Iterable[tuple[str, Iterable[str]]]) -> None:
    """Refuses two tensors of one name, as from the columns `age` and `age.present`."""
    owners: dict[str, str] = {}
    for owner, names in names_by_owner:
        for name in names:
            if owners.setdefault(name, owner) != owner:
                raise UsageError(
                    f"{owners[name]!r} and {owner!r} both need the tensor name {name!r}. Rename "
                    "one, with `column: other` in the schema."
                )


def _with_zeros(values: pa.Array, has_value: np.ndarray, column: Column) -> pa.Array:
    zero = pa.array([b"" if is_text(column) else 0]).cast(values.type)
    return pa.concat_arrays([zero, values]).take(np.cumsum(has_value) * has_value)


def _misfit(column: Column, problem: str) -> DataError:
    return DataError(
        f"column {column.name!r} does not fit the schema: {problem}. Use the schema that the "
        "rows were parsed with."
    )
