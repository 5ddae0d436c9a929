"""The rows that a site trains on. One draw of a shrinking method would lose too much."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rarefed_client.learning.split import Labels
from rarefed_client.resampling.once import Matrix, Resampled, resample
from rarefed_common.job import Imbalance


def training_rows(
    features: Matrix,
    labels: Labels,
    one_hot: Sequence[slice],
    imbalance: Imbalance,
    seed_of_draw: Callable[[int], int],
) -> Resampled:
    def draw(number: int) -> Resampled:
        return resample(features, labels, one_hot, imbalance, seed_of_draw(number))

    first, draws = draw(0), imbalance.undersample_draws
    if draws == 1 or not len(first.left_out):
        return first
    if imbalance.resampling == "nearmiss":
        random = np.random.default_rng(seed_of_draw(1))
        return _with_far_rows(first, features, labels, draws - 1, random)
    if imbalance.resampling != "undersample":
        return first
    used = [first, *map(draw, range(1, min(draws, 2 * len(labels) // len(first.labels))))]
    return replace(
        first,
        features=np.vstack([each.features for each in used]),
        labels=np.hstack([each.labels for each in used]),
    )


def _with_far_rows(
    near: Resampled,
    features: Matrix,
    labels: Labels,
    far_per_near: int,
    random: np.random.Generator,
) -> Resampled:
    """NearMiss's rows, and a sample of the rest with inverse-probability weights.

    NearMiss picks rows by their columns, so a model of those rows alone has the wrong effects.
    Each class keeps the share of the loss that NearMiss gave it.
    """
    near_counts, real_counts = np.bincount(near.labels), np.bincount(labels)
    far, stands_for = [], [np.ones(len(near.labels))]
    for label in np.unique(labels[near.left_out]):
        rest = near.left_out[labels[near.left_out] == label]
        far.append(random.permutation(rest)[: far_per_near * near_counts[label]])
        stands_for.append(np.full(len(far[-1]), len(rest) / len(far[-1])))
    rows = np.concatenate(far)
    both = np.concatenate([near.labels, labels[rows]])
    weights = np.concatenate(stands_for) * near_counts[both] / real_counts[both]
    return replace(
        near,
        features=np.vstack([near.features, features[rows]]),
        labels=both,
        weights=weights / weights.mean(),
    )
