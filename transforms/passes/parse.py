"""The fused step of `parse`: read, parse, validate and write one unit."""

import threading
from contextlib import nullcontext

from seqbeam.schemas.model import Schema
from seqbeam.transforms.dataset import rejects
from seqbeam.transforms.dataset.manifest import DATA, REJECTED, Settings
from seqbeam.transforms.formats.steps import aligned_for_steps, to_steps
from seqbeam.transforms.formats.table import FORMATS
from seqbeam.transforms.parsing.parser import Parser
from seqbeam.transforms.parsing.reading import parse_batches
from seqbeam.transforms.records.batches import Batch, UnitReader
from seqbeam.transforms.records.units import Unit
from seqbeam.transforms.runs.attempt import Attempt
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.runs.ledger import Ledger
from seqbeam.transforms.runs.progress import ProgressLog
from seqbeam.transforms.runs.receipts import Receipt

# A batch needs several times its size, so a process's threads take the large ones in turn.
_LARGE_BATCH_BYTES = 64 << 20
_large_batch_turn = threading.Lock()


def parser_for(schema: Schema, settings: Settings) -> Parser:
    return Parser(aligned_for_steps(schema) if settings.layout == "steps" else schema)


def parse_unit(job: Job, unit: Unit) -> Receipt:
    schema, settings = job.read_schema(), job.settings
    parser = parser_for(schema, settings)
    reader = UnitReader(unit, job.storage_of, settings.max_record_bytes, parser.batch_limit)
    attempt, ledger, progress = Attempt(job, unit), Ledger(unit), ProgressLog(job.progress_path)
    collector = None
    if settings.statistics:
        from seqbeam.transforms.statistics.collector import Collector

        collector = Collector(schema)
    paths, form = [part.shard.path for part in unit.ranges], FORMATS[settings.format]
    with (
        attempt.parts(DATA, form.for_schema(schema, settings)) as parts,
        attempt.parts(REJECTED, rejects.FORMAT) as reject_parts,
    ):

        def process(batch: Batch) -> None:
            for piece in parse_batches([batch], paths, parser):
                ledger.add(piece)
                if piece.rejected:
                    reject_parts.write(rejects.to_batch([row for _, row in piece.rejected]))
                rows = piece.rows(settings.provenance) if form.holds_columns else piece.records()
                zeros = piece.parsed.growth_bytes if form.stores_nulls_as_zeros else 0
                for some in to_steps(rows, schema) if settings.layout == "steps" else [rows]:
                    parts.write(some, extra_bytes=zeros)
                if collector:
                    collector.add(piece.parsed.batch)

        for batch in reader:
            with _large_batch_turn if batch.weight > _LARGE_BATCH_BYTES else nullcontext():
                process(batch)  # A function, so that its arrays are freed before the turn ends.
            progress.report(reader.stored_bytes_read)
    progress.flush(reader.stored_bytes_read)
    return attempt.finish(
        parts=parts.files,
        reject_parts=reject_parts.files,
        statistics=attempt.stage("statistics", collector.to_bytes()) if collector else None,
        **ledger.receipt_fields(reader.extents, {c.name: c.key for c in schema.columns}),
    )
