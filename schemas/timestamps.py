"""The `timestamp` type: an int64 that counts units of time since 1970, in UTC."""

import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from seqbeam.schemas import dtypes
from seqbeam.schemas.errors import SchemaError

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_800
_LARGEST = 2**63 - 1  # The least int64 is left out too, as pandas reads it as "not a time".


def tick_range(unit: str) -> tuple[int, int]:
    """The years 1 to 9999, which every reader holds, as far as an int64 reaches."""
    scale = PER_SECOND[unit]
    return max(_YEAR_1 * scale, -_LARGEST), min(_YEAR_10000 * scale - 1, _LARGEST)


def to_ticks(value: Any, unit: str) -> int:
    """The int64 of a count, a date or time, or its ISO 8601 text. A time with no zone is in UTC."""
    try:
        ticks = int(dtypes.to_scalar(value, "int64"))
    except SchemaError:
        ticks = _parsed(value, unit)
    least, greatest = tick_range(unit)
    if not least <= ticks <= greatest:
        raise SchemaError(f"{ticks} {unit} is outside the years 1 to 9999. Change it, or `unit`.")
    return ticks


def _parsed(value: Any, unit: str) -> int:
    if isinstance(value, str | datetime.date | np.datetime64):
        for zone in ("UTC", None):  # Arrow takes text with a zone, or text with none.
            try:
                return pa.scalar(str(value)).cast(pa.timestamp(unit, zone)).value
            except pa.ArrowInvalid:
                continue
    raise SchemaError(
        f"{value!r:.60} is no time in whole {unit}. Give a number of them since 1970, or a time "
        "such as 2024-05-01 or 2024-05-01T12:30:00Z."
    )
