"""The process that seqbeam runs in: tuned where it is seqbeam's own, and else left as it was."""

import contextlib
import gc
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator

_LIBRARIES = ("absl", "apache_beam", "botocore", "google", "grpc", "tensorflow", "urllib3")
# Other runners need some. Beam gives up on all its cloud connectors at the first of these.
_CLOUD_MODULES = [
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.aws.s3filesystem",
]
_unused_modules: list[str] = []


def own_process(is_local: bool) -> None:
    """Halves the time that the large libraries take to import."""
    gc.set_threshold(100_000)  # They make millions of lasting objects, which it would walk.
    _unused_modules[:] = ["keras", "bson", *_CLOUD_MODULES * is_local]
    logging.getLogger("apache_beam.io.mongodbio").disabled = True  # It would miss bson aloud.


def quieten_libraries() -> None:
    """But not a user's function, which may log and warn as it likes."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings.filterwarnings("ignore", module="|".join(_LIBRARIES))
    warnings.filterwarnings("ignore", category=FutureWarning)
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    logging.root.addFilter(lambda record: "apache_beam" not in record.pathname)


def library_at(path: str) -> str | None:
    """The one of the quietened libraries that a source file belongs to."""
    return next((name for name in _LIBRARIES if f"-packages/{name}/" in path), None)


@contextlib.contextmanager
def lean_imports() -> Iterator[None]:
    """In seqbeam's own process, makes optional imports of TensorFlow and Beam fail meanwhile."""
    blocked = [name for name in _unused_modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(blocked))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in blocked:
            del sys.modules[name]
        if _unused_modules:
            gc.freeze()


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Undoes what Beam does to the root logger and, on a job service, to signal handlers."""
    handlers, level = logging.root.handlers[:], logging.root.level
    signals = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        logging.root.handlers[:] = handlers
        logging.root.setLevel(level)
        for number, handler in signals.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)
