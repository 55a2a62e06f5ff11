import pytest

from seqbeam.transforms.storage.local import LocalStorage
from tests.commands import run
from tests.numbered_shards import put_input


@pytest.fixture
def input_flags(tmp_path):
    """300 sound records in `tmp_path/in`, and their schema."""
    return put_input(LocalStorage(), str(tmp_path))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def parse(input_flags, out):
    return lambda *flags, expect=0: run(
        "parse", *input_flags, "--output", out, *flags, expect=expect
    )
