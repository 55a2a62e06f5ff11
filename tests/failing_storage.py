"""Makes the local disk behave as an object store does, and stops a run at any of its changes."""

import contextlib
import itertools
import json
import re
import shutil

from seqbeam.transforms.storage.local import LocalStorage
from tests.commands import run


class Crash(BaseException):
    """The process is gone: no handler for errors may tidy up after it."""


class FailingStorage:
    """Stops for good at its `limit`-th change."""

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

        def write_new(storage, path, data):
            if storage.stat(path) is None:
                write(storage, path, data)
            return storage.read(path) == data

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
        monkeypatch.setattr(LocalStorage, "write_new", write_new)
        monkeypatch.setattr(LocalStorage, "delete", delete_singly)
        monkeypatch.setattr(LocalStorage, "move", copy_then_delete)

    def _change(self):
        self.changes += 1
        if self.limit is not None and self.changes > self.limit:
            raise self._error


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


def contents(output):
    """Every file, less what tells of the attempts: the manifest's `units`, and the parts' tag."""

    def untagged(text):
        return re.sub(r"part-[0-9a-f]{8}-", "part-", text)

    files = {
        untagged(str(path.relative_to(output))): path.read_bytes() if path.is_file() else None
        for path in output.rglob("*")
    }
    assert len(files) == len(list(output.rglob("*")))
    fields = json.loads(untagged(files["_manifest.json"].decode()))
    files.pop("_report.html", None)  # It tells of the attempts too.
    fields["other_crc32c"].pop("_report.html", None)
    return files | {"_manifest.json": fields | {"units": None}}


def assert_whole_if_published(output):
    if (output / "_manifest.json").exists():
        faults = run("verify", "--output", output, expect=None).stderr.splitlines()[1:-1]
        assert faults in ([], ["  _SUCCESS is missing"])
    else:
        assert not (output / "_SUCCESS").exists()
