"""Each layout beside what `tf.io` itself parses from the same records."""

import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings, strategies as st

from seqbeam.schemas.model import Feature, Schema
from seqbeam.transforms.errors import DataError
from seqbeam.transforms.parsing.parser import parse_records
from seqbeam.transforms.tensors.layouts import Padded, Ragged, Sparse, SparsePairs
from seqbeam.transforms.tensors.tf_data import to_tensorflow
from seqbeam.transforms.tensors.view import to_numpy
from tests.records import record

VALUES = {
    "int64": st.integers(-(2**63), 2**63 - 1),
    "float32": st.floats(width=32),
    "bytes": st.binary(max_size=3),
}
DTYPES = {"int64": tf.int64, "float32": tf.float32, "bytes": tf.string}
DEFAULTS = {"int64": -7, "float32": 0.25, "bytes": b"none\0"}


def schema_of(kind, shape):
    fixed, ragged = Feature(type=kind, shape=shape), Feature(type=kind, shape=[None])
    return Schema(
        context={
            "fixed": fixed,
            "default": Feature(type=kind, shape=shape, default=DEFAULTS[kind]),
            "any": ragged,
            "pairs": Feature(type=kind, shape=[None, 2]),
        },
        sequence={
            "steps": fixed,
            "optional": Feature(type=kind, shape=shape, required=False),
            "ragged": ragged,
        },
    )


@st.composite
def cases(draw):
    kind = draw(st.sampled_from(list(VALUES)))
    shape = draw(st.sampled_from([(), (3,), (2, 2)]))
    cell = st.lists(VALUES[kind], min_size=math.prod(shape), max_size=math.prod(shape))
    some, steps = st.lists(VALUES[kind], max_size=4), st.lists(cell, max_size=3)
    context = st.fixed_dictionaries(
        {"fixed": cell}, optional={"default": cell, "any": some, "pairs": some.map(lambda v: v * 2)}
    )
    lists = st.fixed_dictionaries(
        {"steps": steps}, optional={"optional": steps, "ragged": st.lists(some, max_size=3)}
    )
    return kind, shape, draw(st.lists(st.builds(record, context, lists), max_size=4))


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, tf.RaggedTensor):
        assert_same(ours.row_splits, theirs.row_splits)
        assert_same(ours.values, theirs.values)
    elif isinstance(ours, tf.SparseTensor):
        for part in ("indices", "values", "dense_shape"):
            assert_same(getattr(ours, part), getattr(theirs, part))
    else:
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


@settings(max_examples=80)
@given(cases())
@example(("bytes", (3,), []))
@example(("int64", (), []))
def test_dense_lengths_sparse_and_ragged_equal_tensorflows(case):
    kind, shape, records = case
    schema, dtype = schema_of(kind, shape), DTYPES[kind]
    batch, rejects = parse_records(records, schema)
    assert not rejects

    def theirs(context, sequence):
        serialized, tensors = tf.constant(records, tf.string), {}
        if not records:  # The sequence op fails on an empty batch with fixed context features.
            tensors, context = tf.io.parse_example(serialized, context), None
        context, lists, lengths = tf.io.parse_sequence_example(serialized, context, sequence)
        return tensors | context | lists | {f"{name}.lengths": n for name, n in lengths.items()}

    ragged = tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    in_twos = ragged._replace(partitions=[tf.io.RaggedFeature.UniformRowLength(2)])
    expected = {
        Padded(): theirs(
            {
                "fixed": tf.io.FixedLenFeature(shape, dtype),
                "default": tf.io.FixedLenFeature(
                    shape, dtype, tf.fill(shape, tf.constant(DEFAULTS[kind], dtype))
                ),
            },
            {
                "steps": tf.io.FixedLenSequenceFeature(shape, dtype),
                "optional": tf.io.FixedLenSequenceFeature(shape, dtype, allow_missing=True),
            },
        ),
        Sparse(): theirs(
            {"any": tf.io.VarLenFeature(dtype)}, {"ragged": tf.io.VarLenFeature(dtype)}
        ),
        Ragged(): theirs({"any": ragged, "pairs": in_twos}, {"ragged": ragged}),
    }
    for name, tensor in expected[Ragged()].items():
        expected[Padded()] |= {name: tensor.to_tensor(), f"{name}.lengths": tensor.row_lengths()}
    for layout, tensors in expected.items():
        ours = to_tensorflow(batch, schema, layout=layout)
        for name, tensor in tensors.items():
            assert_same(ours[name], tensor)


