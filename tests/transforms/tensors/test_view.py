import numpy as np
import pyarrow as pa
import pytest

from seqbeam.schemas.arrow import arrow_schema
from seqbeam.schemas.yaml_format import from_yaml
from seqbeam.transforms.errors import DataError, UsageError
from seqbeam.transforms.tensors.layouts import Padded, Ragged, Sparse, SparsePairs
from seqbeam.transforms.tensors.view import to_numpy

SCHEMA = from_yaml("""
context:
  age: {type: uint8, required: false}
  tags: {type: string, shape: [null]}
  at: {type: int32, shape: [null]}
sequence:
  items: {type: int64}
  chars: {type: int64, shape: [null]}
  point: {type: float32, shape: [2], required: false}
""")
COLUMNS = {
    "age": [30, None, 7],
    "tags": [["a", "é"], [], ["b"]],
    "at": [[4, 1], [], [0]],
    "items": [[1, 2, 3], [], [4]],
    "chars": [[[1], [2, 3, 4], []], [], [[5, 6]]],
    "point": [[[1, 2], None], [], [[3, 4]]],
}
BATCH = pa.record_batch(COLUMNS, arrow_schema(SCHEMA))


def lists(column, layout=None, batch=BATCH):
    arrays = to_numpy(batch, SCHEMA, columns=[column], layout=layout)
    return {name.removeprefix(column): array.tolist() for name, array in arrays.items()}


def test_ragged_is_the_default():
    assert lists("chars") == {
        "": [1, 2, 3, 4, 5, 6],
        ".row_splits.0": [0, 3, 3, 4],
        ".row_splits.1": [0, 1, 4, 4, 6],
    }


def test_a_null_is_zeros_with_a_mask_in_each_layout():
    assert lists("age") == {"": [30, 0, 7], ".present": [True, False, True]}
    assert lists("point", Ragged()) == {
        "": [[1, 2], [0, 0], [3, 4]],
        ".row_splits.0": [0, 2, 2, 3],
        ".present": [True, False, True],
    }
    steps_present = [[True, False], [False, False], [True, False]]
    assert lists("point", Padded(value=-1)) == {
        "": [[[1, 2], [0, 0]], [[-1, -1], [-1, -1]], [[3, 4], [-1, -1]]],
        ".lengths": [2, 0, 1],
        ".present": steps_present,
    }
    assert lists("point", Sparse()) == {
        "": [1, 2, 3, 4],
        ".indices": [[0, 0, 0], [0, 0, 1], [2, 0, 0], [2, 0, 1]],
        ".dense_shape": [3, 2, 2],
        ".present": steps_present,
    }
    assert lists("age", {"age": Sparse()})[".indices"] == [[0], [2]]


@pytest.mark.parametrize(
    ("layout", "padded", "lengths"),
    [
        (Padded(), [[1, 2, 3], [0, 0, 0], [4, 0, 0]], [3, 0, 1]),
        (Padded(4, value=-1), [[1, 2, 3, -1], [-1] * 4, [4, -1, -1, -1]], [3, 0, 1]),
        (Padded(2), [[1, 2], [0, 0], [4, 0]], [2, 0, 1]),
        (Padded(2, truncate="start"), [[2, 3], [0, 0], [4, 0]], [2, 0, 1]),
    ],
)
def test_padding_takes_a_length_a_value_and_an_end_to_cut(layout, padded, lengths):
    assert lists("items", layout) == {"": padded, ".lengths": lengths}


def test_ragged_steps_are_padded_and_cut_on_both_axes():
    assert lists("chars", Padded((2, 2), truncate="start")) == {
        "": [[[3, 4], [0, 0]], [[0, 0], [0, 0]], [[5, 6], [0, 0]]],
        ".lengths": [2, 0, 1],
        ".step_lengths": [[2, 0], [0, 0], [2, 0]],
    }


def test_a_step_that_is_cut_off_does_not_widen_the_others():
    assert lists("chars", Padded(1))[""] == [[[1, 0]], [[0, 0]], [[5, 6]]]


