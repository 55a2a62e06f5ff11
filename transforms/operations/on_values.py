"""What the operations share that turn each value into another, at any nesting."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from seqbeam.schemas.model import Column
from seqbeam.transforms.columns.cells import to_column
from seqbeam.transforms.operations.arguments import Arguments
from seqbeam.transforms.operations.declarations import derived, with_column
from seqbeam.transforms.operations.protocol import Operation
from seqbeam.transforms.operations.rows import Rows, numbers_of, shown


class Unfit(NamedTuple):
    """The values that an operation cannot take, whose records are rejected."""

    is_unfit: Callable[[pa.Array], np.ndarray]
    reason: str
    problem: str  # Follows "'column' has the value 7, ", and ends with the cure.

    def without(self, rows: Rows, column: Column) -> Rows:
        cells = rows.cells(column)
        culprits = np.flatnonzero(self.is_unfit(cells.values))
        if not len(culprits):
            return rows

        def describe(index: int) -> str:
            value = shown(cells.values, culprits[index])
            return f"{column.name!r} has the value {value}, {self.problem}"

        owners = cells.records_of(cells.cells_of(culprits))
        return rows.rejecting(owners, self.reason, column.name, describe)


class OnValues(Operation):
    """A subclass names the result's type, and converts flat values that hold no null."""

    keys: ClassVar[tuple[str, ...]] = ("column", "as")

    def __init__(
        self,
        given: Arguments,
        sources: tuple[Column, ...],
        result_type: str,
        unfit: Unfit | None = None,
    ) -> None:
        self.sources, self.unfit, self.drops_rows = sources, unfit, unfit is not None
        self.reads, self.writes = tuple(c.name for c in sources), given.results(sources)
        self.results = tuple(
            derived(source, name, result_type)
            for source, name in zip(sources, self.writes, strict=True)
        )
        self.output_schema = given.schema
        for source, result in zip(sources, self.results, strict=True):
            self.output_schema = with_column(self.output_schema, result, source)

    def convert(self, values: pa.Array) -> pa.Array | np.ndarray:
        raise NotImplementedError

    def apply(self, rows: Rows) -> Rows:
        for source, result in zip(self.sources, self.results, strict=True):
            if self.unfit:
                rows = self.unfit.without(rows, source)
            cells = rows.cells(source)
            with np.errstate(all="ignore"):
                converted = self.convert(cells.values)
            values = pa.array(converted) if isinstance(converted, np.ndarray) else converted
            rows = rows.with_arrays({result.name: to_column(replace(cells, values=values), result)})
        return rows


def as_float64(values: pa.Array) -> np.ndarray:
    return numbers_of(values).astype(np.float64)
