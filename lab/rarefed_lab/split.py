"""One table cut into a file per site, to try a federation on data that is in one place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rarefed_client.checking import aligned, printable
from rarefed_client.drafting.draft import repeating_patient_id
from rarefed_client.drafting.labelling import draft_labelling
from rarefed_client.drafting.pool import Pool
from rarefed_client.imbalance import mid, wcs
from rarefed_client.records import MISSING
from rarefed_client.tables.labels import read_labels
from rarefed_client.tables.layout import Request
from rarefed_client.tables.matching import number_patients
from rarefed_client.tables.sources import origin_of, read_table
from rarefed_client.tables.table import Table, counted, quoted
from rarefed_common.errors import RarefedError
from rarefed_common.limits import MAX_SITES
from rarefed_common.spelling import level_key
from rarefed_lab import partition
from rarefed_lab.partition import Indexes
from rarefed_lab.site_files import file_names, write_sites


@dataclass(frozen=True)
class ByColumn:
    column: str
    sites: int | None = None
    """Only this many of the largest groups."""


@dataclass(frozen=True)
class ByDirichlet:
    alpha: float
    sites: int


@dataclass(frozen=True)
class ByRatio:
    ratio: float | None
    """None keeps every row."""
    classes_per_site: int | None
    """None gives every site every class."""
    sites: int
    minority: Sequence[str] = ()
    """The rarest class, unless named."""


@dataclass(frozen=True)
class Split:
    classes: tuple[str, ...]
    counts: dict[Path, list[int]]
    """Each site's file, with its rows per class."""
    notes: list[str]


def choose_scheme(
    by: str | None,
    dirichlet: float | None,
    ratio: float | None,
    classes_per_site: int | None,
    minority: Sequence[str],
    sites: int | None,
) -> ByColumn | ByDirichlet | ByRatio:
    """The one way to split that the command's options ask for."""
    by_ratio = ratio is not None or classes_per_site is not None
    if (by is not None) + (dirichlet is not None) + by_ratio != 1:
        raise RarefedError(
            "Choose one way to split: --by COL, --dirichlet A, or --ratio G --classes-per-site S."
        )
    if minority and ratio is None:
        raise RarefedError("--minority needs --ratio, which says how rare those classes become.")
    if by is not None:
        return ByColumn(by, sites)
    if sites is None:
        raise RarefedError("Say how many sites to make, such as --sites 10.")
    if dirichlet is not None:
        return ByDirichlet(dirichlet, sites)
    return ByRatio(ratio, classes_per_site, sites, minority)


def describe(split: Split) -> Iterator[str]:
    """A table of the sites' rows per class, then how imbalanced they are."""
    counts = np.array(list(split.counts.values()))
    totals = counts.sum(axis=0)
    rows = [("site", "rows", *map(printable, split.classes))]
    for name, own in (*split.counts.items(), ("all", totals.tolist())):
        rows.append((str(name), f"{sum(own):,}", *(f"{count:,}" for count in own)))
    yield from aligned(rows)
    if totals.any():
        yield f"MID {mid(totals):.4f}  (0: the classes are balanced over all sites)"
        yield f"WCS {wcs(counts):.4f}  (1: every site has the same mix of classes)"


def split_table(
    source: Path,
    out: Path,
    scheme: ByColumn | ByDirichlet | ByRatio,
    label: str,
    positive: Sequence[str] = (),
    patient_id: str | None = None,
    seed: int = 0,
) -> Split:
    table = read_table(source, origin_of(source), Request([label], everything=True))
    column = table.column(label)
    labelling = draft_labelling(Pool(label, [column]), positive)
    labels = read_labels(column, labelling)
    patients = number_patients(table.column(patient_id)) if patient_id else None
    if isinstance(scheme, ByColumn):
        sites = by_column(table, scheme, patients)
    else:
        sites = deal_rows(labelling.classes, labels, patients, scheme, seed)
        if dropped := len(labels) - sum(map(len, sites.values())):
            table.origin.note(f"left out {counted(dropped, 'row')}: over the ratio, or unlabelled.")
        if patients is None and (name := repeating_patient_id([table], table.names)):
            table.origin.note(f"to keep each patient at one site, add --patient-id {name!r}.")
    write_sites(table, sites, source, out)
    counts = {
        out / f"{name}.csv": np.bincount(labels[rows] + 1, minlength=len(labelling.classes) + 1)[
            1:
        ].tolist()
        for name, rows in sites.items()
    }
    if unlabelled := sum(map(len, sites.values())) - sum(map(sum, counts.values())):
        table.origin.note(f"{counted(unlabelled, 'row')} without a label: written, not counted.")
    return Split(labelling.classes, counts, table.origin.notes)


