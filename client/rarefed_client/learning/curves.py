"""ROC, precision-recall and calibration curves, from a summed histogram of log-odds."""

import numpy as np
from numpy.typing import NDArray

from rarefed_client.learning.logits import class_logits, sigmoid
from rarefed_client.learning.newton import Anchor, calibration_derivatives, newton_move
from rarefed_client.learning.scores import at_or_above
from rarefed_client.learning.stored import Stored
from rarefed_common.encoding import Floats

_MAX_POINTS = 200
_RISK_GROUPS = 10
_MAX_NEWTON_STEPS = 50


class RiskGroup(Stored):
    predicted: float
    observed: float
    rows: int


class Curves(Stored):
    """One class against the rest."""

    roc: list[tuple[float, float]]
    """(false positive rate, recall), from (0, 0) to (1, 1)."""
    precision_recall: list[tuple[float, float]]
    """(recall, precision), by rising recall."""
    calibration: list[RiskGroup]
    """Up to ten groups of about equal size, by rising risk."""


def trace_curves(others: Floats, cases: Floats, odds: Floats) -> Curves:
    """`odds` is the middle of each bin. There must be both cases and others."""
    rows = others + cases
    cuts = np.unique(_groups(rows, _MAX_POINTS), return_index=True)[1][::-1]
    cuts = cuts[at_or_above(rows)[cuts] > 0]
    hits, false_alarms = at_or_above(cases)[cuts], at_or_above(others)[cuts]
    recall, precision = hits / cases.sum(), hits / (hits + false_alarms)
    groups = _groups(rows, _RISK_GROUPS)
    sums = (np.bincount(groups, weights) for weights in (rows, rows * sigmoid(odds), cases))
    return Curves(
        roc=[(0, 0), *_points(false_alarms / others.sum(), recall)],
        precision_recall=_points(recall, precision),
        calibration=[
            RiskGroup(predicted=risk / size, observed=observed / size, rows=int(size))
            for size, risk, observed in zip(*sums, strict=True)
            if size
        ],
    )


def calibration_slope(others: Floats, cases: Floats, odds: Floats) -> float | None:
    """The slope of the outcome's logistic regression on the log-odds, if it has a finite one."""
    other_odds, case_odds = odds[others > 0], odds[cases > 0]
    if other_odds.max() <= case_odds.min() or case_odds.max() <= other_odds.min():
        return None
    logits = class_logits(np.concatenate([other_odds, case_odds])[:, np.newaxis])
    labels = np.repeat([0, 1], [len(other_odds), len(case_odds)])
    rows = np.concatenate([others[others > 0], cases[cases > 0]])
    point = np.zeros(2)
    anchor: Anchor | None = None
    for _ in range(_MAX_NEWTON_STEPS):
        at = calibration_derivatives(point, logits, labels, rows)
        move = newton_move(point, at, len(rows), anchor, tolerance=1e-6)
        point, anchor = move.point, move.anchor
        if move.converged:
            return float(point[0])
    return None


def _groups(rows: Floats, count: int) -> NDArray[np.intp]:
    """Each bin's group, such that groups hold about equally many rows."""
    before = np.cumsum(rows) - rows
    groups: NDArray[np.intp] = (before * count // rows.sum()).astype(np.intp)
    return groups


def _points(x: Floats, y: Floats) -> list[tuple[float, float]]:
    return list(zip(x.round(5).tolist(), y.round(5).tolist(), strict=True))
