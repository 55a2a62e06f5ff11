"""What protobuf must see before the native op: the feature names, and that bytes lists are sound.

The op does not tell names. And on a bytes value whose length overruns its list it writes out of
bounds, even with ragged specs, so such a record must never reach it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from seqbeam.transforms.parsing import messages


class Names(NamedTuple):
    context: frozenset[str]
    sequence: frozenset[str]


def names_in_record(record: bytes) -> Names | None:
    """None if the record is malformed."""
    try:
        return _names(messages.Names.FromString(record))
    except DecodeError:
        return None


def screen(
    records: Sequence[bytes], context_bytes: bool = True, list_bytes: bool = True
) -> tuple[Names, list[int]]:
    """The names in the sound records, and the rows of the malformed ones.

    A flag may be false only if the op will be asked for no bytes from that part.
    """
    merged = messages.screened(context_bytes, list_bytes)()
    merge, malformed = merged.MergeFromString, []
    for row, record in enumerate(records):
        try:
            merge(record)
        except DecodeError:
            malformed.append(row)
    if malformed:  # What came before their faults has been merged too.
        merged = messages.Names()
        for row in set(range(len(records))).difference(malformed):
            merged.MergeFromString(records[row])
    return _names(merged), malformed


def _names(message: Any) -> Names:
    return Names(frozenset(message.context.feature), frozenset(message.feature_lists.feature_list))
