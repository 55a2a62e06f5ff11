"""The count, extremes and sums of numbers, which merge with no rounding."""

import math
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction
from typing import Any

import numpy as np

#: The most numbers that `Moments.of` takes: so many products of two limbs still fit in 64 bits.
MAX_NUMBERS = 1 << 17
_LIMB_BITS = 23


@dataclass(frozen=True)
class Moments:
    """The sums are fractions: in floats, the spread of nanosecond timestamps is rounded away."""

    count: int = 0
    zeros: int = 0
    min: int | float = 0  # A Python int for integers: a float would round them above 2**53.
    max: int | float = 0
    total: Fraction = Fraction()
    squares: Fraction = Fraction()

    @classmethod
    def of(
        cls,
        numbers: np.ndarray,
        counts: np.ndarray | None = None,
        extremes: tuple[int, int] | None = None,
    ) -> "Moments":
        """Of the finite numbers, each taken once or, if they are integers, `counts` times."""
        if not len(numbers):
            return cls()
        least, most = extremes or (numbers.min().item(), numbers.max().item())
        if not math.isfinite(least) or not math.isfinite(most):
            return cls.of(numbers[np.isfinite(numbers)])
        if counts is None:
            count = len(numbers)
            zeros = np.count_nonzero(numbers == 0) if least <= 0 <= most else 0
        else:
            count, zeros = int(counts.sum()), counts[numbers == 0].sum()
        if isinstance(least, int):
            origin, total, squares = _integer_sums(numbers, counts, least, most)
        else:
            origin, total, squares = _float_sums(numbers, max(-least, most))
        squares += origin * (2 * total + count * origin)
        return cls(count, int(zeros), least, most, total + count * origin, squares)

    @property
    def mean(self) -> float:
        return float(self.total / self.count)

    @property
    def std(self) -> float:
        variance = max(self.squares / self.count - (self.total / self.count) ** 2, Fraction())
        decimals = Context(prec=40)  # The square of a large float64 is no float64.
        return float(decimals.sqrt(decimals.divide(variance.numerator, variance.denominator)))

    def plus(self, other: "Moments") -> "Moments":
        if not self.count or not other.count:
            return self if self.count else other
        return Moments(
            self.count + other.count,
            self.zeros + other.zeros,
            min(self.min, other.min),
            max(self.max, other.max),
            self.total + other.total,
            self.squares + other.squares,
        )

    def state(self) -> list[Any]:
        sums = self.total.as_integer_ratio(), self.squares.as_integer_ratio()
        return [self.count, self.zeros, self.min, self.max, *sums]

    @classmethod
    def from_state(cls, state: list[Any]) -> "Moments":
        count, zeros, least, most, total, squares = state
        return cls(count, zeros, least, most, Fraction(*total), Fraction(*squares))


def _integer_sums(
    numbers: np.ndarray, counts: np.ndarray | None, least: int, most: int
) -> tuple[Fraction, Fraction, Fraction]:
    """An origin, and the exact sums of the distances from it and of their squares."""
    limbs = [(numbers - least).view(np.uint64)]
    while (most - least) >> _LIMB_BITS * len(limbs):
        limbs.append(limbs[-1] >> _LIMB_BITS)
        limbs[-2] &= (1 << _LIMB_BITS) - 1
    total = squares = 0
    for place, limb in enumerate(limbs):
        weighted = limb if counts is None else limb * counts.astype(np.uint64)
        total += int(weighted.sum()) << _LIMB_BITS * place
        for other in range(place + 1):
            product = int(np.einsum("i,i", weighted, limbs[other])) << _LIMB_BITS * (place + other)
            squares += product if other == place else 2 * product
    return Fraction(least), Fraction(total), Fraction(squares)


def _float_sums(numbers: np.ndarray, largest: float) -> tuple[Fraction, Fraction, Fraction]:
    """The same in float64, which holds the distances between close numbers exactly."""
    scale = Fraction(1)
    if largest and not 1e-100 < largest < 1e100:  # The squares could overflow, or vanish.
        scale = Fraction(2) ** (700 if largest > 1 else -700)
        numbers = numbers / float(scale)
    origin = float(numbers[0])
    distances = numbers.astype(np.float64)
    distances -= origin
    # einsum, because np.dot would start BLAS threads beside the workers.
    total, squares = np.einsum("i->", distances), np.einsum("i,i", distances, distances)
    return Fraction(origin) * scale, Fraction(total) * scale, Fraction(squares) * scale**2
