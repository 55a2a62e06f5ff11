"""Reads a command line into the keywords of the command's Python function."""

import argparse
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from seqbeam.pipelines.cli.flags import Flag, flags_of
from seqbeam.schemas.errors import nearest
from seqbeam.transforms.errors import UsageError

#: These change only what is printed, so Python calls have none.
VERBOSE = {"verbose": Flag("Show the logs of TensorFlow and Beam.")}
JSON = {"json": Flag("Print the result as one JSON object.")}


def purpose(function: Callable[..., Any]) -> str:
    return " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())


def help_text(flag: Flag) -> str:
    default = "" if flag.default is None else f" The default is {flag.default}."
    return flag.help + default + " It may be repeated." * flag.is_repeated


class CommandLine(argparse.ArgumentParser):
    def __init__(self, function: Callable[..., Any], has_json: bool = False) -> None:
        super().__init__(
            prog=f"seqbeam {function.__name__}",
            description=purpose(function),
            epilog="Any other flag is taken for a Beam pipeline option.",
            allow_abbrev=False,
        )
        self.flags = flags_of(function) | (JSON if has_json else {}) | VERBOSE
        self._arguments: Sequence[str] = ()
        for name, flag in self.flags.items():
            settings: dict[str, Any] = {"action": "store_true"}
            if not flag.is_switch:
                settings = {"metavar": "|".join(flag.choices) or flag.metavar}
                settings |= {"action": "extend", "nargs": "+"} if flag.is_repeated else {}
            text = help_text(flag).replace("%", "%%")
            required = flag.is_required or flag.is_required_by_command
            self.add_argument(f"--{name}", required=required, help=text, **settings)

    def keywords(self, arguments: Sequence[str]) -> dict[str, Any]:
        """Values are still text. What is no flag of this command is in `beam_options`."""
        self._arguments = arguments
        known, others = self.parse_known_args(arguments)
        del known.verbose
        return vars(known) | {"beam_options": others}

    def error(self, message: str) -> NoReturn:
        given = [word.partition("=")[0] for word in self._arguments if word.startswith("--")]
        for flag in given:  # A required flag that seems absent is often only misspelt.
            meant = nearest(flag, [f"--{name}" for name in self.flags])
            if "required" in message and meant and meant in message and flag != meant:
                raise UsageError(f"unknown flag {flag}. Did you mean {meant}?")
        raise UsageError(f"{message}. See `{self.prog} --help`.")
