"""What every Storage must do. A subclass supplies the fixtures `storage` and `root`."""

import pickle
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqbeam.transforms.storage.protocol import in_threads

DATA = random.Random(0).randbytes(400_000)


def names(storage, root, prefix=""):
    return sorted(entry.path.removeprefix(f"{root}/") for entry in storage.list(root, prefix))


class Conformance:
    @pytest.mark.parametrize("data", [b"", b"\r\n\x00\n\r", DATA], ids=["empty", "small", "large"])
    def test_what_is_written_or_created_reads_back(self, storage, root, data):
        storage.write(f"{root}/a/written.gz", data)
        with storage.create(f"{root}/b/created.gz") as sink:
            sink.write(data)
        for path in (f"{root}/a/written.gz", f"{root}/b/created.gz"):
            assert storage.read(path) == data
            assert storage.stat(path)[:2] == (path, len(data))
            with storage.open(path) as file:
                assert file.read() == data
        assert names(storage, root) == ["a/written.gz", "b/created.gz"]

    @pytest.mark.parametrize("data", [b"first", b""])
    def test_a_new_file_is_written_once_and_equal_bytes_succeed(self, storage, root, data):
        path = f"{root}/work/plan"
        assert storage.write_new(path, data) is True
        written = storage.stat(path)
        assert storage.write_new(path, b"first, and more") is False
        assert storage.write_new(path, b"fir") is False
        assert storage.write_new(path, data) is True
        assert (list(storage.list(root)), storage.read(path)) == ([written], data)
        storage.delete([path])
        assert storage.write_new(path, b"second") is True

    def test_a_folder_or_nothing_is_no_file(self, storage, root):
        storage.write(f"{root}/folder/file", b"x")
        for path in ("folder", "folder/", "fold", "absent", "folder/file/below"):
            assert storage.stat(f"{root}/{path}") is None

    def test_an_absent_file_is_not_found(self, storage, root):
        path = f"{root}/absent"
        for request in (storage.read, storage.open, lambda p: storage.move([(p, f"{p}2")])):
            with pytest.raises(FileNotFoundError, match="absent"):
                request(path)

    def test_the_version_follows_the_content_and_is_the_listed_one(self, storage, root):
        storage.write(f"{root}/file", b"one")
        first = storage.stat(f"{root}/file")
        assert list(storage.list(root)) == [first]
        storage.write(f"{root}/other", DATA)
        assert storage.stat(f"{root}/file") == first
        storage.write(f"{root}/file", b"two")
        assert storage.stat(f"{root}/file").version != first.version
        assert storage.read(f"{root}/file") == b"two"

    def test_listing_goes_to_any_depth_and_stops_at_the_folder(self, storage, root):
        for name in ("in/a-1", "in/a-2/deep/er", "in/b", "input/c", "in.txt"):
            storage.write(f"{root}/{name}", b"x")
        assert names(storage, f"{root}/in") == ["a-1", "a-2/deep/er", "b"]
        assert names(storage, f"{root}/in", "a-") == ["a-1", "a-2/deep/er"]
        assert names(storage, f"{root}/absent") == names(storage, f"{root}/in.txt") == []

    @pytest.mark.parametrize("name", ["dt=2026-01-01/a b+c", "[0]*?/100%25#x", "blåbær/日本"])
    def test_a_name_is_taken_literally(self, storage, root, name):
        storage.write(f"{root}/{name}", b"x")
        storage.move([(f"{root}/{name}", f"{root}/{name}.moved")])
        assert storage.read(f"{root}/{name}.moved") == b"x"
        assert names(storage, root) == [f"{name}.moved"]
        folder, file = name.split("/")
        assert names(storage, f"{root}/{folder}") == [f"{file}.moved"]
        storage.delete([f"{root}/{name}.moved"])
        assert names(storage, root) == []

    def test_a_range_is_cut_at_the_end_of_the_file(self, storage, root):
        storage.write(f"{root}/file", b"0123456789")
        storage.write(f"{root}/empty", b"")
        expected = {
            (0, 1): b"0",
            (3, 4): b"3456",
            (7, None): b"789",
            (7, 100): b"789",
            (3, 0): b"",
            (10, 5): b"",
            (50, None): b"",
        }
        assert {span: storage.read(f"{root}/file", *span) for span in expected} == expected
        assert storage.read(f"{root}/empty", 0, 12) == b""

    def test_a_stream_seeks_and_is_short_only_at_the_end(self, storage, root):
        storage.write(f"{root}/file", DATA)
        with storage.open(f"{root}/file") as file:
            assert file.read(12) + file.read(300_000) == DATA[:300_012]
            file.seek(-10, 2)
            assert (file.read(99), file.read(1)) == (DATA[-10:], b"")
            file.seek(5)
            assert (file.read(5), file.tell()) == (DATA[5:10], 10)

    def test_pyarrow_writes_and_reads_through_the_streams(self, storage, root):
        table = pa.table({"n": range(50_000)})
        with storage.create(f"{root}/part") as sink:
            pq.write_table(table, sink)
            sink.close()
        with storage.open(f"{root}/part") as file:
            assert pq.ParquetFile(file).read() == table

    def test_a_move_replaces_its_target(self, storage, root):
        for name in ("a", "b", "old", "same"):
            storage.write(f"{root}/{name}", name.encode())
        pairs = [("a", "old"), ("b", "new/b"), ("same", "same")]
        storage.move([(f"{root}/{source}", f"{root}/{target}") for source, target in pairs])
        found = {name: storage.read(f"{root}/{name}") for name in names(storage, root)}
        assert found == {"old": b"a", "new/b": b"b", "same": b"same"}

    def test_a_repeated_move_keeps_the_target(self, storage, root):
        storage.write(f"{root}/target", b"moved before")
        with pytest.raises(FileNotFoundError):
            storage.move([(f"{root}/source", f"{root}/target")])
        assert storage.read(f"{root}/target") == b"moved before"

    def test_delete_passes_over_absent_files_and_prune_spares_files(self, storage, root):
        for name in ("gone/a", "gone/deep/b", "kept/empty"):
            storage.write(f"{root}/{name}", b"")
        storage.delete([f"{root}/gone/a", f"{root}/absent", f"{root}/gone/deep/b"])
        storage.delete([])
        storage.move([])
        storage.prune(root)
        assert names(storage, root) == ["kept/empty"]

    def test_it_works_after_pickling(self, storage, root):
        storage.write(f"{root}/file", b"x")
        assert pickle.loads(pickle.dumps(storage)).read(f"{root}/file") == b"x"


class Exclusive:
    """What a Storage does that can create a file only if it is absent."""

    def test_of_many_new_files_at_once_one_is_written(self, storage, root):
        for path in (f"{root}/{number}" for number in range(3)):
            offers = [(path, b"%d" % offer) for offer in range(8)]
            won = in_threads(lambda offer: storage.write_new(*offer), offers)
            assert won.count(True) == 1
            assert storage.read(path) == b"%d" % won.index(True)
        assert names(storage, root) == ["0", "1", "2"]
