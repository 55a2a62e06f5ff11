"""Mutated records through the real parser. SEQBEAM_MUTATIONS=100000 runs the long version."""

import os
import random
from collections import Counter

import pytest
from google.protobuf.message import DecodeError
from tensorflow.core.example.feature_pb2 import Feature, FeatureList

from seqbeam import Schema, parse_records
from seqbeam.transforms.parsing.messages import Names
from tests.records import read_record, record

TYPES = {"i": "int64", "f": "float32", "b": "bytes"}
SCHEMA = Schema(
    context={name: {"type": kind, "shape": [None]} for name, kind in TYPES.items()},
    sequence={name * 2: {"type": kind, "shape": [None]} for name, kind in TYPES.items()},
)
COUNT = int(os.environ.get("SEQBEAM_MUTATIONS", 4000))
BATCH = 200


def sound_record(rng):
    draw = {
        "i": lambda: rng.choice([rng.randrange(300), rng.getrandbits(62), -1]),
        "f": rng.random,
        "b": lambda: rng.randbytes(rng.randrange(5)),
    }

    def values(name):
        return [draw[name]() for _ in range(rng.randrange(4))]

    return record(
        {name: values(name) for name in TYPES},
        {name * 2: [values(name) for _ in range(rng.randrange(3))] for name in TYPES},
    )


def mutated(rng):
    data = bytearray(sound_record(rng))
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        at, size = rng.randrange(len(data) or 1), rng.randrange(1, 6)
        match rng.randrange(8):
            case 0 | 1 if data:
                data[at] ^= 1 << rng.randrange(8)
            case 2 | 3:
                data[at : at + 1] = [
                    rng.choice([0, 1, 8, 10, 18, 26, 127, 255, rng.randrange(256)])
                ]
            case 4:
                del data[at : at + rng.choice([size, len(data)])]
            case 5:
                data[at:at] = rng.randbytes(size)
            case 6:
                data[at : at + size] = rng.randbytes(size)
            case 7:
                data += sound_record(rng)
    return bytes(data)


def as_a_writer_encodes_it(message_type, serialized):
    try:
        message = message_type.FromString(serialized)
    except DecodeError:
        return False
    message.DiscardUnknownFields()
    return message.SerializeToString() == serialized


def agreement(serialized, row):
    """How an accepted row compares with protobuf's reading. Fails on an undocumented difference."""
    outline, irregular = Names.FromString(serialized), set()
    for entries, declared, message_type in (
        (outline.context.feature, SCHEMA.context, Feature),
        (outline.feature_lists.feature_list, SCHEMA.sequence, FeatureList),
    ):
        for name in list(entries):
            if name not in declared:
                del entries[name]
            elif not as_a_writer_encodes_it(message_type, entries[name]):
                irregular.add(name)
                del entries[name]
    context, lists = read_record(outline.SerializeToString())
    for name in row.keys() - irregular:
        assert repr(row[name]) == repr((context | lists).get(name, [])), serialized
    try:
        context, lists = read_record(serialized)
    except DecodeError:
        return "malformed inside a declared feature" if irregular else "malformed elsewhere"
    theirs = {name: context.get(name, []) for name in SCHEMA.context}
    theirs |= {name: lists.get(name, []) for name in SCHEMA.sequence}
    return "equal" if repr(row) == repr(theirs) else "irregular, and read otherwise"


def test_a_mutated_record_is_rejected_or_reads_as_protobuf_reads_it_but_for_known_limits():
    rng, tally = random.Random(0), Counter()
    for _ in range(COUNT // BATCH):
        records = [mutated(rng) for _ in range(BATCH)]
        batch, rejects = parse_records(records, SCHEMA)
        reasons, rows = {reject.row: reject.reason for reject in rejects}, iter(batch.to_pylist())
        for index, serialized in enumerate(records):
            if reasons.get(index) == "malformed":
                with pytest.raises(DecodeError):
                    read_record(serialized)
            tally[reasons.get(index) or agreement(serialized, next(rows))] += 1
    print(tally)
    assert min(tally["equal"], tally["malformed"]) > COUNT // 5


def test_a_bytes_value_that_overruns_its_list_never_reaches_the_op():
    sound = record({"b": b"abc"}, {"bb": [b"xyz"]})
    overruns = [sound.replace(b"\x03" + value, b"\x7f" + value) for value in (b"abc", b"xyz")]
    batch, rejects = parse_records([*overruns, sound], SCHEMA)
    assert ([reject.reason for reject in rejects], batch.num_rows) == (["malformed"] * 2, 1)
