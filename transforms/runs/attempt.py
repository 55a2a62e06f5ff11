"""One try at a unit. It writes under a name of its own, so that tries cannot harm each other."""

import os
import socket
import uuid
from typing import Any

from seqbeam.transforms.dataset.parts import PartSeries
from seqbeam.transforms.formats.protocol import PartFormat
from seqbeam.transforms.records.units import Unit
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.runs.receipts import RECEIPTS, Receipt


class Attempt:
    def __init__(self, job: Job, unit: Unit) -> None:
        self._job = job
        self._unit = unit
        self._name = f"{unit.number:07d}-{uuid.uuid4().hex[:16]}"

    def parts(self, folder: str, part_format: PartFormat) -> PartSeries:
        """Staged names never end in `.parquet`, so that no reader's glob takes them for output."""
        job = self._job

        def name_of(index: int) -> str:
            return job.work_name(folder.lstrip("_"), f"{self._name}-{index:05d}.part")

        return PartSeries(job.storage, job.output, name_of, part_format)

    def stage(self, folder: str, data: bytes) -> str:
        name = self._job.work_name(folder, self._name)
        self._job.storage.write(self._job.path(name), data)
        return name

    def finish(self, **fields: Any) -> Receipt:
        """Stores the receipt, which makes the attempt count. Call it when all parts are closed."""
        receipt = Receipt(
            unit=self._unit.number,
            launch=self._job.launch,
            worker=f"{socket.gethostname()}/{os.getpid()}",
            was_redone=self._unit.true_start is not None,
            **fields,
        )
        path = self._job.work_path(RECEIPTS, f"{self._name}.json")
        self._job.storage.write(path, receipt.model_dump_json().encode())
        return receipt
