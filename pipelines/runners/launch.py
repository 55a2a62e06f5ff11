"""Runs a graph on whichever runner the options name. Beam is imported only when it is needed."""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from typing import Any

from seqbeam.pipelines.cli import terminal
from seqbeam.pipelines.cli.command import RunError
from seqbeam.pipelines.runners.imports import import_quickly
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.storage.protocol import Storage, storage_options_in
from seqbeam.transforms.storage.schemes import storage_for

_POLL_SECONDS = 0.25
_ASSUMED_WORKER_CORES = 16  # Where the runner does not tell.

_Fail = Callable[[BaseException], None]


class Launcher:
    """`arguments` are Beam's part of the command line; `own_flags` serve the hints for typos."""

    def __init__(self, arguments: Sequence[str], own_flags: Sequence[str]) -> None:
        self._arguments = arguments
        self._own_flags = own_flags
        self.kind = "local"
        if arguments:
            self.kind = import_quickly("seqbeam.pipelines.runners.options").runner_kind(
                self.options
            )

    @functools.cached_property
    def options(self) -> Any:
        reader = import_quickly("seqbeam.pipelines.runners.options")
        return reader.read_options(self._arguments, self._own_flags)

    @functools.cached_property
    def _given(self) -> dict[str, Any]:
        return self.options.get_all_options(drop_default=True) if self._arguments else {}

    @property
    def storage_options(self) -> dict[str, Any]:
        return storage_options_in(self._given)

    def storage_of(self, path: str) -> Storage:
        return storage_for(path, self.storage_options)

    @property
    def is_dry_run(self) -> bool:
        return bool(self._given.get("dry_run"))

    @property
    def waits(self) -> bool:
        """Whether `run` returns only when the job has ended."""
        leaving = ("dry_run", "template_location", "no_wait_until_finish")
        return self.kind == "local" or not any(self._given.get(name) for name in leaving)

    def prepare(self, output: str, inputs: Sequence[str]) -> None:
        """Names missing or wrong options, and sets defaults. Call it before touching storage."""
        if self.is_dry_run and self.kind != "dataflow":
            raise UsageError("--dry_run needs --runner=DataflowRunner. Try --limit_shards 1.")
        if self.kind != "local":
            self._runner.prepare(self.options, [output, *inputs])

    @functools.cached_property
    def _runner(self) -> Any:
        runner = import_quickly(f"seqbeam.pipelines.runners.{self.kind}")
        if self.kind == "local":
            runner.prepare(self.options)
        return runner

    @property
    def worker_cores(self) -> int:
        return self._runner.worker_cores(self.options) or _ASSUMED_WORKER_CORES

    def run(
        self,
        transform: Any,
        on_poll: Callable[[], None] = lambda: None,
        needs_tensorflow: bool = True,
    ) -> None:
        """Applies `transform` to a new pipeline and runs it. `on_poll` is called meanwhile."""
        if self.kind == "local":
            _watch(lambda fail: self._run_here(transform, fail, needs_tensorflow), on_poll)
        elif self.kind == "portable":
            self._run_on_job_service(transform, on_poll)
        else:
            self._run_on_dataflow(transform, on_poll)

    def _run_here(self, transform: Any, fail: _Fail, needs_tensorflow: bool) -> None:
        if needs_tensorflow and not self._runner.uses_processes(self.options):
            import_quickly("tensorflow")
        pipeline = _pipeline(transform, *self._runner.runner(self.options))
        with self._runner.supervised(fail):
            pipeline.run()

    def _run_on_job_service(self, transform: Any, on_poll: Callable[[], None]) -> None:
        import_quickly("seqbeam.pipelines.runners.staging").ship_code(self.options)
        try:
            # On the main thread: Beam sets a signal handler when it starts a job server.
            result = _pipeline(transform, None, self.options).run()
            self._wait(result, self._runner.failure, on_poll)
        except KeyboardInterrupt:
            self._runner.stop(self.options)
            raise

    def _run_on_dataflow(self, transform: Any, on_poll: Callable[[], None]) -> None:
        pipeline = _pipeline(transform, None, self.options)
        try:
            with self._runner.submission_errors(self.options):
                result = pipeline.run()
            if url := self._runner.console_url(self.options, result):
                terminal.say(f"Follow the job at {url}", to_stderr=True)
            self._wait(result, str, on_poll)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("A job that was submitted goes on: cancel it in the console.")
            raise

    def _wait(
        self, result: Any, explain: Callable[[Exception], str], on_poll: Callable[[], None]
    ) -> None:
        if not self.waits:
            return
        try:
            state = _watch(lambda _: result.wait_until_finish(), on_poll)
        except Exception as error:
            raise RunError(explain(error)) from error
        if state != "DONE":
            raise RunError(f"the job ended in the state {state}.")


def _pipeline(transform: Any, runner: Any, options: Any) -> Any:
    pipeline = import_quickly("apache_beam").Pipeline(runner, options)
    pipeline.apply(transform, pipeline)
    return pipeline


def _watch(work: Callable[[_Fail], Any], on_poll: Callable[[], None]) -> Any:
    """Does `work` in a thread, so that Ctrl-C is heard while it is deep in native code.

    `work` is given a function by which any thread can end the wait with an error.
    """
    ended: Future[Any] = Future()

    def fail(error: BaseException) -> None:
        with contextlib.suppress(InvalidStateError):  # The first outcome stands.
            ended.set_exception(error)

    def work_to_the_end() -> None:
        try:
            ended.set_result(work(fail))
        except BaseException as error:
            fail(error)

    threading.Thread(target=work_to_the_end, daemon=True).start()
    while not wait([ended], _POLL_SECONDS).done:
        on_poll()
    return ended.result()
