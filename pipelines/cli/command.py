"""What all commands share: errors become exit statuses, and the process starts and ends quietly."""

import atexit
import faulthandler
import functools
import logging
import os
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

from seqbeam.pipelines.cli import terminal
from seqbeam.pipelines.runners.imports import skip_unused
from seqbeam.schemas.errors import SchemaError
from seqbeam.transforms.errors import DataError, UsageError

Main = Callable[[Sequence[str]], int]

FAILED, WRONG_USE, BAD_DATA, INTERRUPTED = 1, 2, 3, 130
_NATIVE_LOG_TAIL_BYTES = 4000


class RunError(Exception):
    """The run failed for a reason that is known, so a traceback would add nothing."""


def command(main: Callable[[list[str]], None]) -> Main:
    """Makes a function of the arguments return an exit status instead of raising."""

    @functools.wraps(main)
    def run(arguments: Sequence[str]) -> int:
        try:
            main(list(arguments))
        except (SchemaError, UsageError) as error:
            return _report(error, WRONG_USE)
        except DataError as error:
            return _report(error, BAD_DATA)
        except KeyboardInterrupt as error:
            terminal.error(f"interrupted. {' '.join(getattr(error, '__notes__', ()))}")
            return INTERRUPTED
        except (OSError, RunError) as error:
            return _report(error, FAILED)
        return 0

    return run


def _report(error: Exception, status: int) -> int:
    terminal.error("\n".join([str(error), *getattr(error, "__notes__", ())]))
    return status


def run_process(main: Main, arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs a command as the whole life of this process."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # A scheduler's SIGTERM is a Ctrl-C; so is SIGINT, which a shell ignores for background jobs.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    skip_unused(is_local=not any(word.startswith("--runner") for word in arguments))
    with tempfile.TemporaryFile() as native_log:
        if "--verbose" in arguments:
            logging.basicConfig(level=logging.INFO)
        else:
            _silence_libraries(native_log.fileno())
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = int(stop.code or 0)
        except Exception:
            traceback.print_exc()
            status = FAILED
        if status == FAILED:
            native_log.seek(max(0, native_log.seek(0, os.SEEK_END) - _NATIVE_LOG_TAIL_BYTES))
            terminal.library_log(native_log.read().decode(errors="replace"))
    try:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # Tearing TensorFlow down takes a second, and after Ctrl-C worker threads would carry on.
        os._exit(status)


def _silence_libraries(log: int) -> None:
    """TensorFlow and gRPC write to descriptor 2 whatever they are told, so it goes to `log`."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings.simplefilter("ignore")
    logging.basicConfig(handlers=[logging.NullHandler()])
    logging.disable(logging.CRITICAL)
    sys.stderr = open(os.dup(2), "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
    os.dup2(log, 2)
    faulthandler.enable(sys.stderr)
