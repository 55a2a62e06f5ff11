"""What is wrong with a record before any rule applies, as verdicts with their cures."""

import functools
from collections.abc import Sequence

from seqbeam.schemas.errors import nearest
from seqbeam.schemas.model import Column
from seqbeam.transforms.columns.rules import ColumnCheck
from seqbeam.transforms.columns.verdicts import Verdicts
from seqbeam.transforms.parsing.decoders.protocol import Decoded, Mistyped
from seqbeam.transforms.parsing.growth import MAX_RECORD_GROWTH
from seqbeam.transforms.words import abridged

_UNREADABLE = {
    "malformed": "not a valid SequenceExample or Example. Check what wrote this record",
    "foreign": (
        "it seems to be of another message type than SequenceExample or Example: it holds no "
        "feature, but other fields. Check what wrote it, or narrow --input"
    ),
}
_TYPES = {"int64_list": "int64", "float_list": "float32", "bytes_list": "bytes"}


class Faults:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._describe_unknown = functools.lru_cache(maxsize=1024)(self._on_unknown)

    def flag(self, decoded: Decoded, verdicts: Verdicts) -> None:
        for row, cause in decoded.unreadable.items():
            verdicts.flag(row, "malformed", None, 0, _UNREADABLE[cause])
        for cell in decoded.mistyped:
            key = self._columns[cell.order].key
            verdicts.flag(cell.row, "type", key, cell.order, self._on_mistyped(cell))
            verdicts.excuse_missing([cell.row], cell.order)
        for order, rows in decoded.absent.items():
            ColumnCheck(self._columns[order], order, decoded.columns[order], verdicts).flag_records(
                rows,
                "missing",
                lambda _: "is not among the feature lists. Give it `required: false`",
            )
        for row, name in decoded.unknown_in_rows.items():
            shown = abridged(name)
            verdicts.flag(row, "unknown_feature", shown, 0, self._describe_unknown(shown))

    def flag_crowded(self, rows: list[int], limit: int, verdicts: Verdicts) -> None:
        message = (
            f"it holds more than {limit:,} integers, strings and steps, which take 8 bytes each "
            "once they are read. Split the record, or raise --max_record_bytes"
        )
        for row in rows:
            verdicts.flag(row, "too_large", None, 0, message)

    def flag_overgrown(self, rows: list[int], growths: list[int], verdicts: Verdicts) -> None:
        for row, growth in zip(rows, growths, strict=True):
            message = (
                f"its gaps and tensors would fill {growth:,} bytes, and the limit is "
                f"{MAX_RECORD_GROWTH:,}. Give the feature a `shape` that starts with null"
            )
            verdicts.flag(row, "too_large", None, 0, message)

    def _on_mistyped(self, cell: Mistyped) -> str:
        column = self._columns[cell.order]
        place = f" at step {cell.step}" if column.is_sequence else ""
        cure = "Mend the record, or change `type`"
        if cell.kind == "bytes_list":
            cure += "; numbers that are packed into bytes need `decode: raw` or `decode: tensor`"
        return (
            f"{abridged(column.key)!r}{place} holds {_TYPES[cell.kind]} values, and the schema "
            f"expects {_TYPES[column.feature.kind]}. {cure}"
        )

    def _on_unknown(self, name: str) -> str:
        keys = [column.key for column in self._columns]
        if name in keys:
            return f"{name!r} is declared in the other of `context` and `sequence`. Move it"
        hint = f" (did its writer mean {match!r}?)" if (match := nearest(name, keys)) else ""
        return f"{name!r} is not in the schema{hint}. Add it, or set `unknown_features: report`"
