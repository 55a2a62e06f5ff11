import pytest

from tests import stages
from tests.commands import run
from tests.records import frames, record

SCHEMA = "context: {id: {type: int64, min: 0}, blob: {type: bytes, required: false}}"


@pytest.fixture
def parse(tmp_path, monkeypatch):
    """Three units: one guesses a start inside a value, and one has a reject."""
    stages.use(monkeypatch)
    decoys = frames([record({"id": 99})] * 6)
    (tmp_path / "in").mkdir()
    shards = [[{"id": 0}, {"id": 1, "blob": decoys}, {"id": 2}], [{"id": -1}, {"id": 3}] * 2]
    for name, contexts in zip("ab", shards, strict=True):
        (tmp_path / "in" / name).write_bytes(frames(map(record, contexts)))
    (tmp_path / "schema.yaml").write_text(SCHEMA)
    common = ("--input", tmp_path / "in", "--unit_bytes=170", "--max_rejected=2")

    def parse(output, *flags, expect=0, infers=False):
        schema = () if infers else ("--schema", tmp_path / "schema.yaml")
        return run("parse", *common, *schema, "--output", output, *flags, expect=expect)

    return parse
