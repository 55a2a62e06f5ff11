"""`_refused.json`: the counts and reasons of a run that was over a budget."""

from seqbeam.transforms.dataset.manifest import REFUSED, Manifest
from seqbeam.transforms.runs.job import Job


class Refusal(Manifest):
    """The manifest that was not published, with no parts, and why."""

    launch: str
    refusals: list[str]


def write_refusal(job: Job, manifest: Manifest, refusals: list[str]) -> None:
    unpublished = manifest.model_copy(update={"files": [], "other_files": []})
    refusal = Refusal(launch=job.launch, refusals=refusals, **dict(unpublished))
    staged = job.work_path(REFUSED)
    job.storage.write(staged, refusal.model_dump_json(indent=1).encode() + b"\n")
    job.storage.move([(staged, job.path(REFUSED))])


def read_refusal(job: Job) -> Refusal | None:
    """The refusal of this very launch, if there was one."""
    if job.storage.stat(job.path(REFUSED)) is None:
        return None
    refusal = Refusal.model_validate_json(job.storage.read(job.path(REFUSED)))
    return refusal if refusal.launch == job.launch else None
