"""How resampling and class weights shift a model's logits, from rows per class alone."""

import numpy as np
from numpy.typing import ArrayLike

from rarefed_common.encoding import Floats
from rarefed_common.job import Imbalance


def growth(real: ArrayLike, resampled: ArrayLike) -> Floats:
    """By what factor resampling changed each class's share. 1 for a class that is absent."""
    before, after = np.asarray(real, dtype=np.float64), np.asarray(resampled, dtype=np.float64)
    return np.divide(
        after / after.sum(), before / before.sum(), out=np.ones(len(before)), where=before > 0
    )


def pooled_growth(pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    """The `growth` that resampling would give if all sites' rows were in one place."""
    return growth(pooled, _resampled(pooled, imbalance))


def class_weights(pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    """The same at every site. Balanced weights even out whatever resampling leaves."""
    counts = _resampled(pooled, imbalance)
    return growth(counts, counts > 0 if imbalance.class_weights == "balanced" else counts)


def site_offsets(own_growth: Floats, pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    """Logit offsets for a site's loss, under which all sites agree about the intercept.

    Sites that each balance their own rows hide that one has sicker patients than another. The
    offsets explain that part of the resampling, so the model need not unlearn those differences.
    """
    if not imbalance.align_sites:
        return np.zeros(len(own_growth))
    return np.log(own_growth / pooled_growth(pooled, imbalance))


def logit_inflation(pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    """How far each class's logit ends up above its true value, against the first class."""
    shift = np.log(pooled_growth(pooled, imbalance) * class_weights(pooled, imbalance))
    inflation: Floats = shift - shift[0]
    return inflation


def _resampled(pooled: ArrayLike, imbalance: Imbalance) -> Floats:
    counts = np.asarray(pooled, dtype=np.float64)
    if imbalance.resampling == "none":
        return counts
    return np.where(counts > 0, np.maximum(counts, imbalance.ratio * counts.max()), 0)
