"""The graph of an inference run: take each unit's census, redo wrong guesses, merge."""

import apache_beam as beam

from seqbeam.transforms.passes.infer import InferenceJob
from seqbeam.transforms.ptransforms.graph import FanOut


class InferSchema(beam.PTransform):
    """Works the job's stored plan, and leaves the result where `job.proposal()` finds it."""

    def __init__(self, job: InferenceJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        job = self._job
        return (
            begin
            | "Start" >> beam.Impulse()
            | "Survey" >> FanOut(job.units, job.survey)
            | "Redo" >> FanOut(job.misjoined_units, job.survey)
            | "Conclude" >> beam.Map(lambda _: job.conclude())
        )
