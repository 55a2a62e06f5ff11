"""From the text of a flag to its value. A ValueError says what is wrong with the text."""

import contextlib
import os
import re
from decimal import Decimal

from seqbeam.transforms.runs.checks import Budget

_AMOUNT = re.compile(r"(\d[\d_]*\.?\d*|\.\d+)(e\d{1,2})? ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


def path(text: str) -> str:
    if not text:
        raise ValueError("the path is empty")
    if os.path.lexists(text):
        return text
    if scheme := re.match(r"(\w{2,}):/(?!/)", text):
        raise ValueError(f"{text!r} lacks a slash: write {scheme[1]}://")
    return os.path.expanduser(text)  # A shell leaves the ~ of --output=~/out as it is.


def count(text: str) -> int:
    """A whole number, as in 1000, 1e6, 64MB or 64MiB."""
    if match := _AMOUNT.fullmatch(text.strip()):
        digits, exponent, prefix, binary = match.groups(default="")
        scale = (1024 if binary else 1000) ** " kmgt".index(prefix.lower() or " ")
        amount = Decimal(digits.replace("_", "") + exponent) * scale
        if amount == int(amount):
            return int(amount)
    raise ValueError(f"{text!r} is not a whole number such as 1000 or 64MiB")


def positive(text: str) -> int:
    if (number := count(text)) < 1:
        raise ValueError("it must be at least 1")
    return number


def record_size(text: str) -> int:
    if (number := positive(text)) > 1 << 30:
        raise ValueError("it can be at most 1GiB")
    return number


def budget(text: str) -> Budget:
    percent = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", text.strip())
    try:
        if percent and Decimal(percent[1]) <= 100:
            return Budget(Decimal(percent[1]), is_percent=True)
        return Budget(Decimal(count(text)))
    except ValueError:
        raise ValueError(
            f"{text!r} is neither a count such as 100 nor a share up to 100%, such as 0.5%"
        ) from None


def drift_limit(text: str) -> tuple[str | None, float]:
    """A column, or None for all others, and its most drift."""
    column, has_column, number = text.rpartition("=")
    with contextlib.suppress(ValueError):
        if 0 <= float(number) <= 1:
            return column if has_column else None, float(number)
    raise ValueError(f"{text!r} is neither a score from 0 to 1, such as 0.05, nor COLUMN=SCORE")
