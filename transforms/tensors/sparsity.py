"""Ragged values as indices, values and a dense shape, with the indices in row-major order."""

import numpy as np

from seqbeam.transforms.columns.flat import Flat
from seqbeam.transforms.errors import DataError
from seqbeam.transforms.tensors.layouts import SparsePairs, as_tuple

SparseArrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # Values, indices, dense shape.


def sparse(flat: Flat) -> SparseArrays:
    values, fixed = flat.values, flat.values.shape[1:]
    indices = np.arange(flat.rows)[:, None]
    dense_shape = [flat.rows]
    for splits in flat.row_splits:
        sizes = np.diff(splits)
        indices = _with_axis(indices, sizes)
        dense_shape.append(int(sizes.max(initial=0)))
    if flat.present is not None:
        values, indices = values[flat.present], indices[flat.present]
    for size in fixed:
        indices = _with_axis(indices, np.full(len(indices), size))
    return values.flatten(), indices, np.array([*dense_shape, *fixed], np.int64)


def sparse_pairs(layout: SparsePairs, flats: dict[str, Flat]) -> SparseArrays:
    values, sizes = flats[layout.value], as_tuple(layout.size)
    counts = _counts(values)
    axes = [np.repeat(np.arange(values.rows), counts)]
    for name, size in zip(as_tuple(layout.index), sizes, strict=True):
        index, index_counts = _entries(flats[name]), _counts(flats[name])
        if len(uneven := np.flatnonzero(index_counts != counts)):
            raise DataError(
                f"a record has {index_counts[uneven[0]]} indices in {name!r} and "
                f"{counts[uneven[0]]} values in {layout.value!r}. SparsePairs needs as many of "
                "each: mend the record, or read both columns as Ragged()."
            )
        if len(outside := index[(index < 0) | (index >= size)]):
            raise DataError(
                f"{name!r} holds the index {outside[0]}, outside the size {size}. Raise the size, "
                f"or reject such records with `min: 0, max: {size - 1}` in the schema."
            )
        axes.append(index.astype(np.int64))
    order = np.lexsort(axes[::-1])
    dense_shape = np.array([values.rows, *sizes], np.int64)
    return _entries(values)[order], np.stack(axes, axis=1)[order], dense_shape


def _with_axis(indices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each index as many times as its size, with a count from 0 appended."""
    places = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.column_stack([np.repeat(indices, sizes, axis=0), places])


def _entries(context: Flat) -> np.ndarray:
    return (context.values if context.present is None else context.values[context.present]).ravel()


def _counts(context: Flat) -> np.ndarray:
    size = int(np.prod(context.values.shape[1:]))
    if context.row_splits:
        return np.diff(context.row_splits[0]) * size
    return np.full(context.rows, size) * (1 if context.present is None else context.present)
