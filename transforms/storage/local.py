"""Files on a disk that is mounted here."""

import builtins
import contextlib
import os
import stat
import uuid
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from seqbeam.transforms.storage.protocol import LOCKED, Entry, join


class LocalStorage:
    """Makes folders as files need them."""

    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        return Entry(path, status.st_size, str(status.st_mtime_ns))

    def list(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        return self._walk(folder, prefix, frozenset())

    def _walk(self, folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[Entry]:
        real_folder = os.path.realpath(folder)
        if real_folder in ancestors:  # A link back up the tree.
            return
        try:
            names = os.listdir(folder)
        except (FileNotFoundError, NotADirectoryError):
            return
        except PermissionError:
            if not ancestors:
                raise
            yield Entry(join(folder, ""), 0, LOCKED)  # As lost+found is; it may not matter.
            return
        for name in names:
            if not name.startswith(prefix):
                continue
            path = join(folder, name)
            if entry := self.stat(path):
                yield entry
            elif os.path.isdir(path):
                yield from self._walk(path, "", ancestors | {real_folder})
            elif os.path.islink(path):  # Listed, so that opening it says what is wrong.
                yield Entry(path, 0, "broken link")

    def open(self, path: str) -> BinaryIO:
        return builtins.open(path, "rb")

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        with self.open(path) as file:
            file.seek(start)
            return file.read(-1 if length is None else length)

    def create(self, path: str) -> BinaryIO:
        _make_parent(path)
        return builtins.open(path, "wb")

    def write(self, path: str, data: bytes) -> None:
        draft = f"{path}.{uuid.uuid4().hex}.draft"
        try:
            with self.create(draft) as file:
                file.write(data)
            os.replace(draft, path)
        finally:
            with contextlib.suppress(OSError):
                os.remove(draft)

    def move(self, pairs: Sequence[tuple[str, str]]) -> None:
        for source, target in pairs:
            _make_parent(target)
            os.replace(source, target)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def prune(self, folder: str) -> None:
        for parent, _, _ in os.walk(folder, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(parent)


def _make_parent(path: str) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
