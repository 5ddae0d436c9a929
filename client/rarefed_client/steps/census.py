"""Who is there, and how many rows each class has over all sites."""

import numpy as np

from rarefed_client import imbalance
from rarefed_client.steps.site import Site
from rarefed_client.steps.state import FORMAT, VERSION, Census, State
from rarefed_client.steps.step import Kind, Next, Step, Sums, Values
from rarefed_common.encoding import Layout, Wide
from rarefed_common.errors import TrainingError
from rarefed_common.measures import MIN_PUBLISHED_ROWS, PUBLISHABLE
from rarefed_common.steps import ROLL_CALL_LAYOUT, Measures

ROLL_CALL = Step[Site](
    Kind.ROLL_CALL,
    needs=(),
    layout=lambda state: ROLL_CALL_LAYOUT,
    contribute=lambda state, site: {"rows": len(site.labels)},
    apply=lambda state, sums, sites: Next({FORMAT: VERSION}, Kind.CENSUS),
)


def layout(state: State) -> Layout:
    # Directions are not linear in the counts: with fractions, a sum of two could be solved.
    return Wide("classes", 3 * state.classes), Wide("direction", state.classes)


def count(state: State, site: Site) -> Values:
    split = site.split
    classes = [site.class_counts(rows) for rows in (split.train, split.validation, split.test)]
    mix = np.sum(classes[_measured(state)], axis=0)
    return {"classes": classes, "direction": imbalance.direction(mix)}


def take(
    state: State, sums: Sums, sites: int, repeat_patients: bool = False
) -> tuple[Census, list[Measures]]:
    """The census, and what is published of it."""
    train, validation, test = classes = sums["classes"].reshape(3, -1).astype(int)
    if np.count_nonzero(train) < 2:
        raise TrainingError(
            "The training images of all sites are of one class. Add a site that has another."
            if state.job.on_images
            else "The training rows of all sites have the same value of "
            f"'{state.job.table.label}'. Check the job's label and classes, or add a site that "
            "has the other outcome."
        )
    if state.job.training.patience and not validation.any():
        raise TrainingError("Too few rows are left to stop early on. Remove training.patience.")
    pooled = classes[_measured(state)].sum(axis=0)
    census = Census(
        sites=sites,
        train=train.tolist(),
        validation=validation.tolist(),
        test=test.tolist(),
        repeat_patients=repeat_patients,
        mid=imbalance.mid(pooled),
        wcs=round(imbalance.wcs_from_sums(pooled, sums["direction"]), PUBLISHABLE["wcs"]),
    )
    measures = [Measures(0, {"mid": census.mid, "wcs": census.wcs})]
    return census, measures if pooled.sum() >= MIN_PUBLISHED_ROWS else []


def _measured(state: State) -> slice:
    """The parts that MID and WCS cover. Test images often come with another mix of classes."""
    return slice(2 if state.job.on_images else 3)
