"""`seqbeam NAME ...` is `python -m pipelines.NAME ...`."""

import sys
from importlib import import_module, metadata

from seqbeam.pipelines.cli import terminal
from seqbeam.pipelines.cli.command import WRONG_USE, run_process
from seqbeam.schemas.errors import suggestion

_COMMANDS = {
    "parse": "TFRecords to validated Parquet, safetensors or TFRecords",
    "peek": "print records as JSON lines",
    "infer_schema": "write a schema that accepts all records",
    "convert_schema": "convert between YAML, TFMD and TFDS schemas",
    "verify": "check a finished output against its manifest",
    "encode": "Parquet back to TFRecords",
}


def main() -> int:
    name, *arguments = sys.argv[1:] or [""]
    if (module := name.replace("-", "_")) in _COMMANDS:
        run_process(import_module(f"seqbeam.pipelines.{module}").main, arguments)
    if name == "--version":
        terminal.say(f"seqbeam {metadata.version('seqbeam')}")
        return 0
    if name in ("", "-h", "--help"):
        listing = [f"  {command:<16}{text}" for command, text in _COMMANDS.items()]
        terminal.say("usage: seqbeam COMMAND [--help]", "", *listing, to_stderr=not name)
        return 0 if name else WRONG_USE
    terminal.error(f"unknown command {name!r}. {suggestion(name, _COMMANDS)}")
    return WRONG_USE


if __name__ == "__main__":
    sys.exit(main())
