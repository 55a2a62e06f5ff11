"""Numbers out of bytes values: `decode: raw` and `decode: tensor`."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqbeam.schemas.model import Feature
from seqbeam.transforms.columns.cells import Cells
from seqbeam.transforms.parsing.tensor_protos import tensor_contents

#: A reject reason, the ascending indices of the faulty cells, and the message for one of them.
Fault = tuple[str, np.ndarray, Callable[[int], str]]


def decode(cells: Cells, feature: Feature) -> tuple[Cells, list[Fault]]:
    """Cells of binary values as cells of the declared type. An unreadable one gets no value."""
    decoder = _Decoder(cells, feature)
    if feature.decode == "tensor":
        decoder.unwrap_tensors()
    else:
        decoder.check_sizes()
    if feature.type == "bool":
        decoder.check_truth_values()
    return decoder.numbers(), [fault for fault in decoder.faults if len(fault[1])]


class _Decoder:
    """Holds the one bytes value of each cell that is still sound."""

    def __init__(self, cells: Cells, feature: Feature) -> None:
        self._cells = cells
        self._feature = feature
        self._dtype = np.dtype(feature.type)
        counts = cells.counts
        self._sound = np.flatnonzero(counts == 1)
        self._values = cells.values
        if len(self._values) != len(self._sound):
            self._values = self._values.filter(pa.array(np.repeat(counts == 1, counts)))
        self.faults: list[Fault] = [
            (
                "shape",
                np.flatnonzero(counts > 1),
                lambda cell: (
                    f"has {counts[cell]} bytes values, and `decode` reads one. Remove `decode`, "
                    "and use `type: bytes`"
                ),
            )
        ]

    def check_sizes(self) -> None:
        feature, sizes = self._feature, self._sizes()
        needed = feature.fixed_size * self._dtype.itemsize
        expected = f"a multiple of {needed}" if feature.is_ragged else needed
        is_faulty = sizes % needed != 0 if feature.is_ragged else sizes != needed
        self._flag(
            "shape",
            is_faulty,
            lambda index: (
                f"has {sizes[index]} bytes, and {feature.type} of the shape {feature.shape_text} "
                f"needs {expected}. Change `type` or `shape`"
            ),
        )
        self._drop(is_faulty)

    def unwrap_tensors(self) -> None:
        self._values, problems = tensor_contents(self._values, self._feature)
        by_cell = {int(self._sound[index]): problem for index, problem in sorted(problems.items())}
        for reason in ("type", "shape"):
            cells = [cell for cell, problem in by_cell.items() if problem.reason == reason]
            self.faults.append((reason, np.array(cells, int), lambda cell: by_cell[cell].message))
        self._drop(np.isin(self._sound, list(by_cell)))

    def check_truth_values(self) -> None:
        is_faulty = np.zeros(len(self._values), bool)
        wrong_bytes = np.flatnonzero(self._data() > 1)
        is_faulty[np.searchsorted(np.cumsum(self._sizes()), wrong_bytes, side="right")] = True
        values = self._values
        self._flag(
            "range",
            is_faulty,
            lambda index: (
                f"has the byte {max(values[index].as_py())}, and a bool is 0 or 1. Use uint8"
            ),
        )

    def numbers(self) -> Cells:
        stored = self._dtype.newbyteorder(">" if self._feature.byte_order == "big" else "<")
        data = self._data()
        numbers = (
            data != 0 if stored.kind == "b" else np.require(data.view(stored), self._dtype, "A")
        )
        counts = np.zeros(len(self._cells.counts), np.int64)
        counts[self._sound] = self._sizes() // self._dtype.itemsize
        return Cells(pa.array(numbers), counts, self._cells.steps)

    def _sizes(self) -> np.ndarray:
        return pc.binary_length(self._values).to_numpy().astype(np.int64)

    def _data(self) -> np.ndarray:
        """The values end to end, with no copy."""
        values = self._values
        size = int(self._sizes().sum())
        if not size:
            return np.empty(0, np.uint8)
        _, offsets, data = values.buffers()
        offset_type = np.int64 if pa.types.is_large_binary(values.type) else np.int32
        start = np.frombuffer(offsets, offset_type, values.offset + 1)[-1]
        return np.frombuffer(data, np.uint8, size, start)

    def _flag(self, reason: str, is_faulty: np.ndarray, describe: Callable[[int], str]) -> None:
        sound = self._sound
        self.faults.append(
            (reason, sound[is_faulty], lambda cell: describe(int(np.searchsorted(sound, cell))))
        )

    def _drop(self, is_faulty: np.ndarray) -> None:
        if is_faulty.any():
            self._sound = self._sound[~is_faulty]
            self._values = self._values.filter(pa.array(~is_faulty))