def by_column(table: Table, scheme: ByColumn, patients: Indexes | None) -> dict[str, Indexes]:
    column = table.column(scheme.column)
    levels = Pool(scheme.column, [column]).levels
    groups = levels.codes if patients is None else _first_groups(levels.codes, patients)
    if moved := np.count_nonzero(groups != levels.codes):
        column.note(f"moved {counted(moved, 'row')} to the site of their patient's first row.")
    if nowhere := np.count_nonzero(groups == MISSING):
        column.note(f"left out {counted(nowhere, 'row')} with no value.")
    everyone = partition.by_group(groups)
    if len(everyone) < (scheme.sites or 1):
        raise table.origin.error(
            f"column {scheme.column!r} has {counted(len(everyone), 'value')}, too few for "
            f"{counted(scheme.sites or 1, 'site')}. Lower --sites or name another column."
        )
    chosen = dict(list(everyone.items())[: scheme.sites])
    if len(chosen) > MAX_SITES:
        raise table.origin.error(
            f"column {scheme.column!r} would make {len(chosen):,} sites, and the limit is "
            f"{MAX_SITES:,}. Keep the largest with --sites."
        )
    if rest := [group for group in everyone if group not in chosen]:
        rows = counted(sum(len(everyone[group]) for group in rest), "row")
        texts = quoted(levels.texts[group] for group in rest)
        column.note(f"left out {rows} in {counted(len(rest), 'smaller group')}: {texts}.")
    names = file_names([levels.texts[group] for group in chosen])
    return dict(zip(names, chosen.values(), strict=True))


def _first_groups(groups: Indexes, patients: Indexes) -> Indexes:
    """For each row, the first group that any row of its patient names."""
    named = np.flatnonzero(groups != MISSING)
    known, firsts = np.unique(patients[named], return_index=True)
    group_of: Indexes = np.full(patients.max() + 1, MISSING)
    group_of[known] = groups[named[firsts]]
    return group_of[patients]


def deal_rows(
    classes: tuple[str, ...],
    labels: Indexes,
    patients: Indexes | None,
    scheme: ByDirichlet | ByRatio,
    seed: int,
) -> dict[str, Indexes]:
    rng = np.random.default_rng(seed)
    if isinstance(scheme, ByDirichlet):
        rows = np.arange(len(labels))
        deal = partial(partition.by_dirichlet, sites=scheme.sites, alpha=scheme.alpha, rng=rng)
    else:
        rows = np.flatnonzero(labels != MISSING)
        if scheme.ratio is not None:
            minority = _minority(classes, labels[rows], scheme.minority)
            rows = rows[partition.thin_to_ratio(labels[rows], scheme.ratio, minority, rng)]
        each = scheme.classes_per_site or len(classes)
        deal = partial(partition.by_classes, sites=scheme.sites, classes_per_site=each, rng=rng)
    # Rows without a label are dealt like the commonest class.
    known = np.where(labels == MISSING, np.bincount(labels + 1)[1:].argmax(), labels)[rows]
    sites = (
        deal(known) if patients is None else partition.keeping_patients(deal, known, patients[rows])
    )
    names = partition.numbered_sites(len(sites))
    return {name: rows[site] for name, site in zip(names, sites, strict=True)}


def _minority(classes: tuple[str, ...], labels: Indexes, named: Sequence[str]) -> list[int]:
    keys = [level_key(name) for name in classes]
    wanted = {level_key(name) for name in named}
    if len(np.unique(labels)) < 2:
        raise RarefedError("Every row has the same class. Choose another --positive.")
    if not wanted < set(keys):
        raise RarefedError(
            f"--minority must name some, not all, of the classes {quoted(classes, 10)}."
        )
    return [keys.index(key) for key in wanted] or [int(np.bincount(labels).argmin())]
