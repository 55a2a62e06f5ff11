import pytest

from seqbeam.transforms.storage.schemes import storage_for
from tests.transforms.storage.conformance import Conformance


class TestLocalDisk(Conformance):
    @pytest.fixture
    def root(self, tmp_path):
        return str(tmp_path)

    @pytest.fixture
    def storage(self, root):
        return storage_for(root)