def test_text_is_padded_with_text_that_keeps_its_last_nul():
    assert lists("tags", Padded())[""] == [["a", "é"], ["", ""], ["b", ""]]
    assert lists("tags", Padded(value="-\0"))[""][2] == ["b", "-\0"]


def test_padding_past_the_limit_is_refused_before_it_is_allocated():
    with pytest.raises(DataError, match=r"'items' to \[3, 1000000000000\].*max_bytes"):
        lists("items", Padded(10**12))
    with pytest.raises(DataError, match="takes 216 bytes, and the limit is 215"):
        lists("chars", Padded(max_bytes=215))
    assert np.shape(lists("chars", Padded(max_bytes=216))[""]) == (3, 3, 3)


def test_slices_and_chunked_tables_give_their_own_rows():
    table = pa.Table.from_batches([BATCH[2:], BATCH[:1]])
    assert lists("items", batch=BATCH[1:]) == {"": [4], ".row_splits.0": [0, 0, 1]}
    assert lists("items", batch=table) == {"": [4, 1, 2, 3], ".row_splits.0": [0, 1, 4]}


@pytest.mark.parametrize("layout", [Ragged(), Padded(), Sparse()])
def test_arrays_are_writable_and_keep_the_declared_type(layout):
    arrays = to_numpy(BATCH, SCHEMA, layout=layout)
    assert all(array.flags.writeable for array in arrays.values())
    assert [arrays[name].dtype for name in ("age", "at", "point")] == ["uint8", "int32", "float32"]


def test_pairs_are_sorted_by_index():
    arrays = to_numpy(BATCH, SCHEMA, columns=[], layout={"bag": SparsePairs("at", "tags", 5)})
    assert {name: array.tolist() for name, array in arrays.items()} == {
        "bag": ["é", "a", "b"],
        "bag.indices": [[0, 1], [0, 4], [2, 0]],
        "bag.dense_shape": [3, 5],
    }


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (SparsePairs("at", "tags", 4), "index 4, outside the size 4"),
        (SparsePairs("at", "age", 5), "2 indices in 'at' and 1 values in 'age'"),
    ],
)
def test_pairs_that_make_no_tensor_are_refused(pairs, message):
    with pytest.raises(DataError, match=message):
        to_numpy(BATCH, SCHEMA, layout={"bag": pairs})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"columns": ["item"]}, "Did you mean 'items'"),
        ({"columns": []}, "`columns` is empty"),
        ({"layout": {"char": Sparse()}}, "Did you mean 'chars'"),
        ({"columns": ["age"], "layout": {"items": Padded()}}, "not in `columns`"),
        ({"layout": "padded"}, "'padded' is no layout"),
        ({"layout": {"age": Padded(3)}}, "dense already"),
        ({"layout": {"items": Padded((3, 3))}}, "Give one length"),
        ({"layout": Padded(value=0.5)}, "'tags' is string, and cannot be padded with 0.5"),
        ({"layout": {"x": SparsePairs("items", "at", 9)}}, "'items' is a feature list"),
        ({"layout": {"x": SparsePairs("tags", "at", 9)}}, "column of integers"),
        ({"layout": {"age.present": SparsePairs("at", "at", 9)}}, "both need the tensor name"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        to_numpy(BATCH, SCHEMA, **arguments)


@pytest.mark.parametrize(
    "build",
    [lambda: Padded(0), lambda: Padded(truncate="left"), lambda: SparsePairs(["a", "b"], "c", 3)],
)
def test_a_layout_checks_its_settings_when_built(build):
    with pytest.raises(UsageError):
        build()


def test_values_do_not_move_between_rows_when_only_the_total_fits_the_shape():
    batch = pa.record_batch({"point": [[[1], [2, 3, 4]]]}, pa.schema([BATCH.field("point")]))
    with pytest.raises(DataError, match=r"'point'.*3 values where the shape is \[2\]"):
        lists("point", batch=batch)
