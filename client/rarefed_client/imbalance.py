"""How imbalanced the classes are overall, and how much the sites disagree about them.

Equations 3 to 7 of "An Experimental Study of Class Imbalance in Federated Learning"
(Xiao and Wang).
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from rarefed_common.encoding import Floats
from rarefed_common.errors import RarefedError


def lrid(counts: ArrayLike) -> float:
    """The likelihood-ratio imbalance degree of the rows per class. It grows with the rows."""
    classes = _checked(counts, dimensions=1)
    present = classes[classes > 0]
    return max(0.0, float(2 * present @ np.log(len(classes) * present / classes.sum())))


def mid(counts: ArrayLike) -> float:
    """The multiclass imbalance degree: 0 for equal classes, 1 when one class has every row."""
    classes = _checked(counts, dimensions=1)
    return lrid(classes) / (2 * float(classes.sum()) * math.log(len(classes)))


def mcs(site_counts: ArrayLike) -> float:
    """The mean cosine similarity between each site's rows per class and the pooled ones."""
    sites = _checked(site_counts, dimensions=2)
    sites, pooled = sites[sites.any(axis=1)], sites.sum(axis=0)
    return float(np.mean(sites @ pooled / np.linalg.norm(sites, axis=1)) / np.linalg.norm(pooled))


def wcs(site_counts: ArrayLike) -> float:
    """`mcs` weighted by rows: 1 when all sites have the same mix of classes."""
    sites = _checked(site_counts, dimensions=2)
    return wcs_from_sums(sites.sum(axis=0), np.sum([direction(site) for site in sites], axis=0))


def direction(counts: ArrayLike) -> Floats:
    """One site's addend to WCS: its rows per class, stretched to the length of its row count."""
    classes = np.asarray(counts, dtype=np.float64)
    return classes * (float(classes.sum()) / (float(np.linalg.norm(classes)) or 1.0))


def wcs_from_sums(counts: ArrayLike, directions: ArrayLike) -> float:
    """WCS from the sums over sites of their rows per class and of their `direction`s."""
    pooled = _checked(counts, dimensions=1)
    return min(1.0, float(pooled @ np.asarray(directions) / pooled.sum() / np.linalg.norm(pooled)))


def _checked(counts: ArrayLike, dimensions: int) -> Floats:
    shape = "a list of" if dimensions == 1 else "an equally long list for each site, with"
    problem = RarefedError(
        f"Give {shape} the rows in each of two or more classes: none negative, not all zero."
    )
    try:
        array = np.asarray(counts, dtype=np.float64)
    except (TypeError, ValueError):
        raise problem from None
    if array.ndim != dimensions or array.shape[-1] < 2:
        raise problem
    if not (np.isfinite(array).all() and (array >= 0).all() and array.any()):
        raise problem
    return array
