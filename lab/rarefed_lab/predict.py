"""A model's predictions for a file, as CSV."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from rarefed_client.tables.layout import Request
from rarefed_client.tables.sources import origin_of, read_table
from rarefed_common.encoding import Floats
from rarefed_common.errors import RarefedError
from rarefed_common.spelling import column_key
from rarefed_lab.model import ImageModel, Model

_FORMULA = re.compile(r"\t|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")

Column = tuple[str, Sequence[object]]


def write_predictions(
    model: Model | ImageModel, data: Path, out: TextIO, keep: Sequence[str] = ()
) -> None:
    """A row for each row of `data`, in its order. The columns in `keep` are copied in front."""
    if isinstance(model, ImageModel):
        predicted = _for_images(model, data, keep)
    else:
        predicted = _predicted(model, model.predict_proba(data))
    header = [*keep, *(name for name, _ in predicted)]
    keys = Counter(map(column_key, header))
    if repeated := [name for name in keep if keys[column_key(name)] > 1]:
        raise RarefedError(f"--keep {repeated[0]}: the output would have two columns of that name.")
    columns = [*_copied(data, keep), *predicted]
    if len({len(cells) for _, cells in columns}) > 1:
        raise RarefedError(f"{data}: the rows of --keep do not line up with the model's columns.")
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(as_text, header))
    writer.writerows(zip(*(cells for _, cells in columns), strict=True))


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # csv would leave a lone \r unquoted
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _for_images(model: ImageModel, data: Path, keep: Sequence[str]) -> list[Column]:
    if keep:
        raise RarefedError("--keep copies a table's column. Images are listed by file name anyway.")
    images = model.read(data)
    names = [("image", list(map(as_text, images.names)))] if images.names else []
    return [*names, *_predicted(model, model.probabilities(images))]


def _predicted(model: Model | ImageModel, probabilities: Floats) -> list[Column]:
    decided = model.decide(probabilities)
    names = np.array([as_text(name) for name in model.classes], dtype=object)
    prediction: Column = ("prediction", names[decided].tolist())
    if len(model.classes) == 2:
        return [("probability", probabilities[:, 1].tolist()), prediction]
    by_class = zip(model.classes, probabilities.T, strict=True)
    return [
        ("probability", probabilities[np.arange(len(decided)), decided].tolist()),
        prediction,
        *((f"probability_{name}", column.tolist()) for name, column in by_class),
    ]


def _copied(data: Path, keep: Sequence[str]) -> list[Column]:
    if not keep:
        return []
    table = read_table(data, origin_of(data), Request(list(keep)))
    return [(name, list(map(as_text, table.column(name).text().to_pylist()))) for name in keep]
