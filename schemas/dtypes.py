"""The value types of a schema, and how each is carried in a record."""

import math
from typing import Any, Literal

import numpy as np

from seqbeam.schemas.errors import SchemaError

Kind = Literal["int64_list", "float_list", "bytes_list"]
Scalar = bool | int | float | str | bytes

INTEGER_TYPES = ("int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8")
FLOAT_TYPES = ("float32", "float64", "float16")
BYTES_TYPES = ("bytes", "string")
TYPES = (*INTEGER_TYPES, *FLOAT_TYPES, *BYTES_TYPES, "bool", "timestamp")

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


def dtype_of(type_name: str) -> str:
    """The type of the plain values: a timestamp is an int64 everywhere but in an Arrow column."""
    return "int64" if type_name == "timestamp" else type_name


def integer_range(type_name: str) -> tuple[int, int]:
    """The least and greatest integer that an integer type or `bool` holds."""
    if type_name == "bool":
        return 0, 1
    limits = np.iinfo(dtype_of(type_name))
    return int(limits.min), int(limits.max)


def to_scalar(value: Any, type_name: str) -> Scalar:
    """`value` as the Python value of that type. Text that spells a number counts as the number."""
    if isinstance(value, np.generic):
        value = value.item()
    try:
        if type_name in BYTES_TYPES:
            return _to_text_or_bytes(value, type_name)
        if type_name == "bool":
            return _TRUTH[str(value).lower()]
        if type_name in FLOAT_TYPES:
            return _to_float(value, type_name)
        return _to_integer(value, type_name)
    except (KeyError, OverflowError, TypeError, ValueError):
        raise SchemaError(
            f"{value!r:.60} is not a value of type {type_name}. Change the value or the type."
        ) from None


def _to_text_or_bytes(value: Any, type_name: str) -> str | bytes:
    raw = value.encode() if isinstance(value, str) else value
    if not isinstance(raw, bytes):
        raise TypeError
    return raw.decode() if type_name == "string" else raw


def _to_float(value: Any, type_name: str) -> float:
    if isinstance(value, str):  # YAML spells these two with a dot.
        value = value.lower().replace(".inf", "inf").replace(".nan", "nan")
    number = float(value)
    with np.errstate(over="ignore"):
        if math.isfinite(number) and not np.isfinite(np.dtype(type_name).type(number)):
            raise OverflowError
    return number


def _to_integer(value: Any, type_name: str) -> int:
    if isinstance(value, str):
        try:
            value = int(value, 16 if "x" in value.lower() else 10)
        except ValueError:
            value = float(value)
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    least, greatest = integer_range(type_name)
    if not isinstance(value, int) or not least <= value <= greatest:
        raise ValueError
    return int(value)


def shortest(number: int | float) -> int | float:
    """The shortest decimal that gives the same float32: 0.1, not 0.10000000149."""
    return float(str(np.float32(number))) if isinstance(number, float) else number
