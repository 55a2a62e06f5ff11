from tests.commands import EXAMPLE
from tests.pages import follow


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    follow("tutorial.md", tmp_path, monkeypatch)
    # Other pages start from that file.
    assert (tmp_path / "schema.yaml").read_text().endswith((EXAMPLE / "../days.yaml").read_text())
