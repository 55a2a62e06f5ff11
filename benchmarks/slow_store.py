"""An object store that costs only time: 30 ms a request, with S3's sizes of pages and batches."""

import contextlib
import io
import itertools
import math
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from seqbeam.transforms.storage.protocol import Entry, in_threads, join

PAGE = 1000
BYTES_A_SECOND = 80e6


class SlowStore:
    """Objects lie in SQLite, so that they take none of the measured memory and outlive a fork."""

    delay = 0.03
    database: Path
    _lock = threading.Lock()
    _connection: Any = None

    def __init__(self, *_: Any) -> None:
        pass

    @classmethod
    def connect(cls) -> None:
        cls._connection = sqlite3.connect(
            cls.database, isolation_level=None, check_same_thread=False
        )
        cls._connection.executescript(
            "pragma synchronous = off; pragma journal_mode = off; create table if not exists "
            "objects (path text primary key, size int, data blob, original text)"
        )

    def _query(self, statement: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    def _each(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._lock:
            self._connection.execute("begin")
            self._connection.executemany(statement, rows)
            self._connection.execute("commit")

    def _request(self, size: int = 0) -> None:
        if self.delay:
            time.sleep(self.delay + size / BYTES_A_SECOND)

    def pretend(self, sizes: Iterable[tuple[str, int]]) -> None:
        """Lists objects that have no bytes."""
        self._each("insert or replace into objects values (?, ?, x'', null)", sizes)

    def link(self, original: str, path: str) -> int:
        """Costs a write but no space. Returns the size."""
        linked = "replace into objects select ?, size, x'', path from objects where path = ?"
        ((size,),) = self._query(f"{linked} returning size", path, original)
        self._request(size)
        return size

    def original(self, path: str) -> str:
        found = self._query("select original from objects where path = ?", path)
        return (found and found[0][0]) or path

    def stat(self, path: str) -> Entry | None:
        self._request()
        found = self._query("select size from objects where path = ?", path)
        return Entry(path, found[0][0], "etag" * 8) if found else None

    def list(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        after = start = join(folder, prefix)
        page = "select path, size from objects where path > ? and path < ? order by path limit ?"
        while True:
            self._request()
            found = self._query(page, after, start + "\U0010ffff", PAGE)
            yield from (Entry(path, size, f"{size:032x}") for path, size in found)
            if len(found) < PAGE:
                return
            after = found[-1][0]

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        found = self._query("select data from objects where path = ?", self.original(path))
        self._request(len(found[0][0]) if found else 0)
        if not found:
            raise FileNotFoundError(path)
        return found[0][0][start : None if length is None else start + length]

    def open(self, path: str) -> BinaryIO:
        return io.BytesIO(self.read(path))

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        yield (sink := io.BytesIO())
        self.write(path, sink.getvalue())

    def write(self, path: str, data: bytes) -> None:
        self._request(len(data))
        self._query("replace into objects values (?, ?, ?, null)", path, len(data), data)

    def write_new(self, path: str, data: bytes) -> bool:
        self._request(len(data))
        self._query("insert or ignore into objects values (?, ?, ?, null)", path, len(data), data)
        return self._query("select data from objects where path = ?", path) == [(data,)]

    def move(self, pairs: Sequence[tuple[str, str]]) -> None:
        self._requests(len(pairs))
        for source, target in pairs:
            renamed = "update or replace objects set path = ? where path = ? returning size"
            if not self._query(renamed, target, source):
                raise FileNotFoundError(source)
        self._requests(1)

    def delete(self, paths: Sequence[str]) -> None:
        self._requests(math.ceil(len(paths) / PAGE))
        self._each("delete from objects where path = ?", zip(paths))

    def _requests(self, count: int) -> None:
        if self.delay:
            in_threads(self._request, itertools.repeat(0, count))

    def prune(self, folder: str) -> None:
        """A bucket has no folders."""
