"""`seqbeam.parse` and `seqbeam.infer_schema`."""

import json
import logging
import subprocess
import sys

import pytest

import seqbeam
from tests.commands import EXAMPLE, PROJECT, manifest, rows
from tests.numbered_shards import expected_rows
from tests.records import frames, record


def test_the_result_is_what_the_command_prints_as_json(parse, tmp_path, capsys):
    schema = seqbeam.load_schema(tmp_path / "schema.yaml")
    summary = seqbeam.parse(tmp_path / "in", tmp_path / "out", schema, unit_bytes="2KB")
    assert capsys.readouterr() == ("", "")
    assert (summary.status, summary.records.written) == ("published", 300)
    assert rows(tmp_path / "out") == expected_rows(300)
    printed = json.loads(parse("--json").stdout)
    printed |= {"status": "published", "seconds": summary.seconds}
    assert dict.fromkeys(seqbeam.Summary.model_fields) | printed == summary.model_dump()


def test_a_refusal_is_raised_with_its_summary(input_flags, tmp_path):
    with pytest.raises(seqbeam.DataError, match="--min_records 300") as raised:
        seqbeam.parse([tmp_path / "in"], tmp_path / "out", min_records=301)
    assert (raised.value.summary.status, raised.value.summary.records.read) == ("refused", 300)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"max_rejectd": 1}, TypeError, "Did you mean 'max_rejected'"),
        ({"max_rejected": 0.01}, seqbeam.UsageError, "neither a count"),
        ({"overwrite": "no"}, seqbeam.UsageError, "neither True nor False"),
        ({"format": "csv"}, seqbeam.UsageError, "choose from parquet"),
        ({"beam_options": "--runner=x"}, TypeError, "a list or a dict"),
        ({"beam_options": {"runer": "x"}}, seqbeam.UsageError, "Did you mean --runner"),
        ({"input": []}, seqbeam.UsageError, "needs a value"),
    ],
)
def test_a_wrong_keyword_is_named(tmp_path, keywords, error, message):
    with pytest.raises(error, match=message):
        seqbeam.parse(**{"input": EXAMPLE, "output": tmp_path / "out"} | keywords)
    assert not (tmp_path / "out").exists()


def test_infer_schema_needs_no_file_and_logs_what_it_noticed(tmp_path, caplog):
    (tmp_path / "a").write_bytes(frames(record({"x": x}) for x in (1, "two", 3)))
    with caplog.at_level(logging.WARNING, "seqbeam"):
        schema = seqbeam.infer_schema(tmp_path, ranges=True)
    assert (schema.context["x"].type, schema.context["x"].max) == ("int64", 3)
    assert "but string in 1" in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_force_writes_an_output_again_that_is_up_to_date(parse, out):
    parse()
    before = manifest(out)
    assert "Published" in parse("--force").stdout
    assert manifest(out)["units"]["launch"] != before["units"]["launch"]
    assert rows(out) == expected_rows(300)


HOST = """
import gc, logging, signal, sys, warnings

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    root = logging.root
    logs = (root.handlers[:], root.filters[:], root.level, root.manager.disable)
    blocked = [name for name, module in sys.modules.items() if module is None]
    return handlers, logs, gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), blocked

before = state()
import seqbeam
seqbeam.parse(*sys.argv[1:], statistics=True, decoder="tensorflow")
seqbeam.read_table(sys.argv[1])
assert state() == before, (before, state())
"""


def test_no_call_changes_the_host_process(tmp_path):
    subprocess.run([sys.executable, "-c", HOST, EXAMPLE, tmp_path], check=True, cwd=PROJECT)
