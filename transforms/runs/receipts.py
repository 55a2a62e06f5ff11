"""A receipt: what one attempt at a unit read, and which files it wrote."""

import re
from collections.abc import Iterator

from seqbeam.transforms.dataset.manifest import (
    DATA,
    REJECTED,
    File,
    Frozen,
    RejectExample,
    Settings,
)
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.storage.protocol import in_threads

RECEIPTS = "receipts"
MAX_UNKNOWN_FEATURES = 1000

#: Only seqbeam makes such names, so they mark what it may delete.
OWN_PART = re.compile(
    rf"(?:{DATA}|{REJECTED})/part-([0-9a-f]{{8}})-\d{{7,}}-\d{{5,}}\.[a-z]+(\.gz)?"
)


class Tally(Frozen):
    """The ledger of one range."""

    compression: str = "none"
    uncompressed_bytes: int
    records: int
    accepted_bytes: int
    rejected_bytes: int = 0
    damaged_bytes: int = 0
    unread_bytes: int = 0


class Receipt(Frozen):
    unit: int
    launch: str
    worker: str
    start: int
    end: int
    was_redone: bool
    tallies: list[Tally]
    parts: list[File]
    reject_parts: list[File] = []
    rejected_by_reason: dict[str, int] = {}  # With the count of spans, as `damaged`.
    reject_examples: dict[str, RejectExample] = {}
    charged_bytes: int = 0
    growth_bytes: int = 0
    unknown_features: list[str] = []
    empty_features: list[str] = []
    statistics: str | None = None


def part_name(job: Job, folder: str, unit: int, index: int) -> str:
    """Where a part is published. Names sort in input order."""
    suffix = _suffix(job.settings) if folder == DATA else "parquet"
    return f"{folder}/part-{job.run.identity[:8]}-{unit:07d}-{index:05d}.{suffix}"


def _suffix(settings: Settings) -> str:
    return settings.format + (".gz" if settings.compression == "gzip" else "")


def placements(job: Job, receipt: Receipt, folder: str) -> Iterator[tuple[File, str]]:
    """The receipt's staged files for a folder, each with the name that it is published under."""
    for index, file in enumerate(receipt.parts if folder == DATA else receipt.reject_parts):
        yield file, part_name(job, folder, receipt.unit, index)


def read_receipts(job: Job) -> list[Receipt]:
    """In name order, those whose files all exist: still staged, or placed by an earlier commit."""
    # In this order, a file that is being moved is seen at least once.
    sizes = job.sizes_under(job.work_name()) | job.sizes_under(DATA) | job.sizes_under(REJECTED)
    prefix = job.work_name(RECEIPTS, "")
    names = sorted(name for name in sizes if name.startswith(prefix) and name.endswith(".json"))
    stored = in_threads(job.storage.read, map(job.path, names))

    def is_backed(receipt: Receipt) -> bool:
        return (receipt.statistics is None or receipt.statistics in sizes) and all(
            sizes.get(file.path, sizes.get(published)) == file.bytes
            for folder in (DATA, REJECTED)
            for file, published in placements(job, receipt, folder)
        )

    return list(filter(is_backed, map(Receipt.model_validate_json, stored)))
