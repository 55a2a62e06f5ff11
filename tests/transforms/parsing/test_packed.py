import struct

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st
from tensorflow.core.framework.tensor_pb2 import TensorProto

from seqbeam.schemas import dtypes
from seqbeam.schemas.model import Feature, Schema
from seqbeam.transforms.columns.cells import Cells
from seqbeam.transforms.parsing.packed import decode
from seqbeam.transforms.parsing.parser import parse_records
from tests.records import SHARED, needs_shared, read_frames, read_record, record

NUMERIC_TYPES = [*dtypes.INTEGER_TYPES, *dtypes.FLOAT_TYPES, "bool"]


def serialized(values, dtype="int32"):
    return tf.io.serialize_tensor(np.asarray(values, dtype)).numpy()


def proto(shape, dtype=tf.int32, **fields):
    dimensions = {"dim": [{"size": size} for size in shape]}
    tensor = TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=dimensions, **fields)
    return tensor.SerializeToString()


def decoded(values, **fields):
    """Each value's numbers as an array, or else its reason and message."""
    cells = Cells(pa.array([b"skipped", *values], pa.binary())[1:], np.ones(len(values), np.int64))
    cells, faults = decode(cells, Feature(**fields))
    numbers = cells.values.to_numpy(zero_copy_only=False)
    results = np.split(numbers, np.cumsum(cells.counts)[:-1])
    for reason, culprits, describe in faults:
        for cell in culprits.tolist():
            results[cell] = (reason, describe(cell))
    return results


def random_arrays(type_name, sizes):
    """Any bit pattern, so NaN payloads and both ends of each range are among them."""
    random, width = np.random.default_rng(0), np.dtype(type_name).itemsize
    top = 2 if type_name == "bool" else 256
    return [random.integers(0, top, (size, 2 * width), np.uint8).view(type_name) for size in sizes]


@pytest.mark.parametrize("byte_order", ["little", "big"])
@pytest.mark.parametrize("type_name", NUMERIC_TYPES)
def test_raw_values_keep_every_bit(type_name, byte_order):
    arrays = random_arrays(type_name, [3, 0, 200, 1])
    values = [(array.byteswap() if byte_order == "big" else array).tobytes() for array in arrays]
    found = decoded(values, type=type_name, shape=[None, 2], decode="raw", byte_order=byte_order)
    assert [(it.dtype, it.tobytes()) for it in found] == [(it.dtype, it.tobytes()) for it in arrays]


@pytest.mark.parametrize("type_name", NUMERIC_TYPES)
def test_serialized_tensors_keep_every_bit(type_name):
    arrays = random_arrays(type_name, [3, 0, 70] * 10 + [1, 2])
    values = [serialized(array, type_name) for array in arrays]
    found = decoded(values, type=type_name, shape=[None, 2], decode="tensor")
    assert [(it.dtype, it.tobytes()) for it in found] == [(it.dtype, it.tobytes()) for it in arrays]


@pytest.mark.parametrize("type_name", NUMERIC_TYPES)
def test_a_number_that_stands_for_a_whole_tensor_is_repeated(type_name):
    value = tf.make_tensor_proto(np.ones((), type_name), shape=[3]).SerializeToString()
    assert not TensorProto.FromString(value).tensor_content
    found = decoded([value] * 9, type=type_name, shape=[3], decode="tensor")
    assert [it.tolist() for it in found] == [[1, 1, 1]] * 9


@pytest.mark.parametrize("listed", [[], [-5], [1, 2], [1, 2, 3]])
def test_listed_numbers_fill_a_tensor_as_in_tensorflow(listed):
    value = proto([3], int_val=listed)
    [found] = decoded([value], type="int32", shape=[None], decode="tensor")
    assert found.tolist() == tf.io.parse_tensor(value, tf.int32).numpy().tolist()


