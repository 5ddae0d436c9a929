"""Columns that alone nearly give the outcome away, as those recorded after it do."""

from enum import Enum

import numpy as np
from numpy.typing import NDArray

from rarefed_client.drafting.columns import Categorical, Numeric
from rarefed_client.drafting.pool import MIN_PATIENTS

_CERTAIN_AUC = 0.98
_SUSPECT_AUC = 0.9
_MAX_BINS = 50
_ENOUGH_ROWS = 200_000


class Leak(Enum):
    SUSPECT = "alone nearly gives the outcome away; is it known at the time of prediction?"
    CERTAIN = "alone gives the outcome away, so it was probably recorded after it"


def leak_of(feature: Numeric | Categorical, labels: NDArray[np.int64]) -> Leak | None:
    sample = slice(None, None, len(labels) // _ENOUGH_ROWS + 1)
    labels = labels[sample]
    sizes = np.bincount(labels)
    classes = np.flatnonzero(sizes >= MIN_PATIENTS)
    if len(classes) < 2:
        return None
    cells = (
        _bins(feature.values[sample]) if isinstance(feature, Numeric) else feature.codes[sample] + 1
    )
    auc = min(_cross_fitted_auc(cells, labels == label) for label in classes)
    if auc >= _CERTAIN_AUC and len(sizes) == 2:
        return Leak.CERTAIN
    rarest = classes[sizes[classes].argmin()]
    return Leak.SUSPECT if auc >= _SUSPECT_AUC or _has_sure_cells(cells, labels == rarest) else None


def _bins(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Quantile bins from 1 up, and 0 for missing: a date of death tells by being there."""
    present = values[~np.isnan(values)]
    edges = np.unique(present)
    bins = min(_MAX_BINS, max(2, len(present) // 20))
    if len(edges) > bins:
        edges = np.unique(np.quantile(present, np.arange(bins) / bins, method="higher"))
        edges = np.union1d(edges, np.nextafter(edges[:1], np.inf))  # sets a mass of zeros apart
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values, side="right"))


def _cross_fitted_auc(cells: NDArray[np.int64], outcome: NDArray[np.bool_]) -> float:
    """The AUC of each cell's outcome rate, learnt on half of the rows and tried on the rest."""
    size = cells.max() + 1
    events, others = (
        np.array([np.bincount(cells[rows][half::2], minlength=size) for half in (0, 1)])
        for rows in (outcome, ~outcome)
    )
    rates = ((events + outcome.mean()) / (events + others + 1))[::-1].ravel()
    wins = (np.sign(rates[:, None] - rates[None, :]) + 1) / 2
    return float(events.ravel() @ wins @ others.ravel() / (events.sum() * others.sum()))


def _has_sure_cells(cells: NDArray[np.int64], outcome: NDArray[np.bool_]) -> bool:
    """Whether values that all but always mean a rare outcome cover a good part of its cases."""
    rows, events = np.bincount(cells), np.bincount(cells, weights=outcome)
    sure = (rows >= MIN_PATIENTS) & (events >= 0.95 * rows)
    return bool(outcome.mean() < 0.3 and events[sure].sum() >= 0.3 * events.sum())
