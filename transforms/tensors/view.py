"""Which columns become tensors, and in which layouts: checked once, then applied to each batch."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from seqbeam.schemas.errors import suggestion
from seqbeam.schemas.model import Column, Schema
from seqbeam.transforms.columns.flat import (
    Flat,
    check_names,
    columns_with_provenance,
    ragged_rank,
)
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.tensors.layouts import (
    Layouts,
    Padded,
    Ragged,
    Sparse,
    SparsePairs,
    as_tuple,
)
from seqbeam.transforms.tensors.outputs import (
    Output,
    PaddedOutput,
    PairsOutput,
    RaggedOutput,
    SparseOutput,
    Spec,
)
from seqbeam.transforms.tensors.text import flatten_coded

Arrays = dict[str, np.ndarray]


class View:
    def __init__(
        self, available: dict[str, Column], columns: Sequence[str] | None, layout: Layouts
    ) -> None:
        names = list(available if columns is None else dict.fromkeys(as_tuple(columns)))
        for name in names:
            find_column(name, available)
        if not isinstance(layout, Mapping):
            layout = {name: layout or Ragged() for name in names if ragged_rank(available[name])}
        pairs = {name: item for name, item in layout.items() if isinstance(item, SparsePairs)}
        for name in layout:
            if name not in names and name not in pairs:
                find_column(name, available)
                raise UsageError(f"{name!r} has a layout, but is not in `columns`. Add it there.")

        names = [name for name in names if name not in pairs]
        paired = [name for item in pairs.values() for name in (*as_tuple(item.index), item.value)]
        #: The columns that must be read.
        self.sources = {name: find_column(name, available) for name in names + paired}
        self.outputs: list[Output] = [
            *(_output(available[name], layout.get(name, Ragged())) for name in names),
            *(PairsOutput(name, item, available) for name, item in pairs.items()),
        ]
        if not self.outputs:
            raise UsageError("`columns` is empty. Name some, or leave it out to get them all.")
        check_names((out.name, [spec.name for spec in out.specs(None)]) for out in self.outputs)
        self._names = [spec.name for spec in self.specs(None)]

    def specs(self, rows: int | None) -> list[Spec]:
        """Of every array, in a batch of that many records."""
        return [spec for output in self.outputs for spec in output.specs(rows)]

    def flatten(self, batch: pa.RecordBatch | pa.Table) -> dict[str, Flat]:
        flats = {}
        for name, column in self.sources.items():
            if name not in batch.schema.names:
                raise UsageError(f"the batch has no column {name!r}. Leave it out with `columns`.")
            array = batch[name]
            if isinstance(array, pa.ChunkedArray):
                array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
            flats[name] = flatten_coded(array, column)
        return flats

    def arrays(self, flats: dict[str, Flat], start: int, stop: int) -> Arrays:
        flats = {name: flat.slice(start, stop) for name, flat in flats.items()}
        arrays = [array for output in self.outputs for array in output.arrays(flats)]
        return dict(zip(self._names, arrays, strict=True))


def view_of(
    names: Iterable[str], schema: Schema, columns: Sequence[str] | None, layout: Layouts
) -> View:
    """The view of rows that have the Arrow columns `names`."""
    return View(columns_with_provenance(schema, names), columns, layout)


def to_numpy(
    batch: pa.RecordBatch | pa.Table,
    schema: Schema,
    *,
    columns: Sequence[str] | None = None,
    layout: Layouts = None,
) -> Arrays:
    """Parsed records as a flat dict of NumPy arrays. TensorFlow is not imported.

    Args:
        batch: A row for each record, as `parse` writes them.
        schema: The schema that they were parsed with.
        columns: The columns to convert. The default is all.
        layout: Ragged(), Padded() or Sparse() for every column with a ragged axis, or a dict of
            layouts by column name. A SparsePairs goes under a name of your choice.
    """
    view = view_of(batch.schema.names, schema, columns, layout)
    return view.arrays(view.flatten(batch), 0, len(batch))


def find_column(name: str, available: dict[str, Column]) -> Column:
    if name not in available:
        raise UsageError(f"there is no column {name!r}. {suggestion(str(name), available)}")
    return available[name]


def _output(column: Column, layout: object) -> Output:
    match layout:
        case Ragged():
            return RaggedOutput(column)
        case Padded():
            return PaddedOutput(column, layout)
        case Sparse():
            return SparseOutput(column)
    raise UsageError(
        f"{layout!r} is no layout for {column.name!r}. Use Ragged(), Padded() or Sparse()."
    )
