"""Converts a schema between YAML, TFMD (.pbtxt, .pb) and a TFDS features.json, chosen by suffix."""

from seqbeam.pipelines.cli import flags as values, terminal
from seqbeam.pipelines.cli.command import command, run_process
from seqbeam.pipelines.cli.flags import Flags
from seqbeam.pipelines.runners.launch import Launcher
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.records.shards import locate
from seqbeam.transforms.storage.schema_files import read_schema, write_schema
from seqbeam.transforms.words import plural


@command
def main(arguments: list[str]) -> None:
    parser = Flags("convert_schema", __doc__)
    parser.add_argument(
        "--input", required=True, type=values.path, metavar="F", help=".yaml, .pbtxt, .pb or .json"
    )
    parser.add_argument(
        "--output", required=True, type=values.path, metavar="F", help=".yaml, .pbtxt or .pb"
    )
    flags, storage_arguments = parser.read(arguments)
    if locate(flags.input) == locate(flags.output):
        raise UsageError(f"--output would replace the input {flags.input}. Give it another name.")
    storage_of = Launcher(storage_arguments, parser.names).storage_of
    schema = read_schema(flags.input, storage_of(flags.input), terminal.warn)
    write_schema(schema, flags.output, storage_of(flags.output), terminal.warn)
    terminal.say(
        f"Wrote {flags.output}: {plural(len(schema.context), 'context feature')} and "
        f"{plural(len(schema.sequence), 'feature list')}."
    )


if __name__ == "__main__":
    run_process(main)
