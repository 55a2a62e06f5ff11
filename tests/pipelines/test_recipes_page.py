"""docs/recipes.md is true."""

import pyarrow.parquet as pq

from tests import stages
from tests.commands import PROJECT, run
from tests.pages import blocks, follow


def test_the_page_runs_and_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    assert blocks("recipes.md", "yaml") == [(PROJECT / "examples/visits.yaml").read_text()]
    summary, *printed = blocks("recipes.md", "text")
    with monkeypatch.context() as patch:
        stages.use(patch)
        follow("recipes.md", tmp_path, monkeypatch)
    assert capsys.readouterr().out == "".join(printed)
    before, after = (
        pq.read_table(f"{name}/vocabularies/item.parquet")["value"].to_pylist()
        for name in ("fitted", "extended")
    )
    assert after[: len(before)] == before != after
    on_beam = run(*blocks("recipes.md", "sh")[0].split()[1:], "--force").stdout
    assert set(summary.splitlines()) <= set(on_beam.splitlines())
