"""The coordinates in which the model is trained.

Min-max columns lie far from zero and differ in spread, which slows gradient descent down by
orders of magnitude. Training sees them centred and standardised, and the result is mapped back.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefed_client.learning.preprocessing import Preprocessor
from rarefed_client.learning.stored import Stored
from rarefed_common.encoding import Floats

Weights = Mapping[str, NDArray[Any]]

_MIN_VARIANCE = 0.0025  # or a rare level would become a huge number at the one site that has it


class Coordinates(Stored):
    """An entry for each column of the design matrix."""

    centre: list[float]
    spread: list[float]
    unit: list[float]
    """The change whose effect is penalised: a level or a flag, or two standard deviations."""

    def standardise(self, design: NDArray[np.floating]) -> None:
        design -= np.array(self.centre, design.dtype)
        design /= np.array(self.spread, design.dtype)

    def penalties(self, l2: float) -> Floats:
        """The penalty is half the sum of these times the squared weights."""
        return l2 * np.square(np.divide(self.unit, self.spread))

    def restore(self, weights: Weights) -> tuple[Floats, Floats]:
        """The weight and the bias that give the same outputs from the design matrix."""
        weight = weights["weight"].astype(np.float64) / self.spread
        return weight, weights["bias"] - weight @ self.centre


def choose_coordinates(
    preprocessor: Preprocessor, mean: Floats, variance: Floats, l2_per_row: float
) -> Coordinates:
    # Two deviations make a number comparable with a yes or no (Gelman, Stat Med 2008).
    unit = np.ones(preprocessor.width)
    for index, column in enumerate(preprocessor.numeric):
        if not column.flag and variance[index] > 0:
            unit[index] = 2 * np.sqrt(variance[index])
    # The last term keeps the penalty's curvature below the 1/4 that the loss can have.
    spread = np.sqrt(variance + (_MIN_VARIANCE + 4 * l2_per_row) * unit**2)
    return Coordinates(centre=_rounded(mean), spread=_rounded(spread), unit=_rounded(unit))


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def parameter_matrix(weights: Weights) -> Floats:
    """A row for each output: its weights, and then its bias."""
    return np.column_stack([weights["weight"], weights["bias"]]).astype(np.float64)
