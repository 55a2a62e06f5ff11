import gzip
import json
import math
import os
import subprocess
import sys

import pytest

from tests.commands import command_line, run, run_process
from tests.records import SHARED, frames, needs_shared, read_frames, read_record, record


@pytest.fixture
def shard(tmp_path):
    return tmp_path / "shard.tfrecord"


def peek(*arguments):
    lines = run("peek", "--input", *arguments).stdout.splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


def test_a_record_is_one_line_with_its_place_and_values(shard):
    first = record({"id": 2**63 - 1, "score": [0.1, math.nan, -math.inf], "none": None})
    shard.write_bytes(gzip.compress(frames([first, record(sequence={"words": [["a", "é"], []]})])))
    assert peek(shard) == [
        {
            "file": str(shard),
            "offset": 0,
            "context": {"id": [2**63 - 1], "none": [], "score": [0.1, "nan", "-inf"]},
        },
        {
            "file": str(shard),
            "offset": len(first) + 16,
            "context": {},
            "sequence": {"words": [["a", "é"], []]},
        },
    ]


def test_long_values_are_shortened_unless_asked_for_in_full(shard):
    context = {"ids": list(range(20)), "image": b"\xff" * 99, "text": "é" * 200}
    shard.write_bytes(frames([record(context, {"steps": [1] * 9})]))
    [short], [full] = peek(shard), peek(shard, "--full")
    assert short["context"] == {
        "ids": [*range(8), "... 20 values in all"],
        "image": [{"bytes": 99, "hex": "ff" * 16 + "..."}],
        "text": ["é" * 120 + "... 200 characters in all"],
    }
    assert short["sequence"] == {"steps": [[1]] * 8 + ["... 9 steps in all"]}
    assert full["context"] == {
        "ids": list(range(20)),
        "image": [{"bytes": 99, "hex": "ff" * 99}],
        "text": ["é" * 200],
    }
    assert full["sequence"] == {"steps": [[1]] * 9}


def test_nothing_in_a_record_can_steer_the_terminal(shard):
    shard.write_bytes(frames([record({"\x1b[2J": ["\x9b\u202e\U000e0001\né", b"\x1b[2J"]})]))
    line = run("peek", "--input", shard).stdout.removesuffix("\n")
    assert line.isprintable()
    assert "é" in line
    assert json.loads(line)["context"] == {
        "\x1b[2J": ["\x9b\u202e\U000e0001\né", {"bytes": 4, "hex": "1b5b324a"}]
    }


@pytest.mark.parametrize(("flags", "count"), [([], 10), (["--limit", 7], 7), (["--limit=all"], 12)])
def test_the_limit_counts_across_shards(tmp_path, flags, count):
    for n in range(2):
        shard = tmp_path / f"data-0000{n}-of-00009"
        shard.write_bytes(frames([record({"id": 6 * n + i}) for i in range(6)]))
    assert [line["context"]["id"] for line in peek(tmp_path, *flags)] == [[i] for i in range(count)]


def test_damage_is_shown_in_its_place_and_reading_goes_on(shard):
    sound = frames([record({"id": 1})])
    pieces = [
        sound,
        frames([b"\xff"]),
        sound[:-1] + b"?",
        sound,
        b"stray bytes here",
        sound,
        sound[:20],
    ]
    shard.write_bytes(b"".join(pieces))
    lines = peek(shard)
    reasons = [None, "malformed", "corrupt", None, "damaged", None, "damaged"]
    assert [line.get("reason") for line in lines] == reasons
    assert [line["offset"] for line in lines] == [sum(map(len, pieces[:n])) for n in range(7)]


def test_fields_of_another_message_type_are_pointed_out(shard):
    shard.write_bytes(frames([b"\x18\x01"]))
    assert "2 bytes are in fields that no Example has" in peek(shard)[0]["note"]


def test_an_empty_input_says_so(shard):
    shard.touch()
    assert run("peek", "--input", shard)[1:] == ("", "warning: there is no record in 1 shard.\n")


@pytest.mark.parametrize(
    ("flags", "words"),
    [([], "no file matches"), (["--limit", "0"], "1 or more"), (["--limt=1"], "--limit")],
)
def test_wrong_use_is_status_2(shard, flags, words):
    assert words in run("peek", "--input", shard, *flags, expect=2).stderr


def test_it_imports_neither_tensorflow_nor_beam(shard):
    shard.write_bytes(frames([record({"id": 1})]))
    code = (
        "import sys; from seqbeam.pipelines.peek import main; main(sys.argv[1:]); "
        "print({'tensorflow', 'apache_beam'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, "--input", shard], text=True)
    assert printed.endswith('{"id": [1]}}\nset()\n')


def test_an_ascii_terminal_still_gets_json(shard):
    shard.write_bytes(frames([record({"a": "é"})]))
    result = run_process("peek", "--input", shard, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert json.loads(result.stdout)["context"] == {"a": ["é"]}


@pytest.mark.parametrize("limit", ["1", "all"])
def test_a_closed_pipe_is_a_quiet_end(shard, limit):
    shard.write_bytes(frames([record({"id": 1})] * 5000))
    reader, writer = os.pipe()
    os.close(reader)
    command = command_line("peek", "--input", shard, "--limit", limit)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@needs_shared
def test_real_records_show_what_protobuf_reads():
    path = SHARED / "samples/audioset/kP.tfrecord"
    lines = peek(path, "--full", "--limit=all")
    for line, (context, sequence) in zip(lines, map(read_record, read_frames(path)), strict=True):
        assert line["context"]["labels"] == context["labels"]
        steps = line["sequence"]["audio_embedding"]
        assert [[bytes.fromhex(value["hex"])] for [value] in steps] == sequence["audio_embedding"]
