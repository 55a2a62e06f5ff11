"""A taste of the input before a large run, so that a wrong schema costs seconds."""

from collections import Counter
from collections.abc import Sequence

from seqbeam.schemas.model import Schema
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.passes.parse import parser_for
from seqbeam.transforms.records.batches import UnitReader, whole
from seqbeam.transforms.records.shards import Shard, even_sample
from seqbeam.transforms.runs.job import Job

LARGE_RUN_BYTES = 1 << 30
_SHARDS, _RECORDS = 4, 100


def check_first_records(job: Job, schema: Schema, shards: Sequence[Shard]) -> None:
    if (
        sum(shard.size for shard in shards) <= LARGE_RUN_BYTES
        or job.budgets.max_rejected.allows_all
    ):
        return
    parser = parser_for(schema, job.settings)
    reasons: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for shard in even_sample([shard for shard in shards if shard.size], _SHARDS):
        reader = UnitReader(whole(shard), job.storage_of, job.settings.max_record_bytes)
        if (batch := next(iter(reader), None)) is None:
            continue
        found = []
        for rows, parsed in parser.parse_in_pieces(batch.payloads[:_RECORDS]):
            if parsed.batch.num_rows:
                return
            found += [(batch.offsets[rows][r.row], r.reason, r.message) for r in parsed.rejects]
        found += [(f.offset, f.reason, f.message) for _, f in batch.faults if f.reason != "damaged"]
        for offset, reason, message in found:
            reasons[reason] += 1
            examples.setdefault(reason, f"{shard.path} at byte {offset}: {message}")
    if reasons:
        lines = [
            f"  {count} {reason}, as in {examples[reason]}"
            for reason, count in reasons.most_common()
        ]
        raise UsageError(
            "\n".join(
                [
                    f"all {reasons.total()} records tried before the run are rejected:",
                    *lines,
                    "Mend the schema, or pass --max_rejected 100% to run all the same.",
                ]
            )
        )
