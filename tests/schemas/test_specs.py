import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st

from seqbeam.schemas.errors import SchemaError
from seqbeam.schemas.model import Feature
from seqbeam.schemas.specs import schema_from_specs, schema_to_specs
from seqbeam.schemas.yaml_format import from_yaml
from seqbeam.transforms.parsing.parser import parse_records
from tests.records import record
from tests.schemas.strategies import schemas

Fixed, Steps = tf.io.FixedLenFeature, tf.io.FixedLenSequenceFeature
Ragged, VarLen, Sparse = tf.io.RaggedFeature, tf.io.VarLenFeature, tf.io.SparseFeature
INTEGERS = Feature(type="int64", shape=(None,))
FLOATS = Feature(type="float32", shape=(None,))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (Fixed([], tf.string), {"a": Feature(type="bytes")}),
        (Fixed([], tf.string, "é"), {"a": Feature(type="bytes", default="é".encode())}),
        (Fixed([], tf.float32, 0.1), {"a": Feature(type="float32", default=0.1)}),
        (
            Fixed([2, 1], tf.int64, np.array([1, 2])),
            {"a": Feature(type="int64", shape=(2, 1), default=[[1], [2]])},
        ),
        (Steps([4], tf.int64, allow_missing=True), {"a": Feature(type="int64", shape=(None, 4))}),
        (VarLen(tf.float32), {"a": FLOATS}),
        (
            Ragged(tf.int64, "b", [Ragged.UniformRowLength(2)]),
            {"b": Feature(type="int64", shape=(None, 2), column="a")},
        ),
        (Ragged(tf.float32, partitions=[Ragged.RowLengths("n")]), {"n": INTEGERS, "a": FLOATS}),
        (Sparse(["i", "j"], "v", tf.float32, [3, 3]), {"i": INTEGERS, "j": INTEGERS, "v": FLOATS}),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_context_spec_gives_the_features_that_it_reads(spec, expected):
    assert schema_from_specs({"a": spec}).context == expected


