"""The bins in which a new spread is compared with its baseline, and the share of each side."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqbeam.transforms.statistics.figures import QUANTILES
from seqbeam.transforms.statistics.spreads import Categories, Numbers

#: The deciles, and the tails, in which a few outliers would otherwise be lost.
CUTS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
#: A number with this share of the baseline has a bin to itself.
COMMON_SHARE = 0.05
MAX_CATEGORIES = 1000
# Chance alone gives categories that are expected in n records each a score of about 0.36 / n.
_RECORDS_TO_JUDGE = 50
_NEARLY = 1e-9  # Keeps a rank that is whole from being rounded up to the next value.


class Shares(NamedTuple):
    new: np.ndarray
    baseline: np.ndarray

    def divergences(self) -> np.ndarray:
        """What each bin adds to the Jensen-Shannon divergence, in bits."""
        sides = np.stack([side / side.sum() for side in self])
        ratios = np.divide(sides, sides.mean(axis=0), out=np.ones_like(sides), where=sides > 0)
        return (sides * np.log2(ratios)).mean(axis=0)

    def divergence(self) -> float:
        return round(min(max(float(self.divergences().sum()), 0.0), 1.0), 6)


def number_shares(new: Numbers, baseline: Numbers) -> Shares:
    """Bins that ascend, then one for the infinities and one for NaN."""
    bounds: tuple[np.ndarray, ...]
    if not new.finite or not baseline.finite:
        bounds = np.zeros(0), np.zeros(0)
    elif baseline.is_coarse:
        bounds = _coarse_bounds(baseline, new)[::-1]
    elif new.is_coarse:
        bounds = _coarse_bounds(new, baseline)
    else:
        common = baseline.values[baseline.counts >= COMMON_SHARE * baseline.finite]
        cuts = np.concatenate([baseline.quantiles(CUTS), common])
        bounds = tuple(np.sort(np.append(s.up_to(cuts), s.below(common))) for s in (new, baseline))
    return Shares(
        *(
            np.append(np.diff([0, *inner, 1]) * side.finite, [side.infinite, side.nan]) / side.count
            for side, inner in zip((new, baseline), bounds, strict=True)
        )
    )


def _coarse_bounds(coarse: Numbers, other: Numbers) -> tuple[np.ndarray, np.ndarray]:
    """Cuts where the coarse side knows its ranks, each put among equal values so as to agree."""
    cuts = np.unique(coarse.quantiles(np.subtract(QUANTILES, _NEARLY).tolist()))
    return _nearest(coarse.below(cuts), coarse.up_to(cuts), other.below(cuts), other.up_to(cuts))


def category_shares(new: Categories, baseline: Categories, records: int) -> tuple[pa.Array, Shares]:
    """The values that are judged, and a bin for each, then one for all others.

    `records` is how many have a value, on the side with fewer. The steps of one record are often
    alike, so that more steps are no more evidence.
    """
    values = pa.concat_arrays([new.tally.values, baseline.tally.values]).unique()
    ranges = _share_range(new, values), _share_range(baseline, values)
    mean = np.mean(_nearest(*ranges[0], *ranges[1]), axis=0)
    commonest = np.argsort(-mean, kind="stable")[:MAX_CATEGORIES]
    least_share = min(_RECORDS_TO_JUDGE / records, max(COMMON_SHARE, 1 / records))
    judged = commonest[mean[commonest] >= least_share]
    bounds = (
        np.append(bound[judged], max(1 - opposite[judged].sum(), 0))
        for least, most in ranges
        for bound, opposite in ((least, most), (most, least))
    )
    return values.take(judged), Shares(*_nearest(*bounds))


def _share_range(spread: Categories, values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    places = pc.index_in(values, spread.tally.values).fill_null(-1).to_numpy()
    least = np.append(spread.tally.counts, 0)[places]
    most = least + np.append(spread.slack, spread.most_unlisted)[places]
    return least / spread.count, most / spread.count


def _nearest(
    least: np.ndarray, most: np.ndarray, other_least: np.ndarray, other_most: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A share from each of two ranges, as close as they allow: what is not known is no drift."""
    share = np.clip(other_least, least, most)
    return share, np.clip(share, other_least, other_most)
