"""What a site's file holds, and how it fits a job. All of it is for the site's own eyes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rarefed_client.images import holds_images
from rarefed_client.images.collection import describe_shape
from rarefed_client.images.reading import find_images, match_images
from rarefed_client.learning.split import derive_seed, split_rows
from rarefed_client.records import MISSING, Records
from rarefed_client.resampling import fallback_for, method_for
from rarefed_client.tables import site_name
from rarefed_client.tables.matching import Match, match_table
from rarefed_client.tables.table import counted, quoted
from rarefed_common.errors import DataError
from rarefed_common.image_schema import ImageSchema
from rarefed_common.job import Job
from rarefed_common.schema import TableSchema


def check_file(job: Job, path: Path) -> Iterator[str]:
    """The lines of a report. Raises DataError if the file does not fit the job."""
    if isinstance(job.data, ImageSchema):
        return _check_images(job, job.data, path)
    if holds_images(path):
        raise DataError(f"The job is for a table, which {path} is not. Name a table's file.")
    return _check_table(job, job.data, path)


def _check_table(job: Job, schema: TableSchema, path: Path) -> Iterator[str]:
    match = match_table(path, schema)
    records = match.records
    assert records.labels is not None
    size = counted(len(records), "row")
    if records.patients is not None:
        size += f" of {counted(records.patients.max() + 1, 'patient')}"
    yield f"{path} fits the job {job.name!r}: {size}."
    yield from ("", *aligned(_class_rows((schema.label, "rows"), schema.classes, records.labels)))
    yield from ("", *aligned(_column_rows(schema, match), left=(0, 2)))
    yield from ("", _resampling(job, records, site_name(path)))
    yield from (f"Note: {note}" for note in match.notes)


def _check_images(job: Job, schema: ImageSchema, path: Path) -> Iterator[str]:
    found = find_images(path)
    images = match_images(found, schema)
    assert images.labels is not None
    yield f"{path} fits the job {job.name!r}: {counted(len(images), 'image')}."
    yield from ("", *aligned(_class_rows(("class", "images"), schema.classes, images.labels)), "")
    sizes = found.pictures.shapes().most_common()
    stored = ", ".join(f"{describe_shape(shape)} ({count:,})" for shape, count in sizes[:3])
    others = f", and {counted(len(sizes) - 3, 'other size')}" if len(sizes) > 3 else ""
    yield f"Stored as {stored}{others}. The job reads them as {describe_shape(schema.shape)}."
    if images.held_out is None:
        yield f"Held out: a random {job.evaluation.test_share:.0%}."
    else:
        yield f"Held out: the {counted(images.held_out.sum(), 'image')} that the data sets apart."
    if blank := np.count_nonzero(~np.ptp(images.pixels, axis=(2, 3)).any(axis=1)):
        yield f"Note: {counted(blank, 'image')} of one plain shade. Check how they were exported."
    yield from (f"Note: {note}" for note in found.notes)


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> Iterator[str]:
    """Rows as a plain table, with the columns in `left` flush left and the others flush right."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if number in left else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _class_rows(
    titles: tuple[str, str], classes: Sequence[str], labels: NDArray[np.int64]
) -> list[tuple[str, ...]]:
    counts = np.bincount(labels, minlength=len(classes))
    return [(*map(printable, titles), "prevalence")] + [
        (printable(name), f"{count:,}", f"{count / len(labels):.1%}")
        for name, count in zip(classes, counts, strict=True)
    ]


def _column_rows(schema: TableSchema, match: Match) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("column", "missing", "values")]
    for name, values in zip(schema.numeric, match.records.numeric.T, strict=True):
        rows.append((printable(name), f"{np.isnan(values).mean():.1%}", _range(values)))
    for (name, levels), codes in zip(
        schema.categorical.items(), match.records.categorical.T, strict=True
    ):
        counts = np.bincount(codes[codes != MISSING], minlength=len(levels) + 1)
        found = f"{np.count_nonzero(counts[:-1])} of {counted(len(levels), 'level')}"
        if counts[-1]:
            found += f"; unknown in {counted(counts[-1], 'row')}: {quoted(match.unlisted[name], 4)}"
        rows.append((printable(name), f"{(codes == MISSING).mean():.1%}", found))
    return rows


def _range(values: NDArray[np.float64]) -> str:
    present = values[~np.isnan(values)]
    if not len(present):
        return "none"
    return f"{present.min():g} to {present.max():g}, median {np.median(present):g}"


def _resampling(job: Job, records: Records, site: str) -> str:
    method = job.imbalance.resampling
    if method == "none":
        return "Resampling: none, so no fallback applies."
    counts = _training_counts(job, records, site)
    if method == "adaptive":
        chosen = method_for(min(filter(None, counts)))
        return (
            f"Resampling: adaptive. With {counts} training rows per class, this site uses "
            f"{chosen}, to a ratio that depends on all sites' counts."
        )
    fallback = fallback_for(counts, job.imbalance)
    outcome = f"a fallback applies: {fallback}" if fallback else "no fallback is needed"
    return f"Resampling: {method}. With {counts} training rows per class, {outcome}."


def _training_counts(job: Job, records: Records, site: str) -> list[int]:
    assert records.labels is not None
    validation = job.training.validation_share if job.training.patience else 0
    seed = derive_seed(job.training.seed, site, "split")
    split = split_rows(
        records.labels, records.patients, job.evaluation.test_share, validation, seed
    )
    return list(map(int, np.bincount(records.labels[split.train], minlength=len(job.data.classes))))
