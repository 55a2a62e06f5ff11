"""Writes a Parquet output, or other Parquet that fits a schema, back to TFRecords in row order."""

import argparse
import time
from collections.abc import Sequence
from decimal import Decimal

from seqbeam.pipelines.cli import flags as values, terminal
from seqbeam.pipelines.cli.command import command, run_process
from seqbeam.pipelines.cli.flags import Flags
from seqbeam.pipelines.runners.launch import Launcher
from seqbeam.schemas.model import Schema
from seqbeam.schemas.yaml_format import to_yaml
from seqbeam.transforms.dataset.finished import open_finished, part_fault
from seqbeam.transforms.dataset.manifest import DATA, MANIFEST, SCHEMA, WORK, Manifest, Settings
from seqbeam.transforms.errors import DataError, UsageError
from seqbeam.transforms.records.shards import (
    Matches,
    Shard,
    even_sample,
    locate,
    match_shards,
    merged,
)
from seqbeam.transforms.runs.budgets import Budget, Budgets
from seqbeam.transforms.runs.job import Job, identify
from seqbeam.transforms.storage.protocol import in_threads, join
from seqbeam.transforms.storage.schema_files import read_schema

_SAMPLED_FILES = 32


def _flags() -> Flags:
    flags = Flags("encode", __doc__, takes_beam_options=True)
    add = flags.add_argument
    add(
        "--input",
        required=True,
        action="extend",
        nargs="+",
        type=values.path,
        metavar="P",
        help="an output of parse; or a file, folder or glob of other Parquet; may be repeated",
    )
    flags.add_publishing()
    add("--schema", type=values.path, metavar="F", help=f"(default: the input's {SCHEMA})")
    add("--compression", type=str.lower, choices=("none", "gzip"), default="none")
    add(
        "--max_rejected",
        type=values.count_or_percent,
        default=(Decimal(0), False),
        metavar="N|P%",
        help="the most rejected rows that still publish (0)",
    )
    return flags


@command
def main(arguments: list[str]) -> None:
    started, parser = time.monotonic(), _flags()
    flags, beam_arguments = parser.read(arguments)
    launcher = Launcher(beam_arguments, parser.names)
    launcher.prepare(flags.output, flags.input)
    # A dry run's graph is the same for any input, so none is opened.
    matches, schema = (Matches([], {}), None) if launcher.is_dry_run else _input(flags, launcher)
    settings = Settings(command="encode", format="tfrecord", compression=flags.compression)
    job = Job(
        locate(flags.output),
        identify(matches.shards, to_yaml(schema) if schema else None, settings),
        Budgets(max_rejected=Budget(*flags.max_rejected)),
        launcher.storage_options,
    )
    # Only now, so that a mistake in the flags or the schema is told at once.
    from seqbeam.pipelines.runners.publishing import Publication
    from seqbeam.transforms.passes.encode import encode_unit

    def prepare_schema() -> str:
        assert schema is not None
        _check_columns(matches.shards, schema, job)
        return to_yaml(schema)

    Publication(job, matches, encode_unit, prepare_schema, launcher, flags, started).run()


def _input(flags: argparse.Namespace, launcher: Launcher) -> tuple[Matches, Schema]:
    given = None
    if flags.schema:
        given = read_schema(flags.schema, launcher.storage_of(flags.schema), terminal.warn)
    sources = {path: _source(path, flags.output, launcher) for path in flags.input}
    schema = given or sources[flags.input[0]][1]
    for path, (_, own) in () if given else sources.items():
        if own is None:
            raise UsageError(
                f"{path} has no {MANIFEST}, so it has no schema of its own. Name the --output "
                "folder of `parse`, or describe other Parquet with --schema."
            )
        if own != schema:
            raise UsageError(
                f"{path} has another schema than {flags.input[0]}. Choose one with --schema, or "
                "encode each by itself."
            )
    assert schema is not None
    return merged([matches for matches, _ in sources.values()]), schema


def _source(path: str, output: str, launcher: Launcher) -> tuple[Matches, Schema | None]:
    storage = launcher.storage_of(path)
    if not (storage.stat(join(path, MANIFEST)) or any(storage.list(join(path, WORK)))):
        return match_shards([path], launcher.storage_of, output), None
    finished = open_finished(storage, path, ["parquet"])
    found = match_shards([join(path, DATA)], launcher.storage_of, output)
    return _listed(found, path, finished.manifest), finished.schema


def _listed(found: Matches, folder: str, manifest: Manifest) -> Matches:
    """The parts that the manifest lists, all of them and no others."""
    unclaimed, shards = {shard.path: shard for shard in found.shards}, []
    for part in manifest.files:
        shard = unclaimed.pop(join(folder, part.path), None)
        if shard is None or shard.size != part.bytes:
            raise part_fault(folder, part, "is missing" if shard is None else "has another size")
        shards.append(shard)
    return Matches(shards, found.skipped | dict.fromkeys(unclaimed, "not in the manifest"))


def _check_columns(shards: Sequence[Shard], schema: Schema, job: Job) -> None:
    """On a sample; the workers check every file."""
    from seqbeam.transforms.passes.encode import open_fitting

    def check(shard: Shard) -> None:
        with open_fitting(shard, schema, job.storage_of):
            pass

    try:
        in_threads(check, even_sample(shards, _SAMPLED_FILES))
    except DataError as error:
        raise UsageError(str(error)) from None


if __name__ == "__main__":
    run_process(main)
