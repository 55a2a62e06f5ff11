"""Compares outputs with a baseline, by the statistics that they keep."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from seqbeam.transforms.dataset.manifest import read_manifest
from seqbeam.transforms.errors import DataError, UsageError
from seqbeam.transforms.records.shards import StorageOf
from seqbeam.transforms.statistics import figures, profile
from seqbeam.transforms.statistics.coarse import coarse_profile
from seqbeam.transforms.statistics.drift import Drift, DriftBudget, drifts
from seqbeam.transforms.statistics.profile import Profile, merged_profile
from seqbeam.transforms.storage.protocol import Storage, in_threads, join

FIGURES = "_statistics.json"
PROFILE = "_profile.json"


@dataclass(frozen=True)
class Side:
    """Outputs that are taken as one."""

    folders: Sequence[str]
    profile: Profile
    coarse: Sequence[str] = ()  # The folders that have only their figures.


@dataclass(frozen=True)
class Contrast:
    new: Side
    baseline: Side
    budget: DriftBudget
    drift: Mapping[str, Drift]  # Worst first.

    @property
    def record_ratio(self) -> float | None:
        """Of the records in an average output, so that a day can be held against a week."""
        new, old = (side.profile.records / len(side.folders) for side in (self.new, self.baseline))
        return new / old if old else None

    @property
    def new_unknown_features(self) -> list[str]:
        return sorted(self.new.profile.unknown_features - self.baseline.profile.unknown_features)

    @property
    def refusals(self) -> list[str]:
        return self.budget.refusals(self.drift)


def contrast(new: Side, baseline: Side, budget: DriftBudget) -> Contrast:
    return Contrast(new, baseline, budget, drifts(new.profile, baseline.profile))


def read_side(folders: Sequence[str], storage_of: StorageOf) -> Side:
    """Of finished outputs. It reads one small file of each, and none of their parts."""
    found = in_threads(lambda folder: _read(storage_of(folder), folder), folders)
    profiles = {folder: one for folder, (one, _) in zip(folders, found, strict=True)}
    coarse = [folder for folder, (_, is_coarse) in zip(folders, found, strict=True) if is_coarse]
    return Side(folders, merged_profile(profiles), coarse)


def _read(storage: Storage, folder: str) -> tuple[Profile, bool]:
    if storage.stat(path := join(folder, PROFILE)) is None:
        path = join(folder, FIGURES)
        if storage.stat(path) is None:
            raise UsageError(
                f"{folder} has no statistics to compare. Write it again with --statistics "
                "--overwrite, or leave it out."
            )
    is_coarse = path.endswith(FIGURES)
    newest = figures.FORMAT_VERSION if is_coarse else profile.FORMAT_VERSION
    manifest = read_manifest(storage, folder) if is_coarse else None
    try:
        fields = json.loads(storage.read(path))
        if fields["format_version"] <= newest:
            if is_coarse:
                return coarse_profile(fields, manifest.unknown_features if manifest else ()), True
            return Profile.from_fields(fields), False
    except (AttributeError, LookupError, TypeError, ValueError):
        raise DataError(
            f"{path} is damaged. Restore it, or run the command that wrote it with --force."
        ) from None
    raise UsageError(
        f"{path} has format version {fields['format_version']}, and this seqbeam reads up to "
        f"{newest}. Upgrade seqbeam."
    )
