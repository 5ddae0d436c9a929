"""One draw of a resampling method, as its textbook has it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefed_client.learning.split import Labels, Rows
from rarefed_client.resampling.targets import fallback_for, targets_for
from rarefed_common.job import Imbalance

log = logging.getLogger(__name__)
Matrix = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Resampled:
    features: Matrix
    labels: Labels
    fallback: str | None
    """How the site departed from the job's method, in a sentence for its own staff."""
    left_out: Rows
    """The site's rows that shrinking a class dropped."""
    weights: NDArray[np.float64] | None = None
    """Of each row in the loss, with a mean of 1, if they are not all equal."""


def resample(
    features: Matrix, labels: Labels, one_hot: Sequence[slice], imbalance: Imbalance, seed: int
) -> Resampled:
    """Bring the rarest class to `imbalance.ratio` times the commonest.

    `features` is the scaled design matrix, and `one_hot` are its one-hot groups of columns.
    """
    assert imbalance.resampling != "adaptive", "`adapt` turns it into a fixed method first"
    counts = np.bincount(labels).tolist()
    targets = targets_for(counts, imbalance)
    fallbacks, left_out = [fallback_for(counts, imbalance)], np.arange(0)
    if targets != counts:
        # Importing imbalanced-learn takes a second, which a site that doesn't resample is spared.
        from rarefed_client.resampling.sampler import Sampler

        sampler = Sampler(imbalance.resampling, one_hot, np.random.default_rng(seed))
        features, labels, left_out = sampler.reach(features, labels, targets)
        fallbacks += sorted(sampler.fallbacks)
    fallback = "; ".join(filter(None, fallbacks)) or None
    if fallback:
        log.warning("Resampling by %s: %s.", imbalance.resampling, fallback)
    return Resampled(features, labels, fallback, left_out)
