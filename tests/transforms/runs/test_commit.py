"""Fails the storage at every change that a run makes, reruns it, and compares with a clean run."""

import contextlib
import errno
import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from seqbeam.pipelines.runners.launch import Launcher
from seqbeam.transforms.errors import DataError
from seqbeam.transforms.passes.parse import parse_unit
from seqbeam.transforms.runs import commit
from seqbeam.transforms.storage.local import LocalStorage
from tests.commands import manifest, rows, run
from tests.records import frames, record

SCHEMA = "context: {id: {type: int64, min: 0}, blob: {type: bytes, required: false}}"


class Crash(BaseException):
    """The process is gone: no handler for errors may tidy up after it."""


class FailingStorage:
    """Makes the local disk an object store, which stops for good at its `limit`-th change."""

    def __init__(self, monkeypatch, error):
        self.limit, self.changes, self._error = None, 0, error
        create, delete = LocalStorage.create, LocalStorage.delete

        @contextlib.contextmanager
        def create_or_cut(storage, path):
            self._change()
            with create(storage, path) as file:
                yield file
                try:
                    self._change()
                except BaseException:
                    file.truncate(file.tell() // 2)
                    raise

        def write(storage, path, data):
            self._change()
            with create(storage, path) as file:
                file.write(data)

        def delete_singly(storage, paths):
            for path in filter(storage.stat, paths):
                self._change()
                delete(storage, [path])

        def copy_then_delete(storage, pairs):
            for source, target in pairs:
                storage.write(target, storage.read(source))
                storage.delete([source])

        monkeypatch.setattr(LocalStorage, "create", create_or_cut)
        monkeypatch.setattr(LocalStorage, "write", write)
        monkeypatch.setattr(LocalStorage, "delete", delete_singly)
        monkeypatch.setattr(LocalStorage, "move", copy_then_delete)

    def _change(self):
        self.changes += 1
        if self.limit is not None and self.changes > self.limit:
            raise self._error


def run_steps(job, times=1):
    """The graph's steps with no runner, which would cost a second for each of hundreds of runs."""

    def repeated(step, *arguments):
        return [step(job, *arguments) for _ in range(times)][-1]

    for list_units in (commit.pending_units, commit.misjoined_units):
        for unit in repeated(list_units):
            repeated(parse_unit, unit)
    for _ in range(times):
        for moves in repeated(commit.decide, parse_unit):
            repeated(commit.place, moves)
    if refusals := repeated(commit.finish):
        raise DataError(" ".join(refusals))


@pytest.fixture
def use_steps(monkeypatch):
    def use(steps):
        monkeypatch.setattr(Launcher, "run", lambda _, graph, *a, **k: steps(graph._job))

    use(run_steps)
    return use


@pytest.fixture
def parse(tmp_path, use_steps):
    """Three units: one guesses a start inside a value, and one has a reject."""
    decoys = frames([record({"id": 99})] * 6)
    (tmp_path / "in").mkdir()
    shards = [[{"id": 0}, {"id": 1, "blob": decoys}, {"id": 2}], [{"id": -1}, {"id": 3}] * 2]
    for name, contexts in zip("ab", shards, strict=True):
        (tmp_path / "in" / name).write_bytes(frames(map(record, contexts)))
    (tmp_path / "schema.yaml").write_text(SCHEMA)
    common = ("--input", tmp_path / "in", "--schema", tmp_path / "schema.yaml", "--unit_bytes=170")

    def parse(output, *flags, expect=0):
        return run("parse", *common, "--output", output, "--max_rejected=2", *flags, expect=expect)

    return parse


def contents(output):
    """Every file, less what the manifest says of the attempts."""
    files = {
        str(path.relative_to(output)): path.read_bytes() if path.is_file() else None
        for path in output.rglob("*")
    }
    return files | {"_manifest.json": json.loads(files["_manifest.json"]) | {"units": None}}


def crash_points(storage, output, start, attempt):
    """Yields after each way in which `attempt` can be cut short, beginning with `start`."""
    for limit in itertools.count():
        shutil.rmtree(output, ignore_errors=True)
        shutil.copytree(start, output)
        storage.limit, storage.changes = limit, 0
        with contextlib.suppress(Crash):
            attempt()
        storage.limit = None
        if storage.changes <= limit:
            assert limit > 20
            return
        yield


def assert_whole_if_published(output):
    if (output / "_SUCCESS").exists():
        run("verify", "--output", output)
    elif (output / "_manifest.json").exists():
        assert all((output / part["path"]).exists() for part in manifest(output)["files"])


@pytest.mark.parametrize("error", [Crash(), OSError(errno.EIO, "Input/output error")])
def test_a_rerun_after_a_failure_at_any_change_equals_a_clean_run(
    tmp_path, parse, monkeypatch, error
):
    clean, output, empty = tmp_path / "clean", tmp_path / "out", tmp_path / "empty"
    parse(clean)
    assert [row["id"] for row in rows(clean)] == [0, 1, 2, 3, 3]
    assert manifest(clean)["units"]["redone"] == 1
    empty.mkdir()
    storage, reused = FailingStorage(monkeypatch, error), set()

    def attempt():
        assert parse(output, expect=None).status in (1, 2) or storage.changes <= storage.limit

    for _ in crash_points(storage, output, empty, attempt):
        assert_whole_if_published(output)
        parse(output)
        assert contents(output) == contents(clean)
        reused.add(manifest(output)["units"]["reused"])
    assert reused == {0, 1, 2, 3}


@pytest.mark.parametrize("then", ["the new run", "the old run"])
def test_a_failure_at_any_change_of_an_overwrite_is_mended_by(tmp_path, parse, monkeypatch, then):
    old, clean, output = tmp_path / "old", tmp_path / "clean", tmp_path / "out"
    old_flags = ("--overwrite", "--format=tfrecord", "--statistics")
    flags = ("--overwrite",) if then == "the new run" else old_flags
    parse(old, *old_flags)
    parse(clean, *flags)
    for folder in (old, clean):
        (folder / "notes.txt").write_text("not seqbeam's")
    storage = FailingStorage(monkeypatch, Crash())
    for _ in crash_points(storage, output, old, lambda: parse(output, "--overwrite")):
        assert_whole_if_published(output)
        parse(output, *flags)
        if then == "the old run":  # It may find itself whole, and then leaves the other's work.
            shutil.rmtree(output / "_work", ignore_errors=True)
        found, expected = contents(output), contents(clean)
        assert found.keys() == expected.keys()
        assert all(found[name] == expected[name] for name in expected if name != "_report.html")


def test_a_failure_at_any_change_of_a_refused_run_is_mended_by_a_larger_budget(
    tmp_path, parse, monkeypatch
):
    clean, output, empty = tmp_path / "clean", tmp_path / "out", tmp_path / "empty"
    parse(clean)
    empty.mkdir()
    storage = FailingStorage(monkeypatch, Crash())
    for _ in crash_points(
        storage, output, empty, lambda: parse(output, "--max_rejected=1", expect=3)
    ):
        assert not (output / "data").exists()
        parse(output)
        assert contents(output) == contents(clean)


def test_every_step_may_run_twice(tmp_path, parse, use_steps):
    parse(tmp_path / "clean")
    use_steps(lambda job: [run_steps(job, times=2) for _ in range(2)])
    parse(tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_duplicate_bundles_may_run_at_the_same_time(tmp_path, parse, use_steps):
    def duplicated(job):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda unit: parse_unit(job, unit), commit.pending_units(job) * 3))
            list(pool.map(lambda m: commit.place(job, m), commit.decide(job, parse_unit) * 3))
        commit.finish(job)

    parse(tmp_path / "clean")
    use_steps(duplicated)
    parse(tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_a_unit_whose_staged_part_is_gone_or_cut_is_done_again(tmp_path, parse):
    output = tmp_path / "out"
    parse(tmp_path / "clean")
    parse(output, "--max_rejected=0", expect=3)
    staged = sorted(output.glob("_work/*/data/*"))
    staged[0].unlink()
    staged[-1].write_bytes(b"cut")
    parse(output)
    assert contents(output) == contents(tmp_path / "clean")
    assert manifest(output)["units"]["reused"] == 1
