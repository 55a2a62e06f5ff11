"""What an output folder already holds: which files are seqbeam's, and whether a run may use it."""

import re

from seqbeam.transforms.dataset.manifest import (
    DATA,
    REJECTED,
    SCHEMA,
    STATISTICS_FILES,
    WORK,
    Manifest,
    Run,
    Settings,
    read_manifest,
)
from seqbeam.transforms.dataset.verify import other_file_faults, part_faults
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.runs.job import IDENTITY_DIGITS, INFERRED, PLAN, Job
from seqbeam.transforms.runs.plan import SCHEMA_HEADER, Plan
from seqbeam.transforms.runs.receipts import OWN_PART

_OWN_WORK = re.compile(rf"{WORK}/[0-9a-f]{{{IDENTITY_DIGITS}}}/.+")


def own_parts(job: Job) -> list[str]:
    return [name for name in _part_sizes(job) if OWN_PART.fullmatch(name)]


def foreign_files(job: Job) -> list[str]:
    """Files among the parts that seqbeam did not write. It leaves them, but readers see them."""
    names = (name for name in _part_sizes(job) if not OWN_PART.fullmatch(name))
    return sorted(name for name in names if "/." not in name)


def work_names(job: Job) -> list[str]:
    return [name for name in job.sizes_under(WORK) if _OWN_WORK.fullmatch(name)]


def clear_work(job: Job, own: bool) -> None:
    """Deletes the work of this run, or of all others. Plans go first, which ends their runs."""
    names = [name for name in work_names(job) if name.startswith(job.work_name("")) == own]
    plans = [name for name in names if name.endswith(f"/{PLAN}")]
    for group in (plans, sorted(set(names).difference(plans))):
        job.storage.delete([job.path(name) for name in group])
    if own:
        job.storage.prune(job.path(WORK))


def admit(job: Job, overwrite: bool, may_read: bool = True) -> Manifest | None:
    """This very run's finished output, if there is one. Raises if the folder is not its to use.

    With `overwrite` and `may_read`, an output counts as finished only if its checksums hold.
    """
    if job.storage.stat(job.output):
        raise UsageError(f"--output {job.output} is a file. Name a folder.")
    manifest = read_manifest(job.storage, job.output)
    if manifest and manifest.run == job.run:
        if not (faults := _faults(job, manifest, reads_parts=overwrite and may_read)):
            return manifest
        if not overwrite:
            raise UsageError(
                f"{job.output} is no longer as it was published: {faults[0]}. Pass --overwrite to "
                "write it again."
            )
    elif not overwrite and (conflict := _conflict(job, manifest)):
        raise UsageError(
            f"{job.output} holds {conflict}. Pass --overwrite to replace it, or use another folder."
        )
    _check_no_foreign_file_is_replaced(job, manifest)
    return None


def check_writable(job: Job) -> None:
    probe = job.work_path("probe")
    try:
        job.storage.write(probe, b"")
        job.storage.delete([probe])
        job.storage.prune(job.path(WORK))
    except OSError as error:
        raise UsageError(
            f"cannot write to --output {job.output}: {error.strerror or error}. Mend that, or use "
            "another folder."
        ) from None


def _part_sizes(job: Job) -> dict[str, int]:
    return job.sizes_under(DATA) | job.sizes_under(REJECTED)


def _faults(job: Job, manifest: Manifest, reads_parts: bool) -> list[str]:
    sizes, parts = _part_sizes(job), manifest.files + manifest.rejected_files
    lost = [f"{f.path} is missing or has changed" for f in parts if sizes.get(f.path) != f.bytes]
    lost += other_file_faults(job.storage, job.output, manifest)
    return lost or (part_faults(job.storage, job.output, manifest) if reads_parts else [])


def _conflict(job: Job, manifest: Manifest | None) -> str | None:
    if manifest:
        return f"the output of a run with {_differences(manifest.run, job.run)}"
    plans = [name for name in work_names(job) if name.endswith(f"/{PLAN}")]
    if job.work_name(PLAN) in plans:
        return None
    if plans:
        earlier = Plan.model_validate_json(job.storage.read(job.path(plans[0])))
        return f"unfinished work of a run with {_differences(earlier.run, job.run)}"
    if any(f"-{job.run.identity[:8]}-" not in name for name in own_parts(job)):
        return "parts of another run"
    return None


def _differences(earlier: Run, now: Run) -> str:
    differences = []
    if earlier.inputs_digest != now.inputs_digest:
        differences.append("other inputs (a file was added, removed, renamed or changed)")
    if earlier.schema_digest != now.schema_digest:
        was_inferred = earlier.schema_digest == INFERRED
        differences.append("an inferred schema" if was_inferred else "another schema")
    for name in Settings.model_fields:
        before, after = getattr(earlier.settings, name), getattr(now.settings, name)
        if before != after:
            flag = "the command" if name == "command" else f"--{name}"
            differences.append(f"{flag} {before} (now {after})")
    return " and ".join(differences)


def _check_no_foreign_file_is_replaced(job: Job, manifest: Manifest | None) -> None:
    storage, header = job.storage, SCHEMA_HEADER.encode()
    has_own_schema = storage.stat(job.path(SCHEMA)) is not None and (
        storage.read(job.path(SCHEMA), 0, len(header)) == header
    )
    if manifest is None and (has_own_schema or work_names(job)):
        return
    for name in (SCHEMA, *(STATISTICS_FILES if job.settings.statistics else ())):
        if storage.stat(job.path(name)) and not (manifest and name in manifest.other_files):
            raise UsageError(
                f"{job.path(name)} was not written by seqbeam, and this run would replace it. "
                "Move it away, or use another folder."
            )
