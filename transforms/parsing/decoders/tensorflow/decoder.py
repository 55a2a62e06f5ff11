"""The `tensorflow` decoder: protobuf's screen, the op, and a diagnosis of what the op refuses."""

import functools

import numpy as np
import pyarrow as pa

from seqbeam.schemas.model import Schema
from seqbeam.transforms.parsing.decoders.protocol import Decode, Decoded, Key, ScanAll
from seqbeam.transforms.parsing.decoders.tensorflow.diagnosis import Diagnosis
from seqbeam.transforms.parsing.decoders.tensorflow.names import keys_in, screen
from seqbeam.transforms.parsing.decoders.tensorflow.scanner import Scanner


def for_schema(schema: Schema) -> Decode:
    kinds = {Key(c.is_sequence, c.key): c.feature.kind for c in schema.columns}
    needed = [c.is_sequence and c.must_be_present for c in schema.columns]
    reads_bytes = {key.is_sequence for key, kind in kinds.items() if kind == "bytes_list"}
    diagnosis = Diagnosis(kinds)

    def decode(payloads: pa.Array) -> Decoded:
        records = payloads.to_numpy(zero_copy_only=False).tolist()
        keys, unreadable = screen(records, False in reads_bytes, True in reads_bytes)
        for row in unreadable:
            records[row] = b""  # Keeps the other rows in their places.
        columns, malformed, mistyped = diagnosis.parse(records)
        unknown = set() if schema.unknown_features == "ignore" else keys.difference(kinds)
        if unknown and malformed:
            unknown &= screen(records, False, False)[0]
        keys_of = functools.cache(lambda row: keys_in(records[row]))
        absent, unknown_in_rows = {}, {}
        for order, (key, cells) in enumerate(zip(kinds, columns, strict=True)):
            if needed[order] and not np.all(cells.steps):
                # To the op, an absent list and one with no steps look alike.
                empty = np.flatnonzero(cells.steps == 0)
                absent[order] = empty[[key not in keys_of(row) for row in empty.tolist()]]
        if unknown and schema.unknown_features == "reject":
            for row, record in enumerate(records):
                if own := keys_in(record) & unknown:
                    unknown_in_rows[row] = min(key.name for key in own)
        unreadable.update((row, "malformed") for row in malformed)
        names = frozenset(key.name for key in unknown)
        return Decoded(columns, unreadable, mistyped, absent, names, unknown_in_rows)

    return decode


def for_census() -> ScanAll:
    return Scanner().scan
