"""What a result's numbers allow one to say, and where they call for care."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rarefed_client.fitted import Fitted
from rarefed_client.network_model import NetworkModel
from rarefed_lab.report.page import percent

if TYPE_CHECKING:
    from rarefed_lab.results import Result

_ENOUGH_CASES = 100  # the usual minimum for validating a clinical risk model
_WEAK_AUC, _SUSPECT_AUC = 0.6, 0.98
_FAIR_SLOPES = (0.8, 1.25)


def auc_margin(fitted: Fitted) -> float | None:
    """Half the width of the AUC's 95 % interval, by Hanley and McNeil (1982), for two classes."""
    auc = fitted.metrics["auc"]
    if auc is None or len(fitted.confusion) != 2:
        return None
    others, cases = map(sum, fitted.confusion)
    variance = (
        auc * (1 - auc)
        + (cases - 1) * (auc / (2 - auc) - auc**2)
        + (others - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    ) / (cases * others)
    return 1.96 * math.sqrt(variance) if variance > 0 else None


def cautions(result: "Result") -> list[str]:
    return [*_about_ranking(result.fitted), *_about_risks(result.fitted), *_about_training(result)]


def _about_ranking(fitted: Fitted) -> Iterator[str]:
    auc, rarest = fitted.metrics["auc"], min(map(sum, fitted.confusion))
    if rarest < _ENOUGH_CASES:
        yield (
            f"The rarest class has {rarest} of the test rows. With fewer than {_ENOUGH_CASES}, "
            "chance moves every score on this page a good deal."
        )
    if auc is not None and auc < _WEAK_AUC:
        yield "The model ranks little better than chance. Do not base decisions on it."
    if auc is not None and auc > _SUSPECT_AUC and not isinstance(fitted.model, NetworkModel):
        yield (
            "An AUC this high often means that a column gives the outcome away. Check that each "
            "column is known at the time of prediction."
        )


def _about_prior(fitted: Fitted) -> Iterator[str]:
    if not isinstance(fitted.model, NetworkModel):
        return
    if sum(map(bool, fitted.validation_rows)) < 2:
        yield (
            "Too few images were held back to calibrate on, so the probabilities may be too sure. "
            "training.validation_share sets how many are."
        )
    tested = sum(fitted.test_rows)
    for share, rows in zip(fitted.model.prior, fitted.test_rows, strict=True):
        expected = share * tested
        if abs(rows - expected) > max(4 * math.sqrt(expected), expected / 2):
            yield (
                "The test images have another mix of classes than the probabilities assume, which "
                "worsens the loss, the Brier score and the calibration curve. See evaluation.prior."
            )
            return


def _about_risks(fitted: Fitted) -> Iterator[str]:
    yield from _about_prior(fitted)
    slope, risk, rate = (
        fitted.metrics[k] for k in ("calibration_slope", "mean_risk", "prevalence")
    )
    if slope is not None and not _FAIR_SLOPES[0] <= slope <= _FAIR_SLOPES[1]:
        fault = "too extreme" if slope < 1 else "too close to the average"
        yield f"On the test rows, risks are {fault}: the calibration slope is {slope:.2f}, not 1."
    if risk is not None and rate is not None:
        chance = 2 * math.sqrt(risk * (1 - risk) / sum(map(sum, fitted.confusion)))
        if abs(risk - rate) > max(chance, 0.1 * rate):
            yield (
                f"The mean predicted risk of {percent(risk)} is further from the observed "
                f"{percent(rate)} than chance explains."
            )


def _about_training(result: "Result") -> Iterator[str]:
    job, fitted = result.job, result.fitted
    if job.training.algorithm == "newton":
        if not fitted.converged:
            yield "Newton's method did not reach the exact fit. Raise training.rounds."
    elif result.history.curve.get(1) and result.flcr is None and fitted.best_round is None:
        yield "The loss had not settled when training ended. More rounds may give a better model."
    if job.imbalance.resampling == "nearmiss" and job.imbalance.undersample_draws == 1:
        yield (
            "NearMiss alone drops the typical majority rows, which can ruin the ranking and "
            "reverse effects. Compare this model with one that was trained without it."
        )
