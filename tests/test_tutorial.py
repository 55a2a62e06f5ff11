from tests.commands import EXAMPLE
from tests.walkthrough import walk_through


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    walk_through("tutorial.md", tmp_path, monkeypatch)
    # Other pages start from that file.
    assert (tmp_path / "schema.yaml").read_text().endswith((EXAMPLE / "../days.yaml").read_text())
