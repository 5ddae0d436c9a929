"""Measures from counts and histograms, which add up over sites where rates do not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rarefed_client.learning.split import Labels
from rarefed_common.encoding import Floats

_AUC_STANDARD_ERROR = 0.0004


def histograms_size(scored_classes: int, bins: int) -> int:
    return scored_classes * 2 * bins


@dataclass(frozen=True)
class ScoreBins:
    """Bins over all log-odds, narrowest near `centre`. A poor centre or scale loses little."""

    count: int
    centre: Floats
    """One for each scored class."""
    scale: Floats

    def histograms(self, odds: Floats, labels: Labels) -> Floats:
        """Counts by scored class, then other rows and that class's rows, then bin."""
        places = np.arctan((odds - self.centre) / self.scale) / np.pi + 0.5
        bins = np.minimum((places * self.count).astype(np.intp), self.count - 1)
        scored = np.arange(odds.shape[1])
        is_case = labels[:, np.newaxis] == (1 if len(scored) == 1 else scored)
        slots = (2 * scored + is_case) * self.count + bins
        counts = np.bincount(slots.ravel(), minlength=self.size)
        return self.shaped(counts.astype(np.float64))

    @property
    def size(self) -> int:
        return histograms_size(len(self.centre), self.count)

    def shaped(self, flat: Floats) -> Floats:
        return flat.reshape(len(self.centre), 2, self.count)

    def odds_at(self, positions: Floats, scored: int = 0) -> Floats:
        """Bin i reaches from position i to position i + 1."""
        angles = (positions / self.count - 0.5) * np.pi
        odds: Floats = self.centre[scored] + self.scale[scored] * np.tan(angles)
        return odds


def bins_for_auc(class_rows: Sequence[int]) -> int:
    """Enough bins that pairs which share one hardly move the AUC. Fewer rows need more."""
    rows, cases = sum(class_rows), min(filter(None, class_rows), default=1)
    pairs = cases * max(1, rows - cases)
    for count in (128, 256, 512, 1024, 2048):
        used = count / 2
        if math.sqrt((1 + rows / used) / (12 * used * pairs)) <= _AUC_STANDARD_ERROR:
            return count
    return 4096


def confusion_matrix(labels: Labels, predicted: Labels, classes: int) -> Floats:
    """Rows are the true classes."""
    counts = np.bincount(labels * classes + predicted, minlength=classes**2)
    return counts.reshape(classes, classes).astype(np.float64)


def rates(confusion: Floats) -> dict[str, float]:
    """Of the second class if there are two; otherwise the mean over the classes that occur."""
    hits, actual, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    if not actual.sum():
        return {}
    accuracy = {"accuracy": float(hits.sum() / actual.sum())}
    if len(hits) == 2 and not actual[1]:
        return accuracy
    scored = np.array([False, True]) if len(hits) == 2 else actual + predicted > 0
    return accuracy | {
        "precision": float(np.mean((hits / np.maximum(predicted, 1))[scored])),
        "recall": float(np.mean((hits / np.maximum(actual, 1))[scored])),
        "f1": float(np.mean((2 * hits / np.maximum(actual + predicted, 1))[scored])),
    }


def ranking(histograms: Floats) -> dict[str, float]:
    """AUC and average precision, as means over the classes that have both cases and others."""
    usable = [histogram for histogram in histograms if histogram.any(axis=1).all()]
    if not usable:
        return {}
    return {
        "auc": float(np.mean([_auc(*histogram) for histogram in usable])),
        "auprc": float(np.mean([_average_precision(*histogram) for histogram in usable])),
    }


def at_or_above(counts: Floats) -> Floats:
    return np.cumsum(counts[::-1])[::-1]


def best_cut(others: Floats, cases: Floats, target_recall: float | None) -> float:
    """The position with the best F1, or the highest one that reaches `target_recall`."""
    filled = np.flatnonzero(others + cases)
    hits, alarms = at_or_above(cases)[filled], at_or_above(others + cases)[filled]
    if target_recall is None:
        best = int(np.argmax(hits / (alarms + cases.sum())))
    else:
        best = int(np.flatnonzero(hits / cases.sum() >= target_recall)[-1])
    below = filled[best - 1] + 1 if best else filled[0]
    return float(below + filled[best]) / 2  # midway through the gap to the next lower score


def _auc(others: Floats, cases: Floats) -> float:
    return float(cases @ (np.cumsum(others) - others / 2) / (cases.sum() * others.sum()))


def _average_precision(others: Floats, cases: Floats) -> float:
    precision = at_or_above(cases) / np.maximum(at_or_above(others + cases), 1)
    return float(cases @ precision / cases.sum())
