"""The native op: one traced `tf.io.parse_sequence_example` call from records to flat columns."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from seqbeam.schemas.dtypes import Kind
from seqbeam.schemas.model import Column
from seqbeam.transforms.columns.cells import Cells, splits_of

_Layout = tuple[tuple[str, Kind, bool], ...]
_tracing = threading.Lock()  # So that workers that start together share one trace.


class RefusedError(Exception):
    """The op failed the batch. It does not reliably say for which record."""


class NativeOp:
    """Safe to share between threads; the op runs without the GIL."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._layout = tuple((c.key, c.feature.kind, c.is_sequence) for c in columns)
        with _tracing:
            self._traced = _trace(self._layout)

    def __call__(self, records: Sequence[bytes]) -> list[Cells]:
        import tensorflow as tf

        try:
            outputs = iter(self._traced(tf.constant(np.array(records, object), tf.string)))
        except (tf.errors.InvalidArgumentError, UnicodeDecodeError) as error:
            raise RefusedError(str(error)) from None

        def take() -> np.ndarray:
            return np.asarray(memoryview(next(outputs)))  # Unlike `.numpy()`, makes no copy.

        columns = []
        for _, kind, is_sequence in self._layout:
            steps = np.diff(take()) if is_sequence else None
            counts = np.diff(take())
            values = _binary(take(), take()) if kind == "bytes_list" else pa.array(take())
            columns.append(Cells(values, counts, steps))
        return columns


def _binary(lengths: np.ndarray, joined: np.ndarray) -> pa.Array:
    offsets = pa.py_buffer(splits_of(lengths).astype(np.int32))
    return pa.Array.from_buffers(pa.binary(), len(lengths), [None, offsets, pa.py_buffer(joined)])


@functools.lru_cache(maxsize=32)
def _trace(layout: _Layout) -> Any:
    import tensorflow as tf

    dtypes = {"int64_list": tf.int64, "float_list": tf.float32, "bytes_list": tf.string}

    def specs(of_sequence: bool) -> dict[str, Any]:
        # Ragged only: sparse string specs can crash the process, and dense ones pad without bound.
        return {
            key: tf.io.RaggedFeature(dtypes[kind], row_splits_dtype=tf.int64)
            for key, kind, is_sequence in layout
            if is_sequence == of_sequence
        }

    def parse(records: Any) -> list[Any]:
        context, lists, _ = tf.io.parse_sequence_example(records, specs(False), specs(True))
        outputs = []
        for key, kind, is_sequence in layout:
            ragged = (lists if is_sequence else context)[key]
            outputs += ragged.nested_row_splits  # Any further op slows a wide schema's trace.
            values = ragged.flat_values
            if kind == "bytes_list":  # So that no string becomes a Python object.
                joined = tf.io.decode_raw(tf.strings.reduce_join(values), tf.uint8)
                outputs += [tf.strings.length(values), joined]
            else:
                outputs.append(values)
        return outputs

    with tf.device("/CPU:0"):
        function = tf.function(parse, autograph=False)
        return function.get_concrete_function(tf.TensorSpec([None], tf.string))