def test_a_ragged_feature_list_is_one_sparse_tensor_of_three_dimensions():
    chars = [
        [[5, 10], [5, 10, 20]],
        [[0, 1, 2], [2, 1, 0], [0, 1, 2, 3]],
        [[5, 10], [5, 10, 20]],
    ]
    records = [record(sequence={"chars": steps}) for steps in chars]
    schema = Schema(sequence={"chars": Feature(type="int64", shape=[None])})
    batch = parse_records(records, schema).batch
    specs = {"chars": tf.io.VarLenFeature(tf.int64)}
    expected = tf.io.parse_sequence_example(records, sequence_features=specs)[1]["chars"]

    assert_same(to_tensorflow(batch, schema, layout=Sparse())["chars"], expected)
    arrays = to_numpy(batch, schema, layout=Sparse())
    assert arrays["chars.dense_shape"].tolist() == [3, 3, 4]
    assert arrays["chars.indices"].tolist() == expected.indices.numpy().tolist()
    assert arrays["chars"].tolist() == expected.values.numpy().tolist()


@pytest.mark.parametrize(("index", "size"), [("x", 50), (["y", "x"], [3, 50])])
def test_index_and_value_pairs_equal_a_sparse_feature(index, size):
    records = [
        record({"x": [20, 3, 9], "y": [2, 2, 0], "v": [0.5, -1.0, 2.0]}),
        record(),
        record({"x": [49], "y": [1], "v": [4.0]}),
    ]
    types = {"x": "int64", "y": "uint8", "v": "float32"}
    schema = Schema(context={key: Feature(type=kind, shape=[None]) for key, kind in types.items()})
    expected = tf.io.parse_example(
        records, {"s": tf.io.SparseFeature(index, "v", tf.float32, size)}
    )
    batch = parse_records(records, schema).batch
    ours = to_tensorflow(batch, schema, layout={"s": SparsePairs(index, "v", size)})
    assert_same(ours["s"], expected["s"])


@pytest.mark.parametrize(
    ("serialized", "fields", "context", "sequence", "expected"),
    [
        (  # An empty list takes the default.
            record({"a": tf.train.Feature(int64_list={})}),
            {"context": {"a": {"type": "int64", "default": 3}}},
            {"a": tf.io.FixedLenFeature([], tf.int64, 3)},
            None,
            [3],
        ),
        (  # So does an empty step.
            record(sequence={"a": [[1], []]}),
            {"sequence": {"a": {"type": "int64", "default": 3}}},
            None,
            {"a": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)},
            [[1, 3]],
        ),
        (  # An empty list of another kind is no value.
            record({"a": tf.train.Feature(float_list={})}),
            {"context": {"a": {"type": "int64", "shape": [None]}}},
            {"a": tf.io.VarLenFeature(tf.int64)},
            None,
            [[]],
        ),
    ],
)
def test_gaps_that_tensorflow_refuses_are_filled(serialized, fields, context, sequence, expected):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.io.parse_sequence_example([serialized], context, sequence)
    schema = Schema(**fields)
    batch = parse_records([serialized], schema).batch
    assert to_numpy(batch, schema, layout=Padded())["a"].tolist() == expected


def test_records_whose_values_tensorflow_would_mix_are_rejected():
    records = [record({"a": [1, 2, 3]}), record({"a": [4]})]
    in_twos = tf.io.RaggedFeature(tf.int64, partitions=[tf.io.RaggedFeature.UniformRowLength(2)])
    theirs = tf.io.parse_sequence_example(records, {"a": in_twos})[0]["a"]
    assert theirs.to_list() == [[[1, 2]], [[3, 4]]]
    schema = Schema(context={"a": Feature(type="int64", shape=[None, 2])})
    assert [reject.reason for reject in parse_records(records, schema).rejects] == ["shape"] * 2


def test_an_index_that_tensorflow_lets_past_its_size_is_refused():
    records = [record({"x": [9], "v": [1]})]
    theirs = tf.io.parse_example(records, {"s": tf.io.SparseFeature("x", "v", tf.int64, 5)})["s"]
    assert theirs.indices.numpy().tolist() == [[0, 9]]
    schema = Schema(context={key: Feature(type="int64", shape=[None]) for key in "xv"})
    with pytest.raises(DataError, match="index 9, outside the size 5"):
        to_numpy(
            parse_records(records, schema).batch, schema, layout={"s": SparsePairs("x", "v", 5)}
        )
