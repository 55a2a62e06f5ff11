"""The course of a command that publishes an output folder: checks, plan, graph, outcome."""

import argparse
import contextlib
import dataclasses
import errno
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator

from seqbeam.pipelines.cli import summary, terminal
from seqbeam.pipelines.cli.command import RunError
from seqbeam.pipelines.cli.summary import Outcome
from seqbeam.pipelines.runners.imports import import_quickly
from seqbeam.pipelines.runners.launch import Launcher
from seqbeam.transforms.dataset.manifest import read_manifest
from seqbeam.transforms.errors import DataError, UsageError
from seqbeam.transforms.records.shards import Matches, check_readable
from seqbeam.transforms.records.units import default_unit_bytes, splittable_shards
from seqbeam.transforms.runs import commit, folder
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.runs.plan import Plan, make_plan, read_plan, store_plan
from seqbeam.transforms.runs.progress import ProgressLog
from seqbeam.transforms.runs.receipts import RECEIPTS
from seqbeam.transforms.runs.refusal import read_refusal

_RESUME = "Finished work is kept: run the same command again to resume."
_RECEIPT_POLL_SECONDS = 10


@dataclasses.dataclass(frozen=True)
class Publication:
    """`flags` are those of `Flags.add_publishing`.

    `prepare_schema` is called only for a fresh run. It may check the input, and returns YAML.
    """

    job: Job
    matches: Matches
    work: commit.Work
    prepare_schema: Callable[[], str]
    launcher: Launcher
    flags: argparse.Namespace
    started: float

    def run(self) -> None:
        outcome = self._outcome()
        summary.show(outcome, self.flags.output, time.monotonic() - self.started, self.flags.json)
        if outcome.status == "refused":
            raise DataError("\n".join([*outcome.refusals, "A rerun will not parse again."]))
        if outcome.refusals:
            raise DataError("\n".join(["the output stays as published, but:", *outcome.refusals]))

    def _outcome(self) -> Outcome:
        job = self.job
        if self.launcher.is_dry_run:
            self._launch(job)
            return Outcome("translated")
        with _before_any_work():
            # A launcher that only submits has no time to read a whole output.
            finished = folder.admit(job, self.flags.overwrite, may_read=self.launcher.waits)
        if finished:
            commit.tidy(job)
            return Outcome("unchanged", finished, job.budgets.refusals(finished))
        with _before_any_work():
            check_readable(self.matches.shards, job.storage_of)
            folder.check_writable(job)
            plan = read_plan(job)
            if strays := folder.foreign_files(job):
                terminal.warn(
                    f"{job.path(strays[0])} is not seqbeam's. It stays, and readers see it."
                )
        try:
            self._launch_with_progress(plan or self._plan())
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(_RESUME)
            raise
        except Exception as error:
            if refusal := read_refusal(job):
                return Outcome("refused", refusal, refusal.refusals)
            raise _explained(error, self.flags.output) from error
        if not self.launcher.waits:
            return Outcome("submitted")
        manifest = read_manifest(job.storage, job.output)
        if manifest is None or manifest.run != job.run:
            raise RunError(f"the job ended, but did not publish {self.flags.output}. {_RESUME}")
        return Outcome("published", manifest)

    def _plan(self) -> Plan:
        job, shards = self.job, self.matches.shards
        total = sum(shard.size for shard in shards)
        unit_bytes = self.flags.unit_bytes or default_unit_bytes(total, self.launcher.worker_cores)
        if job.settings.command == "encode":  # Parquet can always be split, by row group.
            splittable = {shard.location for shard in shards if shard.size > unit_bytes}
        else:
            with _before_any_work():
                splittable = splittable_shards(shards, unit_bytes, job.storage_of)
        plan = make_plan(job, self.matches, unit_bytes, splittable)
        assert plan.units  # Cutting refuses too many, and must do so before anything is stored.
        store_plan(job, plan, self.prepare_schema())
        return plan

    def _launch_with_progress(self, plan: Plan) -> None:
        if not self.launcher.waits:
            self._launch(self.job)
            return
        total, done = sum(shard.size for shard in plan.shards), self._bytes_with_receipts(plan)
        label = {"parse": "parsing", "encode": "encoding"}[self.job.settings.command]
        with terminal.progress(label, total, done) as show:
            if self.launcher.kind != "local":
                poll = _every(_RECEIPT_POLL_SECONDS, lambda: show(self._bytes_with_receipts(plan)))
                self._launch(self.job, poll)
                return
            with tempfile.NamedTemporaryFile(prefix="seqbeam-progress-") as file:
                log = ProgressLog(file.name)
                job = dataclasses.replace(self.job, progress_path=file.name)
                self._launch(job, lambda: show(min(total, done + log.total())))

    def _launch(self, job: Job, on_poll: Callable[[], None] = lambda: None) -> None:
        graph = import_quickly("seqbeam.transforms.ptransforms.graph").RunJob(job, self.work)
        self.launcher.run(graph, on_poll, needs_tensorflow=job.settings.command == "parse")

    def _bytes_with_receipts(self, plan: Plan) -> int:
        names = self.job.sizes_under(self.job.work_name(RECEIPTS))
        numbers = {int(os.path.basename(name).partition("-")[0]) for name in names}
        return sum(unit.size for unit in plan.units if unit.number in numbers)


@contextlib.contextmanager
def _before_any_work() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(str(error)) from error


def _every(seconds: float, show_progress: Callable[[], None]) -> Callable[[], None]:
    due = time.monotonic() + seconds

    def poll() -> None:
        nonlocal due
        if time.monotonic() >= due:
            with contextlib.suppress(OSError):  # The job does not depend on being watched.
                show_progress()
            due = time.monotonic() + seconds

    return poll


def _explained(error: Exception, output: str) -> Exception:
    """Beam wraps a worker's error in text, so the known kinds are told from that text."""
    if isinstance(error, UsageError | DataError) and "[while running" not in str(error):
        return error
    text = re.sub(r" ?\[while running .*", "", str(error))
    if any(os.strerror(number) in text for number in (errno.ENOSPC, errno.EDQUOT)):
        return RunError(f"no space is left for {output}. Free some. {_RESUME}")
    if isinstance(error, DataError):
        return DataError(text)
    if found := re.findall(r"^[\w.]*\bDataError: (.*)", text, re.MULTILINE):
        return DataError(found[-1])
    found = re.findall(r"^(?:OS|Permission|FileNotFound)Error: (.*)", text, re.MULTILINE)
    if found or isinstance(error, OSError | RunError):
        return RunError(f"{found[-1] if found else text}\n{_RESUME}")
    return RuntimeError(f"the run failed. {_RESUME}")
