"""Inference from records to YAML, with no files and no pipeline."""

import itertools
import struct

import pytest
from hypothesis import given, settings, strategies as st
from tensorflow.core.example import example_pb2, feature_pb2
from tensorflow.core.util import event_pb2

from seqbeam.schemas.yaml_format import from_yaml
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.inference.census import Census
from seqbeam.transforms.inference.proposal import propose
from seqbeam.transforms.inference.usage import Place
from seqbeam.transforms.parsing.decoders.tensorflow import scanner
from seqbeam.transforms.parsing.parser import parse_records
from tests.records import record

EMPTY_FLOATS = feature_pb2.Feature(float_list={})


def inferred(records, cuts=(), batch=1000, ranges=False, vocabulary=0):
    """A record's offset is its index. Units end at `cuts`, and are merged last to first."""
    merged = Census(vocabulary)
    for start, stop in reversed(list(itertools.pairwise([0, *cuts, len(records)]))):
        census = Census(vocabulary)
        for first in range(start, stop, batch):
            some = records[first : min(first + batch, stop)]
            census.add(some, lambda row, first=first: Place("shard", first + row))
        merged.absorb(census.to_bytes())
    return propose(merged, "1 shard", ranges)


def schema_of(records, **options):
    return from_yaml(inferred(records, **options).yaml)


def rejected(records, **options):
    rejects = parse_records(records, schema_of(records, **options)).rejects
    return {reject.row: reject.reason for reject in rejects}


def field(number, payload):
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def test_the_yaml_has_the_narrowest_features_and_says_what_was_seen():
    records = [
        record(
            {"id": 7, "tags": ["a", "bé"], "box": [0.1, 2.0], "never": None, "age": 30},
            {"item": [1, 2], "chars": [[1, 2], []], "audio": [b"\xff" * 4]},
        ),
        record(
            {"id": 9, "tags": "c", "box": [float("nan"), 1.0]},
            {"item": [3], "chars": [[5]], "audio": [b"\0" * 4] * 3},
        ),
    ]
    assert inferred(records).yaml.splitlines() == [
        "# Inferred by seqbeam from 2 records: 1 shard.",
        "context:",
        "  # in 1 of 2 records; always 30",
        "  age: {type: int64, required: false}",
        "  # in every record; from 0.1 to 2.0; has NaN",
        "  box: {type: float32, shape: [2]}",
        "  # in every record; from 7 to 9",
        "  id: {type: int64}",
        "  # never has a value, so its type is a guess",
        "  never: {type: bytes, required: false}",
        "  # in every record; 1 to 2 values; 1 to 3 bytes each",
        "  tags: {type: string, shape: [null]}",
        "sequence:",
        "  # in every record; 1 to 3 steps; 4 bytes each; if these are packed numbers, see "
        "`decode: raw`",
        "  audio: {type: bytes}",
        "  # in every record; 1 to 2 steps (1 empty in all); 1 to 2 values a step; from 1 to 5",
        "  chars: {type: int64, shape: [null]}",
        "  # in every record; 1 to 2 steps; from 1 to 3",
        "  item: {type: int64}",
        "aligned:",
        "  - [chars, item]",
    ]


def test_halves_of_one_character_are_not_text():
    assert schema_of([record({"x": [b"\xc3", b"\xa9"]})]).context["x"].type == "bytes"


@pytest.mark.parametrize("cuts", [[], [1]])
@pytest.mark.parametrize(
    ("second", "required"), [({"x": []}, True), ({}, False), ({"x": [None]}, False)]
)
def test_a_list_is_optional_if_absent_or_with_an_empty_step(second, required, cuts):
    records = [record({}, {"x": [1]}), record({}, second)]
    assert schema_of(records, cuts=cuts).sequence["x"].required == required


