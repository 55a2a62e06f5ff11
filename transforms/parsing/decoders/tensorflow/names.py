"""What protobuf must see before the native op: the feature names, and that bytes lists are sound.

The op does not tell names. And on a bytes value whose length overruns its list it writes out of
bounds, even with ragged specs, so such a record must never reach it.
"""

import re
from collections.abc import Iterable, Sequence

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from seqbeam.transforms.parsing import messages
from seqbeam.transforms.parsing.decoders.protocol import Key, Unreadable

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


def keys_in(record: bytes) -> set[Key]:
    """Of a record that has passed the screen."""
    message = messages.Names.FromString(record)
    keys = {Key(False, entry.key) for entry in message.context.feature}
    return keys.union(Key(True, entry.key) for entry in message.feature_lists.feature_list)


def screen(
    records: Sequence[bytes], context_bytes: bool = True, list_bytes: bool = True
) -> tuple[set[Key], dict[int, Unreadable]]:
    """The keys in the readable records, and the rows of the others.

    A flag may be false only if the op will be asked for no bytes from that part.
    """
    merged = messages.screened(context_bytes, list_bytes)()
    merge = merged.MergeFromString
    unreadable: dict[int, Unreadable] = {}
    for row, record in enumerate(records):
        try:
            merge(record)
        except DecodeError:
            unreadable[row] = "malformed"
    sound = [row for row in range(len(records)) if row not in unreadable] if unreadable else None
    if sound is not None:  # What came before the faults has been merged too.
        merged = messages.screened(False, False)()
        for row in sound:
            merged.MergeFromString(records[row])
    context, lists = merged.context, merged.feature_lists
    keys = {Key(False, name) for name in context.feature}
    keys.update(Key(True, name) for name in lists.feature_list)
    # An entry that holds an unknown field is among its map's unknown fields, and not in `keys`.
    if _has_odd_name(keys) or any(len(UnknownFieldSet(it)) for it in (merged, context, lists)):
        keys = set()
        for row in range(len(records)) if sound is None else sound:
            if _is_foreign(records[row], own := keys_in(records[row])):
                unreadable[row] = "foreign"
            else:
                keys |= own
    return keys, unreadable


def _has_odd_name(keys: Iterable[Key]) -> bool:
    """In a message that nests Examples, a whole feature lands where a name is expected."""
    return _CONTROL_CHARACTER.search("".join(key.name for key in keys)) is not None


def _is_foreign(record: bytes, keys: set[Key]) -> bool:
    if not _has_odd_name(keys) and (
        any(key.name for key in keys) or not messages.unknown_bytes(messages.Names, record)
    ):
        return False
    try:
        outline = messages.KindEntries.FromString(record)
    except DecodeError:
        return False
    cells = [entry.value for entry in outline.context.feature]
    cells += [entry.value.feature for entry in outline.feature_lists.feature_list]
    return not any(cell.ListFields() for cell in cells)
