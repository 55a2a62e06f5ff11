"""The graph of a run: plan, shuffle, one fused step, prove, commit.

Only units and lists of moves cross a shuffle; no record is ever an element. Steps learn of each
other's work from the receipts in storage, so a rerun and a retry take the same path.
"""

from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam

from seqbeam.transforms.errors import DataError
from seqbeam.transforms.ptransforms.outputs import count
from seqbeam.transforms.records.units import Unit
from seqbeam.transforms.runs import commit
from seqbeam.transforms.runs.job import Job


class RunJob(beam.PTransform):
    """Does `work` on each unit of the job's stored plan, and publishes the output or fails."""

    def __init__(self, job: Job, work: commit.Work) -> None:
        super().__init__()
        self._job = job
        self._work = work

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        job, work = self._job, self._work
        return (
            begin
            | "Start" >> beam.Impulse()
            | "Work" >> FanOut(lambda: commit.pending_units(job), lambda u: _counted(work, job, u))
            | "Redo"
            >> FanOut(lambda: commit.misjoined_units(job), lambda u: _counted(work, job, u))
            | "Place" >> FanOut(lambda: commit.decide(job, work), lambda m: commit.place(job, m))
            | "Publish" >> beam.Map(lambda _: commit.finish(job))
            # A stage of its own, so that a runner's retries of the failure repeat no work.
            | "Isolate" >> beam.Reshuffle()
            | "FailIfRefused" >> beam.Map(_raise_if_refused)
        )


class FanOut(beam.PTransform):
    """On its one input element: lists tasks and spreads them over the workers.

    Gives one element when all are done.
    """

    def __init__(self, list_tasks: Callable[[], Iterable[Any]], do: Callable[[Any], None]) -> None:
        super().__init__()
        self._list_tasks = list_tasks
        self._do = do

    def expand(self, signal: beam.PCollection) -> beam.PCollection:
        list_tasks, do = self._list_tasks, self._do
        done = (
            signal
            | "List" >> beam.FlatMap(lambda _: list_tasks())
            | "Reshuffle" >> beam.Reshuffle()
            | "Do" >> beam.Map(lambda task: do(task))
        )
        return signal | "Wait" >> beam.Map(lambda element, _: element, beam.pvalue.AsIter(done))


def _counted(work: commit.Work, job: Job, unit: Unit) -> None:
    """These counters are for watching a job: they include retries, which the manifest does not."""
    receipt = work(job, unit)
    counts = {
        "units": 1,
        "bytes_read": unit.size,
        "records_read": sum(tally.records for tally in receipt.tallies),
        **{f"rejected_{reason}": n for reason, n in receipt.rejected_by_reason.items()},
    }
    for name, amount in counts.items():
        count(name, amount)


def _raise_if_refused(refusals: list[str]) -> None:
    if refusals:
        raise DataError(" ".join(refusals))
