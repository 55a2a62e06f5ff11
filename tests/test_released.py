"""Outputs that earlier releases wrote still open. The files under released/ never change."""

import shutil

import pytest

import seqbeam
from tests.commands import EXAMPLE, PROJECT, rejects, rows, run
from tests.published import SESSIONS, session, session_record
from tests.records import read_frames, read_record

pytestmark = pytest.mark.parametrize(
    "folder",
    sorted((PROJECT / "tests/released").iterdir()),
    ids=lambda path: path.name,
)


@pytest.mark.parametrize("name", ["parquet", "safetensors", "tfrecord"])
def test_an_output_verifies_and_can_be_overwritten(folder, name, tmp_path):
    run("verify", "--output", folder / name)
    assert seqbeam.load_schema(folder / name / "_schema.yaml") == SESSIONS
    assert [row["reason"] for row in rejects(folder / name)] == ["missing", "damaged"]
    copy = shutil.copytree(folder / name, tmp_path / name)
    run("parse", "--input", EXAMPLE, "--output", copy, "--overwrite")
    run("verify", "--output", copy)


def test_the_rows_come_back_whole(folder, tmp_path):
    assert rows(folder / "parquet") == [session(number) for number in range(6)]
    for name in ("parquet", "safetensors"):
        (batch,) = seqbeam.Loader(folder / name, 6)
        assert batch["id"].tolist() == list(range(6))
    run("encode", "--input", folder / "parquet", "--output", tmp_path)
    (encoded,), (copied,) = tmp_path.glob("data/*"), folder.glob("tfrecord/data/*")
    assert read_frames(copied) == [session_record(number) for number in range(6)]
    lists = [[read_record(record)[1] for record in read_frames(path)] for path in (encoded, copied)]
    assert lists[0] == lists[1]
