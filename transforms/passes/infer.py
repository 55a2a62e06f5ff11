"""The steps of an inference run. They and the launcher share nothing but a scratch folder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from seqbeam.transforms.dataset.manifest import Frozen
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.inference.census import Census
from seqbeam.transforms.inference.proposal import Proposal, propose
from seqbeam.transforms.inference.survey import InferenceOptions, survey_unit
from seqbeam.transforms.records import chain
from seqbeam.transforms.records.shards import Shard
from seqbeam.transforms.records.units import Unit, cut_units, splittable_shards
from seqbeam.transforms.runs.progress import ProgressLog
from seqbeam.transforms.storage.protocol import Storage, join
from seqbeam.transforms.storage.schemes import storage_for
from seqbeam.transforms.words import plural

_PLAN, _RESULT = "plan.json", "result.json"
_CENSUS_NAME = re.compile(r"/census-(\d+)-(\d+)-(\d+)\.json$")


class _Plan(Frozen):
    shards: list[Shard]
    unit_bytes: int
    splittable: list[str]

    def units(self) -> list[Unit]:
        return cut_units(self.shards, self.unit_bytes, set(self.splittable))


class _Result(Frozen):
    proposal: Proposal | None = None
    problem: str = ""


class _Attempt(NamedTuple):
    unit: int
    start: int
    end: int

    @property
    def name(self) -> str:
        """Attempts with one name have read the same bytes, so either may replace the other."""
        return f"census-{self.unit}-{self.start}-{self.end}.json"


@dataclass(frozen=True)
class InferenceJob:
    folder: str
    options: InferenceOptions = field(default_factory=InferenceOptions)
    storage_options: Mapping[str, Any] = field(default_factory=dict)
    progress_path: str | None = None

    def store_plan(self, shards: Sequence[Shard], unit_bytes: int) -> None:
        splittable: set[str] = set()
        if self.options.sample_records is None:
            splittable = splittable_shards(shards, unit_bytes, self._storage_of)
        plan = _Plan(shards=list(shards), unit_bytes=unit_bytes, splittable=sorted(splittable))
        plan.units()  # So that the launcher is the one to refuse too many.
        self._write(_PLAN, plan.model_dump_json().encode())

    def units(self) -> list[Unit]:
        return self._plan().units()

    def survey(self, unit: Unit) -> None:
        self._attempt(unit)

    def _attempt(self, unit: Unit) -> _Attempt:
        progress = ProgressLog(self.progress_path if unit.true_start is None else None)
        census, start, end = survey_unit(unit, self._storage_of, self.options, progress.report)
        progress.flush(unit.size)
        attempt = _Attempt(unit.number, start, end)
        self._write(attempt.name, census.to_bytes())
        return attempt

    def misjoined_units(self) -> list[Unit]:
        return chain.misjoined(self.units(), self._attempts())

    def conclude(self) -> None:
        """Merges the censuses that lie on the proved chain, and stores the result."""
        plan, merged = self._plan(), Census(self.options.vocabulary)
        for attempt in chain.prove(plan.units(), self._attempts(), self._attempt):
            merged.absorb(self._read(attempt.name))
        scope = f"all of {plural(len(plan.shards), 'shard')}"
        if sample := self.options.sample_records:
            scope = f"the first {sample:,} of each of {plural(len(plan.shards), 'shard')}"
        try:
            result = _Result(proposal=propose(merged, scope, self.options.ranges))
        except UsageError as error:  # Raised here, it would be retried, and then buried.
            result = _Result(problem=str(error))
        self._write(_RESULT, result.model_dump_json().encode())

    def proposal(self) -> Proposal:
        """The result of a run that has ended. Raises UsageError if the records have no schema."""
        if self._storage.stat(join(self.folder, _RESULT)) is None:
            raise UsageError(
                f"inference left no result in {self.folder}. Use a runner that runs the job at "
                "once, and an --output that both its workers and this machine can reach."
            )
        result = _Result.model_validate_json(self._read(_RESULT))
        if result.proposal is None:
            raise UsageError(result.problem)
        return result.proposal

    def clean_up(self) -> None:
        self._storage.delete([entry.path for entry in self._storage.list(self.folder)])
        self._storage.prune(self.folder)

    def _attempts(self) -> list[_Attempt]:
        names = (_CENSUS_NAME.search(entry.path) for entry in self._storage.list(self.folder))
        return sorted(_Attempt(*map(int, name.groups())) for name in names if name)

    def _plan(self) -> _Plan:
        return _Plan.model_validate_json(self._read(_PLAN))

    def _read(self, name: str) -> bytes:
        return self._storage.read(join(self.folder, name))

    def _write(self, name: str, data: bytes) -> None:
        self._storage.write(join(self.folder, name), data)

    @property
    def _storage(self) -> Storage:
        return self._storage_of(self.folder)

    def _storage_of(self, path: str) -> Storage:
        return storage_for(path, self.storage_options)