@pytest.mark.parametrize(
    ("value", "reason", "words"),
    [
        (b"", "type", "no serialized TensorProto"),
        (b"\xff" * 20, "type", "no serialized TensorProto"),
        (serialized([[1, 2]], "float32"), "type", "of float32, not int32"),
        (TensorProto(dtype=999).SerializeToString(), "type", "an unknown type"),
        (serialized([[1], [2]]), "shape", "[2, 1], not [null, 2]"),
        (serialized([1, 2]), "shape", "[2], not [null, 2]"),
        (serialized(1), "shape", "[], not [null, 2]"),
        (proto([-1, 2]), "shape", "[-1, 2]"),
        (proto([1, 2], tensor_content=bytes(7)), "shape", "7 bytes, whose shape needs 8"),
        (proto([1, 2], int_val=[1, 2, 3]), "shape", "3 values, whose shape needs 2"),
        (proto([2**40, 2], int_val=[1]), "shape", "1 values"),
    ],
)
def test_a_faulty_tensor_is_named_and_spares_the_others(value, reason, words):
    sound = [serialized([[n, -n]]) for n in range(10)]
    found = decoded([*sound[:5], value, *sound[5:]], type="int32", shape=[None, 2], decode="tensor")
    assert found[5][0] == reason
    assert words in found.pop(5)[1]
    assert [it.tolist() for it in found] == [[n, -n] for n in range(10)]


def test_a_listed_number_that_overflows_its_type_is_not_wrapped():
    [found] = decoded([proto([], tf.uint8, int_val=[256])], type="uint8", decode="tensor")
    assert found == ("type", "has a tensor that lists a number which is no uint8")


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 17), st.integers(0, 255)), max_size=4))
def test_a_tensor_is_judged_alike_alone_and_among_others(changes):
    values = [bytearray(serialized([n, 7])) for n in range(12)]
    for index, position, byte in changes:
        values[index][position] = byte
    fields = {"type": "int32", "shape": [2], "decode": "tensor"}
    together = decoded([bytes(value) for value in values], **fields)
    alone = [decoded([bytes(value)], **fields)[0] for value in values]
    assert list(map(list, together)) == list(map(list, alone))


def test_a_record_with_a_value_of_the_wrong_size_is_rejected_for_its_shape():
    schema = Schema(context={"a": {"type": "int16", "shape": [2], "decode": "raw"}})
    values = [struct.pack("<2h", 1, -2), b"abc", b"", [b"ab", b"cd"], None, 5]
    batch, rejects = parse_records([record({"a": value}) for value in values], schema)
    assert batch["a"].to_pylist() == [[1, -2]]
    assert [reject.reason for reject in rejects] == ["shape", "shape", "shape", "missing", "type"]
    assert "'a' has 3 bytes, and int16 of the shape [2] needs 4" in rejects[0].message


def test_a_raw_bool_is_zero_or_one():
    schema = Schema(sequence={"a": {"type": "bool", "decode": "raw"}})
    records = [record(sequence={"a": [b"\0", last]}) for last in (b"\1", b"\2")]
    batch, [reject] = parse_records(records, schema)
    assert batch["a"].to_pylist() == [[False, True]]
    assert reject.reason == "range"
    assert "at step 1 has the byte 2" in reject.message


def test_rules_and_defaults_apply_to_the_decoded_numbers():
    half = {"type": "float16", "decode": "raw"}
    schema = Schema(
        sequence={"a": half | {"max": 2, "default": 0.5}, "b": half | {"required": False}}
    )
    one, three = struct.pack("<e", 1), struct.pack("<e", 3)
    records = [record(sequence={"a": [it, None], "b": [None, it]}) for it in (one, three)]
    batch, [reject] = parse_records(records, schema)
    assert batch.to_pylist() == [{"a": [1.0, 0.5], "b": [None, 1.0]}]
    assert (reject.row, reject.reason) == (1, "range")


@pytest.mark.parametrize("mode", ["raw", "tensor"])
def test_a_batch_with_no_values_decodes_to_empty_lists(mode):
    schema = Schema(sequence={"a": {"type": "float64", "shape": [None], "decode": mode}})
    batch, _ = parse_records([record(), record(sequence={"a": [None]})], schema)
    assert batch["a"].to_pylist() == [[], [[]]]


@needs_shared
def test_audiosets_embedding_is_steps_of_128_uint8():
    records = [r for path in (SHARED / "samples/audioset").iterdir() for r in read_frames(path)]
    embedding = {"type": "uint8", "shape": [128], "decode": "raw"}
    batch, _ = parse_records(records, Schema(sequence={"audio_embedding": embedding}))
    assert batch["audio_embedding"].type == pa.list_(pa.list_(pa.uint8()))
    assert batch.num_rows == 16
    assert batch["audio_embedding"].to_pylist() == [
        [list(value) for [value] in read_record(it)[1]["audio_embedding"]] for it in records
    ]
