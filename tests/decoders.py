"""Runs a test on each decoder. A conftest.py that imports the fixture does so for its folder."""

import pytest

from seqbeam.transforms import compiled

needs_extension = pytest.mark.skipif(not compiled.extension, reason="the extension is not built")
DECODERS = [pytest.param("compiled", marks=needs_extension), "tensorflow"]


@pytest.fixture(autouse=True, params=DECODERS)
def decoder(request, monkeypatch):
    """What `auto` stands for. With `tensorflow` nothing compiled is used, as with no cargo."""
    if request.param == "tensorflow":
        monkeypatch.setattr(compiled, "extension", None)
    return request.param
