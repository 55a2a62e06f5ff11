"""When the native op refuses a batch: finds the culprits, and has protobuf judge those alone.

A record is touched only if the op refuses it on its own, so that no verdict depends on the rest of
the batch. Cheap screens point at the likely culprits; bisection is the last resort.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from google.protobuf.message import DecodeError

from seqbeam.schemas.dtypes import Kind
from seqbeam.transforms.columns.cells import Cells
from seqbeam.transforms.parsing import messages
from seqbeam.transforms.parsing.decoders.protocol import Key, Mistyped
from seqbeam.transforms.parsing.decoders.tensorflow.op import RefusedError, read_cells


class Diagnosis:
    def __init__(self, kinds: Mapping[Key, Kind]) -> None:
        self._kinds = kinds
        self._orders = {key: order for order, key in enumerate(kinds)}
        self._holds_other_kind = functools.lru_cache(maxsize=256)(self._outline_holds_other_kind)

    def parse(self, records: list[bytes]) -> tuple[list[Cells], list[int], list[Mistyped]]:
        """The op's columns, the malformed rows and the mistyped cells.

        Each record that the op refuses is replaced in `records` by one that it takes.
        """
        malformed: list[int] = []
        mistyped: list[Mistyped] = []
        screens: list[Callable[[bytes], bool]] = [self._has_wrong_kind, _is_irregular, bool]
        for is_suspect in screens:
            try:
                return self._op(records), malformed, mistyped
            except RefusedError:
                suspects = [row for row, record in enumerate(records) if is_suspect(record)]
            for row in self._confirmed(suspects, records):
                try:
                    message = messages.read_known(records[row])
                except DecodeError:
                    malformed.append(row)
                    records[row] = b""
                else:
                    mistyped += self._mend(message, row)
                    records[row] = message.SerializeToString()
        return self._op(records), malformed, mistyped

    def _op(self, records: list[bytes]) -> list[Cells]:
        return list(map(read_cells(records, self._kinds).__getitem__, self._kinds))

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
            return self._holds_other_kind(outline_of(record))
        except DecodeError:
            return True

    def _outline_holds_other_kind(self, outline: bytes) -> bool:
        used = kinds_in(outline).items()
        return any(kind != self._kinds.get(key, kind) for key, kinds in used for kind in kinds)

    def _mend(self, message: Any, row: int) -> Iterator[Mistyped]:
        lists = message.feature_lists.feature_list
        cells = {Key(False, name): [cell] for name, cell in message.context.feature.items()}
        cells |= {Key(True, name): steps.feature for name, steps in lists.items()}
        for key in cells.keys() & self._kinds.keys():
            if conflict := give_kind(cells[key], self._kinds[key]):
                yield Mistyped(self._orders[key], row, *conflict)


def outline_of(record: bytes) -> bytes:
    """The same bytes for all records with the same names and kinds."""
    outline = messages.Kinds.FromString(record)
    outline.DiscardUnknownFields()
    return outline.SerializeToString(deterministic=True)


def kinds_in(outline: bytes) -> dict[Key, list[Kind]]:
    message = messages.Kinds.FromString(outline)
    lists = message.feature_lists.feature_list
    used = {Key(False, name): kinds for name, kinds in message.context.feature.items()}
    used |= {Key(True, name): steps.feature for name, steps in lists.items()}
    return {key: [field.name for field, _ in kinds.ListFields()] for key, kinds in used.items()}


def give_kind(cells: Any, wanted: Kind) -> tuple[int, Kind] | None:
    """Empties the cells of other kinds. Returns the first that had values, and its kind."""
    conflict = None
    for step, cell in enumerate(cells):
        if not conflict and (kind := kind_of_values(cell)) and kind != wanted:
            conflict = step, kind
        getattr(cell, wanted).SetInParent()
    return conflict


def kind_of_values(cell: Any) -> Kind | None:
    kind = cell.WhichOneof("kind")
    return kind if kind and getattr(cell, kind).value else None


def _is_irregular(record: bytes) -> bool:
    """Whether the record differs from what protobuf itself would write for its entries."""
    try:
        message = messages.Entries.FromString(record)
    except DecodeError:
        return True
    message.DiscardUnknownFields()
    return message.SerializeToString() != record
