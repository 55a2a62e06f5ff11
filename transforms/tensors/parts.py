"""The parts of a finished output, as a source of Arrow rows."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from seqbeam.schemas.model import Column
from seqbeam.transforms.columns.flat import columns_with_provenance
from seqbeam.transforms.dataset.finished import open_finished, part_fault
from seqbeam.transforms.formats.table import FORMATS
from seqbeam.transforms.storage.protocol import join
from seqbeam.transforms.storage.schemes import storage_for


class Parts:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._storage = storage_for(folder)
        readable = [name for name, form in FORMATS.items() if form.holds_columns]
        manifest, self.schema = open_finished(self._storage, folder, readable)
        settings = manifest.run.settings
        self._format = settings.format
        self._files = sorted(manifest.files, key=lambda file: file.path)
        self.rows = tuple(file.rows for file in self._files)
        provenance = ("_file", "_offset") if settings.provenance else ()
        self.columns = columns_with_provenance(self.schema, provenance)
        accepted_bytes = sum(shard.accepted_bytes for shard in manifest.inputs)
        self.row_bytes = 1 + (accepted_bytes + manifest.growth_bytes) // max(1, sum(self.rows))

    def read(
        self, index: int, rows: range, columns: Sequence[Column], batch_rows: int
    ) -> Iterator[pa.RecordBatch]:
        part = self._files[index]
        path = join(self._folder, part.path)
        entry = self._storage.stat(path)
        if entry is None or entry.size != part.bytes:
            problem = "is missing" if entry is None else "has another size"
            raise part_fault(self._folder, part, problem)
        try:
            yield from FORMATS[self._format].read(self._storage, entry, columns, rows, batch_rows)
        except (KeyError, OSError, ValueError) as error:  # To Arrow, a bad page is an OSError.
            problem = f"cannot be read ({str(error).strip()})"
            raise part_fault(self._folder, part, problem) from error
