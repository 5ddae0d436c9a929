"""Local resampling of a site's training rows. Nothing that happens here leaves the site."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefed_client.resampling.adaptive import adapt, method_for
from rarefed_client.resampling.targets import fallback_for, targets_for
from rarefed_common.job import Imbalance

__all__ = ["Resampled", "adapt", "fallback_for", "method_for", "resample"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resampled:
    features: NDArray[np.floating[Any]]
    labels: NDArray[np.int64]
    fallback: str | None
    """How the site departed from the job's method, in a sentence for its own staff."""


def resample(
    features: NDArray[np.floating[Any]],
    labels: NDArray[np.int64],
    one_hot: Sequence[slice],
    imbalance: Imbalance,
    seed: int,
) -> Resampled:
    """Bring the rarest class to `imbalance.ratio` times the commonest.

    `features` is the scaled design matrix, and `one_hot` are its one-hot groups of columns.
    """
    assert imbalance.resampling != "adaptive", "`adapt` turns it into a fixed method first"
    counts = np.bincount(labels).tolist()
    targets = targets_for(counts, imbalance)
    fallbacks = [fallback_for(counts, imbalance)]
    if targets != counts:
        # Importing imbalanced-learn takes a second, which a site that doesn't resample is spared.
        from rarefed_client.resampling.sampler import Sampler

        sampler = Sampler(imbalance.resampling, one_hot, np.random.default_rng(seed))
        features, labels = sampler.reach(features, labels, targets)
        fallbacks += sorted(sampler.fallbacks)
    fallback = "; ".join(filter(None, fallbacks)) or None
    if fallback:
        log.warning("Resampling by %s: %s.", imbalance.resampling, fallback)
    return Resampled(features, labels, fallback)
