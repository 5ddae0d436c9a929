"""Right probabilities and a threshold, both from real rows that are not test rows."""

import numpy as np

from rarefed_client.learning import priors
from rarefed_client.learning.logits import log_odds, output_count, sigmoid
from rarefed_client.learning.newton import calibration_derivatives, newton_move, ridge
from rarefed_client.learning.scores import ScoreBins, best_cut
from rarefed_client.model_files import Calibration
from rarefed_client.steps import derivatives
from rarefed_client.steps.site import TRAINING_NEEDS, Site
from rarefed_client.steps.state import (
    CalibrationSearch,
    Census,
    State,
    Threshold,
    TrainedShares,
    write,
)
from rarefed_client.steps.step import Kind, Next, Step, Sums, Values
from rarefed_common.encoding import Floats, Wide
from rarefed_common.errors import TrainingError
from rarefed_common.job import Job
from rarefed_common.steps import Parts

NEEDS = (*TRAINING_NEEDS, Calibration)

_USUAL_STEPS, _MAX_STEPS = 6, 40
_TOLERANCE = 0.01
# Faint pulls towards the start keep the fit finite under separation, or if a class has no rows.
_SLOPE_PULL, _INTERCEPT_PULL = 1.0, 1e-3
_NETWORK_INTERCEPT_PULL = 1.0  # a rare class may have only a handful of validation images


def begin(state: State, changed: Parts) -> Next:
    """Start from the correction that the class counts alone suggest."""
    changed = {**changed, **write(_calibration(_start(state)))}
    if can_tune(state.job, state.read(Census)):
        return Next(changed, Kind.CALIBRATE)
    if state.classes == 2:
        balanced = state.job.evaluation.decision == "balanced"
        changed |= write(Threshold(probability=state.prior[1] if balanced else 0.5))
    return Next(changed, Kind.TEST)


def can_tune(job: Job, census: Census) -> bool:
    """A network is tuned on validation images only, and they must show two classes."""
    return not job.on_images or sum(map(bool, census.validation)) >= 2


def _start(state: State) -> Floats:
    if trained := state.find(TrainedShares):
        emphasis = trained.shares / state.shares
    else:
        emphasis = priors.emphasis(state.read(Census).train, state.job.imbalance)
    return np.append(1, np.log(emphasis[0] / emphasis[1:]))


def _calibration(point: Floats) -> Calibration:
    return Calibration(slope=point[0], intercepts=[0, *point[1:]])


def _point(state: State) -> Floats:
    calibration = state.read(Calibration)
    return np.array([calibration.slope, *calibration.intercepts[1:]])


def _differentiate(state: State, site: Site) -> Values:
    labels, logits = site.labels[site.tuning_rows], site.tuning_logits(state)
    at = calibration_derivatives(_point(state), logits, labels, np.ones(len(labels)))
    return derivatives.to_values(at, len(labels))


def _refine(state: State, sums: Sums, sites: int) -> Next:
    point, search = _point(state), state.find(CalibrationSearch)
    pull = _NETWORK_INTERCEPT_PULL if state.job.on_images else _INTERCEPT_PULL
    pulls = np.append(_SLOPE_PULL, np.full(state.classes - 1, pull))
    data, rows = derivatives.from_sums(sums)
    at = data + ridge(point - _start(state), pulls)
    move = newton_move(point, at, rows, search.anchor if search else None, _TOLERANCE)
    steps = 1 + (search.steps if search else 0)
    changed = write(_calibration(move.point), CalibrationSearch(anchor=move.anchor, steps=steps))
    # While sites come and go, so does the optimum, and one cohort's fit is as good as another's.
    unsettled = search is not None and steps >= _USUAL_STEPS and rows != search.anchor.rows
    if move.converged or unsettled:
        return Next(changed, Kind.THRESHOLD if state.classes == 2 else Kind.TEST)
    if steps == _MAX_STEPS:
        raise TrainingError(
            "The model's probabilities cannot be calibrated, which is a sign that training "
            "diverged. Lower the learning rates, or leave them at their defaults."
        )
    return Next(changed, Kind.CALIBRATE)


CALIBRATE = Step(
    Kind.CALIBRATE, NEEDS, lambda state: derivatives.layout(state.classes), _differentiate, _refine
)


def risk_bins(state: State) -> ScoreBins:
    """Fine bins for calibrated log-odds, which lie around those of the prevalence."""
    centre = log_odds(np.log(np.where(state.prior > 0, state.prior, state.shares))[np.newaxis])[0]
    count = max(512, 4096 // output_count(state.classes))
    return ScoreBins(count, centre, scale=np.full(len(centre), 3 if state.job.on_images else 1.5))


def _bin_risks(state: State, site: Site) -> Values:
    odds = log_odds(state.calibration().apply(site.tuning_logits(state)))
    return {"risks": risk_bins(state).histograms(odds, site.labels[site.tuning_rows])}


def _choose_threshold(state: State, sums: Sums, sites: int) -> Next:
    bins = risk_bins(state)
    others, cases = bins.shaped(sums["risks"])[0]
    if not cases.any():
        raise TrainingError(
            f"The sites that remain have no row of class '{state.job.data.classes[1]}' to set "
            "a threshold by. Run the job again with all sites."
        )
    cut = best_cut(others, cases, state.job.evaluation.target_recall)
    probability = sigmoid(bins.odds_at(np.array([cut])))[0]
    return Next(write(Threshold(probability=probability)), Kind.TEST)


THRESHOLD = Step(
    Kind.THRESHOLD,
    needs=NEEDS,
    layout=lambda state: (Wide("risks", risk_bins(state).size),),
    contribute=_bin_risks,
    apply=_choose_threshold,
)
