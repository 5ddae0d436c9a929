"""Which of a site's images an epoch trains on. They are drawn by index, anew for every epoch."""

import numpy as np

from rarefed_client.learning.split import Labels, Rows
from rarefed_client.resampling.targets import targets_for
from rarefed_common.encoding import Floats
from rarefed_common.job import Imbalance

_FIRST_BETA, _LAST_BETA, _BETA_DECAY = 0.9999, 0.99, 0.992


def rows_per_epoch(counts: Labels, imbalance: Imbalance, round: int) -> Floats:
    """How many images of each class an epoch has, on average."""
    if not imbalance.iwds:
        return np.array(targets_for(counts.tolist(), imbalance), dtype=np.float64)
    # Imbalanced weight decay sampling (Tang et al., 2021): a class's images are drawn in inverse
    # proportion to their effective number, which nears the real one as beta falls.
    beta = _LAST_BETA + (_FIRST_BETA - _LAST_BETA) * _BETA_DECAY ** max(0, round - 1)
    masses = counts * (1 - beta) / (1 - beta ** np.maximum(counts, 1))
    expected: Floats = masses * counts.sum() / (masses.sum() or 1)
    return expected


def draw_epoch(labels: Labels, wanted: Floats, random: np.random.Generator) -> Rows:
    """Shuffled. No image is drawn again before every other of its class was."""
    sizes = np.diff(np.floor(random.random() + np.append(0, np.cumsum(wanted)))).astype(int)
    drawn = [
        np.resize(random.permutation(np.flatnonzero(labels == label)), size)
        for label, size in enumerate(sizes)
    ]
    return random.permutation(np.concatenate(drawn))
