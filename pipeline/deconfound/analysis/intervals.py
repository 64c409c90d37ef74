"""95% intervals for a mean over rows that are independent only between groups."""

from typing import NamedTuple

import numpy as np

_RESAMPLES = 4000
_Z = 1.959963984540054


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def estimate(values: np.ndarray, groups: np.ndarray, *, lowest: float = 0.0, seed: int = 0) -> Estimate:
    """The mean, with a percentile bootstrap over groups. `groups` are small integers; values end at 1."""
    sizes = np.bincount(groups)
    totals = np.bincount(groups, weights=values)[sizes > 0]
    sizes = sizes[sizes > 0]
    mean = float(totals.sum() / sizes.sum())
    if np.allclose(totals / sizes, mean):
        # Every resample would agree. This is Wilson's bound for no exception in so many groups.
        margin = _Z**2 / (len(sizes) + _Z**2)
        return Estimate(mean, max(lowest, mean - margin), min(1.0, mean + margin))
    # Groups with the same total and size are interchangeable, so a resample is one multinomial draw.
    kinds, counts = np.unique(np.column_stack([totals, sizes]), axis=0, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(sizes), counts / len(sizes), _RESAMPLES)
    low, high = np.quantile((draws @ kinds[:, 0]) / (draws @ kinds[:, 1]), [0.025, 0.975])
    return Estimate(mean, float(low), float(high))