@pytest.mark.parametrize(
    ("steps", "aligned"),
    [
        ([{"a": 1, "b": 1, "c": 2, "d": 2}, {"a": 3, "b": 3, "c": 1, "d": 1}], ["ab", "cd"]),
        ([{"a": 2, "b": 1}, {"a": 1, "b": 2}], []),
        ([{"a": 2, "b": 2}, {"a": 3}], ["ab"]),  # b may be absent, so it is exempt.
        ([{"a": 2, "b": 2}, {"a": 3, "b": 0}], []),  # b is required, so its 0 counts.
        ([{"a": 2}, {"b": 2}], []),
        ([{"a": 1, "b": 1}, {"a": 2, "c": 2}, {"b": 1, "c": 2}], ["ab"]),
        ([{"a": 1, "b": 1}] * 20 + [{"a": 1, "b": 2}], []),
    ],
)
def test_lists_are_aligned_where_the_rule_would_hold(steps, aligned):
    records = [record({}, {name: [7] * n for name, n in counts.items()}) for counts in steps]
    assert ["".join(group) for group in schema_of(records).aligned] == aligned
    assert rejected(records) == {}


def test_of_two_types_the_commoner_wins_and_only_the_others_are_rejected():
    records = [record({"id": n, "price": 1 if n in (0, 4) else 0.5}) for n in range(6)]
    proposal = inferred(records, cuts=[3])
    assert proposal.notes == [
        "The feature 'price' is float32 in 4 records, but int64 in 2, first in shard at byte 0. "
        "`parse` rejects those: allow it with --max_rejected."
    ]
    assert "# The feature 'price' is float32" in proposal.yaml
    assert from_yaml(proposal.yaml).context["price"].required
    assert rejected(records) == {0: "type", 4: "type"}


def test_steps_of_two_types_in_one_record_are_reported():
    records = [record({}, {"x": steps}) for steps in ([1, 2], [3, "four"], [EMPTY_FLOATS, 5])]
    (note,) = inferred(records).notes
    assert "'x' has steps of different types in 1 record, first in shard at byte 1" in note
    assert rejected(records) == {1: "type"}


def test_an_empty_list_of_another_kind_is_no_value():
    records = [record({"x": EMPTY_FLOATS})] * 3 + [record({"x": 1})]
    assert inferred(records).notes == []
    assert schema_of(records).context["x"].type == "int64"
    assert rejected(records) == {}


def test_a_legal_encoding_that_the_op_refuses_is_counted():
    pair = feature_pb2.Feature(int64_list={"value": [1, 2]}).SerializeToString()
    value_before_key = field(1, field(1, field(2, pair) + field(1, b"x")))
    assert schema_of([record({"x": 1}), value_before_key]).context["x"].shape == (None,)


def test_malformed_records_are_left_out_and_reported():
    cut_varint = field(1, field(1, field(1, b"x") + field(2, field(3, field(1, b"\x80")))))
    records = [record({"x": 1}), b"\xff\xff", record({"x": 2}), cut_varint]
    assert inferred(records).notes == [
        "Left out 2 records that cannot be read as a SequenceExample or Example, first in shard "
        "at byte 1."
    ]
    assert schema_of(records).context["x"].required


def test_the_later_of_clashing_columns_is_renamed():
    names = ["", "ID", "_file", "id", "id_2"]
    records = [record(dict.fromkeys(names, 1), {"id": [1]})]
    columns = [column.name for column in schema_of(records).columns]
    assert columns == ["_2", "ID", "_file_2", "id_3", "id_2", "id_4"]
    assert rejected(records) == {}


def test_awkward_names_survive_the_yaml():
    names = ["NO", "null", "1.10", "a: b", "#c", "<<", "two\nlines", "\x1b[31m", "été/x", "~", " "]
    records = [record(dict.fromkeys(names, 1), {name: [1] for name in names})]
    schema = schema_of(records)
    assert list(schema.context) == list(schema.aligned[0]) == sorted(names)
    assert rejected(records) == {}


def test_ranges_and_vocabularies_are_added_only_when_asked():
    nan = float("nan")
    records = [
        record({"n": n - 2**63, "f": (n + 1) / 10, "nan": [nan, 1.0], "c": country})
        for n, country in enumerate(["NO", "null", "NO"])
    ]
    assert all(f.min is f.values is None for f in schema_of(records).context.values())
    asked = schema_of(records, cuts=[1, 2], ranges=True, vocabulary=2).context
    assert (asked["n"].min, asked["n"].max, asked["n"].values) == (-(2**63), 2 - 2**63, None)
    assert (asked["f"].min, asked["f"].max, asked["nan"].min) == (0.1, 0.3, None)
    assert asked["c"].values == ("NO", "null")
    assert rejected(records, ranges=True, vocabulary=2) == {}


