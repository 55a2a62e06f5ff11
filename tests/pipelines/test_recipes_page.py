"""docs/recipes.md is true."""

import pyarrow.parquet as pq

from tests.commands import PROJECT
from tests.pages import blocks, follow


def test_the_page_runs_and_prints_what_it_shows(tmp_path, monkeypatch):
    assert blocks("recipes.md", "yaml") == [(PROJECT / "examples/visits.yaml").read_text()]
    follow("recipes.md", tmp_path, monkeypatch)
    before, after = (
        pq.read_table(f"{name}/vocabularies/item.parquet")["value"].to_pylist()
        for name in ("fitted", "extended")
    )
    assert after[: len(before)] == before != after
