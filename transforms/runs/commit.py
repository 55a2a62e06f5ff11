"""The steps of a run after its plan, in order. Each can be repeated, or cut short and redone.

They assume only what an object store gives: a small file appears whole, and a move may be a copy
followed by a delete.
"""

import functools
from collections.abc import Callable, Sequence

from seqbeam.transforms.dataset.manifest import (
    DATA,
    FORMAT_VERSION,
    MANIFEST,
    REFUSED,
    REJECTED,
    SCHEMA,
    SUCCESS,
    File,
    Frozen,
    Manifest,
    read_manifest,
)
from seqbeam.transforms.formats.table import FORMATS
from seqbeam.transforms.records import chain
from seqbeam.transforms.records.units import Unit
from seqbeam.transforms.runs.attempt import Attempt
from seqbeam.transforms.runs.folder import clear_work, own_parts, work_names
from seqbeam.transforms.runs.job import WORK_SCHEMA, Job
from seqbeam.transforms.runs.plan import Plan, read_plan
from seqbeam.transforms.runs.receipts import Receipt, placements, read_receipts
from seqbeam.transforms.runs.refusal import write_refusal
from seqbeam.transforms.runs.totals import add_up

Work = Callable[[Job, Unit], Receipt]
Move = tuple[str, str]

_DECISION = "decision.json"
_MOVES_PER_GROUP = 64


class Decision(Frozen):
    format_version: int = FORMAT_VERSION
    manifest: Manifest
    refusals: list[str]
    obsolete: list[str]
    statistics: list[str]


def pending_units(job: Job) -> list[Unit]:
    """The units that no earlier attempt has finished."""
    if (plan := _open_plan(job)) is None:
        return []
    done = {receipt.unit for receipt in read_receipts(job)}
    return [unit for unit in plan.units if unit.number not in done]


def misjoined_units(job: Job) -> list[Unit]:
    if (plan := _open_plan(job)) is None or not plan.splittable:
        return []
    return chain.misjoined(plan.units, read_receipts(job))


def decide(job: Job, work: Work) -> list[list[Move]]:
    """Picks the winners, judges the budgets, and stores the decision. Returns groups of moves."""
    if (plan := _open_plan(job)) is None:
        return []
    winners = chain.prove(plan.units, read_receipts(job), functools.partial(work, job))
    if not any(receipt.parts for receipt in winners):
        winners[0] = winners[0].model_copy(update={"parts": _empty_part(job, plan)})
    manifest, old = add_up(job, plan, winners), read_manifest(job.storage, job.output)
    refusals = job.budgets.refusals(manifest)
    keeps_old_output = bool(refusals and old)
    folders = () if keeps_old_output else (REJECTED,) if refusals else (DATA, REJECTED)
    moves = [
        (file.path, name)
        for folder in folders
        for receipt in winners
        for file, name in placements(job, receipt, folder)
    ]
    if keeps_old_output:
        staged = [file for receipt in winners for file in receipt.reject_parts]
        manifest, obsolete = manifest.model_copy(update={"rejected_files": staged}), set()
    else:
        obsolete = _earlier_files(job, old) - {name for _, name in moves}
    decision = Decision(
        manifest=manifest,
        refusals=refusals,
        obsolete=sorted(obsolete if refusals else obsolete - set(manifest.other_files)),
        statistics=[receipt.statistics for receipt in winners if receipt.statistics],
    )
    job.storage.write(job.work_path(_DECISION), decision.model_dump_json().encode())
    if not keeps_old_output and (old is None or old.run != job.run):
        job.storage.delete([job.path(SUCCESS)])
        job.storage.delete([job.path(MANIFEST)])
    return [moves[i : i + _MOVES_PER_GROUP] for i in range(0, len(moves), _MOVES_PER_GROUP)]


def place(job: Job, moves: Sequence[Move]) -> None:
    storage = job.storage
    pairs = [(job.path(source), job.path(target)) for source, target in moves]
    try:
        storage.move(pairs)
    except FileNotFoundError:  # An earlier or a simultaneous try has moved some.
        for source, target in pairs:
            try:
                storage.move([(source, target)])
            except FileNotFoundError:
                if storage.stat(target) is None:
                    raise


def finish(job: Job) -> list[str]:
    """Publishes, or records the refusal. Returns the reasons for a refusal."""
    if _open_plan(job) is None:
        tidy(job)
        return []
    storage = job.storage
    decision = Decision.model_validate_json(storage.read(job.work_path(_DECISION)))
    storage.delete([job.path(name) for name in decision.obsolete])
    storage.prune(job.path(REJECTED))
    if decision.refusals:
        write_refusal(job, decision.manifest, decision.refusals)
        return decision.refusals
    for name, data in _other_files(job, decision).items():
        _publish(job, name, data)
    clear_work(job, own=False)
    storage.delete([job.path(REFUSED)])
    _publish(job, MANIFEST, decision.manifest.model_dump_json(indent=1).encode() + b"\n")
    tidy(job)
    return []


def tidy(job: Job) -> None:
    """What follows the manifest, and is left for the next run if this one dies there."""
    if job.storage.stat(job.path(SUCCESS)) is None:
        _publish(job, SUCCESS, b"")
    clear_work(job, own=True)


def _publish(job: Job, name: str, data: bytes) -> None:
    # By way of the work folder, so that a killed write leaves no draft beside the output.
    staged = job.work_name(name)
    job.storage.write(job.path(staged), data)
    place(job, [(staged, name)])


def _open_plan(job: Job) -> Plan | None:
    """None where the run is published already, as a repeated step finds it."""
    if plan := read_plan(job):
        return plan
    manifest = read_manifest(job.storage, job.output)
    if manifest is None or manifest.run != job.run:
        raise FileNotFoundError(
            f"this worker finds no plan in {job.work_path()}. Every worker must see the same "
            "--output, and only one run at a time may use it."
        )
    return None


def _empty_part(job: Job, plan: Plan) -> list[File]:
    """Carries the columns of an output that has no rows."""
    layout = FORMATS[job.settings.format].for_schema(job.read_schema(), job.settings)
    with Attempt(job, plan.units[0]).parts(DATA, layout) as parts:
        parts.begin_part()
    return parts.files


def _earlier_files(job: Job, old: Manifest | None) -> set[str]:
    """What seqbeam has published here before, in runs that finished or did not."""
    names = set(own_parts(job)).union(old.other_files if old else ())
    for name in work_names(job):
        if name.endswith(f"/{_DECISION}"):
            earlier = Decision.model_validate_json(job.storage.read(job.path(name)))
            names.update(earlier.obsolete, () if earlier.refusals else earlier.manifest.other_files)
    return names


def _other_files(job: Job, decision: Decision) -> dict[str, bytes]:
    files = {SCHEMA: job.storage.read(job.work_path(WORK_SCHEMA))}
    if job.settings.statistics:
        from seqbeam.transforms.dataset.report import statistics_files

        states = (job.storage.read(job.path(name)) for name in decision.statistics)
        files |= statistics_files(job.read_schema(), states, decision.manifest)
    return files
