import pytest

from seqbeam.transforms.storage.schemes import storage_for
from tests.object_stores import running_store


@pytest.fixture(scope="module", params=["gs", "s3"])
def store(request):
    with running_store(request.param) as running:
        yield running


@pytest.fixture
def root(store):
    return store.new_bucket()


@pytest.fixture
def storage(store, root):
    return storage_for(root, store.options)
