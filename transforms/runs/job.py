"""What every step of a run knows. It is all that the graph carries, whatever the input's size."""

import functools
import hashlib
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqbeam.schemas.model import Schema
from seqbeam.schemas.yaml_format import from_yaml
from seqbeam.transforms.dataset.manifest import WORK, Run, Settings
from seqbeam.transforms.records.shards import Shard
from seqbeam.transforms.runs.budgets import Budgets
from seqbeam.transforms.storage.protocol import Storage, join
from seqbeam.transforms.storage.schemes import storage_for

IDENTITY_DIGITS = 16
INFERRED = "inferred"  # In place of a schema's digest.
PLAN = "plan.json"
WORK_SCHEMA = "schema.yaml"


@dataclass(frozen=True)
class Job:
    output: str
    run: Run
    budgets: Budgets = field(default_factory=Budgets)
    storage_options: Mapping[str, Any] = field(default_factory=dict)
    progress_path: str | None = None
    launch: str = field(default_factory=lambda: uuid.uuid4().hex)  # Differs at each rerun.

    @property
    def settings(self) -> Settings:
        return self.run.settings

    @property
    def storage(self) -> Storage:
        return self.storage_of(self.output)

    def storage_of(self, path: str) -> Storage:
        return storage_for(path, self.storage_options)

    def path(self, *names: str) -> str:
        return join(self.output, *names)

    def work_name(self, *names: str) -> str:
        """A path in this run's own work folder, relative to the output."""
        return join(WORK, self.run.identity, *names)

    def work_path(self, *names: str) -> str:
        return self.path(self.work_name(*names))

    def sizes_under(self, name: str) -> dict[str, int]:
        """The files in a folder of the output, by their path relative to the output."""
        skip = len(self.path(""))
        return {entry.path[skip:]: entry.size for entry in self.storage.list(self.path(name))}

    def read_schema(self) -> Schema:
        return _parsed_schema(self.storage.read(self.work_path(WORK_SCHEMA)))


@functools.lru_cache(maxsize=8)
def _parsed_schema(stored: bytes) -> Schema:
    return from_yaml(stored.decode())


def identify(shards: Sequence[Shard], schema_yaml: str | None, settings: Settings) -> Run:
    """The identity of a run. `schema_yaml` is None where the schema is to be inferred."""
    # Only provenance puts the paths, as they were spelt, into the data.
    spelt = settings.provenance
    inputs = _digest(repr((s.location, s.size, s.version, spelt and s.path)) for s in shards)
    schema = INFERRED if schema_yaml is None else _digest([schema_yaml])
    # Without defaults, so that a flag added later leaves earlier identities as they are.
    identity = _digest([inputs, schema, settings.model_dump_json(exclude_defaults=True)])
    return Run(identity=identity, inputs_digest=inputs, schema_digest=schema, settings=settings)


def _digest(lines: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(line.encode() + b"\n")
    return digest.hexdigest()[:IDENTITY_DIGITS]
