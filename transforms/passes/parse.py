"""The pass of `parse`: read, parse, validate and write."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import nullcontext

from seqbeam.schemas.model import Schema
from seqbeam.transforms.dataset import rejects
from seqbeam.transforms.dataset.manifest import DATA, REJECTED, Manifest, Settings
from seqbeam.transforms.formats.protocol import PartFormat
from seqbeam.transforms.formats.steps import aligned_for_steps, to_steps
from seqbeam.transforms.formats.table import FORMATS
from seqbeam.transforms.parsing.parser import Parser
from seqbeam.transforms.parsing.reading import parse_batches
from seqbeam.transforms.records.batches import Batch, UnitReader
from seqbeam.transforms.records.shards import Shard
from seqbeam.transforms.records.units import plain_shards
from seqbeam.transforms.runs.attempt import Attempt
from seqbeam.transforms.runs.drift_check import drift_check_among
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.runs.ledger import Ledger
from seqbeam.transforms.runs.receipts import Account

# A batch needs several times its size, so a process's threads take the large ones in turn.
_LARGE_BATCH_BYTES = 64 << 20
_large_batch_turn = threading.Lock()


def parser_for(schema: Schema, settings: Settings, decoder: str) -> Parser:
    applied = aligned_for_steps(schema) if settings.layout == "steps" else schema
    return Parser(applied, decoder, settings.max_record_bytes)


class ParsePass:
    """Its state is the statistics, if they are asked for. Their modules are slow to import."""

    label, name = "parsing", ""

    def splittable(self, job: Job, large: Sequence[Shard]) -> set[str]:
        return plain_shards(large, job.storage_of)

    def part_format(self, job: Job) -> PartFormat:
        return FORMATS[job.settings.format].for_schema(job.read_schema(), job.settings)

    def work(self, job: Job, attempt: Attempt) -> Account:
        schema, settings, unit = job.read_schema(), job.settings, attempt.unit
        parser, form = parser_for(schema, settings, job.read_decoder()), FORMATS[settings.format]
        reader = UnitReader(unit, job.storage_of, settings.max_record_bytes, parser.batch_limit)
        ledger, paths, collector = Ledger(unit), [part.shard.path for part in unit.ranges], None
        if settings.statistics:
            from seqbeam.transforms.statistics.collector import Collector

            collector = Collector(schema)
        with (
            attempt.parts(DATA, form.for_schema(schema, settings)) as parts,
            attempt.parts(REJECTED, rejects.FORMAT) as reject_parts,
        ):

            def process(batch: Batch) -> None:
                for piece in parse_batches([batch], paths, parser):
                    ledger.add(piece)
                    if piece.rejected:
                        reject_parts.write(rejects.to_batch([row for _, row in piece.rejected]))
                    rows = (
                        piece.rows(settings.provenance) if form.holds_columns else piece.records()
                    )
                    zeros = piece.parsed.growth_bytes if form.stores_nulls_as_zeros else 0
                    for some in to_steps(rows, schema) if settings.layout == "steps" else [rows]:
                        parts.write(some, extra_bytes=zeros)
                    if collector:
                        collector.add(piece.parsed.batch)

            for batch in reader:
                with _large_batch_turn if batch.weight > _LARGE_BATCH_BYTES else nullcontext():
                    process(batch)  # A function, so that its arrays are freed before the turn ends.
                attempt.progress.report(reader.stored_bytes_read)
        if collector:
            attempt.keep_state(collector.to_bytes())
        return ledger.account(reader.extents, {c.name: c.key for c in schema.columns})

    def merge(self, job: Job, states: Iterable[bytes]) -> bytes:
        from seqbeam.transforms.statistics.collector import Collector

        merged = Collector(job.read_schema())
        for state in states:
            merged.absorb(state)
        return merged.to_bytes()

    def side_files(self, job: Job, manifest: Manifest, state: bytes) -> dict[str, bytes]:
        if not job.settings.statistics:
            return {}
        from seqbeam.transforms.dataset.report import statistics_files

        check = drift_check_among(job.checks)
        return statistics_files(
            job.read_schema(), [state], manifest, check.contrast if check else None
        )
