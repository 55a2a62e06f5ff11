"""Adds up the winning receipts into a manifest. Beam's metrics would count retries twice."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import google_crc32c

from seqbeam.transforms.dataset.manifest import (
    DATA,
    REJECTED,
    SCHEMA,
    STATISTICS_FILES,
    Damaged,
    File,
    Input,
    Manifest,
    Records,
    RejectExample,
    Skipped,
    Units,
    ledger_fault,
)
from seqbeam.transforms.records.shards import Shard
from seqbeam.transforms.runs.job import WORK_SCHEMA, Job
from seqbeam.transforms.runs.plan import Plan
from seqbeam.transforms.runs.receipts import MAX_UNKNOWN_FEATURES, Receipt, Tally, placements


def add_up(job: Job, plan: Plan, winners: Sequence[Receipt]) -> Manifest:
    inputs = _inputs(plan, winners)
    reasons: Counter[str] = Counter()
    examples: dict[str, RejectExample] = {}
    unknown: set[str] = set()
    empty = winners[0].empty_features
    for receipt in winners:
        reasons.update(receipt.rejected_by_reason)
        examples = receipt.reject_examples | examples
        unknown = set(sorted(unknown.union(receipt.unknown_features))[:MAX_UNKNOWN_FEATURES])
        still_empty = set(receipt.empty_features)
        empty = [key for key in empty if key in still_empty]
    spans = reasons.pop("damaged", 0)
    read = sum(shard.records for shard in inputs)
    return Manifest(
        run=job.run,
        trial=job.settings.limit_shards is not None,
        records=Records(read=read, written=read - reasons.total(), rejected=reasons.total()),
        rejected_by_reason=dict(sorted(reasons.items(), key=lambda pair: (-pair[1], pair[0]))),
        reject_examples=dict(sorted(examples.items())),
        damaged=Damaged(
            spans=spans,
            bytes=sum(shard.damaged_bytes for shard in inputs),
            charged_bytes=sum(receipt.charged_bytes for receipt in winners),
        ),
        inputs=inputs,
        skipped=[Skipped(path=path, reason=reason) for path, reason in plan.skipped.items()],
        files=_published(job, winners, DATA),
        rejected_files=_published(job, winners, REJECTED),
        other_files=[SCHEMA, *(STATISTICS_FILES if job.settings.statistics else ())],
        schema_crc32c=google_crc32c.value(job.storage.read(job.work_path(WORK_SCHEMA))),
        growth_bytes=sum(receipt.growth_bytes for receipt in winners),
        units=Units(
            total=len(winners),
            reused=sum(receipt.launch != job.launch for receipt in winners),
            redone=sum(receipt.was_redone for receipt in winners),
            by_worker=Counter(receipt.worker for receipt in winners),
        ),
        unknown_features=sorted(unknown),
        empty_features=empty,
    )


def _published(job: Job, winners: Sequence[Receipt], folder: str) -> list[File]:
    return [
        file.model_copy(update={"path": name})
        for receipt in winners
        for file, name in placements(job, receipt, folder)
    ]


def _inputs(plan: Plan, winners: Sequence[Receipt]) -> list[Input]:
    by_shard: dict[Shard, list[Tally]] = defaultdict(list)
    for unit, receipt in zip(plan.units, winners, strict=True):
        for part, tally in zip(unit.ranges, receipt.tallies, strict=True):
            by_shard[part.shard].append(tally)
    summed = [name for name in Tally.model_fields if name != "compression"]
    inputs = [
        Input(
            path=shard.path,
            bytes=shard.size,
            compression=tallies[0].compression,
            **{name: sum(getattr(tally, name) for tally in tallies) for name in summed},
        )
        for shard, tallies in by_shard.items()
    ]
    for shard in inputs:
        if fault := ledger_fault(shard):
            raise RuntimeError(f"{fault}. This is a bug in seqbeam; nothing was published.")
    return inputs
