"""Records that are no SequenceExamples, are too large to read, or are odd but legal."""

import tracemalloc

import pytest
from tensorflow.core.example.feature_pb2 import Feature
from tensorflow.core.util import event_pb2

from seqbeam import Schema, UsageError, parse_records
from seqbeam.transforms.parsing import sizes
from seqbeam.transforms.parsing.parser import Parser
from seqbeam.transforms.parsing.preview import Preview
from tests.mutations import field
from tests.records import record

INTEGERS = {"type": "int64", "shape": [None]}
SCHEMA = Schema(context={"x": INTEGERS}, sequence={"xs": INTEGERS})
ONE = Feature(int64_list={"value": [1]}).SerializeToString()


def entry(section, name, value, extra=b""):
    return field(section, field(1, field(1, name) + extra + field(2, value)))


@pytest.mark.parametrize(
    "foreign",
    [event_pb2.Event(wall_time=1.5, step=3).SerializeToString(), field(1, record({"x": 1}))],
    ids=["other fields", "a list of Examples"],
)
def test_another_message_type_is_rejected_and_an_empty_record_is_not(foreign):
    empty = [b"", field(1, b"") + field(2, b""), record({"x": None}), record({"x": 1}) + b"\x18\1"]
    parsed = Parser(SCHEMA).parse([*empty, foreign])
    ((row, reason, _, message),) = parsed.rejects
    assert (row, reason, parsed.unknown_features) == (4, "malformed", set())
    assert "another message type" in message


def test_a_map_entry_with_an_unknown_field_is_kept():
    odd = b"".join(
        entry(section, name, value, b"\x18\x07")
        for section, name, value in [(1, b"x", ONE), (2, b"xs", field(1, ONE)), (1, b"new", ONE)]
    )
    parsed = Parser(SCHEMA).parse([odd])
    assert (parsed.batch.to_pylist(), parsed.unknown_features) == (
        [{"x": [1], "xs": [[1]]}],
        {"new"},
    )
    assert Preview().record(odd)["context"] == {"new": [1], "x": [1]}


def test_bytes_in_place_of_numbers_point_to_decode():
    (reject,) = parse_records([record({"x": bytes(8)})], SCHEMA).rejects
    assert "`decode: raw`" in reject.message


def test_a_long_name_is_abridged():
    long, schema = (
        record({"n" * 2_000_000: 1}),
        Schema(**dict(SCHEMA) | {"unknown_features": "reject"}),
    )
    (reject,) = parse_records([long], schema).rejects
    assert "2,000,000 characters" in reject.message
    assert len(repr(reject)) + len(repr(Preview().record(long))) < 1000


@pytest.mark.parametrize(
    "crowd",
    [
        lambda count: record({"x": [300] * (count - 1)}),
        lambda count: record({"other": [b""] * (count - 1)}),
        lambda count: record(sequence={"xs": [None] * (count - 1)}),
        lambda count: entry(1, b"x", field(3, b"\x08\x01" * (count - 1))),
    ],
    ids=["integers", "strings", "steps", "unpacked"],
)
def test_a_record_with_too_many_items_is_rejected_until_the_limit_is_raised(monkeypatch, crowd):
    monkeypatch.setattr(sizes, "DEFAULT_MAX_RECORD_BYTES", 800)
    records = [crowd(100), crowd(101), record({"floats": [0.5] * 500})]
    assert [reject[:2] for reject in Parser(SCHEMA, "auto", 800).parse(records).rejects] == [
        (1, "too_large")
    ]
    assert not Parser(SCHEMA, "auto", 808).parse(records).rejects


def test_forty_million_small_integers_are_refused_unread():
    huge = entry(1, b"x", field(3, field(1, bytes(40_000_000))))
    tracemalloc.start()
    (reject,) = parse_records([huge], SCHEMA).rejects
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (reject.reason, "--max_record_bytes" in reject.message) == ("too_large", True)
    assert peak < len(huge)


def test_a_preview_of_a_crowded_record_reads_only_the_start_of_each_list():
    counting = field(3, field(1, bytes(range(100)) * 20_000))
    shown = Preview(items=2).record(entry(1, b"x", counting) + entry(2, b"xs", field(1, ONE) * 99))
    assert (shown["context"], shown["sequence"]) == ({"x": [0, 1]}, {"xs": [[1], [1]]})
    assert "only the start of each list" in shown["note"]


def test_a_decoder_that_is_unknown_or_not_built_is_refused_with_the_cure(decoder):
    with pytest.raises(UsageError, match="Did you mean 'compiled'"):
        parse_records([], SCHEMA, decoder="compile")
    if decoder == "tensorflow":
        with pytest.raises(UsageError, match=r"Install Rust.*--decoder tensorflow"):
            parse_records([], SCHEMA, decoder="compiled")
