"""The Beam graph of a pass: its stages, one after the other.

Only units and lists of moves cross a shuffle; no record is ever an element.
"""

from collections.abc import Sequence
from typing import Any

import apache_beam as beam

from seqbeam.transforms.ptransforms.outputs import count
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.runs.stages import Stage


class RunStages(beam.PTransform):
    def __init__(self, job: Job, stages: Sequence[Stage]) -> None:
        super().__init__()
        self._job = job
        self._stages = stages

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        signal = begin | "Start" >> beam.Impulse()
        for stage in self._stages:
            signal = signal | stage.name >> _RunStage(self._job, stage)
        return signal


class _RunStage(beam.PTransform):
    """Begins on its one input element, and gives one element when all tasks are done."""

    def __init__(self, job: Job, stage: Stage) -> None:
        super().__init__()
        self._job = job
        self._stage = stage

    def expand(self, signal: beam.PCollection) -> beam.PCollection:
        done = signal | "List" >> beam.FlatMap(_list_tasks, self._job, self._stage)
        if self._stage.do:
            done = done | beam.Reshuffle() | "Do" >> beam.Map(_do, self._job, self._stage)
        # As a side input, which also keeps a runner from retrying this stage along with the next.
        return signal | "Wait" >> beam.Map(_pass_on, beam.pvalue.AsIter(done))


def _list_tasks(_: Any, job: Job, stage: Stage) -> list[Any]:
    return stage.tasks(job)


def _do(task: Any, job: Job, stage: Stage) -> None:
    for name, amount in stage.run(job, task).items():
        count(name, amount)


def _pass_on(element: Any, _: Any) -> Any:
    return element
