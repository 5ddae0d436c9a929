"""Ways to deal rows out to sites. They see only class numbers, so they serve any kind of data.

`thin_to_ratio` and `by_classes` follow "An Experimental Study of Class Imbalance in Federated
Learning" (Xiao and Wang).
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from rarefed_common.errors import RarefedError

Indexes = NDArray[np.int64]


def by_group(groups: Indexes) -> dict[int, Indexes]:
    """The rows of each group, largest first. A negative group is no group."""
    members = _members(groups)
    ranked = sorted((g for g in members if g >= 0), key=lambda group: -len(members[group]))
    return {group: members[group] for group in ranked}


def by_dirichlet(
    labels: Indexes, sites: int, alpha: float, rng: np.random.Generator, min_rows: int = 10
) -> list[Indexes]:
    """Each class shared out in Dirichlet(`alpha`) proportions: the smaller, the more uneven."""
    if not 0 < alpha < math.inf:
        raise RarefedError(f"The Dirichlet concentration must be a number above 0, not {alpha}.")
    if len(labels) < sites * min_rows:
        raise RarefedError(
            f"{len(labels):,} rows cannot give {sites} sites {min_rows} each. Use fewer sites."
        )
    site_of = np.empty(len(labels), np.int64)
    for rows in _members(labels).values():
        counts = rng.multinomial(len(rows), rng.dirichlet(np.full(sites, alpha)))
        site_of[rng.permutation(rows)] = np.repeat(np.arange(sites), counts)
    _top_up(site_of, sites, min_rows, rng)
    return list(_members(site_of).values())


def _top_up(site_of: Indexes, sites: int, min_rows: int, rng: np.random.Generator) -> None:
    """Move rows from the largest site to any that is too small to train."""
    sizes = np.bincount(site_of, minlength=sites)
    while sizes.min() < min_rows:
        small, large = sizes.argmin(), sizes.argmax()
        count = min(min_rows - sizes[small], sizes[large] - min_rows)
        site_of[rng.choice(np.flatnonzero(site_of == large), count, replace=False)] = small
        sizes[[small, large]] += count, -count


def thin_to_ratio(
    labels: Indexes, ratio: float, minority: Sequence[int], rng: np.random.Generator
) -> Indexes:
    """Rows such that the largest other class is `ratio` times the size of each minority class."""
    if not 1 <= ratio < math.inf:
        raise RarefedError(f"The imbalance ratio must be a number from 1 up, not {ratio}.")
    members = _members(labels)
    largest = max(len(rows) for label, rows in members.items() if label not in minority)
    small = min(max(1, round(largest / ratio)), *(len(members[label]) for label in minority))
    kept = [
        rng.permutation(rows)[: small if label in minority else round(small * ratio)]
        for label, rows in members.items()
    ]
    return np.sort(np.concatenate(kept))


def by_classes(
    labels: Indexes, sites: int, classes_per_site: int, rng: np.random.Generator
) -> list[Indexes]:
    """Each site gets `classes_per_site` classes, and each class is shared evenly by its sites."""
    members = list(_members(labels).values())
    holders = class_holders(len(members), sites, classes_per_site, rng)
    site_of = np.empty(len(labels), np.int64)
    for rows, holding in zip(members, holders, strict=True):
        if len(rows) < len(holding):
            raise RarefedError(
                f"A class of {len(rows)} rows cannot be shared by {len(holding)} sites. "
                "Use fewer sites, fewer classes per site or a lower ratio."
            )
        site_of[rng.permutation(rows)] = np.resize(rng.permutation(holding), len(rows))
    return list(_members(site_of).values())


def class_holders(
    classes: int, sites: int, classes_per_site: int, rng: np.random.Generator
) -> list[list[int]]:
    """The sites of each class: at random, with every class and pair of classes about as frequent.

    Left to chance, the number of sites that hold only rare classes moves WCS by 0.03 between seeds.
    """
    if not 1 <= classes_per_site <= classes <= sites * classes_per_site:
        raise RarefedError(
            f"{sites} sites of {classes_per_site} classes each cannot hold {classes} classes."
            f" Choose {math.ceil(classes / sites)} to {classes} classes per site."
        )
    holders: list[list[int]] = [[] for _ in range(classes)]
    meetings = np.zeros((classes, classes), np.int64)  # its diagonal is each class's sites
    for site in range(sites):
        luck, own = rng.random(classes), np.zeros(classes, np.bool_)
        for _ in range(classes_per_site):
            label = np.lexsort((luck, meetings[own].sum(axis=0), meetings.diagonal(), own))[0]
            own[label] = True
            holders[label].append(site)
        meetings += np.outer(own, own)
    return holders


def numbered_sites(count: int) -> list[str]:
    """Names that sort in the order of their numbers."""
    return [f"site-{number:0{max(2, len(str(count)))}}" for number in range(1, count + 1)]


def keeping_patients(
    deal: Callable[[Indexes], list[Indexes]], labels: Indexes, patients: Indexes
) -> list[Indexes]:
    """Deal whole patients, each under the rarest class among their rows."""
    patients = np.unique(patients, return_inverse=True)[1]
    rarest_first = np.lexsort((labels, np.bincount(labels)[labels]))
    deciding_rows = rarest_first[np.unique(patients[rarest_first], return_index=True)[1]]
    return [np.flatnonzero(np.isin(patients, site)) for site in deal(labels[deciding_rows])]


def _members(groups: Indexes) -> dict[int, Indexes]:
    order = np.argsort(groups, kind="stable")
    values, starts = np.unique(groups[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=True))
