"""The label column as class numbers."""

import operator

import numpy as np
from numpy.typing import NDArray

from rarefed_client.records import MISSING
from rarefed_client.tables.levels import UNLISTED, match_values
from rarefed_client.tables.numbers import read_numbers
from rarefed_client.tables.table import Column, counted, quoted
from rarefed_common.schema import COMPARISON, Labelling
from rarefed_common.spelling import level_key

_COMPARE = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


def read_labels(column: Column, labelling: Labelling) -> NDArray[np.int64]:
    """Each row's class, or `MISSING`."""
    comparison = COMPARISON.fullmatch(labelling.positive_when or "")
    if comparison:
        values = read_numbers(column).checked()
        positive = _COMPARE[comparison[1]](values, float(comparison[2]))
        labels = np.where(np.isnan(values), MISSING, positive)
    else:
        labels = _listed_classes(column, labelling)[column.values.codes]
    if (labels == MISSING).all():
        raise column.origin.error(f"the label column {column.name!r} has no values.")
    return np.asarray(labels)


def note_unlabelled(column: Column, labels: NDArray[np.int64]) -> None:
    rows = column.rows[labels == MISSING]
    if len(rows):
        column.origin.note(
            f"left out {counted(len(rows), 'row')} of {len(labels):,} whose label "
            f"{column.name!r} is missing (the first is row {rows[0]})."
        )


def _listed_classes(column: Column, labelling: Labelling) -> NDArray[np.int64]:
    listed = {
        level_key(value): number
        for number, name in enumerate(labelling.classes)
        for value in (name, *labelling.label_values.get(name, ()))
    }
    classes = match_values(column, listed)
    unlisted = np.flatnonzero(classes == UNLISTED)
    if not len(unlisted):
        return classes
    if labelling.other_labels is None or not (classes >= 0).any():
        raise column.error_at(
            int(unlisted[0]),
            f"is none of the classes {quoted(labelling.classes)}.\nCorrect it, or say what it "
            f"means under recode or missing_in in {column.origin.settings_name}.",
        )
    texts = quoted(column.values.texts[position] for position in unlisted)
    column.note(f"counted {texts} as {labelling.other_labels!r}.")
    classes[unlisted] = labelling.classes.index(labelling.other_labels)
    return classes
