"""Parses sharded TFRecords into validated Parquet, safetensors or TFRecords."""

import argparse
import time
from collections.abc import Sequence
from decimal import Decimal

from seqbeam.pipelines.cli import flags as values, terminal
from seqbeam.pipelines.cli.command import command, run_process
from seqbeam.pipelines.cli.flags import Flags
from seqbeam.pipelines.runners.launch import Launcher
from seqbeam.schemas.model import Schema
from seqbeam.schemas.yaml_format import from_yaml, to_yaml
from seqbeam.transforms.dataset.chained import check_outputs_among
from seqbeam.transforms.dataset.manifest import Settings
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.records.shards import Matches, Shard, locate, match_shards
from seqbeam.transforms.runs.budgets import Budget, Budgets
from seqbeam.transforms.runs.job import Job, identify
from seqbeam.transforms.storage.protocol import is_remote
from seqbeam.transforms.storage.schema_files import read_schema


def _flags() -> Flags:
    flags = Flags("parse", __doc__, takes_beam_options=True)
    flags.add_reading()
    flags.add_publishing()
    add, usual = flags.add_argument, Settings()
    add("--schema", type=values.path, metavar="F", help="YAML, TFMD or TFDS (default: inferred)")
    for name, choices, text in (
        ("format", ("parquet", "safetensors", "tfrecord"), "of the parts"),
        ("layout", ("records", "steps"), "what a row is"),
        ("compression", ("none", "gzip"), "of --format tfrecord"),
        ("parquet_encodings", ("auto", "classic"), "classic suits older readers"),
    ):
        default = getattr(usual, name)
        add(
            f"--{name}",
            type=str.lower,
            choices=choices,
            default=default,
            help=f"{text} ({default})",
        )
    for name, text in (("rejected", "rejected records"), ("damaged_bytes", "unreadable bytes")):
        add(
            f"--max_{name}",
            type=values.count_or_percent,
            default=(Decimal(0), False),
            metavar="N|P%",
            help=f"the most {text} that still publish (0)",
        )
    add(
        "--min_records",
        type=values.count,
        default=0,
        metavar="N",
        help="the fewest accepted records that still publish (0)",
    )
    add("--provenance", action="store_true", help="add the columns _file and _offset")
    add("--statistics", action="store_true", help="add _statistics.json and _report.html")
    return flags


@command
def main(arguments: list[str]) -> None:
    started, parser = time.monotonic(), _flags()
    flags, beam_arguments = parser.read(arguments)
    settings = _settings(flags)
    launcher = Launcher(beam_arguments, parser.names)
    launcher.prepare(flags.output, flags.input)
    schema = _schema(flags.schema, launcher)
    matches = _matches(flags, launcher)
    job = Job(
        locate(flags.output),
        identify(matches.shards, to_yaml(schema) if schema else None, settings),
        Budgets(Budget(*flags.max_rejected), Budget(*flags.max_damaged_bytes), flags.min_records),
        launcher.storage_options,
    )
    # Only now, so that a mistake in the flags or the schema is told at once.
    from seqbeam.pipelines.runners.publishing import Publication
    from seqbeam.transforms.passes.parse import parse_unit

    Publication(
        job,
        matches,
        parse_unit,
        lambda: _prepare_schema(job, schema, matches.shards, launcher),
        launcher,
        flags,
        started,
    ).run()


def _settings(flags: argparse.Namespace) -> Settings:
    for is_wrong, problem in (
        (
            flags.layout == "steps" and flags.format != "parquet",
            "--layout steps needs --format parquet",
        ),
        (
            flags.compression != "none" and flags.format != "tfrecord",
            "--compression needs --format tfrecord; Parquet is always zstd",
        ),
        (
            flags.provenance and flags.format == "tfrecord",
            "--format tfrecord copies records byte for byte, so it has no room for --provenance",
        ),
    ):
        if is_wrong:
            raise UsageError(f"{problem}.")
    chosen = {name: getattr(flags, name) for name in Settings.model_fields if name != "command"}
    return Settings(**chosen | {"provenance": flags.provenance or flags.layout == "steps"})


def _schema(path: str | None, launcher: Launcher) -> Schema | None:
    if launcher.is_dry_run and (path is None or is_remote(path)):
        return None
    if path is None and not launcher.waits:
        raise UsageError(
            "a schema can be inferred only by a launcher that waits for its job. Run "
            "`infer_schema` first, and give its output as --schema."
        )
    return read_schema(path, launcher.storage_of(path), terminal.warn) if path else None


def _matches(flags: argparse.Namespace, launcher: Launcher) -> Matches:
    if launcher.is_dry_run:  # The graph is the same for any input, so none is listed.
        return Matches([], {})
    allows_gaps = flags.allow_missing_shards or flags.limit_shards is not None
    matches = match_shards(flags.input, launcher.storage_of, flags.output, allows_gaps)
    for warning in check_outputs_among(matches, launcher.storage_of, allows_gaps):
        terminal.warn(warning)
    if flags.limit_shards is None:
        return matches
    left_out = {
        shard.path: "beyond --limit_shards" for shard in matches.shards[flags.limit_shards :]
    }
    return Matches(matches.shards[: flags.limit_shards], matches.skipped | left_out)


def _prepare_schema(
    job: Job, schema: Schema | None, shards: Sequence[Shard], launcher: Launcher
) -> str:
    from seqbeam.transforms.formats.table import FORMATS
    from seqbeam.transforms.passes.preflight import check_first_records

    if schema is None:
        from seqbeam.pipelines.infer_schema import infer

        text = infer(job, shards, launcher)
        schema = from_yaml(text)
    else:
        text = to_yaml(schema)
        check_first_records(job, schema, shards)
    FORMATS[job.settings.format].for_schema(
        schema, job.settings
    )  # Raises if the format cannot hold these columns.
    return text


if __name__ == "__main__":
    run_process(main)
