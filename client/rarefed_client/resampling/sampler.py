"""imbalanced-learn's samplers, called so that they neither raise nor take quadratic time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE, RandomOverSampler
from imblearn.under_sampling import (
    EditedNearestNeighbours,
    NearMiss,
    RandomUnderSampler,
    TomekLinks,
)

from rarefed_client.learning.split import Labels, Rows
from rarefed_client.resampling.once import Matrix
from rarefed_client.resampling.targets import NEARMISS_NEIGHBOURS, SMOTE_NEIGHBOURS
from rarefed_common.job import Resampling

BLOCK_ROWS = 4096
"""Neighbours are sought among at most this many rows, so time grows linearly with a site."""

_BORDER_NEIGHBOURS = 10
_ENN_NEIGHBOURS = 3
_OTHER, _OWN = 0, 1  # each class is resampled as a two-class problem against other rows


class Sampler:
    """One method at one site. `fallbacks` collects the departures that only the rows reveal."""

    def __init__(
        self, method: Resampling, one_hot: Sequence[slice], random: np.random.Generator
    ) -> None:
        self._method = method
        self._one_hot = one_hot
        self._random = random
        self.fallbacks: set[str] = set()

    def reach(
        self, features: Matrix, labels: Labels, targets: Sequence[int]
    ) -> tuple[Matrix, Labels, Rows]:
        """Grow or shrink each class to its target, and clean if the method does.

        The last of the three is the rows that shrinking dropped.
        """
        classes = [np.flatnonzero(labels == label) for label in range(len(targets))]
        rarest = min((rows for rows in classes if len(rows)), key=len)
        result = np.empty((sum(targets), features.shape[1]), features.dtype)
        shares = np.split(result, np.cumsum(targets)[:-1])
        dropped = np.ones(len(labels), dtype=bool)
        for label, (rows, share) in enumerate(zip(classes, shares, strict=True)):
            if len(share) < len(rows):
                rows = self._shrink(features, rows, rarest, len(share))
            share[: len(rows)], dropped[rows] = features[rows], False
            if len(share) > len(rows):
                self._grow(features, rows, np.flatnonzero(labels != label), share[len(rows) :])
        labels = np.repeat(np.arange(len(targets), dtype=labels.dtype), targets)
        # Trainers that take the rows in order must not meet one class after the other.
        order = self._random.permutation(self._survivors(result, labels))
        return result[order], labels[order], np.flatnonzero(dropped)

    def _shrink(self, features: Matrix, rows: Rows, rarest: Rows, count: int) -> Rows:
        if self._method != "nearmiss":
            sampler = RandomUnderSampler(sampling_strategy={_OWN: count}, random_state=self._seed())
            return _pick_by_index(sampler, rows)
        kept = []
        for (near, own), share in self._blocks(rarest, rows, count):
            neighbours = min(NEARMISS_NEIGHBOURS, len(near))
            sampler = NearMiss(sampling_strategy={_OWN: share}, n_neighbors=neighbours)
            both, sides = _two_sides(near, own)
            sampler.fit_resample(features[both], sides)
            kept.append(both[sampler.sample_indices_[sides[sampler.sample_indices_] == _OWN]])
        return np.concatenate(kept)

    def _grow(self, features: Matrix, rows: Rows, others: Rows, room: Matrix) -> None:
        """Fill `room` with new rows of the class that `rows` belong to."""
        if self._method == "oversample" or len(rows) == 1:
            wanted = {_OWN: len(rows) + len(room)}
            sampler = RandomOverSampler(sampling_strategy=wanted, random_state=self._seed())
            room[:] = features[_pick_by_index(sampler, rows)[len(rows) :]]
            return
        filled = 0
        for (own, other), share in self._blocks(rows, others, len(room)):
            if share:
                made = self._synthesise(features, own, other, share)
                room[filled : filled + share] = _snap_levels(made, self._one_hot)
                filled += share

    def _synthesise(self, features: Matrix, own: Rows, other: Rows, count: int) -> Matrix:
        """Exactly `count` rows. Plain SMOTE makes up for what a border method leaves out."""
        if self._method not in ("borderline-smote", "adasyn"):
            return self._smote(features, own, other, count)
        made = self._near_border(features, own, other, count)
        if not len(made):
            self.fallbacks.add("plain SMOTE is used, as too few rows lie on the classes' border")
        if len(made) >= count:
            return self._random.permutation(made)[:count]
        return np.concatenate([made, self._smote(features, own, other, count - len(made))])

    def _smote(self, features: Matrix, own: Rows, other: Rows, count: int) -> Matrix:
        sampler = SMOTE(k_neighbors=min(SMOTE_NEIGHBOURS, len(own) - 1))
        # SMOTE never looks at the other class, but insists that there is one.
        return self._new_rows(sampler, features, own, other[:1], count)

    def _near_border(self, features: Matrix, own: Rows, other: Rows, count: int) -> Matrix:
        neighbours = min(SMOTE_NEIGHBOURS, len(own) - 1)
        if self._method == "borderline-smote":
            around = min(_BORDER_NEIGHBOURS, len(own) + len(other) - 1)
            sampler = BorderlineSMOTE(k_neighbors=neighbours, m_neighbors=around)
            return self._new_rows(sampler, features, own, other, count)
        try:
            return self._new_rows(ADASYN(n_neighbors=neighbours), features, own, other, count)
        except (RuntimeError, ValueError):  # ADASYN's two ways to say that it made no row
            return features[:0]

    def _new_rows(
        self, sampler: Any, features: Matrix, own: Rows, other: Rows, count: int
    ) -> Matrix:
        sampler.set_params(sampling_strategy={_OWN: len(own) + count}, random_state=self._seed())
        both, sides = _two_sides(other, own)
        made: Matrix = sampler.fit_resample(features[both], sides)[0][len(both) :]
        return made

    def _survivors(self, features: Matrix, labels: Labels) -> Rows:
        """The rows that Tomek links or edited nearest neighbours leave."""
        rows = np.arange(len(labels))
        if self._method == "smote-tomek":
            cleaner = TomekLinks(sampling_strategy="all")
        elif self._method == "smote-enn":
            # Wilson's own rule. The library's default, a unanimous vote, drops far more real rows.
            cleaner = EditedNearestNeighbours(
                sampling_strategy="all", n_neighbors=_ENN_NEIGHBOURS, kind_sel="mode"
            )
        else:
            return rows
        blocks = self._deal(rows, _block_count(rows))
        kept = np.concatenate([_clean(cleaner, features, labels, block) for block in blocks])
        if len(np.unique(labels[kept])) < len(np.unique(labels)):
            self.fallbacks.add("no row is cleaned away, as that would remove a whole class")
            return rows
        return kept

    def _blocks(
        self, searched: Rows, others: Rows, count: int
    ) -> Iterator[tuple[tuple[Rows, Rows], int]]:
        """Random blocks of two sets of rows, each with its share of `count`."""
        blocks = _block_count(searched)
        pairs = zip(self._deal(searched, blocks), self._deal(others, blocks), strict=True)
        shares = (count // blocks + (block < count % blocks) for block in range(blocks))
        return zip(pairs, shares, strict=True)

    def _deal(self, rows: Rows, blocks: int) -> list[Rows]:
        return np.array_split(self._random.permutation(rows), blocks)

    def _seed(self) -> int:
        return int(self._random.integers(2**32))


def _block_count(rows: Rows) -> int:
    """Once the search is no longer exact, smaller blocks save most of its time."""
    return 1 if len(rows) <= BLOCK_ROWS else math.ceil(4 * len(rows) / BLOCK_ROWS)


def _two_sides(other: Rows, own: Rows) -> tuple[Rows, Labels]:
    return np.concatenate([other, own]), np.repeat([_OTHER, _OWN], [len(other), len(own)])


def _pick_by_index(sampler: Any, rows: Rows) -> Rows:
    """Run a random sampler on row numbers, beside one stand-in for the other class."""
    both, sides = _two_sides(rows[:1], rows)
    picked, sides = sampler.fit_resample(both[:, np.newaxis], sides)
    return np.asarray(picked[sides == _OWN, 0])


def _clean(cleaner: Any, features: Matrix, labels: Labels, block: Rows) -> Rows:
    if len(block) <= _ENN_NEIGHBOURS or len(np.unique(labels[block])) < 2:
        return block
    cleaner.fit_resample(features[block], labels[block])
    return np.asarray(block[cleaner.sample_indices_])


def _snap_levels(rows: Matrix, one_hot: Sequence[slice]) -> Matrix:
    """Give each interpolated row, in place, the levels of the nearer of its two parents."""
    for group in one_hot:
        levels = rows[:, group]
        # A parent whose level has no column is all zeros, which is then a level like any other.
        weights = np.column_stack([levels, 1 - levels.sum(axis=1)])
        levels[:] = weights.argmax(axis=1)[:, np.newaxis] == np.arange(levels.shape[1])
    return rows
