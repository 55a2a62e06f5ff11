"""The plan of a run: stored once, so that workers and reruns all cut the input the same way."""

import functools
from collections.abc import Collection

from seqbeam.transforms.dataset.manifest import FORMAT_VERSION, Frozen, Run
from seqbeam.transforms.records.shards import Matches, Shard
from seqbeam.transforms.records.units import Unit, cut_units
from seqbeam.transforms.runs.job import PLAN, WORK_SCHEMA, Job

SCHEMA_HEADER = "# The schema that seqbeam applied.\n"


class Plan(Frozen):
    format_version: int = FORMAT_VERSION
    run: Run
    shards: list[Shard]
    skipped: dict[str, str]
    unit_bytes: int
    splittable: list[str]

    @functools.cached_property
    def units(self) -> list[Unit]:
        return cut_units(self.shards, self.unit_bytes, set(self.splittable))


def make_plan(
    job: Job, matches: Matches, unit_bytes: int, splittable: Collection[str] = ()
) -> Plan:
    return Plan(
        run=job.run,
        shards=matches.shards,
        skipped=matches.skipped,
        unit_bytes=unit_bytes,
        splittable=sorted(splittable),
    )


def store_plan(job: Job, plan: Plan, schema_yaml: str) -> None:
    """Starts a run afresh. The plan comes last: its presence is what makes a run resumable."""
    job.storage.delete([job.path(name) for name in job.sizes_under(job.work_name())])
    job.storage.write(job.work_path(WORK_SCHEMA), (SCHEMA_HEADER + schema_yaml).encode())
    job.storage.write(job.work_path(PLAN), plan.model_dump_json().encode())


def read_plan(job: Job) -> Plan | None:
    path = job.work_path(PLAN)
    return job.storage.stat(path) and Plan.model_validate_json(job.storage.read(path))
