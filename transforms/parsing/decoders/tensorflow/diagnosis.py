"""When the native op refuses a batch: finds the culprits, and has protobuf judge those alone.

A record is touched only if the op refuses it on its own, so that no verdict depends on the rest of
the batch. Cheap screens point at the likely culprits; bisection is the last resort.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from seqbeam.schemas.model import Column
from seqbeam.transforms.columns.cells import Cells
from seqbeam.transforms.columns.verdicts import Verdicts
from seqbeam.transforms.parsing import messages
from seqbeam.transforms.parsing.decoders.tensorflow.op import NativeOp, RefusedError

_KINDS = {"int64_list": "int64", "float_list": "float32", "bytes_list": "bytes"}


def flag_malformed(verdicts: Verdicts, row: int) -> None:
    message = "not a valid SequenceExample or Example. Check what wrote this record"
    verdicts.flag(row, "malformed", None, 0, lambda: message)


class Diagnosis:
    def __init__(self, columns: Sequence[Column], op: NativeOp) -> None:
        self._op = op
        self._columns = {(c.is_sequence, c.key): (order, c) for order, c in enumerate(columns)}
        self._holds_other_kind = functools.lru_cache(maxsize=256)(self._outline_holds_other_kind)

    def parse(self, records: list[bytes], verdicts: Verdicts) -> list[Cells]:
        """The op's columns. Each record it refuses is replaced in `records` by one it takes."""
        screens: list[Callable[[bytes], bool]] = [self._has_wrong_kind, _is_irregular, bool]
        for is_suspect in screens:
            try:
                return self._op(records)
            except RefusedError:
                suspects = [row for row, record in enumerate(records) if is_suspect(record)]
            for row in self._confirmed(suspects, records):
                records[row] = self._judge(records[row], row, verdicts)
        return self._op(records)

    def _confirmed(self, suspects: list[int], records: list[bytes]) -> list[int]:
        # The op and protobuf read a regular encoding alike, so it needs no trial.
        certain: list[int] = []
        doubtful: list[int] = []
        for row in suspects:
            is_certain = self._has_wrong_kind(records[row]) and not _is_irregular(records[row])
            (certain if is_certain else doubtful).append(row)
        return [*certain, *self._bisect(doubtful, records)]

    def _bisect(self, rows: list[int], records: list[bytes]) -> Iterator[int]:
        if not rows or self._is_accepted([records[row] for row in rows]):
            return
        if len(rows) == 1:
            yield rows[0]
            return
        # Few rows are mostly all culprits, which halving would try twice over.
        size = 1 if len(rows) <= 16 else -(-len(rows) // 4)
        for first in range(0, len(rows), size):
            yield from self._bisect(rows[first : first + size], records)

    def _is_accepted(self, records: list[bytes]) -> bool:
        try:
            self._op(records)
        except RefusedError:
            return False
        return True

    def _has_wrong_kind(self, record: bytes) -> bool:
        """Records with the same names and kinds have the same outline, which is judged once."""
        try:
            outline = messages.Kinds.FromString(record)
        except DecodeError:
            return True
        outline.DiscardUnknownFields()
        return self._holds_other_kind(outline.SerializeToString(deterministic=True))

    def _outline_holds_other_kind(self, serialized: bytes) -> bool:
        outline = messages.Kinds.FromString(serialized)
        lists = outline.feature_lists.feature_list
        used = [((False, key), kinds) for key, kinds in outline.context.feature.items()]
        used += [((True, key), steps.feature) for key, steps in lists.items()]
        return any(
            field.name != self._columns[place][1].feature.kind
            for place, kinds in used
            if place in self._columns
            for field, _ in kinds.ListFields()
        )

    def _judge(self, record: bytes, row: int, verdicts: Verdicts) -> bytes:
        """Flags what is wrong with the record, and returns it in a form that the op takes."""
        try:
            message = messages.SequenceExample.FromString(record)
        except DecodeError:
            flag_malformed(verdicts, row)
            return b""
        message.DiscardUnknownFields()
        for key, cell in message.context.feature.items():
            self._mend((False, key), [cell], row, verdicts)
        for key, steps in message.feature_lists.feature_list.items():
            self._mend((True, key), steps.feature, row, verdicts)
        return message.SerializeToString()

    def _mend(self, place: tuple[bool, str], cells: Any, row: int, verdicts: Verdicts) -> None:
        if place not in self._columns:
            return
        order, column = self._columns[place]
        expected = column.feature.kind
        for step, cell in enumerate(cells):
            kind = cell.WhichOneof("kind")
            if kind == expected:
                continue
            has_values = kind is not None and len(getattr(cell, kind).value) > 0
            getattr(cell, expected).SetInParent()
            if has_values:
                # A stand-in value keeps the feature from being taken for `missing`.
                getattr(cell, expected).value.append(b"" if expected == "bytes_list" else 0)
                describe = functools.partial(_wrong_type, column, step, kind)
                verdicts.flag(row, "type", column.key, order, describe)


def _is_irregular(record: bytes) -> bool:
    """Whether the record differs from what protobuf itself would write for its entries."""
    try:
        message = messages.Entries.FromString(record)
    except DecodeError:
        return True
    message.DiscardUnknownFields()
    return message.SerializeToString() != record


def _wrong_type(column: Column, step: int, kind: str) -> str:
    place = f" at step {step}" if column.is_sequence else ""
    return (
        f"{column.key!r}{place} holds {_KINDS[kind]} values, and the schema expects "
        f"{_KINDS[column.feature.kind]}. Mend the record, or change `type`"
    )
