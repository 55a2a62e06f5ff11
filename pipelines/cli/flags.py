"""Command-line flags: the parser, the types of values, and the groups that commands share."""

import argparse
import os
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NoReturn

from seqbeam.schemas.errors import nearest
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.records.framing import DEFAULT_MAX_RECORD_BYTES

_AMOUNT = re.compile(r"(\d[\d_]*\.?\d*|\.\d+)(e\d{1,2})? ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


class Flags(argparse.ArgumentParser):
    def __init__(
        self, name: str, description: str | None, takes_beam_options: bool = False
    ) -> None:
        super().__init__(
            prog=f"seqbeam {name}",
            description=description,
            epilog="Any Beam pipeline option passes through." if takes_beam_options else None,
            allow_abbrev=False,
        )
        self.add_argument("--verbose", action="store_true", help="show the libraries' logs")
        self._arguments: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [name for name in self._option_string_actions if name.startswith("--")]

    def read(self, arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
        """This command's flags, and the arguments that are left for Beam."""
        self._arguments = arguments
        return self.parse_known_args(arguments)

    def error(self, message: str) -> NoReturn:
        given = [word.partition("=")[0] for word in self._arguments if word.startswith("--")]
        for flag in given:  # A required flag that seems absent is often only misspelt.
            meant = nearest(flag, self.names)
            if "required" in message and meant and meant in message and flag != meant:
                raise UsageError(f"unknown flag {flag}. Did you mean {meant}?")
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def add_input(self) -> None:
        self.add_argument(
            "--input",
            required=True,
            action="extend",
            nargs="+",
            type=path,
            metavar="P",
            help="a file, a folder, a glob or name@N; may be repeated",
        )

    def add_reading(self) -> None:
        """The flags of a job that reads all its input."""
        self.add_input()
        self.add_argument(
            "--max_record_bytes",
            type=_record_size,
            default=DEFAULT_MAX_RECORD_BYTES,
            metavar="N",
            help="larger records are not read (256MiB)",
        )
        self.add_argument(
            "--limit_shards", type=positive, metavar="N", help="a trial on the first N shards"
        )
        self.add_argument(
            "--allow_missing_shards", action="store_true", help="allow gaps in a numbered series"
        )

    def add_publishing(self) -> None:
        """The flags of a command that writes an output folder."""
        self.add_argument("--output", required=True, type=path, metavar="DIR")
        self.add_argument(
            "--overwrite", action="store_true", help="replace a different earlier output"
        )
        self.add_argument(
            "--unit_bytes",
            type=positive,
            metavar="N",
            help="input bytes in a unit of work (default: from the input and the workers)",
        )
        self.add_argument("--json", action="store_true", help="print the summary as JSON")


def path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    if os.path.lexists(text):
        return text
    if scheme := re.match(r"(\w{2,}):/(?!/)", text):
        raise argparse.ArgumentTypeError(f"{text!r} lacks a slash: write {scheme[1]}://")
    return os.path.expanduser(text)  # A shell leaves the ~ of --output=~/out as it is.


def count(text: str) -> int:
    """A whole number, as in 1000, 1e6, 64MB or 64MiB."""
    if match := _AMOUNT.fullmatch(text.strip()):
        digits, exponent, prefix, binary = match.groups(default="")
        scale = (1024 if binary else 1000) ** " kmgt".index(prefix.lower() or " ")
        amount = Decimal(digits.replace("_", "") + exponent) * scale
        if amount == int(amount):
            return int(amount)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number such as 1000 or 64MiB")


def positive(text: str) -> int:
    if (number := count(text)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return number


def _record_size(text: str) -> int:
    if (number := positive(text)) > 1 << 30:
        raise argparse.ArgumentTypeError("it can be at most 1GiB")
    return number


def count_or_percent(text: str) -> tuple[Decimal, bool]:
    percent = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", text.strip())
    try:
        if percent and Decimal(percent[1]) <= 100:
            return Decimal(percent[1]), True
        return Decimal(count(text)), False
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a count such as 100 nor a share up to 100%, such as 0.5%"
        ) from None
