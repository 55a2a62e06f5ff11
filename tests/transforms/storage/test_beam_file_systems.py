"""The adapter, over two Beam file systems on the local disk: one with folders, one without."""

import os
from pathlib import Path

import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem

from seqbeam.transforms.storage.schemes import storage_for
from tests.transforms.storage.conformance import Conformance, names


def on_disk(url):
    return Path("/", url.partition("://")[2])


class LikeHdfs(LocalFileSystem):
    """Lists one level, shows a folder as an empty file, and refuses to replace a file."""

    @classmethod
    def scheme(cls):
        return "likehdfs"

    def exists(self, url):
        return on_disk(url).exists()

    def metadata(self, url):
        status = on_disk(url).stat()
        return FileMetadata(url, status.st_size * on_disk(url).is_file(), status.st_mtime_ns)

    def _list(self, url):
        return [self.metadata(f"{url.rstrip('/')}/{name}") for name in os.listdir(on_disk(url))]

    def checksum(self, url):
        return on_disk(url).read_bytes().hex()

    def mkdirs(self, url):
        on_disk(url).mkdir(parents=True)

    def open(self, url, compression_type):
        return super().open(str(on_disk(url)), compression_type=compression_type)

    def create(self, url, compression_type):
        assert not self.exists(url)
        return super().create(str(on_disk(url)), compression_type=compression_type)

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            assert not self.exists(target)
            on_disk(source).rename(on_disk(target))

    def delete(self, urls):
        for path in map(on_disk, urls):
            path.rmdir() if path.is_dir() else path.unlink()


class LikeBlobs(LikeHdfs):
    """Has no folders, lists by prefix, and replaces files."""

    @classmethod
    def scheme(cls):
        return "likeblobs"

    def has_dirs(self):
        return False

    def exists(self, url):
        return on_disk(url).is_file()

    def _list(self, prefix):
        folder = on_disk(prefix.rpartition("/")[0])
        urls = [f"likeblobs:/{path}" for path in folder.rglob("*") if path.is_file()]
        return [self.metadata(url) for url in urls if url.startswith(prefix)]

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            on_disk(target).parent.mkdir(exist_ok=True)
            on_disk(source).replace(on_disk(target))


@pytest.fixture
def storage(root):
    return storage_for(root, {"hdfs_user": "me", "hdfs_host": None})


class TestWithoutFolders(Conformance):
    @pytest.fixture
    def root(self, tmp_path):
        return f"likeblobs:/{tmp_path}"


class TestWithFolders(Conformance):
    @pytest.fixture
    def root(self, tmp_path):
        return f"likehdfs:/{tmp_path}"

    def test_prune_removes_only_folders_with_no_file(self, storage, root, tmp_path):
        (tmp_path / "bare/below").mkdir(parents=True)
        storage.write(f"{root}/used/empty", b"")
        storage.delete([f"{root}/used"])
        storage.prune(root)
        assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "used"]

    def test_a_folder_that_cannot_be_listed_does_not_pass_for_a_file(
        self, storage, root, monkeypatch
    ):
        def list_only_the_root(system, url, listing=LikeHdfs._list):
            if url != root:
                raise OSError("the name node is busy")
            return listing(system, url)

        storage.write(f"{root}/day/shard", b"x")
        monkeypatch.setattr(LikeHdfs, "_list", list_only_the_root)
        with pytest.raises(OSError, match="day"):
            names(storage, root)
