"""What a finished job found, read from its final state. It needs no torch."""

from dataclasses import dataclass
from typing import Self

from rarefed_client.learning.coefficients import Coefficient, list_coefficients
from rarefed_client.learning.coordinates import Coordinates, parameter_matrix
from rarefed_client.learning.curves import Curves, RiskGroup
from rarefed_client.network_model import NetworkModel
from rarefed_client.risk_model import RiskModel
from rarefed_client.steps.state import (
    MODEL,
    Census,
    OddsRatios,
    Progress,
    Results,
    State,
    obstacle_to_odds_ratios,
)
from rarefed_common.errors import RarefedError
from rarefed_common.job import Job
from rarefed_common.steps import Parts

__all__ = ["METRICS", "Coefficient", "Curves", "Fitted", "RiskGroup"]

METRICS = (
    "accuracy",
    "precision",
    "recall",
    "f1",
    "auc",
    "auprc",
    "loss",
    "brier",
    "calibration_slope",
    "mean_risk",
    "prevalence",
)

Metrics = dict[str, float | None]
"""Every name in `METRICS`. None where the test rows do not define it, as AUC without a case."""


@dataclass(frozen=True)
class Fitted:
    """Measures are from all sites' test rows. With many classes, rates are macro averages."""

    model: RiskModel | NetworkModel
    metrics: Metrics
    """The exported model: calibrated, at its tuned threshold."""
    metrics_at_half: Metrics
    """As the papers measure: the model as trained, before calibration, at threshold 0.5."""
    calibrated_metrics_at_half: Metrics
    """The exported model's probabilities, cut at 0.5."""
    confusion: list[list[int]]
    """Goes with `metrics`. Rows are true classes and columns predicted ones, in schema order."""
    confusion_at_half: list[list[int]]
    """Goes with `metrics_at_half`."""
    curves: dict[str, Curves]
    """By class name; with two classes, only the second. A class without test rows has none."""
    coefficients: list[Coefficient]
    odds_ratio_note: str | None
    """Why the coefficients have no odds ratios and intervals, or None if they have."""
    mid: float
    wcs: float
    sites: int
    """How many sites the row counts, MID and WCS cover."""
    train_rows: list[int]
    """By class, over all sites, before resampling. So are the next two."""
    validation_rows: list[int]
    test_rows: list[int]
    rounds: int
    """How many rounds were trained."""
    best_round: int | None
    """The round whose model early stopping kept, or None without early stopping."""
    converged: bool
    """Whether Newton's method reached the exact fit. False for the other algorithms."""

    @classmethod
    def from_parts(cls, job: Job, parts: Parts) -> Self:
        state = State(job, parts)
        results = state.find(Results)
        if results is None:
            raise RarefedError(f"Job '{job.name}' has not finished, so it has no model yet.")
        census, progress, model = state.read(Census), state.read(Progress), state.finished_model()
        exact = state.find(OddsRatios)
        unconverged = "Newton's method did not converge. Raise training.rounds or training.l2."
        return cls(
            model=model,
            metrics=_complete(results.metrics),
            metrics_at_half=_complete(results.as_trained),
            calibrated_metrics_at_half=_complete(results.calibrated_at_half),
            confusion=results.confusion,
            confusion_at_half=results.confusion_as_trained,
            curves=results.curves,
            coefficients=exact.coefficients if exact else _calibrated_coefficients(state, model),
            odds_ratio_note=None if exact else obstacle_to_odds_ratios(job) or unconverged,
            mid=census.mid,
            wcs=census.wcs,
            sites=census.sites,
            train_rows=census.train,
            validation_rows=census.validation,
            test_rows=census.test,
            rounds=progress.rounds,
            best_round=progress.best_round,
            converged=progress.converged,
        )


def _complete(measures: dict[str, float]) -> Metrics:
    return {name: measures.get(name) for name in METRICS}


def _calibrated_coefficients(state: State, model: RiskModel | NetworkModel) -> list[Coefficient]:
    if isinstance(model, NetworkModel):
        return []
    parameters = model.calibration.slope * parameter_matrix(state.tensors(MODEL))
    return list_coefficients(model.schema, model.preprocessing, state.read(Coordinates), parameters)
