"""Mutated records through the real parser. SEQBEAM_MUTATIONS=1000000 runs the long version."""

import os
import random
from collections import Counter

import pytest
from google.protobuf.message import DecodeError
from tensorflow.core.example.feature_pb2 import Feature, FeatureList

from seqbeam import Schema, parse_records
from seqbeam.transforms.parsing.messages import Names
from tests.mutations import irregular_record, mutated, sound_record
from tests.protobuf_reading import features_of
from tests.records import record

TYPES = {"i": "int64", "f": "float32", "b": "bytes"}
SCHEMA = Schema(
    context={name: {"type": kind, "shape": [None]} for name, kind in TYPES.items()},
    sequence={name * 2: {"type": kind, "shape": [None]} for name, kind in TYPES.items()},
)
COUNT = int(os.environ.get("SEQBEAM_MUTATIONS", 3000))
BATCH = 200


def outcomes(make, count):
    """Each record, with its row or the cause of its reject."""
    rng = random.Random(0)
    for _ in range(count // BATCH):
        records = [make(rng) for _ in range(BATCH)]
        batch, rejects = parse_records(records, SCHEMA)
        causes = {r.row: "foreign" if "another" in r.message else r.reason for r in rejects}
        rows = iter(batch.to_pylist())
        yield from ((each, causes.get(index) or next(rows)) for index, each in enumerate(records))


def protobufs_outcome(serialized):
    if (features := features_of(serialized)) is None:
        return "malformed"
    row = {}
    for column in SCHEMA.columns:
        cells = features.get((column.is_sequence, column.key), [])
        if any(kind not in (None, column.feature.kind) for kind, _ in cells):
            return "type"
        lists = [values for _, values in cells]
        row[column.key] = lists if column.is_sequence else lists[0] if lists else []
    return row


def holds_no_value(serialized):
    return not any(values for cells in features_of(serialized).values() for _, values in cells)


def mutated_either_way(rng):
    return mutated(rng, rng.choice([sound_record, irregular_record]))


@pytest.mark.parametrize(
    ("make", "count", "common"),
    [(mutated_either_way, COUNT, "malformed"), (irregular_record, COUNT // 3, "type")],
    ids=["mutated", "irregular"],
)
def test_the_compiled_decoder_gives_protobufs_verdict_and_values(decoder, make, count, common):
    if decoder != "compiled":
        pytest.skip("the op has known limits")
    tally = Counter()
    for serialized, outcome in outcomes(make, count):
        if outcome == "foreign":
            assert holds_no_value(serialized), serialized
        else:
            assert repr(outcome) == repr(protobufs_outcome(serialized)), serialized
        tally[outcome if isinstance(outcome, str) else "accepted"] += 1
    print(tally)
    assert min(tally["accepted"], tally[common]) > count // 20


def irregular_features(serialized):
    """The names of features that are not as a protobuf library writes them."""
    outline, names = Names.FromString(serialized), set()
    for entries, message_type in (
        (outline.context.feature, Feature),
        (outline.feature_lists.feature_list, FeatureList),
    ):
        for entry in entries:
            try:
                message = message_type.FromString(entry.value)
                message.DiscardUnknownFields()
            except DecodeError:
                message = None
            if message is None or message.SerializeToString() != entry.value:
                names.add(entry.key)
    return names


def test_the_op_differs_from_protobuf_only_inside_an_irregular_feature(decoder):
    if decoder != "tensorflow":
        pytest.skip("only the op has limits")
    tally = Counter()
    for serialized, outcome in outcomes(mutated, COUNT):
        expected = protobufs_outcome(serialized)
        if outcome == "foreign":
            assert holds_no_value(serialized), serialized
        elif repr(outcome) != repr(expected):
            assert outcome != "malformed", serialized
            assert (irregular := irregular_features(serialized)), serialized
            if isinstance(outcome, dict) and isinstance(expected, dict):
                assert {k for k in outcome if repr(outcome[k]) != repr(expected[k])} <= irregular
            outcome = "read otherwise"
        tally[outcome if isinstance(outcome, str) else "accepted"] += 1
    print(tally)
    assert min(tally["accepted"], tally["malformed"]) > COUNT // 5


def test_a_bytes_value_that_overruns_its_list_never_reaches_the_op():
    sound = record({"b": b"abc"}, {"bb": [b"xyz"]})
    overruns = [sound.replace(b"\x03" + value, b"\x7f" + value) for value in (b"abc", b"xyz")]
    batch, rejects = parse_records([*overruns, sound], SCHEMA)
    assert ([reject.reason for reject in rejects], batch.num_rows) == (["malformed"] * 2, 1)
