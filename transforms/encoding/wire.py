"""Protobuf's wire format on whole Arrow arrays, so that no value becomes a Python object.

Each function gives a large_binary array with one piece of a message for each of its rows.
"""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqbeam.transforms.columns.cells import splits_of

Pieces: TypeAlias = pa.Array

_VARINT, _DELIMITED = 0, 2


def varints(numbers: np.ndarray) -> Pieces:
    """A negative number is its two's complement, as for an int64 field."""
    numbers = numbers.astype(np.int64, copy=False).view(np.uint64)
    width = max(1, -(-int(numbers.max(initial=0)).bit_length() // 7))
    septets = np.empty((len(numbers), width), np.uint8)
    is_used = np.ones(septets.shape, bool)
    sizes = np.ones(len(numbers), np.int64)
    for place in range(width):
        low, numbers = numbers.astype(np.uint8) & 0x7F, numbers >> 7
        has_more = numbers != 0
        septets[:, place] = low | (has_more.view(np.uint8) << 7)
        if place + 1 < width:
            is_used[:, place + 1] = has_more
            sizes += has_more
    return cut(septets[is_used], sizes)


def cut(data: np.ndarray, counts: np.ndarray) -> Pieces:
    """The bytes of `data`, with `counts` of its items in each piece."""
    return _pieces(splits_of(counts) * data.itemsize, pa.py_buffer(np.ascontiguousarray(data)))


def grouped(pieces: Pieces, counts: np.ndarray) -> Pieces:
    """Runs of `counts` pieces, end to end. The pieces have no nulls."""
    _, offsets, data = pieces.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(pieces) + 1, pieces.offset * 8)
    return _pieces(offsets[splits_of(counts)], data)


def joined(*parts: Pieces | bytes) -> Pieces:
    arrays = [pa.scalar(p, pa.large_binary()) if isinstance(p, bytes) else p for p in (*parts, b"")]
    return pc.binary_join_element_wise(*arrays)


def field(number: int, payloads: Pieces) -> Pieces:
    """A length-delimited field: a message, a bytes value or a packed list."""
    lengths = varints(pc.binary_length(payloads).to_numpy())
    return joined(bytes([number << 3 | _DELIMITED]), lengths, payloads)


def integer_field(number: int, values: np.ndarray) -> Pieces:
    """Left out where it is 0, as protobuf does."""
    return only(values != 0, joined(bytes([number << 3 | _VARINT]), varints(values)))


def only(is_kept: np.ndarray, pieces: Pieces) -> Pieces:
    """`pieces`, with the others made empty."""
    return pieces if is_kept.all() else grouped(pieces.filter(is_kept), is_kept)


def _pieces(offsets: np.ndarray, data: pa.Buffer) -> Pieces:
    buffers = [None, pa.py_buffer(offsets), data]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
