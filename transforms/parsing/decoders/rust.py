"""The `compiled` decoder, whose source is in rust/. Its buffers become columns with no copy."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from seqbeam.schemas.model import Schema
from seqbeam.transforms.columns.cells import Cells, binary_array
from seqbeam.transforms.compiled import binary_buffers, extension
from seqbeam.transforms.parsing.decoders.protocol import (
    MAX_FEATURES,
    Decode,
    Decoded,
    Key,
    Mistyped,
    Occurrences,
    Scan,
    ScanAll,
    TooManyFeaturesError,
)

if TYPE_CHECKING:
    from seqbeam.transforms._extension import Buffers


def for_schema(schema: Schema) -> Decode:
    assert extension
    declared = [(c.is_sequence, c.key, c.feature.kind) for c in schema.columns]
    needed = [c.is_sequence and c.must_be_present for c in schema.columns]
    reader = extension.ColumnReader(declared, schema.unknown_features)

    def decode(payloads: pa.Array) -> Decoded:
        columns, unreadable, unknown, unknown_in_rows = reader.decode(*binary_buffers(payloads))
        mistyped, absent = [], {}
        for order, (rows, *_, conflicts) in enumerate(columns):
            mistyped += [Mistyped(order, *conflict) for conflict in conflicts]
            if needed[order] and len(rows) < len(payloads):
                absent[order] = np.delete(np.arange(len(payloads)), rows)
        cells = list(map(_cells, columns))
        return Decoded(
            cells, dict(unreadable), mistyped, absent, frozenset(unknown), dict(unknown_in_rows)
        )

    return decode


def for_census() -> ScanAll:
    return _scan


def _scan(payloads: pa.Array) -> Iterator[Scan]:
    assert extension
    if (found := extension.scan(*binary_buffers(payloads), MAX_FEATURES)) is None:
        raise TooManyFeaturesError
    features, unreadable = [], dict(found[1])
    for is_sequence, name, buffers in found[0]:
        rows, *_, conflicts = buffers
        mixed = [row for row, _, _ in conflicts]
        features.append(Occurrences(Key(is_sequence, name), rows, _cells(buffers), mixed))
    yield Scan(np.delete(np.arange(len(payloads)), list(unreadable)), features, unreadable)


def _cells(buffers: "Buffers") -> Cells:
    _, steps, counts, values, offsets, _ = buffers
    array = pa.array(values) if offsets is None else binary_array(offsets, values)
    return Cells(array, counts, steps)
