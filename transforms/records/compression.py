"""A shard's uncompressed bytes, whether it is plain, gzip or zlib."""

import copy
from typing import BinaryIO, Literal, Protocol, Self

from zlib_ng import zlib_ng

from seqbeam.transforms.records.framing import payload_length

Compression = Literal["none", "gzip", "zlib"]
HEAD_BYTES = 64

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_STEP_BYTES = 1 << 18


def compression_of(head: bytes) -> Compression:
    """Told from a file's first `HEAD_BYTES`."""
    # A length can spell either magic number, so a header that checks out comes first.
    if len(head) < 2 or payload_length(head) is not None:
        return "none"
    compression: Compression = "gzip" if head.startswith(b"\x1f\x8b") else "zlib"
    try:
        zlib_ng.decompressobj(_WINDOW_BITS[compression]).decompress(head, 1)
    except zlib_ng.error:
        return "none"
    return compression


class Stream(Protocol):
    """Reads forwards only. To come back to a place, read ahead on a `fork`."""

    fault: str | None  # Once the end is reached: why it came early, if it did.
    unread_bytes: int  # Stored bytes that the fault left undecoded.

    def read(self, position: int, length: int) -> bytes: ...

    def reaches(self, position: int) -> bool:
        """False if the stream is known to end before `position`."""

    def fork(self) -> Self: ...


def open_stream(file: BinaryIO, size: int, compression: Compression) -> Stream:
    return _Plain(file, size) if compression == "none" else _Inflated(file, size, compression)


class _Plain:
    fault: str | None = None
    unread_bytes = 0

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size

    def read(self, position: int, length: int) -> bytes:
        length = min(length, self._size - position)
        if length <= 0:
            return b""
        self._file.seek(position)
        data = self._file.read(length)
        if len(data) < length:  # Not damage: the listing promised these bytes.
            raise OSError(f"the file ended at byte {position + len(data):,} of {self._size:,}")
        return data

    def reaches(self, position: int) -> bool:
        return position <= self._size

    def fork(self) -> Self:
        return self


class _Inflated:
    """Any number of gzip members or zlib streams, up to the last byte that can be decoded."""

    def __init__(self, file: BinaryIO, size: int, compression: Compression) -> None:
        self.fault: str | None = None
        self.unread_bytes = 0
        self._stored = _Plain(file, size)
        self._size = size
        self._compression = compression
        self._inflater = zlib_ng.decompressobj(_WINDOW_BITS[compression])
        self._input = b""
        self._fetched = 0
        self._member_start = 0
        self._position = 0
        self._step = _STEP_BYTES
        self._has_ended = False

    def read(self, position: int, length: int) -> bytes:
        while self._position < position and not self._has_ended:
            self._inflate(position - self._position)
        pieces = []
        while self._position < position + length and not self._has_ended:
            pieces.append(self._inflate(position + length - self._position))
        return b"".join(pieces)

    def reaches(self, position: int) -> bool:
        return not self._has_ended or position <= self._position

    def fork(self) -> Self:
        fork = copy.copy(self)
        fork._inflater = self._inflater.copy()
        return fork

    def _inflate(self, most: int) -> bytes:
        if not self._input:
            self._input = self._stored.read(self._fetched, _STEP_BYTES)
            self._fetched += len(self._input)
        consumed = self._fetched - len(self._input)
        if self._inflater.eof:
            if not self._input:
                return self._end(None, consumed)
            self._inflater = zlib_ng.decompressobj(_WINDOW_BITS[self._compression])
            self._member_start = consumed
        offered = self._input[: self._step]
        before = self._inflater.copy()
        try:
            output = self._inflater.decompress(offered, min(most, self._step))
        except zlib_ng.error as error:
            # An error discards that call's output, so close in on it in ever smaller steps.
            self._inflater, self._step = before, self._step // 2
            return b"" if self._step else self._end_at_error(str(error), consumed)
        if not offered and not output and not self._inflater.eof:
            return self._end("is unfinished: it was cut short, or never closed", consumed)
        left = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
        self._input = self._input[len(offered) - len(left) :]
        self._position += len(output)
        return output

    def _end_at_error(self, error: str, consumed: int) -> bytes:
        if self._member_start and consumed - self._member_start < 2:
            return self._end("has other bytes after its end", self._member_start)
        cause = error.rpartition(": ")[2]
        return self._end(f"breaks at stored byte {consumed:,} ({cause})", consumed)

    def _end(self, fault: str | None, consumed: int) -> bytes:
        self._has_ended = True
        self.unread_bytes = self._size - consumed
        if fault:
            rest = (
                f"; {self.unread_bytes:,} stored bytes are undecoded" if self.unread_bytes else ""
            )
            self.fault = f"the {self._compression} stream {fault}{rest}"
        return b""
