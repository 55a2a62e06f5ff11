"""How the values of one stream are spread, in the form that drift is scored from."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from seqbeam.transforms.statistics.tally import Tally


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray  # Finite, distinct and ascending.
    counts: np.ndarray  # How many each stands for.
    nan: int = 0
    infinite: int = 0
    is_coarse: bool = False  # Drawn through the few quantiles of `_statistics.json`.

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray, **others: Any) -> "Numbers":
        """From values in any order, which may repeat, or have a count of 0."""
        distinct, places = np.unique(values[counts > 0], return_inverse=True)
        return cls(distinct, np.bincount(places, counts[counts > 0]), **others)

    @classmethod
    def merged(cls, spreads: Sequence["Numbers"]) -> "Numbers":
        return cls.of(
            np.concatenate([spread.values for spread in spreads]),
            np.concatenate([spread.counts for spread in spreads]),
            nan=sum(spread.nan for spread in spreads),
            infinite=sum(spread.infinite for spread in spreads),
            is_coarse=any(spread.is_coarse for spread in spreads),
        )

    @functools.cached_property
    def ranks(self) -> np.ndarray:
        """How many lie below each value, and then in all."""
        return np.append(0, self.counts.cumsum())

    @property
    def finite(self) -> float:
        return float(self.ranks[-1])

    @property
    def count(self) -> float:
        return self.finite + self.nan + self.infinite

    def quantiles(self, shares: Sequence[float]) -> np.ndarray:
        return self.values[np.searchsorted(self.ranks[1:], np.multiply(shares, self.finite))]

    def below(self, cuts: np.ndarray) -> np.ndarray:
        """The share of the finite values that is less than each cut."""
        return self.ranks[np.searchsorted(self.values, cuts, "left")] / (self.finite or 1)

    def up_to(self, cuts: np.ndarray) -> np.ndarray:
        return self.ranks[np.searchsorted(self.values, cuts, "right")] / (self.finite or 1)

    def state(self) -> dict[str, Any]:
        tally = Tally(pa.array(self.values), self.counts)
        return tally.state() | {"nan": self.nan, "infinite": self.infinite}


@dataclass(frozen=True)
class Categories:
    tally: Tally  # The commonest.
    count: int  # Of all values.
    slack: np.ndarray  # By how much each count of the tally can be too low.
    most_unlisted: float  # How often a value that is not in the tally can occur.

    @classmethod
    def merged(cls, spreads: Sequence["Categories"]) -> "Categories":
        coded = pa.concat_arrays([spread.tally.values for spread in spreads]).dictionary_encode()
        places = coded.indices.to_numpy()
        counts = np.bincount(places, np.concatenate([spread.tally.counts for spread in spreads]))
        most_unlisted = sum(spread.most_unlisted for spread in spreads)
        known = np.concatenate([spread.most_unlisted - spread.slack for spread in spreads])
        slack = np.maximum(most_unlisted - np.bincount(places, known), 0)
        count = sum(spread.count for spread in spreads)
        return cls(Tally(coded.dictionary, counts), count, slack, most_unlisted)

    def state(self) -> dict[str, Any]:
        return self.tally.state() | {"count": self.count, "error": self.most_unlisted}


Spread = Numbers | Categories


def spread_from_state(state: dict[str, Any]) -> Spread:
    tally = Tally.from_state(state)
    if pa.types.is_binary(tally.values.type):
        error = float(state["error"])
        return Categories(tally, int(state["count"]), np.full(len(tally.counts), error), error)
    return Numbers(tally.values.to_numpy(), tally.counts, int(state["nan"]), int(state["infinite"]))


def merged_spread(spreads: Sequence[Any]) -> Spread:
    """Of spreads of one kind."""
    first = spreads[0]
    return first if len(spreads) == 1 else type(first).merged(spreads)
