"""The loader and `encode` on a GCS emulator and on an S3 server."""

import pytest

from seqbeam.transforms.storage.schemes import storage_for
from seqbeam.transforms.tensors.loader import Loader
from seqbeam.transforms.tensors.tfrecords import tfrecord_dataset
from tests.commands import run
from tests.object_stores import running_store
from tests.published import session

pytestmark = pytest.mark.storage


@pytest.fixture(scope="module", params=["gs", "s3"])
def store(request):
    with running_store(request.param) as running, pytest.MonkeyPatch.context() as patch:
        for option, value in running.options.items():  # A loader takes no pipeline options.
            patch.setenv(option.replace("s3_", "aws_").upper(), value)
        yield running


def upload(store, output):
    folder = f"{store.new_bucket()}/out"
    for path in output.rglob("*"):
        if path.is_file():
            storage_for(folder).write(f"{folder}/{path.relative_to(output)}", path.read_bytes())
    return folder


def as_lists(loader):
    return [{name: array.tolist() for name, array in batch.items()} for batch in loader]


def test_a_remote_output_gives_the_batches_of_a_local_one(store, output, safetensors_output):
    for local in (output, safetensors_output):
        remote = upload(store, local)
        found, expected = (as_lists(Loader(it, 16, shuffle=True)) for it in (remote, local))
        assert len(found) == 7
        assert found == expected


def test_a_remote_output_is_encoded_and_read_back(store, output):
    remote = upload(store, output)
    run("encode", "--input", remote, "--output", f"{remote}-records", *store.flags)
    (batch,) = tfrecord_dataset(f"{remote}-records/data", Loader(remote, 1).schema, 100)
    assert batch["items"].to_list() == [session(number)["items"] for number in range(100)]
