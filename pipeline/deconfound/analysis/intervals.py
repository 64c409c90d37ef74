"""95% intervals for a mean over rows that are independent only between groups."""

from typing import NamedTuple

import numpy as np

_RESAMPLES = 4000
FEW_GROUPS = 10
"""Resampling fewer shows too little of their spread, so their interval is widened to Wilson's."""
_Z = 1.959963984540054


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def estimate(
    values: np.ndarray, groups: np.ndarray, *, lowest: float = 0.0, highest: float = 1.0
) -> Estimate:
    """The mean, with a percentile bootstrap over groups. `groups` are small integers."""
    sizes = np.bincount(groups)
    totals = np.bincount(groups, weights=values)[sizes > 0]
    sizes = sizes[sizes > 0]
    mean = float(totals.sum() / sizes.sum())
    if np.allclose(totals / sizes, mean):
        # Every resample would agree. This is Wilson's bound for no exception in so many groups.
        margin = _Z**2 / (len(sizes) + _Z**2)
        return Estimate(mean, mean - margin * (mean - lowest), mean + margin * (highest - mean))
    # Groups with the same total and size are interchangeable, so a resample is one multinomial draw.
    kinds, counts = np.unique(np.column_stack([totals, sizes]), axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(sizes), counts / len(sizes), _RESAMPLES)
    low, high = np.quantile((draws @ kinds[:, 0]) / (draws @ kinds[:, 1]), [0.025, 0.975])
    if len(sizes) < FEW_GROUPS:
        reach = highest - lowest
        bounds = [lowest + reach * bound for bound in _wilson((mean - lowest) / reach, len(sizes))]
        low, high = min(low, *bounds), max(high, *bounds)
    return Estimate(mean, float(low), float(high))


def _wilson(share: float, count: int) -> tuple[float, float]:
    centre, weight = share * count + _Z**2 / 2, count + _Z**2
    margin = _Z * (count * share * (1 - share) + _Z**2 / 4) ** 0.5
    return (centre - margin) / weight, (centre + margin) / weight
