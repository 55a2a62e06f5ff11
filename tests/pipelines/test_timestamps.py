import datetime
import json

import duckdb
import pyarrow as pa
import pytest

import seqbeam
from seqbeam.schemas.yaml_format import from_yaml
from tests.commands import rejects, rows, run
from tests.records import frames, read_record, record

SCHEMA = """
context:
  day: {type: timestamp, unit: s, required: false}
  seen: {type: timestamp, unit: us, default: 2024-05-01}
sequence:
  at: {type: timestamp, unit: ms, min: 2020-01-01}
  exact: {type: timestamp, unit: ns, shape: [null]}
"""
SECOND = 1_714_521_600
MAY_DAY = datetime.datetime(2024, 5, 1, tzinfo=datetime.UTC)
LATER = MAY_DAY + datetime.timedelta(milliseconds=1)
RECORDS = [
    record(
        {"day": SECOND, "seen": SECOND * 10**6 + 1000},
        {"at": [SECOND * 1000, SECOND * 1000 + 1], "exact": [[SECOND * 10**9 + 1], []]},
    ),
    record({}, {"at": []}),
    record({"day": SECOND * 1000}, {"at": []}),
    record({}, {"at": [SECOND]}),
]


@pytest.fixture
def parse(tmp_path, out):
    (tmp_path / "a.tfrecord").write_bytes(frames(RECORDS))
    (tmp_path / "s.yaml").write_text(SCHEMA)
    flags = ["--input", tmp_path / "a.tfrecord", "--schema", tmp_path / "s.yaml", "--output", out]
    return lambda *more: run("parse", *flags, "--max_rejected", 2, *more)


def test_parquet_has_times_and_a_wrong_unit_is_rejected(parse, out):
    parse("--statistics")
    query = f"SELECT typeof(day), epoch(day) FROM '{out}/data/*.parquet' WHERE day IS NOT NULL"
    assert duckdb.sql(query).fetchall() == [("TIMESTAMP WITH TIME ZONE", SECOND)]
    assert [(row["day"], row["seen"], row["at"]) for row in rows(out)] == [
        (MAY_DAY, LATER, [MAY_DAY, LATER]),
        (None, MAY_DAY, []),
    ]
    wrong_unit, too_early = rejects(out)
    assert (wrong_unit["reason"], too_early["reason"]) == ("range", "range")
    assert "Check `unit`" in wrong_unit["message"]
    figures = json.loads((out / "_statistics.json").read_text())["columns"]["at"]
    assert (figures["type"], figures["values"]["max"]) == ("timestamp", SECOND * 1000 + 1)


def test_steps_have_a_time_each(parse, out):
    parse("--layout", "steps")
    assert [row["at"] for row in rows(out)] == [MAY_DAY, LATER, None]


@pytest.mark.parametrize("form", ["parquet", "safetensors"])
def test_loaders_give_the_int64_in_its_declared_unit(parse, out, form):
    parse("--format", form)
    (batch,) = seqbeam.Loader(str(out), batch_size=2)
    assert batch["day"].tolist() == [SECOND, 0]
    assert batch["at"].tolist() == [SECOND * 1000, SECOND * 1000 + 1]
    assert batch["exact"].tolist() == [SECOND * 10**9 + 1]


def test_encode_gives_the_records_back(parse, out, tmp_path):
    parse()
    run("encode", "--input", out, "--output", tmp_path / "back")
    first = run("peek", "--input", tmp_path / "back", "--limit", 1).stdout
    assert json.loads(first)["context"] == read_record(RECORDS[0])[0]
    assert json.loads(first)["sequence"] == read_record(RECORDS[0])[1]


def test_encode_takes_any_unit_that_converts_exactly():
    schema = from_yaml("context: {t: {type: timestamp, unit: s}}")
    for column in ([SECOND], [MAY_DAY], pa.array([SECOND * 10**9], pa.timestamp("ns"))):
        (encoded,) = seqbeam.encode_rows(pa.table({"t": column}), schema)
        assert read_record(encoded)[0] == {"t": [SECOND]}
    with pytest.raises(seqbeam.DataError, match="no int64 of s holds exactly"):
        seqbeam.encode_rows([{"t": LATER}], schema)
