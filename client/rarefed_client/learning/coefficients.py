"""A logistic model's effects in the columns' own units, with intervals from an exact fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rarefed_client.learning.coordinates import Coordinates
from rarefed_client.learning.newton import Derivatives, invert
from rarefed_client.learning.preprocessing import Preprocessor
from rarefed_client.learning.stored import Stored
from rarefed_common.encoding import Floats
from rarefed_common.schema import TableSchema

UNLISTED = "(unlisted)"
COLLINEAR = "constant, or collinear with other columns"
UNBOUNDED = "separation, or too few cases: the data alone does not bound it"
_Z_95 = 1.959963984540054
_MAX_PULL = 0.5  # in log-odds; under separation the data pulls by 1 or more for ever


class Coefficient(Stored):
    """The effect of one unit of a number, or of one level against the commonest."""

    outcome: str
    """The class whose odds, against the first class, this is about."""
    column: str
    level: str | None = None
    reference: str | None = None
    log_odds: float
    effect: float
    """`log_odds` on a scale that all columns share: per level, flag or two standard deviations."""
    standard_error: float | None = None
    """Of `log_odds`. None, like the odds ratio and its interval, where it would not be valid."""
    note: str | None = None

    @property
    def odds_ratio(self) -> float | None:
        return None if self.standard_error is None else _exp(self.log_odds)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The odds ratio's 95 % Wald interval."""
        if self.standard_error is None:
            return None
        margin = _Z_95 * self.standard_error
        return _exp(self.log_odds - margin), _exp(self.log_odds + margin)


@dataclass(frozen=True)
class Uncertainty:
    """Of the parameters in training coordinates: for each output, the weights and then the bias."""

    covariance: Floats
    collinear: Floats
    """As columns, the directions that no outcome could tell apart."""
    flat: Floats
    pull: Floats
    """The Newton step that the data would still take without the penalty."""

    @classmethod
    def at_optimum(
        cls, data: Derivatives, penalty: Floats, collinear: Floats, scatter: Floats | None
    ) -> "Uncertainty":
        """`scatter` is the sum of each patient's squared gradient, if patients have many rows."""
        covariance = invert(data.hessian + penalty)[0]
        if scatter is not None:
            covariance = covariance @ (scatter + penalty) @ covariance
        inverse, flat = invert(data.hessian)
        return cls(covariance, collinear, flat, inverse @ data.gradient)

    def doubt(self, contrast: Floats) -> str | None:
        noise = 1e-3 * np.linalg.norm(contrast)
        if np.linalg.norm(contrast @ self.collinear) > noise:
            return COLLINEAR
        if np.linalg.norm(contrast @ self.flat) > noise or abs(contrast @ self.pull) > _MAX_PULL:
            return UNBOUNDED
        return None


@dataclass(frozen=True)
class _Term:
    column: str
    level: str | None
    reference: str | None
    design: dict[int, float]  # the change in the design columns that the `effect` is about
    own_units: float  # that change in the column's own units


def list_coefficients(
    schema: TableSchema,
    preprocessor: Preprocessor,
    coordinates: Coordinates,
    parameters: Floats,
    uncertainty: Uncertainty | None = None,
) -> list[Coefficient]:
    """`parameters` has a row for each output: its weights in training coordinates, and its bias."""
    coefficients = []
    for position, outcome in enumerate(schema.classes[1:], start=1):
        signs = {0: 1} if len(parameters) == 1 else {position: 1, 0: -1}
        for term in _terms(schema, preprocessor, coordinates):
            contrast = np.zeros_like(parameters)
            for output, sign in signs.items():
                for index, change in term.design.items():
                    contrast[output, index] = sign * change / coordinates.spread[index]
            estimate = _estimate(outcome, term, contrast.ravel(), parameters.ravel(), uncertainty)
            coefficients.append(estimate)
    return coefficients


def _estimate(
    outcome: str, term: _Term, contrast: Floats, point: Floats, uncertainty: Uncertainty | None
) -> Coefficient:
    effect = float(contrast @ point)
    note = uncertainty.doubt(contrast) if uncertainty else None
    error = None
    if uncertainty and not note:
        variance = float(contrast @ uncertainty.covariance @ contrast)
        error = math.sqrt(max(0, variance)) / term.own_units
    return Coefficient(
        outcome=outcome,
        column=term.column,
        level=term.level,
        reference=term.reference,
        log_odds=effect / term.own_units,
        effect=effect,
        standard_error=error,
        note=note,
    )


def _terms(
    schema: TableSchema, preprocessor: Preprocessor, coordinates: Coordinates
) -> Iterator[_Term]:
    for index, number in enumerate(preprocessor.numeric):
        unit = coordinates.unit[index]
        yield _Term(number.name, None, None, {index: unit}, unit * number.span)
    for column, group in zip(preprocessor.categorical, preprocessor.one_hot, strict=True):
        names = (*schema.categorical[column.name], UNLISTED)
        reference = group.start + column.levels.index(column.mode)
        for index, level in enumerate(column.levels, start=group.start):
            if index != reference:
                design = {index: 1.0, reference: -1.0}
                yield _Term(column.name, names[level], names[column.mode], design, 1.0)


def _exp(exponent: float) -> float:
    """One unit can be far more than a column's whole range, so this must not overflow."""
    return math.exp(min(exponent, 700))
