"""Reads all records, and writes the narrowest schema that accepts them."""

import argparse
import dataclasses
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from seqbeam.pipelines.cli import flags as values, terminal
from seqbeam.pipelines.cli.command import RunError, command, run_process
from seqbeam.pipelines.cli.flags import Flags
from seqbeam.pipelines.runners.imports import import_quickly
from seqbeam.pipelines.runners.launch import Launcher
from seqbeam.schemas.formats import schema_to_bytes
from seqbeam.schemas.model import Feature, Schema
from seqbeam.schemas.yaml_format import from_yaml
from seqbeam.transforms.dataset.manifest import WORK
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.inference.survey import InferenceOptions
from seqbeam.transforms.inference.usage import MAX_VOCABULARY
from seqbeam.transforms.passes.infer import InferenceJob
from seqbeam.transforms.records.shards import Shard, check_readable, locate, match_shards
from seqbeam.transforms.records.units import default_unit_bytes
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.runs.progress import ProgressLog
from seqbeam.transforms.storage.protocol import join
from seqbeam.transforms.storage.schema_files import write_schema
from seqbeam.transforms.words import plural

_NOTES_SHOWN = 10


def _flags() -> Flags:
    flags = Flags("infer_schema", __doc__, takes_beam_options=True)
    flags.add_reading()
    add = flags.add_argument
    add("--output", required=True, type=values.path, metavar="F", help=".yaml, .pbtxt or .pb")
    add("--ranges", action="store_true", help="add min and max to numbers")
    for name, text in (
        ("vocabulary", "list the values of strings and integers that have at most N"),
        ("sample_records", "read only the first N records of each shard"),
        ("unit_bytes", "input bytes in a unit of work (default: from the input and the workers)"),
    ):
        add(f"--{name}", type=values.positive, metavar="N", help=text)
    flags.set_defaults(vocabulary=0)
    return flags


@command
def main(arguments: list[str]) -> None:
    parser = _flags()
    flags, beam_arguments = parser.read(arguments)
    options = _options(flags)
    launcher = Launcher(beam_arguments, parser.names)
    if not launcher.waits and not launcher.is_dry_run:
        raise UsageError(
            "infer_schema writes its file when the job has ended, so it has to wait. Leave out "
            "--no_wait_until_finish and --template_location."
        )
    launcher.prepare(flags.output, flags.input)
    folder, _, name = locate(flags.output).rpartition("/")
    # Hidden, so that no --input takes it for shards.
    scratch = join(folder, f".{name}.{uuid.uuid4().hex}")
    job = InferenceJob(scratch, options, launcher.storage_options)
    if launcher.is_dry_run:
        _launch(job, launcher)
        terminal.say("The graph was translated, and nothing was run.")
        return
    allows_gaps = flags.allow_missing_shards or flags.limit_shards is not None
    shards = match_shards(flags.input, launcher.storage_of, None, allows_gaps).shards
    _check_output(flags.output, shards)
    shards = shards[: flags.limit_shards]
    check_readable(shards, launcher.storage_of)
    _write(_run(job, shards, launcher, flags.unit_bytes), flags.output, launcher)


def infer(job: Job, shards: Sequence[Shard], launcher: Launcher) -> str:
    """The YAML for a `parse` job that was given no schema."""
    options = InferenceOptions(max_record_bytes=job.settings.max_record_bytes)
    inference = InferenceJob(job.work_path("inference"), options, job.storage_options)
    inference.clean_up()  # After a run that was killed.
    try:
        return _run(inference, shards, launcher)
    finally:
        job.storage.prune(job.path(WORK))


def _options(flags: argparse.Namespace) -> InferenceOptions:
    if flags.vocabulary > MAX_VOCABULARY:
        raise UsageError(f"--vocabulary can be at most {MAX_VOCABULARY:,}.")
    # A suffix that cannot be written is refused now, rather than after reading everything.
    schema_to_bytes(Schema(context={"any": Feature(type="int64")}), flags.output)
    return InferenceOptions(**{name: getattr(flags, name) for name in InferenceOptions._fields})


def _check_output(output: str, shards: Sequence[Shard]) -> None:
    if os.path.isdir(output) or output.endswith("/"):
        raise UsageError(f"--output {output} is a folder. Name a file, such as schema.yaml.")
    if os.path.realpath(output) in {os.path.realpath(shard.path) for shard in shards}:
        raise UsageError(f"--output {output} is one of the inputs. Name another file.")


def _run(
    job: InferenceJob, shards: Sequence[Shard], launcher: Launcher, unit_bytes: int | None = None
) -> str:
    total = sum(shard.size for shard in shards)
    try:
        job.store_plan(shards, unit_bytes or default_unit_bytes(total, launcher.worker_cores))
    except OSError as error:
        raise UsageError(f"cannot start inference: {error}. Check --output.") from None
    try:
        if launcher.kind == "local":
            with (
                tempfile.NamedTemporaryFile(prefix="seqbeam-progress-") as file,
                terminal.progress("inferring", total) as show,
            ):
                log, job = ProgressLog(file.name), dataclasses.replace(job, progress_path=file.name)
                _launch(job, launcher, lambda: show(min(total, log.total())))
        else:
            with terminal.progress("inferring", None) as show:
                _launch(job, launcher, lambda: show(0))
        proposal = job.proposal()
    finally:
        job.clean_up()
    for note in proposal.notes[:_NOTES_SHOWN]:
        terminal.warn(note)
    if unshown := proposal.notes[_NOTES_SHOWN:]:
        terminal.warn(f"{plural(len(unshown), 'more note')} at the top of the YAML.")
    return proposal.yaml


def _launch(
    job: InferenceJob, launcher: Launcher, on_poll: Callable[[], None] = lambda: None
) -> None:
    graph = import_quickly("seqbeam.transforms.ptransforms.infer_schema").InferSchema(job)
    try:
        launcher.run(graph, on_poll)
    except RuntimeError as error:  # Beam wraps a worker's error in text.
        if found := re.findall(r"OSError: (.*?)(?: \[while running .*)?$", str(error), re.M):
            raise RunError(found[-1]) from error
        raise


def _write(yaml: str, path: str, launcher: Launcher) -> None:
    schema, storage = from_yaml(yaml), launcher.storage_of(path)
    if PurePosixPath(path).suffix.lower() in (".yaml", ".yml", ""):  # As it is, for its comments.
        storage.write(path, yaml.encode())
    else:
        write_schema(schema, path, storage, terminal.warn)
    context = plural(len(schema.context), "context feature")
    terminal.say(f"Wrote {path}: {context}, {plural(len(schema.sequence), 'feature list')}.")


if __name__ == "__main__":
    run_process(main)
