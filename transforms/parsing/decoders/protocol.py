"""What a decoder gives: flat columns for a schema, or all that records hold when there is none.

Payloads are one Arrow binary array of less than 2 GiB, and a row is an index into it.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from seqbeam.schemas.dtypes import Kind
from seqbeam.schemas.model import Schema
from seqbeam.transforms.columns.cells import Cells

MAX_FEATURES = 5_000

#: Protobuf refuses a malformed record. It takes a foreign one, which is of another message type:
#: that has no list of values, and either a control character in a name or only unknown fields.
Unreadable = Literal["malformed", "foreign"]


class Key(NamedTuple):
    is_sequence: bool
    name: str


class Mistyped(NamedTuple):
    """A record's first cell with values of another kind than its column's. Such cells are empty."""

    order: int  # Of the column in the schema.
    row: int
    step: int
    kind: Kind


class Decoded(NamedTuple):
    columns: list[Cells]  # In the schema's order. An unreadable record is empty in all of them.
    unreadable: dict[int, Unreadable]
    mistyped: list[Mistyped]
    absent: dict[int, np.ndarray]  # By order: the rows that lack a list that must be present.
    unknown_names: frozenset[str]  # Empty under `unknown_features: ignore`.
    unknown_in_rows: dict[int, str]  # The least of each record's, only under `reject`.


class Occurrences(NamedTuple):
    """A feature in the records where its first value has one kind, or where it has no value."""

    key: Key
    rows: np.ndarray  # Ascending. A list with no steps counts, and an absent one does not.
    cells: Cells  # Of these rows alone.
    mixed: list[int]  # The rows with steps of another kind too, which are left empty.


class Scan(NamedTuple):
    """Some of the records that were given."""

    rows: np.ndarray  # The readable ones, ascending.
    features: list[Occurrences]
    unreadable: dict[int, Unreadable]


class TooManyFeaturesError(Exception):
    pass


Decode = Callable[[pa.Array], Decoded]
ScanAll = Callable[[pa.Array], Iterator[Scan]]


class Decoder(Protocol):
    """A module with these two functions, and a line in `choice.py`."""

    def for_schema(self, schema: Schema) -> Decode:
        """The result may be shared between threads."""

    def for_census(self) -> ScanAll:
        """Its scans cover each record once. Past MAX_FEATURES it raises TooManyFeaturesError."""
