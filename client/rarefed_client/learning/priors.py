"""What resampling and class weights do to the classes' shares, from rows per class alone."""

import numpy as np
from numpy.typing import ArrayLike

from rarefed_common.encoding import Floats
from rarefed_common.job import Imbalance


def growth(real: ArrayLike, resampled: ArrayLike) -> Floats:
    """By what factor resampling changed each class's share. 1 for a class that is absent."""
    before, after = np.asarray(real, dtype=np.float64), np.asarray(resampled, dtype=np.float64)
    factors: Floats = np.divide(
        after / after.sum(), before / before.sum(), out=np.ones(len(before)), where=before > 0
    )
    return factors


def class_weights(own_growth: Floats, pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    """The weight of each class's rows in one site's loss.

    Sites that each balance their own rows hide that one has sicker patients than another, and a
    lone case can come to stand for half a hospital. Aligned weights make a real patient of a
    class count the same everywhere, as if all rows had been resampled in one place.
    """
    balancing = _balancing(pooled, imbalance)
    if not imbalance.align_sites:
        return balancing
    return balancing * _pooled_growth(pooled, imbalance) / own_growth


def emphasis(pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    """By what factor resampling and class weights together change each class's pooled share."""
    return _pooled_growth(pooled, imbalance) * _balancing(pooled, imbalance)


def penalty_factor(pooled: ArrayLike, imbalance: Imbalance) -> float:
    """Evener classes steepen the loss but add no information, so the penalty must keep pace."""
    counts = np.asarray(pooled)
    real = counts / counts.sum()
    trained = real * emphasis(pooled, imbalance)
    return float((trained @ (1 - trained)) / (real @ (1 - real)))


def _pooled_growth(pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    return growth(pooled, _resampled(pooled, imbalance))


def _balancing(pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    """Balanced class weights even out whatever resampling leaves."""
    counts = _resampled(pooled, imbalance)
    return growth(counts, counts > 0 if imbalance.class_weights == "balanced" else counts)


def _resampled(pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    counts = np.asarray(pooled, dtype=np.float64)
    if imbalance.resampling == "none":
        return counts
    return np.where(counts > 0, np.maximum(counts, imbalance.ratio * counts.max()), 0)
