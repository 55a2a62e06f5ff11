"""`seqbeam parse`, and `seqbeam.parse`."""

import argparse
import time
from collections.abc import Sequence
from typing import Annotated, Literal, Unpack

from seqbeam.pipelines.cli import summary, values
from seqbeam.pipelines.cli.command import Command
from seqbeam.pipelines.cli.flag_groups import (
    Amount,
    MaxDrift,
    OutputFolder,
    PathName,
    PublishingFlags,
    ReadingFlags,
    Shards,
    TableFlags,
    outputs_flag,
    schema_flag,
)
from seqbeam.pipelines.cli.flags import Flag, checked
from seqbeam.pipelines.cli.process import run_process
from seqbeam.pipelines.cli.summary import Summary
from seqbeam.pipelines.runners.daily import check_drift_budget, given_drift_checks, given_partition
from seqbeam.pipelines.runners.inputs import given_schema, given_shards, inferred_yaml
from seqbeam.pipelines.runners.launch import BeamOptions, Launcher
from seqbeam.pipelines.runners.publishing import Publication
from seqbeam.pipelines.runners.running import Passes, decoder_for
from seqbeam.schemas.model import Schema
from seqbeam.schemas.yaml_format import from_yaml, to_yaml
from seqbeam.transforms.dataset.manifest import Settings
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.formats.table import FORMATS, check_options
from seqbeam.transforms.inference.survey import InferenceOptions
from seqbeam.transforms.passes.parse import ParsePass
from seqbeam.transforms.passes.preflight import check_first_records
from seqbeam.transforms.records.shards import Matches, locate
from seqbeam.transforms.runs import registering
from seqbeam.transforms.runs.checks import Budgets
from seqbeam.transforms.runs.identity import identify
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.storage.protocol import is_remote


class ParseFlags(ReadingFlags, PublishingFlags, TableFlags, total=False):
    format: Annotated[
        Literal["parquet", "safetensors", "tfrecord"],
        Flag("The file format of the parts.", choices=tuple(FORMATS), default="parquet"),
    ]
    layout: Annotated[
        Literal["records", "steps"],
        Flag(
            "Write a Parquet row for each record, or one for each step.",
            choices=("records", "steps"),
            default="records",
        ),
    ]
    compression: Annotated[
        Literal["none", "gzip"],
        Flag(
            "How parts of --format tfrecord are packed.", choices=("none", "gzip"), default="none"
        ),
    ]
    parquet_encodings: Annotated[
        Literal["auto", "classic", "smallest"],
        Flag(
            "Which encodings Parquet may use: those that Spark reads, only those that old readers "
            "know, or all.",
            choices=("auto", "classic", "smallest"),
            default="auto",
        ),
    ]
    provenance: Annotated[bool, Flag("Add the columns _file and _offset to each row.")]
    statistics: Annotated[bool, Flag("Also publish the statistics of each column, and a report.")]
    baseline: Annotated[
        PathName | Sequence[PathName] | None,
        outputs_flag("Implies --statistics. The outputs to compare with before publishing"),
    ]
    max_drift: MaxDrift
    max_damaged_bytes: Annotated[
        Amount,
        Flag(
            "Publish only if at most this many bytes, or this share of them, are unreadable.",
            values.budget,
            "N|P%",
            default=0,
        ),
    ]
    min_records: Annotated[
        Amount,
        Flag("Publish only if at least this many records are accepted.", values.count, default=0),
    ]


def parse(
    input: Shards,
    output: OutputFolder,
    schema: Annotated[Schema | PathName | None, schema_flag("one is inferred first")] = None,
    *,
    beam_options: BeamOptions = (),
    **flags: Unpack[ParseFlags],
) -> Summary:
    """Parses sharded TFRecords into validated Parquet, safetensors or TFRecords.

    Each flag of the command is a keyword. Raises UsageError or SchemaError before any work,
    DataError over a budget, and RunError for a failure that a rerun resumes from.
    """
    started = time.monotonic()
    given = checked(parse, {"input": input, "output": output, "schema": schema, **flags})
    settings = _settings(given)
    launcher = Launcher(beam_options, vars(given))
    decoder = decoder_for(given.decoder, launcher)
    launcher.prepare(given.output, given.input)
    declared = _schema(given, launcher)
    passes = Passes(_matches(given, launcher), launcher, given.unit_bytes)
    job = Job(
        locate(given.output),
        identify(passes.matches.shards, to_yaml(declared) if declared else None, settings),
        ParsePass(),
        checks=(
            Budgets(given.max_rejected, given.max_damaged_bytes, given.min_records),
            *given_drift_checks(given, launcher),
        ),
        partition=given_partition(given),
        decoder=decoder,
        storage_options=launcher.storage_options,
        overwrite=given.overwrite or given.force,
    )

    def prepare_schema(job: Job) -> str:
        if declared is None:
            options = InferenceOptions(max_record_bytes=settings.max_record_bytes)
            text = inferred_yaml(job, passes, options)
        else:
            text = to_yaml(declared)
            if not given.max_rejected.allows_all:
                check_first_records(job, declared, passes.matches.shards)
        applied = declared or from_yaml(text)
        # Raises if the format cannot hold these columns.
        part_format = FORMATS[settings.format].for_schema(applied, settings)
        registering.check_format(job, part_format)
        check_drift_budget(job, [column.name for column in applied.columns])
        return text

    return Publication(passes, prepare_schema, given.output, given.force, started).run(job)


def _settings(given: argparse.Namespace) -> Settings:
    chosen = {name: getattr(given, name) for name in Settings.model_fields if name in given}
    check_options(given.format, Settings(**chosen).model_dump(exclude_defaults=True))
    chosen["provenance"] = given.provenance or given.layout == "steps"
    chosen["statistics"] = given.statistics or bool(given.baseline)
    return Settings(**chosen)


def _schema(given: argparse.Namespace, launcher: Launcher) -> Schema | None:
    if launcher.is_dry_run and (given.schema is None or is_remote(str(given.schema))):
        return None
    if given.schema is None and not launcher.waits:
        raise UsageError(
            "a schema can be inferred only by a launcher that waits for its job. Run "
            "`infer_schema` first, and give its output as --schema."
        )
    return given_schema(given, launcher)


def _matches(given: argparse.Namespace, launcher: Launcher) -> Matches:
    if launcher.is_dry_run:  # The graph is the same for any input, so none is listed.
        return Matches([], {})
    return given_shards(given, launcher, given.output)


main = Command(parse, summary.show, summary.as_json)

if __name__ == "__main__":
    run_process(main)
