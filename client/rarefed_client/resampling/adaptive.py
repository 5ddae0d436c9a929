"""A site's own choice of method and ratio, from its class counts and those of all sites."""

from collections.abc import Sequence

from rarefed_client.resampling.targets import SMOTE_NEIGHBOURS
from rarefed_common.job import Imbalance, Resampling

ENOUGH_TO_SHRINK = 200
"""With so many rows of its rarest class, a site needs no synthetic ones."""


def adapt(imbalance: Imbalance, own: Sequence[int], pooled: Sequence[int]) -> Imbalance:
    """The fixed method that `adaptive` means at this site. Any other is returned as it is.

    A class gains the factor that it would gain if all rows were resampled together. So a site with
    few cases stays one, and a site where most patients are cases is left as it is.
    """
    if imbalance.resampling != "adaptive":
        return imbalance
    rows, label = min((count, label) for label, count in enumerate(own) if count)
    factor = max(1, imbalance.ratio * max(pooled) / max(pooled[label], rows))
    ratio = min(imbalance.ratio, factor * rows / max(own))
    return imbalance.model_copy(update={"resampling": method_for(rows), "ratio": ratio})


def method_for(rarest: int) -> Resampling:
    """By the training rows of the site's rarest class."""
    if rarest <= SMOTE_NEIGHBOURS:
        return "oversample"
    return "hybrid" if rarest < ENOUGH_TO_SHRINK else "undersample"
