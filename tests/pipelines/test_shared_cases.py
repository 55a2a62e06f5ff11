"""The cases and the real files in ../shared, through `parse`."""

import json

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.commands import manifest, rejects, rows, run
from tests.records import SHARED, frames, needs_shared

pytestmark = needs_shared
ALLOW_ALL = ("--max_rejected=100%", "--max_damaged_bytes=100%")
SAMPLES = ("audioset", "ehr", "penguins", "ranking", "tfds-bridge", "tfx-sequence", "torchdata")
REPORTED = SHARED / "cases" / "reported"
whole_and_split = pytest.mark.parametrize("split", [(), ("--unit_bytes=257",)])


def parse_case(name, output, *flags):
    case = SHARED / "cases" / name
    inputs = ("--input", case / "input", "--schema", case / "schema.yaml")
    run("parse", *inputs, "--output", output, "--provenance", *flags)
    run("verify", "--output", output)
    lines = (case / "expected.jsonl").read_text("utf-8").splitlines()
    return case / "input", [json.loads(line) for line in lines]


def assert_ids(output, folder, expected):
    in_path_order = sorted(expected, key=lambda line: line["file"])
    wanted = [(str(folder / line["file"]), n) for line in in_path_order for n in line["ids"]]
    assert [(row["_file"], row["id"]) for row in rows(output)] == wanted


@whole_and_split
def test_each_record_gives_its_row_or_its_reject(tmp_path, split):
    _, expected = parse_case("records", tmp_path, "--max_rejected=100%", *split)
    written = {row.pop("_offset"): row for row in rows(tmp_path) if row.pop("_file")}
    rejected = {row["offset"]: row for row in rejects(tmp_path)}
    assert sorted([*written, *rejected]) == [line["offset"] for line in expected]
    for line in expected:
        if "row" in line:
            found = json.dumps(written[line["offset"]], default=bytes.hex, sort_keys=True)
            assert found == json.dumps(line["row"], sort_keys=True), line["about"]
        else:
            reject = rejected[line["offset"]]
            assert reject["reason"] == line["reason"], line["about"]
            assert line["feature"] in (None, reject["feature"]), line["about"]


@whole_and_split
def test_ordinary_files_need_no_budget(tmp_path, split):
    folder, expected = parse_case("ordinary", tmp_path, *split)
    assert_ids(tmp_path, folder, expected)
    listed = manifest(tmp_path)["inputs"] + manifest(tmp_path)["skipped"]
    assert {file["path"] for file in listed} == {str(folder / line["file"]) for line in expected}
    assert rejects(tmp_path) == []


@whole_and_split
def test_damaged_files_give_all_that_can_be_saved_and_one_reject_each(tmp_path, split):
    folder, expected = parse_case("damaged", tmp_path, *ALLOW_ALL, *split)
    assert_ids(tmp_path, folder, expected)
    for reject, line in zip(
        rejects(tmp_path), sorted(expected, key=lambda line: line["file"]), strict=True
    ):
        assert (reject["file"], reject["reason"]) == (str(folder / line["file"]), line["reason"])
        assert line["offset"] in (None, reject["offset"])


@pytest.mark.parametrize("sample", SAMPLES)
def test_four_readers_agree_on_each_sample(tmp_path, sample):
    run("parse", "--input", SHARED / "samples" / sample, "--output", tmp_path)
    data = tmp_path / "data"
    table = pq.read_table(data)
    assert table.num_rows == manifest(tmp_path)["records"]["read"] > 0
    for other in (
        pa.Table.from_pandas(pd.read_parquet(data), table.schema, preserve_index=False),
        pl.read_parquet(data).to_arrow(),
        duckdb.read_parquet(f"{data}/*.parquet").to_arrow_table(),
    ):
        assert other.cast(table.schema).equals(table)


def reported():
    lines = (REPORTED / "expected.jsonl").read_text().splitlines() if SHARED.is_dir() else []
    return [pytest.param(case, id=case["case"]) for case in map(json.loads, lines)]


@pytest.mark.parametrize("case", reported())
def test_each_reported_case_gives_its_rows_or_says_why_not(tmp_path, case):
    folder = REPORTED / case["case"]
    schemas = [*folder.glob("schema.*"), *folder.glob("features.json")]
    flags = [f"--schema={path}" for path in schemas]
    status, out = case.get("status", 0), tmp_path / "out"
    # These two are about features.json. Their record comes with no frame, which `no-frame` refuses.
    if case["case"].startswith("tfds-4.5") and (bare := (folder / "a.tfrecord").read_bytes())[4]:
        folder = tmp_path / "a.tfrecord"
        folder.write_bytes(frames([bare]))
    result = run("parse", "--input", folder, "--output", out, *flags, expect=status)
    for words in case.get("says", ()):
        assert words.lower() in (result.stdout + result.stderr).lower()
    if "rows" in case:
        assert rows(out) == case["rows"]
    if not status:
        assert manifest(out)["records"]["written"] > 0
