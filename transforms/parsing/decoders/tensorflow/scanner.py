"""Reads records that have no schema, in groups that the native op takes whole.

The op needs each feature's kind. The scanner bets on the kinds that it saw last, and only when the
op refuses does it ask protobuf which kinds each record has.
"""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from google.protobuf.message import DecodeError

from seqbeam.schemas.dtypes import Kind
from seqbeam.transforms.columns.cells import Cells
from seqbeam.transforms.parsing import messages
from seqbeam.transforms.parsing.decoders.tensorflow.eager_op import Key, read_cells
from seqbeam.transforms.parsing.decoders.tensorflow.names import Names, screen
from seqbeam.transforms.parsing.decoders.tensorflow.op import RefusedError

MAX_FEATURES = 5_000
# The op gives every feature a row for every record, however few records have it.
_MAX_CELLS = 1 << 22
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


class Group(NamedTuple):
    """Records that agree on the kind of every feature."""

    rows: Sequence[int]
    kinds: dict[Key, Kind]
    cells: dict[Key, Cells]


class Oddity(NamedTuple):
    """A record that is in no group or, if `mixed`, one with a list whose steps differ in kind."""

    row: int
    reason: Literal["malformed", "foreign", "mixed"]
    name: str = ""


class TooManyFeaturesError(Exception):
    pass


class _Outline(NamedTuple):
    kinds: dict[Key, Kind]
    mixed: list[str]  # Lists with steps of several kinds.
    is_foreign: bool


class Scanner:
    def __init__(self) -> None:
        self._kinds: dict[Key, Kind] = {}
        self._outline = functools.lru_cache(maxsize=64)(_read_outline)

    def scan(self, records: Sequence[bytes]) -> Iterator[Group | Oddity]:
        records, rows = list(records), range(len(records))
        names, malformed = screen(records)
        if not malformed and not _has_control_character([*names.context, *names.sequence]):
            if not self._kinds:
                with contextlib.suppress(DecodeError):
                    self._kinds.update(self._outline(_outline_of(records[0])).kinds)
            try:
                yield from self._read(records, rows, names, {})
                return
            except _RefusedFromError as refusal:
                rows = rows[refusal.position :]
        yield from self._scan_by_kinds(records, rows, are_rewritten=False)

    def _read(
        self, records: list[bytes], rows: Sequence[int], names: Names, unusual: dict[Key, Kind]
    ) -> Iterator[Group]:
        keys = [Key(False, name) for name in names.context]
        keys += [Key(True, name) for name in names.sequence]
        if len(keys) > MAX_FEATURES:
            raise TooManyFeaturesError
        kinds = {key: self._kinds.get(key, "bytes_list") for key in keys} | unusual
        size = _MAX_CELLS // max(1, len(keys))
        for position in range(0, len(rows), size):
            some = rows[position : position + size]
            try:
                cells = read_cells([records[row] for row in some], kinds)
            except RefusedError:
                raise _RefusedFromError(position) from None
            yield Group(some, kinds, cells)

    def _scan_by_kinds(
        self, records: list[bytes], rows: Sequence[int], are_rewritten: bool
    ) -> Iterator[Group | Oddity]:
        groups: dict[frozenset[tuple[Key, Kind]], list[int]] = defaultdict(list)
        refused: list[int] = []
        for serialized, alike in _by_outline(records, rows).items():
            outline = None if serialized is None else self._outline(serialized)
            if outline is None or outline.is_foreign:
                yield from (Oddity(row, "foreign" if outline else "malformed") for row in alike)
            elif outline.mixed:
                refused += alike
            else:
                groups[self._unusual(outline.kinds)] += alike
        for unusual, group in groups.items():
            group.sort()
            names, positions = screen([records[row] for row in group])
            malformed = {group[position] for position in positions}
            yield from (Oddity(row, "malformed") for row in malformed)
            group = [row for row in group if row not in malformed]
            try:
                yield from self._read(records, group, names, dict(unusual))
            except _RefusedFromError as refusal:
                refused += group[refusal.position :]
        if groups:
            self._kinds.update(max(groups, key=lambda unusual: len(groups[unusual])))
        if refused and are_rewritten:
            raise RefusedError("the op refuses a record that protobuf has just written")
        if refused:
            yield from self._scan_rewritten(records, refused)

    def _unusual(self, kinds: dict[Key, Kind]) -> frozenset[tuple[Key, Kind]]:
        """The kinds that go against the bet. That of a new feature becomes part of the bet."""
        bet = self._kinds.setdefault
        return frozenset((key, kind) for key, kind in kinds.items() if bet(key, kind) != kind)

    def _scan_rewritten(self, records: list[bytes], rows: list[int]) -> Iterator[Group | Oddity]:
        """For records that are malformed deep inside, or legal in a way that the op refuses."""
        sound = []
        for row in rows:
            try:
                message = messages.SequenceExample.FromString(records[row])
            except DecodeError:
                yield Oddity(row, "malformed")
                continue
            message.DiscardUnknownFields()
            for name in self._outline(_outline_of(message.SerializeToString())).mixed:
                if _unify(message.feature_lists.feature_list[name].feature):
                    yield Oddity(row, "mixed", name)
            records[row] = message.SerializeToString()
            sound.append(row)
        yield from self._scan_by_kinds(records, sound, are_rewritten=True)


class _RefusedFromError(Exception):
    """The rows before `position` have been read, and the others have not."""

    def __init__(self, position: int) -> None:
        self.position = position


def _has_control_character(names: Sequence[str]) -> bool:
    return _CONTROL_CHARACTER.search("".join(names)) is not None


def _by_outline(records: list[bytes], rows: Sequence[int]) -> dict[bytes | None, list[int]]:
    """Rows with the same names and kinds. Malformed ones are under None."""
    by_outline: dict[bytes | None, list[int]] = defaultdict(list)
    for row in rows:
        try:
            by_outline[_outline_of(records[row])].append(row)
        except DecodeError:
            by_outline[None].append(row)
    return by_outline


def _outline_of(record: bytes) -> bytes:
    outline = messages.Kinds.FromString(record)
    outline.DiscardUnknownFields()
    return outline.SerializeToString(deterministic=True)


def _read_outline(serialized: bytes) -> _Outline:
    outline = messages.Kinds.FromString(serialized)
    used = {Key(False, name): kinds for name, kinds in outline.context.feature.items()}
    for name, steps in outline.feature_lists.feature_list.items():
        used[Key(True, name)] = steps.feature
    fields = {key: [field.name for field, _ in kinds.ListFields()] for key, kinds in used.items()}
    # In a message that nests Examples, a whole feature lands where a name is expected.
    is_foreign = not any(fields.values()) and _has_control_character([key.name for key in used])
    return _Outline(
        {key: kinds[0] for key, kinds in fields.items() if kinds},
        [key.name for key, kinds in fields.items() if len(kinds) > 1],
        is_foreign,
    )


def _unify(steps: Any) -> bool:
    """Gives all steps the kind of the first value. Returns whether any value had another."""
    model, has_conflict = None, False
    for step in steps:
        kind = step.WhichOneof("kind")
        if kind is None or not getattr(step, kind).value:
            step.Clear()
        elif model is None:
            model = step
        elif kind != model.WhichOneof("kind"):
            step.CopyFrom(model)  # A copy says nothing new about shapes or values.
            has_conflict = True
    return has_conflict
