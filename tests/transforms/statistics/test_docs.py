"""The commands and snippets of the pages on statistics, inference, drift and tables."""

import re

import pytest

from tests.pages import blocks, follow
from tests.walkthrough import walk_through


def test_inference_writes_the_schema_that_its_page_shows(tmp_path, monkeypatch):
    follow("inference.md", tmp_path, monkeypatch)
    assert [(tmp_path / "clicks.yaml").read_text()] == blocks("inference.md", "yaml")
    assert "values: [add_to_cart, click, view]" in (tmp_path / "draft.yaml").read_text()


def test_the_statistics_snippet_prints_two_whole_numbers(tmp_path, monkeypatch, capsys):
    follow("statistics.md", tmp_path, monkeypatch)
    assert re.fullmatch(r"\d+\n\d+\n", capsys.readouterr().out)


@pytest.mark.parametrize("name", ["drift.md", "tables.md"])
def test_the_page_prints_what_it_shows(name, tmp_path, monkeypatch):
    walk_through(name, tmp_path, monkeypatch)
