"""From a model's outputs to probabilities. With two classes a model has one output."""

import numpy as np
from numpy.typing import ArrayLike

from rarefed_common.encoding import Floats


def output_count(classes: int) -> int:
    return 1 if classes == 2 else classes


def class_logits(outputs: ArrayLike) -> Floats:
    """A column for each class. A single output is the second class's log-odds."""
    logits = np.asarray(outputs, dtype=np.float64)
    return np.hstack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits


def log_probabilities(logits: Floats) -> Floats:
    normalised: Floats = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    return normalised


def log_odds(logits: Floats) -> Floats:
    """Each class against the rest; with two classes, only the second."""
    if logits.shape[1] == 2:
        return logits[:, 1:] - logits[:, :1]
    logs = np.minimum(log_probabilities(logits), -1e-300)
    odds: Floats = logs - np.log(-np.expm1(logs))
    return odds


def sigmoid(odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -odds))
