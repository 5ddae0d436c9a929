"""What a step is: a layout, and a plain function on either side of the secure sum."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from numpy.typing import ArrayLike

from rarefed_client.learning.stored import Stored
from rarefed_client.steps.site import Site
from rarefed_client.steps.state import State
from rarefed_common.encoding import Floats, Layout
from rarefed_common.steps import ROLL_CALL, Cohort, Measures, Parts

Values = dict[str, ArrayLike]
"""One site's addend, by field name."""

Sums = Mapping[str, Floats]


class Kind(StrEnum):
    ROLL_CALL = ROLL_CALL.kind
    CENSUS = "census"
    MEDIANS = "medians"
    SPREAD = "spread"
    CURVATURE = "curvature"
    TRAIN = "train"
    TRAIN_AND_BOUND = "train-and-bound"
    UPDATE = "update"
    NEWTON = "newton"
    EVALUATE = "evaluate"
    CALIBRATE = "calibrate"
    THRESHOLD = "threshold"
    TEST = "test"


@dataclass(frozen=True)
class Next:
    """A step's result: the parts that it changed, and the step that follows, if any."""

    changed: Parts
    kind: Kind | None
    round: int = 0
    cohort: Cohort = Cohort.ALL
    published: list[Measures] = field(default_factory=list)


@dataclass(frozen=True)
class Step[AnySite: Site]:
    kind: Kind
    needs: Sequence[type[Stored] | str]
    """The parts that `layout` and `contribute` read, where the state has them."""
    layout: Callable[[State], Layout]
    contribute: Callable[[State, AnySite], Values]
    apply: Callable[[State, Sums, int], Next]
    """Its last argument is the number of sites in the sum."""
    measure: Callable[[State, Sums], list[Measures]] = lambda state, sums: []
    """The global model's measures in a sum, or in one site's addend."""