def test_sequence_specs_describe_one_step():
    specs = {"a": Steps([2], tf.int64), "b": Steps([], tf.int64, True), "c": VarLen(tf.int64)}
    assert schema_from_specs(sequence=specs).sequence == {
        "a": Feature(type="int64", shape=(2,)),
        "b": Feature(type="int64", required=False),
        "c": INTEGERS,
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_specs_may_share_a_feature_where_they_agree():
    specs = {name: Sparse("i", name, tf.float32, 9) for name in "ab"} | {"i": VarLen(tf.int64)}
    assert schema_from_specs(specs).context == {"i": INTEGERS, "a": FLOATS, "b": FLOATS}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_name_in_both_parts_gives_two_columns():
    schema = schema_from_specs({"a": VarLen(tf.int64)}, {"a": VarLen(tf.int64)})
    assert [column.name for column in schema.columns] == ["a", "a_2"]


@pytest.mark.parametrize(
    "specs",
    [
        {"a": Fixed([2], tf.int64, 0)},
        {"a": Fixed([2], tf.int64, [1, 2, 3])},
        {"a": Fixed([], tf.int64, 1.5)},
        {"a": Fixed([], tf.int64, "1")},
        {"a": Fixed([], tf.string, 1)},
        {"a": Fixed([], tf.int64, 2**70)},
        {"a": Fixed([], tf.int32)},
        {"a": Fixed([None], tf.int64)},
        {"a": Fixed([2, -1], tf.int64)},
        {"a": VarLen(tf.float64)},
        {"a": Steps([], tf.int64)},
        {"a": Sparse("i", "v", tf.int64, None)},
        {"a": tf.int64},
        {"a": VarLen(tf.float32), "b": Sparse("a", "v", tf.int64, 9)},
        {"a": Fixed([], tf.int64), "b": Ragged(tf.int64, "a")},
        {"a": Ragged(tf.float32), "b": Ragged(tf.int64, "a")},
    ],
)
def test_context_specs_that_tensorflow_refuses_are_refused(specs):
    with pytest.raises((TypeError, ValueError, tf.errors.InvalidArgumentError)):
        tf.io.parse_example([record()], specs)
    with pytest.raises(SchemaError, match=r"^context\.a: .*(TensorFlow refuses|conflict)"):
        schema_from_specs(specs)


@pytest.mark.parametrize(
    "spec",
    [
        Fixed([], tf.int64),
        Sparse("i", "v", tf.int64, 9),
        Steps([], tf.int64, True, 0),
        Steps([], tf.uint8),
        Steps([None], tf.int64),
    ],
)
def test_sequence_specs_that_tensorflow_refuses_are_refused(spec):
    with pytest.raises((TypeError, ValueError, tf.errors.InvalidArgumentError)):
        tf.io.parse_sequence_example([record(sequence={"a": [1]})], sequence_features={"a": spec})
    with pytest.raises(SchemaError, match=r"^sequence\.a: TensorFlow refuses"):
        schema_from_specs(sequence={"a": spec})


@settings(max_examples=150)
@given(
    st.sampled_from([[], [1], [2], [2, 1]]),
    st.sampled_from([tf.int64, tf.float32, tf.string, tf.int32]),
    st.sampled_from(
        [
            0,
            0.1,
            True,
            "x",
            b"\xff\0",
            [1],
            [1, 2],
            [[0.5], [2]],
            ["a", "b"],
            [],
            np.float64(2),
            np.int32(2),
        ]
    ),
)
def test_a_default_is_refused_or_filled_in_just_as_tensorflow_does(shape, dtype, default):
    specs = {"a": Fixed(shape, dtype, default)}
    try:
        expected = tf.io.parse_example([b""], specs)["a"].numpy().tolist()
    except (TypeError, ValueError, tf.errors.InvalidArgumentError):
        with pytest.raises(SchemaError):
            schema_from_specs(specs)
    else:
        assert parse_records([b""], schema_from_specs(specs)).batch["a"].to_pylist() == expected


def test_dense_and_ragged_specs_come_back_as_they_were():
    boxes = Ragged(tf.float32, partitions=[Ragged.UniformRowLength(4)], row_splits_dtype=tf.int64)
    context = {"a": Fixed([], tf.string), "b": Fixed([2], tf.int64, [1, 2]), "c": boxes}
    sequence = {"d": Steps([3], tf.float32), "e": Steps([], tf.int64, True), "f": boxes}
    assert schema_to_specs(schema_from_specs(context, sequence)) == (context, sequence)


def test_tensorflow_reads_what_is_stored_under_the_specs():
    schema = from_yaml("""
        context:
          flags: {type: bool, shape: [2], default: true}
          country: {type: string, required: false}
        sequence:
          audio: {type: uint8, shape: [2], decode: raw}
          score: {type: float32, default: 1}
    """)
    records = [record(sequence={"audio": [b"ab"], "score": [None, 0.5]})]
    context, sequence, _ = tf.io.parse_sequence_example(records, *schema_to_specs(schema))
    assert context["flags"].numpy().tolist() == [[1, 1]]
    assert context["country"].to_list() == [[]]
    assert sequence["audio"].numpy().tolist() == [[b"ab"]]
    assert sequence["score"].to_list() == [[[], [0.5]]]


def test_ragged_specs_read_an_empty_step():
    specs = schema_to_specs(from_yaml("sequence: {a: {type: int64, required: false}}"), ragged=True)
    _, sequence, _ = tf.io.parse_sequence_example([record(sequence={"a": [1, None]})], *specs)
    assert sequence["a"].to_list() == [[[1], []]]


@settings(max_examples=40)
@given(schemas())
def test_tensorflow_accepts_the_specs_of_any_schema(schema):
    one_value = {"int64_list": 0, "float_list": 0.0, "bytes_list": b""}
    stored = {key: feature.undecoded for key, feature in schema.context.items()}
    values = {key: [one_value[it.kind]] * it.fixed_size for key, it in stored.items()}
    records = [record(values, dict.fromkeys(schema.sequence, ()))]
    context, sequence, _ = tf.io.parse_sequence_example(records, *schema_to_specs(schema))
    assert (context.keys(), sequence.keys()) == (schema.context.keys(), schema.sequence.keys())


@pytest.mark.parametrize("section", ["context", "sequence"])
@pytest.mark.parametrize(
    "spec",
    [
        tf.io.FixedLenSequenceFeature([0], tf.int64, allow_missing=True),
        tf.io.FixedLenSequenceFeature(tf.TensorShape([2, 0]), tf.string, allow_missing=True),
        tf.io.RaggedFeature(tf.int64, partitions=[tf.io.RaggedFeature.UniformRowLength(0)]),
    ],
)
def test_a_size_of_zero_is_refused_before_it_can_kill_the_process(section, spec):
    with pytest.raises(SchemaError, match=f"{section}.a: a dimension of size 0"):
        schema_from_specs(**{section: {"a": spec}})


def test_what_a_schema_cannot_hold_of_a_spec_draws_a_warning():
    partitions = [tf.io.RaggedFeature.RowLengths("n")]
    with pytest.warns(UserWarning) as caught:
        schema_from_specs({"a": tf.io.RaggedFeature(tf.int64, None, partitions, validate=True)})
    partitions_note, validate_note = (str(it.message) for it in caught)
    assert "`partitions` are not applied" in partitions_note
    assert validate_note.startswith("`validate`") and validate_note.endswith("'a'")
