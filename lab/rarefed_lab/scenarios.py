"""The four scenarios of "An Experimental Study of Class Imbalance in Federated Learning".

Xiao and Wang, section IV: 1/Γ of each minority class is kept, and each site has S classes.
"""

import math
from collections.abc import Sequence

import numpy as np

from rarefed_client.images import Images
from rarefed_client.images.collection import positions_in
from rarefed_client.tables.table import counted, quoted
from rarefed_common.errors import RarefedError
from rarefed_common.limits import MAX_SITES
from rarefed_lab import partition
from rarefed_lab.image_sets import ImageSet
from rarefed_lab.partition import Indexes

PAPER_MINORITY = (0, 1, 3, 6)
PAPER_CLASSES = 10

_NOWHERE = -1


def make_sites(
    image_set: ImageSet,
    *,
    sites: int,
    ratio: float = 1,
    classes_per_site: int | None = None,
    seed: int = 0,
    minority: Sequence[str] = (),
    by_writer: bool = False,
) -> dict[str, Images]:
    """Each site's training images and its held-out share of the whole, unthinned test set.

    The minority is the paper's four classes or, among fewer than ten, the rarest. `by_writer`
    pools whole writers, and then drops the images outside each site's classes.
    """
    _check_sites(sites)
    rng = np.random.default_rng(seed)
    training = _training_rows(image_set)
    each = (
        len(np.unique(image_set.labels[training])) if classes_per_site is None else classes_per_site
    )
    if by_writer:
        site_of = _by_writer(image_set, sites, each, rng)
    else:
        dealt = partition.by_classes(image_set.labels[training], sites, each, rng)
        site_of = _site_of(image_set, training, dealt)
    _thin(image_set, site_of, ratio, _minority(image_set, minority), rng)
    return _with_test_set(image_set, site_of, sites, rng)


def make_dirichlet_sites(
    image_set: ImageSet, *, sites: int, alpha: float, seed: int = 0
) -> dict[str, Images]:
    """As `make_sites`, with each class shared out in Dirichlet(`alpha`) proportions."""
    _check_sites(sites)
    rng = np.random.default_rng(seed)
    training = _training_rows(image_set)
    dealt = partition.by_dirichlet(image_set.labels[training], sites, alpha, rng)
    return _with_test_set(image_set, _site_of(image_set, training, dealt), sites, rng)


def training_counts(sites: dict[str, Images], classes: int) -> Indexes:
    """Sites by classes, without the held-out images."""
    counts = np.zeros((len(sites), classes), np.int64)
    for row, images in zip(counts, sites.values(), strict=True):
        assert images.labels is not None
        labels = images.labels if images.held_out is None else images.labels[~images.held_out]
        row[:] = np.bincount(labels, minlength=classes)
    return counts


def training_writers(image_set: ImageSet) -> list[str]:
    if image_set.writers is None:
        raise RarefedError(
            "These images do not say who wrote them. FEMNIST does, and so does MNIST with "
            "train-writers.csv beside its files."
        )
    return [str(writer) for writer in np.unique(image_set.writers[~image_set.is_test])]


def _check_sites(sites: int) -> None:
    if not 1 <= sites <= MAX_SITES:
        raise RarefedError(f"That makes {sites:,} sites. Choose 1 to {MAX_SITES:,} with --sites.")


def _training_rows(image_set: ImageSet) -> Indexes:
    if image_set.is_test.all():
        raise RarefedError("Every image is set apart for testing. Add training images.")
    return np.flatnonzero(~image_set.is_test)


def _site_of(image_set: ImageSet, rows: Indexes, dealt: list[Indexes]) -> Indexes:
    site_of = np.full(len(image_set.labels), _NOWHERE)
    for site, own in enumerate(dealt):
        site_of[rows[own]] = site
    return site_of


def _by_writer(
    image_set: ImageSet, sites: int, classes_per_site: int, rng: np.random.Generator
) -> Indexes:
    """A writer's test images go to the site of their training images."""
    writers = training_writers(image_set)
    assert image_set.writers is not None
    if len(writers) < sites:
        raise RarefedError(
            f"{counted(len(writers), 'writer')} cannot fill {sites} sites. Use fewer sites."
        )
    home = dict(zip(writers, rng.permutation(len(writers)) % sites, strict=True))
    site_of = np.array([home.get(writer, _NOWHERE) for writer in image_set.writers.tolist()])
    present = np.unique(image_set.labels[~image_set.is_test])
    holders = partition.class_holders(len(present), sites, classes_per_site, rng)
    for label, holding in zip(present, holders, strict=True):
        foreign = (image_set.labels == label) & ~np.isin(site_of, holding)
        site_of[foreign & ~image_set.is_test] = _NOWHERE
    return site_of


def _minority(image_set: ImageSet, named: Sequence[str]) -> list[int]:
    classes = image_set.classes
    if named:
        positions = set(positions_in(classes, named).tolist())
        if not positions < set(range(len(classes))):
            raise RarefedError(
                f"--minority must name some, not all, of the classes {quoted(classes, 10)}."
            )
        return sorted(positions)
    if len(classes) >= PAPER_CLASSES:
        return list(PAPER_MINORITY)
    labels, counts = np.unique(image_set.labels[~image_set.is_test], return_counts=True)
    return [int(labels[counts.argmin()])]


def _thin(
    image_set: ImageSet,
    site_of: Indexes,
    ratio: float,
    minority: list[int],
    rng: np.random.Generator,
) -> None:
    """Thin every site alike, so that no site loses a class by bad luck."""
    if not 1 <= ratio < math.inf:
        raise RarefedError(f"The imbalance ratio must be a number from 1 up, not {ratio}.")
    for label in minority:
        rows = _lined_up(image_set, site_of, label, rng)
        if len(rows):
            kept = _evenly(len(rows), max(1, round(len(rows) / ratio)), rng)
            site_of[np.delete(rows, kept)] = _NOWHERE


def _with_test_set(
    image_set: ImageSet, site_of: Indexes, sites: int, rng: np.random.Generator
) -> dict[str, Images]:
    """Deal each class of the test set in proportion to the sites' training images of it."""
    placed = site_of[~image_set.is_test & (site_of != _NOWHERE)]
    if empty := sites - len(np.unique(placed)):
        raise RarefedError(
            f"{counted(empty, 'site')} would have no training image. Use fewer sites, more "
            "classes per site or a lower ratio."
        )
    for label in range(len(image_set.classes)):
        homes = site_of[_lined_up(image_set, site_of, label, rng)]
        homes = homes if len(homes) else np.sort(placed)
        free = image_set.is_test & (image_set.labels == label) & (site_of == _NOWHERE)
        if len(rows := rng.permutation(np.flatnonzero(free))):
            site_of[rows] = homes[_evenly(len(homes), len(rows), rng)]
    return {
        name: image_set.take(np.flatnonzero(site_of == site))
        for site, name in enumerate(partition.numbered_sites(sites))
    }


def _lined_up(
    image_set: ImageSet, site_of: Indexes, label: int, rng: np.random.Generator
) -> Indexes:
    """The training images of one class, site after site, and at random within a site."""
    rows = np.flatnonzero((image_set.labels == label) & ~image_set.is_test & (site_of != _NOWHERE))
    return rows[np.lexsort((rng.random(len(rows)), site_of[rows]))]


def _evenly(length: int, count: int, rng: np.random.Generator) -> Indexes:
    """`count` positions below `length`, at even intervals from a random start."""
    return (np.arange(count) * length + rng.integers(length)) // count
