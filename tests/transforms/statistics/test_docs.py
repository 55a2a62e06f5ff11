"""The commands and snippets of the pages on statistics, inference, drift and tables."""

import pytest

from tests.pages import blocks, follow


def test_inference_writes_the_schema_that_its_page_shows(tmp_path, monkeypatch):
    follow("inference.md", tmp_path, monkeypatch)
    assert [(tmp_path / "clicks.yaml").read_text()] == blocks("inference.md", "yaml")
    assert "values: [add_to_cart, click, view]" in (tmp_path / "draft.yaml").read_text()


@pytest.mark.parametrize("name", ["statistics.md", "drift.md", "tables.md"])
def test_the_page_prints_what_it_shows(name, tmp_path, monkeypatch):
    follow(name, tmp_path, monkeypatch)
