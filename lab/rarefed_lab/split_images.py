"""One set of images cut into an .npz file per site, with a measure and a picture of the cut."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rarefed_client.checking import aligned, printable
from rarefed_client.images import Images
from rarefed_client.images.arrays import site_file
from rarefed_client.imbalance import lrid, mcs, mid, wcs
from rarefed_client.tables.table import counted
from rarefed_common.errors import RarefedError
from rarefed_lab import scenarios
from rarefed_lab.heat_map import heat_map
from rarefed_lab.image_sets import ImageSet, load_image_set
from rarefed_lab.image_sets.loading import published_sets
from rarefed_lab.partition import Indexes
from rarefed_lab.site_files import all_or_none
from rarefed_lab.split import ByDirichlet, ByRatio, choose_scheme

HEAT_MAP = "heat-map.png"

_NEGLIGIBLE = 0.005  # the paper gives two decimals, and calls MNIST's MID of 0.0006 zero
_SCENARIOS = {
    1: "balanced classes, sites alike",
    2: "imbalanced classes, sites alike",
    3: "balanced classes, sites that differ",
    4: "imbalanced classes, sites that differ",
}


@dataclass(frozen=True)
class ByWriter:
    ratio: float | None
    classes_per_site: int | None
    sites: int | None
    """None gives each writer a site."""
    minority: Sequence[str] = ()


@dataclass(frozen=True)
class ImageSplit:
    out: Path
    classes: tuple[str, ...]
    counts: Indexes
    """Training images, sites by classes."""
    held_out: Indexes | None
    """The images of each class that are set apart for testing, over all sites."""
    ratio: float | None
    notes: Sequence[str]


def choose_image_scheme(
    by: str | None,
    dirichlet: float | None,
    ratio: float | None,
    classes_per_site: int | None,
    minority: Sequence[str],
    sites: int | None,
) -> ByWriter | ByDirichlet | ByRatio:
    """As for tables, except that writers combine with a ratio, as in the paper's FEMNIST."""
    if by is not None and by.lower() != "writer":
        raise RarefedError("Images have no columns. Use --by writer, --dirichlet or --ratio.")
    if by is not None and dirichlet is None and (ratio is not None or not minority):
        return ByWriter(ratio, classes_per_site, sites, minority)
    scheme = choose_scheme(by, dirichlet, ratio, classes_per_site, minority, sites)
    assert isinstance(scheme, ByDirichlet | ByRatio)
    return scheme


def split_images(
    source: Path, out: Path, scheme: ByWriter | ByDirichlet | ByRatio, seed: int = 0
) -> ImageSplit:
    if out.resolve().is_relative_to(source.resolve()) and not published_sets(source):
        raise RarefedError(f"{out} would become a class of {source}. Choose --out outside it.")
    image_set = load_image_set(source)
    classes = image_set.classes
    sites = deal_images(image_set, scheme, seed)
    counts = scenarios.training_counts(sites, len(classes))
    title = f"{_scenario_text(counts)} (MID {mid(counts.sum(axis=0)):.2f}, WCS {wcs(counts):.2f})"
    with all_or_none(out, ["*.npz"], inputs=[source]) as drafts:
        for name, images in sites.items():
            (drafts / f"{name}.npz").write_bytes(site_file(images, classes))
        (drafts / HEAT_MAP).write_bytes(heat_map(counts, classes, title))
    tested = image_set.labels[image_set.is_test]
    held_out = np.bincount(tested, minlength=len(classes)) if len(tested) else None
    ratio = None if isinstance(scheme, ByDirichlet) else scheme.ratio
    return ImageSplit(out, classes, counts, held_out, ratio, image_set.notes)


def describe_images(split: ImageSplit) -> Iterator[str]:
    counts, totals = split.counts, split.counts.sum(axis=0)
    sizes = counts.sum(axis=1)
    yield (
        f"{split.out}: {counted(len(counts), 'site')} of {sizes.min():,} to {sizes.max():,} "
        f"training images. {split.out / HEAT_MAP} shows their classes."
    )
    columns = {"training": totals, "held out": split.held_out}
    shown = {title: column for title, column in columns.items() if column is not None}
    rows = [("class", *shown, "sites")]
    for label, name in enumerate(split.classes):
        own = (f"{column[label]:,}" for column in shown.values())
        rows.append((printable(name), *own, f"{np.count_nonzero(counts[:, label]):,}"))
    rows.append(("all", *(f"{column.sum():,}" for column in shown.values()), f"{len(counts):,}"))
    yield from ("", *aligned(rows), "")
    yield _ratio_text(totals, split.ratio)
    yield f"LRID {lrid(totals):.0f}  (0: balanced; it grows with the number of images)"
    yield f"MID {mid(totals):.4f}  (0: the classes are balanced over all sites)"
    yield f"MCS {mcs(counts):.4f}  (as WCS, with every site counting the same)"
    yield f"WCS {wcs(counts):.4f}  (1: every site has the same mix of classes)"
    yield _scenario_text(counts)


def scenario_of(counts: Indexes) -> int:
    """Which of the paper's four scenarios these sites are in."""
    return 1 + (mid(counts.sum(axis=0)) >= _NEGLIGIBLE) + 2 * (wcs(counts) <= 1 - _NEGLIGIBLE)


def _scenario_text(counts: Indexes) -> str:
    number = scenario_of(counts)
    return f"Scenario {number}: {_SCENARIOS[number]}"


def _ratio_text(totals: Indexes, ratio: float | None) -> str:
    measured = totals.max() / totals[totals > 0].min()
    if ratio is None:
        return f"Γ {measured:.1f}  (the largest class over the smallest)"
    return f"Γ {ratio:g}  (after this cut, the largest class is {measured:.1f} times the smallest)"


def deal_images(
    image_set: ImageSet, scheme: ByWriter | ByDirichlet | ByRatio, seed: int
) -> dict[str, Images]:
    if isinstance(scheme, ByDirichlet):
        return scenarios.make_dirichlet_sites(
            image_set, sites=scheme.sites, alpha=scheme.alpha, seed=seed
        )
    return scenarios.make_sites(
        image_set,
        sites=scheme.sites or len(scenarios.training_writers(image_set)),
        ratio=1 if scheme.ratio is None else scheme.ratio,
        classes_per_site=scheme.classes_per_site,
        seed=seed,
        minority=scheme.minority,
        by_writer=isinstance(scheme, ByWriter),
    )
