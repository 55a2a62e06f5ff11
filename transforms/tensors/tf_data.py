"""Batches of arrays as TensorFlow tensors, one at a time or as a `tf.data.Dataset`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from seqbeam.schemas.model import Schema
from seqbeam.transforms.tensors.layouts import Layouts, check_count
from seqbeam.transforms.tensors.outputs import PairsOutput, RaggedOutput, SparseOutput
from seqbeam.transforms.tensors.view import Arrays, View, view_of


def to_tensorflow(
    batch: pa.RecordBatch | pa.Table,
    schema: Schema,
    *,
    columns: Sequence[str] | None = None,
    layout: Layouts = None,
) -> dict[str, Any]:
    """As `to_numpy`, with a `tf.RaggedTensor` or `tf.SparseTensor` in place of its arrays."""
    import tensorflow as tf

    view = view_of(batch.schema.names, schema, columns, layout)
    arrays = view.arrays(view.flatten(batch), 0, len(batch))
    tensors = {spec.name: tf.constant(arrays[spec.name], spec.dtype) for spec in view.specs(None)}
    return _composed(view, tensors, len(batch))


def dataset_of(
    batches: Callable[[int], Iterator[Arrays]],
    view: View,
    *,
    rows: int | None,
    readers: int = 1,
    deterministic: bool = True,
    prefetch: int | None = None,
    length: int | None = None,
) -> Any:
    """Takes in turn from `batches(reader)`. `rows` is the size of every batch, if they have one."""
    import tensorflow as tf

    if prefetch is not None:
        check_count("prefetch", prefetch, least=0)
    specs = view.specs(rows)
    signature = {spec.name: tf.TensorSpec(spec.shape, spec.dtype) for spec in specs}

    def read(reader: Any) -> Any:
        return tf.data.Dataset.from_generator(
            lambda reader: batches(int(reader)), args=[reader], output_signature=signature
        )

    dataset = tf.data.Dataset.range(readers).interleave(
        read, cycle_length=readers, num_parallel_calls=readers, deterministic=deterministic
    )
    compose = tf.autograph.experimental.do_not_convert(lambda t: _composed(view, t, rows))
    dataset = dataset.map(compose)
    if length is not None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(length))
    return dataset.prefetch(tf.data.AUTOTUNE if prefetch is None else prefetch)


def _composed(view: View, tensors: dict[str, Any], rows: int | None) -> dict[str, Any]:
    import tensorflow as tf

    tensors = dict(tensors)
    for output in view.outputs:
        name = output.name
        if isinstance(output, RaggedOutput) and output.rank:
            splits = [tensors.pop(f"{name}.row_splits.{axis}") for axis in range(output.rank)]
            for key in [spec.name for spec in output.specs(rows) if spec.name in tensors]:
                tensors[key] = tf.RaggedTensor.from_nested_row_splits(
                    tensors[key], splits, validate=False
                )
        elif isinstance(output, SparseOutput | PairsOutput):
            indices, shape = tensors.pop(f"{name}.indices"), tensors.pop(f"{name}.dense_shape")
            tensors[name] = tf.SparseTensor(indices, tensors[name], shape)
            tensors[name].set_shape([rows, *output.shape])
    return tensors
