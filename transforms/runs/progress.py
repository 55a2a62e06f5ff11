"""Live progress of local workers, through a file: the local runner has no live metrics."""

import contextlib


class ProgressLog:
    """Each worker appends the bytes that it has newly read; the launcher adds them up."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._total = 0
        self._position = 0

    def report(self, total_bytes: int) -> None:
        if self._path and total_bytes - self._total >= 4 << 20:
            self.flush(total_bytes)

    def flush(self, total_bytes: int) -> None:
        if self._path:
            # Progress is never worth failing a unit for.
            with contextlib.suppress(OSError), open(self._path, "ab") as log:
                log.write(b"%d\n" % (total_bytes - self._total))
            self._total = total_bytes

    def total(self) -> int:
        assert self._path
        with open(self._path, "rb") as log:
            log.seek(self._position)
            lines, _, _ = log.read().rpartition(b"\n")
        if lines:
            self._position += len(lines) + 1
            self._total += sum(map(int, lines.split()))
        return self._total