def nested_examples():
    example = example_pb2.Example(features={"feature": {"x": {"int64_list": {"value": [1]}}}})
    return field(1, example.SerializeToString()) + field(2, example.SerializeToString())


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (nested_examples(), "ExampleListWithContext"),
        (event_pb2.Event(wall_time=1.5, step=3).SerializeToString(), "with other fields"),
        (b'{"json": 1}' + struct.pack("<f", -1), "cannot be read as a SequenceExample"),
    ],
)
def test_another_message_type_is_named_as_the_likely_cause(payload, cause):
    with pytest.raises(UsageError, match=f"seems to hold another message type.*{cause}"):
        inferred([payload] * 3)


def test_another_message_type_among_examples_adds_no_feature():
    records = [record({"id": 1}), nested_examples(), record({"id": 2})]
    assert "another message type" in inferred(records).notes[-1]
    assert list(schema_of(records).context) == ["id"]


def test_no_records_give_no_schema():
    with pytest.raises(UsageError, match="has no records"):
        inferred([])


@pytest.mark.parametrize("cuts", [[], [2]])
def test_names_that_carry_data_are_refused_at_the_limit(cuts):
    records = [record({f"{row}_{n}": 1 for n in range(1251)}) for row in range(4)]
    with pytest.raises(UsageError, match="more than 5,000 feature names"):
        inferred(records, cuts)


def test_a_batch_that_is_refused_part_way_counts_each_record_once(monkeypatch):
    monkeypatch.setattr(scanner, "_MAX_CELLS", 2)
    records = [record({"x": value}) for value in ["a", "b", "c", 1, "d"]]
    assert "string in 4 records, but int64 in 1" in inferred(records).notes[0]


def record_lists(cell_of):
    names = st.sampled_from("abcA")
    steps = st.tuples(names, st.lists(st.integers(0, 2), max_size=2))
    context = st.dictionaries(names, st.integers(0, 2))

    @st.composite
    def one(draw):
        return record(
            {name: draw(cell_of(name, size)) for name, size in draw(context).items()},
            {
                name: [draw(cell_of(name, size)) for size in sizes]
                for name, sizes in draw(st.lists(steps, max_size=4))
            },
        )

    return st.lists(one(), max_size=8).map(lambda records: [*records, record({"b": 0.5})])


VALUES = {
    "a": st.integers(-(2**63), 2**63 - 1),
    "b": st.floats(width=32),
    "c": st.binary(max_size=2),
    "A": st.text(max_size=2),
}


def one_type(name, size):
    return st.lists(VALUES[name], min_size=size, max_size=size)


def any_type(name, size):
    return st.sampled_from([name, name, "a", "b"]).flatmap(lambda like: one_type(like, size))


@settings(max_examples=25)
@given(record_lists(one_type))
def test_the_schema_accepts_every_record(records):
    assert rejected(records, ranges=True, vocabulary=3) == {}


@settings(max_examples=60)
@given(record_lists(any_type), st.lists(st.integers(0, 8), max_size=3), st.integers(1, 3))
def test_the_result_does_not_depend_on_units_or_batches(records, cuts, batch):
    cuts = sorted(min(cut, len(records)) for cut in cuts)
    options = {"ranges": True, "vocabulary": 3}
    assert inferred(records, cuts, batch, **options) == inferred(records, **options)


def test_vocabularies_give_way_to_the_size_limit_of_a_schema(monkeypatch):
    monkeypatch.setattr("seqbeam.transforms.inference.proposal.MAX_SCHEMA_BYTES", 1000)
    proposal = inferred([record({"word": f"{n:0100}"}) for n in range(20)], vocabulary=20)
    assert from_yaml(proposal.yaml).context["word"].values is None
    assert "'word' gets no `values`" in proposal.notes[0]
