"""Random schemas that use every setting, with awkward names and values."""

import numpy as np
from hypothesis import strategies as st

from seqbeam.schemas import dtypes
from seqbeam.schemas.model import RESERVED_COLUMNS, Feature, Schema

AWKWARD = [
    "NO",
    "on",
    "null",
    "None",
    "~",
    "<<",
    "1.10",
    "007",
    "a: b",
    "#x",
    " a",
    "é",
    "a/b",
    "=",
]
texts = st.sampled_from(AWKWARD) | st.text(max_size=5)
names = texts.filter(lambda name: name and name.casefold() not in RESERVED_COLUMNS)
counts = st.integers(0, 4)


def scalars(type_name):
    if type_name == "timestamp":
        return st.integers(-(10**10), 10**11)
    if type_name in dtypes.INTEGER_TYPES:
        return st.integers(np.iinfo(type_name).min, np.iinfo(type_name).max)
    if type_name in dtypes.FLOAT_TYPES:
        return st.floats(width=int(type_name[5:]), allow_nan=False) | st.just(0.1)
    return {"bool": st.booleans(), "string": texts, "bytes": st.binary(max_size=4)}[type_name]


def bounds(draw, values, suffix):
    pair = sorted([draw(values), draw(values)])
    return {
        key + suffix: n for key, n in zip(("min", "max"), pair, strict=True) if draw(st.booleans())
    }


@st.composite
def features(draw, is_sequence):
    type_name = draw(st.sampled_from(dtypes.TYPES))
    shape = draw(st.sampled_from([(), (1,), (3,), (2, 2), (None,), (None, 1), (None, 2, 3)]))
    settings = {"type": type_name, "shape": shape, "required": draw(st.booleans())}
    value = scalars(type_name)
    if type_name == "timestamp":
        settings["unit"] = draw(st.sampled_from(["s", "ms", "us", "ns"]))
        settings |= bounds(draw, value, "")
    elif type_name not in dtypes.BYTES_TYPES:
        plain = [] if type_name in ("float16", "float64") else [None, None]
        settings["decode"] = draw(st.sampled_from([*plain, "raw", "tensor"]))
        settings |= bounds(draw, value, "")
    if settings.get("decode") == "raw":
        settings["byte_order"] = draw(st.sampled_from(["little", "big"]))
    if None in shape:
        settings |= bounds(draw, counts, "_count")
    else:
        nested = value
        for size in reversed(shape):
            nested = st.lists(nested, min_size=size, max_size=size)
        settings["default"] = draw(st.none() | value | nested)
    if is_sequence:
        settings |= bounds(draw, counts, "_steps")
    return Feature(**settings, values=draw(st.none() | st.lists(value, min_size=1, max_size=3)))


@st.composite
def schemas(draw):
    keys = draw(st.lists(names, min_size=1, max_size=4, unique_by=str.casefold))
    split = draw(st.integers(0, len(keys)))
    context = {key: draw(features(is_sequence=False)) for key in keys[:split]}
    sequence = {key: draw(features(is_sequence=True)) for key in keys[split:]}
    if sequence and draw(st.booleans()):
        context[keys[-1]] = Feature(type="int64", column="renamed column")
    return Schema(
        context=context,
        sequence=sequence,
        aligned=[keys[split:]] if sequence and draw(st.booleans()) else [],
        unknown_features=draw(st.sampled_from(["report", "reject", "ignore"])),
    )
