"""A stream to an object store, whose chunks are sent while the next are made."""

import contextlib
import io
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, Protocol, cast

CHUNK_BYTES = 8 << 20
CHUNKS_UNDER_WAY = 6


class Upload(Protocol):
    """An object that is sent in chunks, and that nobody sees before `finish`."""

    def send(self, number: int, chunk: bytes) -> None:
        """Numbers count from 1. Every chunk but the last has CHUNK_BYTES."""

    def finish(self) -> None: ...

    def abandon(self) -> None: ...


@contextlib.contextmanager
def streamed(
    put: Callable[[bytes], None], begin: Callable[[], Upload], in_order: bool = False
) -> Iterator[BinaryIO]:
    """Less than a chunk goes to `put`, in one request. After a failure there is no new object."""
    sink = _ChunkedSink(begin, 1 if in_order else CHUNKS_UNDER_WAY)
    try:
        yield cast(BinaryIO, sink)
        sink.finish(put)
    except BaseException:
        sink.abandon()
        raise


class _ChunkedSink(io.BufferedIOBase):
    """Closing it publishes nothing, since encoders also close their sink after a failure."""

    def __init__(self, begin: Callable[[], Upload], connections: int) -> None:
        self._begin = begin
        self._background = ThreadPoolExecutor(connections, "upload")
        self._upload: Future[Upload] | None = None
        self._under_way: deque[Future[None]] = deque()
        self._pieces: list[memoryview] = []
        self._chunks = self._size = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("The upload is closed.")
        rest = memoryview(bytes(data))  # The caller may reuse any buffer but bytes.
        written = len(rest)
        while rest:
            room = CHUNK_BYTES - self._size % CHUNK_BYTES
            piece, rest = rest[:room], rest[room:]
            self._pieces.append(piece)
            self._size += len(piece)
            if len(piece) == room:
                self._send_chunk()
        return written

    def finish(self, put: Callable[[bytes], None]) -> None:
        self.close()
        if self._upload is None:
            put(b"".join(self._pieces))
            return
        if self._pieces:
            self._send_chunk()
        for sending in self._under_way:
            sending.result()
        self._background.shutdown()
        self._upload.result().finish()

    def abandon(self) -> None:
        self.close()
        self._background.shutdown(cancel_futures=True)
        if self._upload and not self._upload.cancelled():
            with contextlib.suppress(OSError):  # The first failure is the one to tell.
                self._upload.result().abandon()

    def _send_chunk(self) -> None:
        if len(self._under_way) == CHUNKS_UNDER_WAY:
            # A failed one stays first in line, so a caller that goes on cannot leave a gap.
            self._under_way[0].result()
            self._under_way.popleft()
        upload = self._upload = self._upload or self._background.submit(self._begin)
        self._chunks += 1
        number, chunk = self._chunks, b"".join(self._pieces)
        self._pieces = []
        self._under_way.append(self._background.submit(lambda: upload.result().send(number, chunk)))
