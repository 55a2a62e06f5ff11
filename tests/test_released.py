"""Outputs that earlier releases wrote still open. The files under released/ never change."""

import shutil

import pyarrow.parquet as pq
import pytest

import seqbeam
from tests.commands import EXAMPLE, PROJECT, manifest, rejects, rows, run
from tests.published import SESSIONS, session, session_record, session_shards
from tests.records import read_frames, read_record

FIRST, SECOND = (PROJECT / "tests/released" / version for version in "12")


@pytest.mark.parametrize("name", ["parquet", "safetensors", "tfrecord"])
def test_an_output_verifies_and_can_be_overwritten(name, tmp_path):
    run("verify", "--output", FIRST / name)
    assert seqbeam.load_schema(FIRST / name / "_schema.yaml") == SESSIONS
    assert [row["reason"] for row in rejects(FIRST / name)] == ["missing", "damaged"]
    copy = shutil.copytree(FIRST / name, tmp_path / name)
    run("parse", "--input", EXAMPLE, "--output", copy, "--overwrite")
    run("verify", "--output", copy)


def test_the_rows_come_back_whole(tmp_path):
    assert rows(FIRST / "parquet") == [session(number) for number in range(6)]
    for name in ("parquet", "safetensors"):
        (batch,) = seqbeam.Loader(FIRST / name, 6)
        assert batch["id"].tolist() == list(range(6))
    run("encode", "--input", FIRST / "parquet", "--output", tmp_path)
    (encoded,), (copied,) = tmp_path.glob("data/*"), FIRST.glob("tfrecord/data/*")
    assert read_frames(copied) == [session_record(number) for number in range(6)]
    lists = [[read_record(record)[1] for record in read_frames(path)] for path in (encoded, copied)]
    assert lists[0] == lists[1]


def test_an_output_of_a_recipe_verifies_and_gives_its_shares():
    run("verify", "--output", SECOND / "rows")
    assert manifest(SECOND / "rows")["format_version"] == 2
    shares = [seqbeam.Loader(SECOND / "rows", 20, split=name) for name in ("train", "eval")]
    ids = [number for share in shares for batch in share for number in batch["id"].tolist()]
    assert sorted(ids) == [number for number in range(20) if session(number)["items"]]


def test_a_fitted_recipe_still_gives_the_rows_that_it_gave():
    recipe = seqbeam.load_recipe(SECOND / "rows/_recipe")
    applied = recipe.apply([session_record(number) for number in range(20)])
    stored = pq.read_table(SECOND / "rows/data").sort_by("id")
    assert applied.to_pylist() == stored.to_pylist()


def test_a_stored_profile_is_still_a_baseline(tmp_path):
    def scores(records):
        shards = session_shards(tmp_path / f"{records}-shards", records)
        output = tmp_path / str(records)
        seqbeam.parse(shards, output, recipe=SECOND / "rows", statistics=True)
        return [drift.score for drift in seqbeam.compare(output, SECOND / "rows").drift.values()]

    assert max(scores(20)) == 0 < max(scores(10))
