"""The last step: the finished model on the test rows, exactly as `predict` applies it."""

import numpy as np

from rarefed_client.learning import scores
from rarefed_client.learning.curves import calibration_slope, trace_curves
from rarefed_client.learning.logits import log_odds, log_probabilities
from rarefed_client.learning.split import Labels
from rarefed_client.steps import calibration
from rarefed_client.steps.evaluation import loss_field
from rarefed_client.steps.site import Site
from rarefed_client.steps.state import Results, State, Threshold, write
from rarefed_client.steps.step import Kind, Next, Step, Sums, Values
from rarefed_common.encoding import Floats, Layout, Wide


def _layout(state: State) -> Layout:
    return (
        Wide("confusions", 3 * state.classes**2),
        loss_field("errors", 2 * 3),
        Wide("risks", calibration.risk_bins(state).size),
    )


def score(state: State, site: Site) -> Values:
    model, labels = state.finished_model(), site.labels[site.split.test]
    as_trained = site.final_logits(state, site.split.test)
    calibrated = model.calibration.apply(as_trained)
    decided = model.decide(np.exp(log_probabilities(calibrated)))
    predictions = (decided, calibrated.argmax(axis=1), as_trained.argmax(axis=1))
    return {
        "confusions": [scores.confusion_matrix(labels, p, state.classes) for p in predictions],
        "errors": [_errors(calibrated, labels), _errors(as_trained, labels)],
        "risks": calibration.risk_bins(state).histograms(log_odds(calibrated), labels),
    }


def _errors(logits: Floats, labels: Labels) -> list[float]:
    """The summed loss, squared error and predicted risk."""
    logs, truth = log_probabilities(logits), labels[:, np.newaxis] == np.arange(logits.shape[1])
    squared = np.square(np.exp(logs) - truth)
    binary = logits.shape[1] == 2
    return [-logs[truth].sum(), squared[:, int(binary) :].sum(), np.exp(logs[:, 1]).sum()]


def summarise(state: State, sums: Sums) -> Results:
    decided, at_half, as_trained = sums["confusions"].reshape(3, state.classes, state.classes)
    errors, errors_as_trained = sums["errors"].reshape(2, 3)
    bins = calibration.risk_bins(state)
    histograms = bins.shaped(sums["risks"])
    names = state.job.data.classes[-len(histograms) :]
    curves, slopes = {}, []
    for scored, (name, (others, cases)) in enumerate(zip(names, histograms, strict=True)):
        if others.any() and cases.any():
            odds = bins.odds_at(np.arange(0.5, bins.count, dtype=np.float64), scored)
            curves[name] = trace_curves(others, cases, odds)
            slopes.append(calibration_slope(others, cases, odds))
    ranking = scores.ranking(histograms)
    finite = [slope for slope in slopes if slope is not None]
    calibrated = ranking | ({"calibration_slope": float(np.mean(finite))} if finite else {})
    return Results(
        metrics=_measures(decided, errors) | calibrated,
        calibrated_at_half=_measures(at_half, errors) | calibrated,
        as_trained=_measures(as_trained, errors_as_trained) | ranking,
        confusion=decided.astype(int).tolist(),
        confusion_as_trained=as_trained.astype(int).tolist(),
        curves=curves,
    )


def _measures(confusion: Floats, errors: Floats) -> dict[str, float]:
    rows = confusion.sum()
    if not rows:
        return {}
    loss, brier, risk = (errors / rows).tolist()
    measures = scores.rates(confusion) | {"loss": loss, "brier": brier}
    if len(confusion) == 2:
        measures |= {"mean_risk": risk, "prevalence": float(confusion[1].sum() / rows)}
    return measures


TEST = Step(
    Kind.TEST,
    needs=(*calibration.NEEDS, Threshold),
    layout=_layout,
    contribute=score,
    apply=lambda state, sums, sites: Next(write(summarise(state, sums)), None),
)
