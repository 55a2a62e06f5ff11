"""The native op, from records to flat columns. It runs without the GIL, and needs no tracing."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from seqbeam.schemas.dtypes import Kind
from seqbeam.transforms.columns.cells import Cells, binary_array, splits_of
from seqbeam.transforms.parsing.decoders.protocol import Key


class RefusedError(Exception):
    """The op failed the batch. It does not reliably say for which record."""


def read_cells(records: Sequence[bytes], kinds: Mapping[Key, Kind]) -> dict[Key, Cells]:
    """Raises RefusedError if a record has another kind, or an encoding that the op refuses."""
    if not kinds:
        return {}
    import tensorflow as tf

    dtypes = {"int64_list": tf.int64, "float_list": tf.float32, "bytes_list": tf.string}
    # TensorFlow keeps a kernel for each list of types, so there should be few such lists.
    keys = sorted(kinds, key=kinds.__getitem__)
    context = [key for key in keys if not key.is_sequence]
    lists = [key for key in keys if key.is_sequence]

    def strings(values: Sequence[str | bytes]) -> Any:
        return tf.constant(np.array(values, object), tf.string)

    with tf.device("/CPU:0"):
        try:
            # Ragged only: sparse strings can crash the process, and dense specs pad without bound.
            parsed = tf.raw_ops.ParseSequenceExampleV2(
                serialized=strings(records),
                debug_name=strings([]),
                context_sparse_keys=strings([]),
                context_dense_keys=strings([]),
                context_dense_defaults=[],
                context_ragged_keys=strings([key.name for key in context]),
                context_ragged_value_types=[dtypes[kinds[key]] for key in context],
                context_ragged_split_types=[tf.int64] * len(context),
                feature_list_sparse_keys=strings([]),
                feature_list_dense_keys=strings([]),
                feature_list_dense_missing_assumed_empty=tf.constant([], tf.bool),
                feature_list_ragged_keys=strings([key.name for key in lists]),
                feature_list_ragged_value_types=[dtypes[kinds[key]] for key in lists],
                feature_list_ragged_split_types=[tf.int64] * len(lists),
            )
        except (tf.errors.InvalidArgumentError, UnicodeDecodeError) as error:
            raise RefusedError(str(error)) from None
        columns = zip(
            context + lists,
            parsed.context_ragged_values + parsed.feature_list_ragged_values,
            parsed.context_ragged_row_splits + parsed.feature_list_ragged_inner_splits,
            [None] * len(context) + parsed.feature_list_ragged_outer_splits,
            strict=True,
        )
        return {
            key: Cells(_values(values), _sizes(inner), None if outer is None else _sizes(outer))
            for key, values, inner, outer in columns
        }


def _view(tensor: Any) -> np.ndarray:
    return np.asarray(memoryview(tensor))  # Unlike `.numpy()`, makes no copy.


def _sizes(splits: Any) -> np.ndarray:
    return np.diff(_view(splits))


def _values(tensor: Any) -> pa.Array:
    import tensorflow as tf

    if tensor.dtype != tf.string:
        return pa.array(_view(tensor))
    # Joined, so that no string becomes a Python object.
    lengths = _view(tf.raw_ops.StringLength(input=tensor))
    joined = tf.raw_ops.ReduceJoin(inputs=tensor, reduction_indices=0).numpy()
    return binary_array(splits_of(lengths).astype(np.int32), joined)
