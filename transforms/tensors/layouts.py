"""The forms that a column can take as tensors. docs/training.md shows each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal

from seqbeam.transforms.errors import UsageError


@dataclass(frozen=True)
class Ragged:
    """Flat values, with `NAME.row_splits.K` for each ragged axis. This is the default."""


@dataclass(frozen=True)
class Sparse:
    """Flat values, with `NAME.indices` and `NAME.dense_shape`. A null has no entries."""


@dataclass(frozen=True)
class Padded:
    """One dense array, with `NAME.lengths`, and `NAME.step_lengths` if the steps are ragged.

    Args:
        length: The size of the outermost ragged axis, or a pair for steps and their values.
            None is the longest in the batch.
        value: What fills the rest. None is zero, or the empty string.
        truncate: The end of a longer list that is cut off. "start" keeps the latest steps.
        pad: The end at which a shorter list is filled. "start" puts the latest step last.
        boundaries: The sizes that the outermost axis may take, so that batches have few shapes.
            It takes the least that fits, and past the last a multiple of that, up to `length`.
        max_bytes: A batch that would pad to more is refused before it is allocated.
    """

    length: int | tuple[int | None, int | None] | None = None
    _: KW_ONLY
    value: Any = None
    truncate: Literal["start", "end"] = "end"
    pad: Literal["start", "end"] = "end"
    boundaries: Sequence[int] = ()
    max_bytes: int = 1 << 30

    def __post_init__(self) -> None:
        for length in as_tuple(self.length):
            if length is not None:
                check_count("length", length)
        check_count("max_bytes", self.max_bytes)
        for name, end in (("truncate", self.truncate), ("pad", self.pad)):
            if end not in ("start", "end"):
                raise UsageError(f"{name} must be 'start' or 'end', not {end!r}.")
        boundaries = as_tuple(self.boundaries)
        for boundary in boundaries:
            check_count("a boundary", boundary)
        object.__setattr__(self, "boundaries", tuple(sorted(map(int, boundaries))))


@dataclass(frozen=True)
class SparsePairs:
    """A sparse tensor out of context columns of indices and of values, as `tf.io.SparseFeature`.

    Args:
        index: The column of indices, or one for each axis.
        value: The column of values.
        size: The size of each axis.
    """

    index: str | Sequence[str]
    value: str
    size: int | Sequence[int]

    def __post_init__(self) -> None:
        sizes = as_tuple(self.size)
        for size in sizes:
            check_count("size", size)
        if not sizes or len(sizes) != len(as_tuple(self.index)):
            raise UsageError(
                f"give one size for each index column, not {self.size!r} for {self.index!r}."
            )


Layout = Ragged | Sparse | Padded | SparsePairs
#: One layout for every column that has a ragged axis, or layouts by name.
Layouts = Ragged | Sparse | Padded | Mapping[str, Layout] | None


def as_tuple(one_or_many: Any) -> tuple[Any, ...]:
    is_many = isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str | bytes)
    return tuple(one_or_many) if is_many else (one_or_many,)


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}.")
