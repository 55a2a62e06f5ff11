"""Serialized TensorProtos, checked against a feature and reduced to their little-endian content."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.message import DecodeError

from seqbeam.schemas.model import Feature
from seqbeam.transforms.parsing.messages import Tensor

#: A TensorProto may list one number to stand for its whole shape. Under a null dimension the
#: schema does not bound that, and a few bytes could ask for any amount of memory.
MAX_IMPLIED_VALUES = 256
_SMALLEST_GROUP = 8  # Below this, protobuf is quicker than a call into Arrow.
# TensorFlow's DataType, which numbers them from 1.
_TYPES = """float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32
bfloat16 qint16 quint16 uint16 complex128 float16 resource variant uint32 uint64"""
_TYPE_NAMES = dict(enumerate(_TYPES.split(), 1))
_LISTED_IN = {
    "float16": "half_val",
    "float32": "float_val",
    "float64": "double_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
}


@dataclass(frozen=True)
class Problem:
    reason: str
    message: str


def tensor_contents(values: pa.Array, feature: Feature) -> tuple[pa.Array, dict[int, Problem]]:
    """The content of each value, and the problems by index. A faulty value's content is empty."""
    values = values.cast(pa.large_binary())
    sizes = pc.binary_length(values).to_numpy()
    by_size = np.argsort(sizes, kind="stable")
    is_left = np.ones(len(values), bool)
    places, contents = [], []
    # Tensors of one type and shape start with the same bytes, so one parse vouches for them all.
    for group in np.split(by_size, np.flatnonzero(np.diff(sizes[by_size])) + 1):
        if len(group) >= _SMALLEST_GROUP and (header := _header(values[group[0]].as_py(), feature)):
            alike = values if len(group) == len(values) else values.take(group)
            matches = pc.equal(pc.binary_slice(alike, 0, len(header)), header)
            places.append(group[matches.to_numpy(zero_copy_only=False)])
            contents.append(pc.binary_slice(alike, len(header), sizes[group[0]]).filter(matches))
            is_left[places[-1]] = False
    left = np.flatnonzero(is_left)
    results = [_content(value, feature) for value in values.take(left).to_pylist()]
    problems = {int(i): it for i, it in zip(left, results, strict=True) if isinstance(it, Problem)}
    if not places or len(left):
        places.append(left)
        contents.append(
            pa.array([b"" if isinstance(r, Problem) else r for r in results], values.type)
        )
    if len(contents) == 1:
        return contents[0], problems
    return pa.concat_arrays(contents).take(np.argsort(np.concatenate(places))), problems


def _header(value: bytes, feature: Feature) -> bytes | None:
    """What precedes the content, in a sound tensor as `tf.io.serialize_tensor` writes it."""
    content = _content(value, feature)
    if isinstance(content, Problem):
        return None
    tensor = Tensor.FromString(value)
    usual = Tensor(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape, tensor_content=content)
    return value[: len(value) - len(content)] if usual.SerializeToString() == value else None


def _content(value: bytes, feature: Feature) -> bytes | Problem:
    try:
        tensor = Tensor.FromString(value)
    except DecodeError:
        tensor = None
    if tensor is None or not tensor.dtype:
        return Problem("type", "is no serialized TensorProto. Plain numbers need `decode: raw`")
    if (found := _TYPE_NAMES.get(tensor.dtype, "an unknown type")) != feature.type:
        return Problem("type", f"has a tensor of {found}, not {feature.type}. Change `type`")
    shape = tuple(dimension.size for dimension in tensor.tensor_shape.dim)
    expected = (*shape[:1], *feature.shape[1:]) if feature.is_ragged else feature.shape
    if shape != expected or len(shape) != len(feature.shape) or min(shape, default=0) < 0:
        shapes = f"{list(shape[:16])}, not {feature.shape_text}"
        return Problem("shape", f"has a tensor of the shape {shapes}. Change `shape`")
    count = math.prod(shape)
    if not (content := tensor.tensor_content):
        return _listed_content(tensor, count, feature)
    if len(content) != (needed := count * np.dtype(feature.type).itemsize):
        return Problem("shape", f"has a tensor of {len(content)} bytes, whose shape needs {needed}")
    return content


def _listed_content(tensor: Any, count: int, feature: Feature) -> bytes | Problem:
    """As in TensorFlow, the last listed number fills the rest of the shape, or else zeros do."""
    listed = getattr(tensor, _LISTED_IN.get(feature.type, "int_val"))
    misfit = f"has a tensor of {len(listed)} values, whose shape needs {count}"
    if len(listed) > count:
        return Problem("shape", misfit)
    if feature.is_ragged and count - len(listed) > MAX_IMPLIED_VALUES:
        limit = f"Under a null dimension at most {MAX_IMPLIED_VALUES} are implied: fix the `shape`"
        return Problem("shape", f"{misfit}. {limit}")
    stored = np.dtype("uint16" if feature.type == "float16" else feature.type).newbyteorder("<")
    try:
        numbers = np.array(list(listed), stored)
    except OverflowError:
        return Problem("type", f"has a tensor that lists a number which is no {feature.type}")
    filler = numbers[-1:].tobytes() or bytes(stored.itemsize)
    return numbers.tobytes() + filler * (count - len(numbers))
