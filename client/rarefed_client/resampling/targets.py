"""What resampling will do to a site, as far as its class counts decide it."""

import math
from collections.abc import Sequence

from rarefed_common.job import Imbalance

SMOTE_NEIGHBOURS = 5
NEARMISS_NEIGHBOURS = 3

_SHRINKING = ("undersample", "nearmiss")


def targets_for(class_counts: Sequence[int], imbalance: Imbalance) -> list[int]:
    """Each class's rows after resampling, before any cleaning. An absent class stays absent."""
    present = [count for count in class_counts if count]
    if imbalance.resampling == "none" or not present:
        return list(class_counts)
    rarest, commonest = min(present), max(present)
    wanted = round(commonest * imbalance.ratio)
    if rarest >= wanted:
        return list(class_counts)
    if imbalance.resampling in _SHRINKING:
        floor, ceiling = rarest, round(rarest / imbalance.ratio)
    elif imbalance.resampling == "hybrid":
        floor = math.ceil((rarest + wanted) / 2)
        ceiling = round(floor / imbalance.ratio)
    else:
        floor, ceiling = wanted, commonest
    return [min(max(count, floor), ceiling) if count else 0 for count in class_counts]


def fallback_for(class_counts: Sequence[int], imbalance: Imbalance) -> str | None:
    """How a site with these training rows per class departs from the job's method, if it does."""
    method = imbalance.resampling
    present = [count for count in class_counts if count]
    if method == "none":
        return None
    if len(present) < 2:
        return "the rows are left unchanged, as they hold fewer than two classes"
    if targets_for(class_counts, imbalance) == list(class_counts):
        return "the rows are left unchanged, as they already meet the target ratio"
    rarest = min(present)
    if method == "nearmiss" and rarest < NEARMISS_NEIGHBOURS:
        return _fewer_neighbours(rarest, NEARMISS_NEIGHBOURS, rarest)
    if method in ("oversample", *_SHRINKING) or rarest > SMOTE_NEIGHBOURS:
        return None
    if rarest == 1:
        return "a class with a single row is copied, as there is nothing to interpolate between"
    return _fewer_neighbours(rarest - 1, SMOTE_NEIGHBOURS, rarest)


def _fewer_neighbours(used: int, usual: int, rows: int) -> str:
    return f"it uses {used} of the usual {usual} neighbours, as the rarest class has only {rows}"
