"""From sites' images to a job for a CNN."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rarefed_client.drafting.draft import Draft
from rarefed_client.drafting.labelling import named_outcome
from rarefed_client.drafting.text import image_job_text
from rarefed_client.images.collection import (
    Found,
    Shape,
    describe_shape,
    distinct_classes,
    positions_in,
)
from rarefed_client.images.sizing import common_shape, schema_for
from rarefed_client.tables.table import counted, quoted
from rarefed_common.errors import DataError
from rarefed_common.job import make_job
from rarefed_common.spelling import level_key

LONGEST_SIDE = 64
"""Of a drafted job's images. The cost of training grows with their area."""


def draft_image_job(
    sources: Sequence[Found], positive: Sequence[str] = (), name: str | None = None
) -> Draft:
    shapes: Counter[Shape] = sum((found.pictures.shapes() for found in sources), Counter())
    where = sources[0].source if len(sources) == 1 else "The data"
    schema = schema_for(where, _classes(sources), common_shape(shapes, LONGEST_SIDE))
    counts = _counts(sources, schema.classes)
    summary = f"the classes are {quoted(schema.classes, 10)}"
    if len(schema.classes) == 2:
        outcome = _outcome(schema.classes, counts, positive)
        classes = (schema.classes[1 - outcome], schema.classes[outcome])
        schema = schema.model_copy(update={"classes": classes})
        summary = f"the outcome is {classes[1]!r}, in {counts[outcome] / sum(counts):.1%}"
    elif positive:
        raise DataError(f"--positive needs two classes, and {summary}. Merge some, or omit it.")
    job = make_job(
        {"name": name or "images", "data": schema.model_dump(), "model": {"kind": "cnn"}}
    )
    notes = [note for found in sources for note in found.notes]
    notes.append(f"{counted(sum(counts), 'image')}; {summary}.")
    if converted := shapes.total() - shapes[schema.shape]:
        notes.append(
            f"{counted(converted, 'image')} will be converted to {describe_shape(schema.shape)}. "
            "For more detail, raise data.height and data.width."
        )
    return Draft(job, image_job_text(job, schema), notes)


def _classes(sources: Sequence[Found]) -> tuple[str, ...]:
    """In the sources' own order if they agree on it, as the files of one split do."""
    if len({found.classes for found in sources}) == 1:
        return sources[0].classes
    return distinct_classes(name for found in sources for name in found.classes)


def _counts(sources: Sequence[Found], classes: Sequence[str]) -> list[int]:
    labels = [positions_in(classes, found.classes)[found.labels] for found in sources]
    return list(map(int, np.bincount(np.concatenate(labels), minlength=len(classes))))


def _outcome(classes: Sequence[str], counts: list[int], positive: Sequence[str]) -> int:
    if not positive:
        keys = [level_key(name) for name in classes]
        # An array's 0 and 1 are positions, not no and yes: BreastMNIST's 0 is malignant.
        outcome = None if all(map(str.isdecimal, keys)) else named_outcome(keys)
        return int(counts[1] <= counts[0]) if outcome is None else outcome
    if (named := positions_in(classes, positive).tolist()) not in ([0], [1]):
        raise DataError(f"--positive must name one of the classes {quoted(classes)}.")
    return int(named[0])
