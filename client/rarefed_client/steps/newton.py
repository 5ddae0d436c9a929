"""The exact pooled fit, from summed gradients and Hessians (as GLORE: Wu et al., JAMIA 2012)."""

from collections.abc import Iterator

import numpy as np

from rarefed_client.learning.coefficients import Uncertainty, list_coefficients
from rarefed_client.learning.coordinates import Coordinates, Weights, parameter_matrix
from rarefed_client.learning.newton import (
    invert,
    logistic_derivatives,
    newton_move,
    ridge,
    symmetric,
    upper_triangle,
)
from rarefed_client.learning.preprocessing import Preprocessor, blocks
from rarefed_client.learning.split import Labels, Rows
from rarefed_client.steps import derivatives, evaluation
from rarefed_client.steps.site import TRAINING_NEEDS
from rarefed_client.steps.state import (
    COLLINEAR,
    MODEL,
    Census,
    NewtonSearch,
    OddsRatios,
    Progress,
    State,
    obstacle_to_odds_ratios,
    write,
    write_tensors,
)
from rarefed_client.steps.step import Kind, Next, Step, Sums, Values
from rarefed_client.steps.table_site import TableSite
from rarefed_common.encoding import Layout
from rarefed_common.errors import TrainingError

MAX_PARAMETERS = 1000
_TOLERANCE = 1e-6  # a last step of a thousandth of a standard error leaves about a millionth


def refuse_too_wide(weights: Weights) -> None:
    if parameter_matrix(weights).size > MAX_PARAMETERS:
        raise TrainingError(
            f"Newton's method takes at most {MAX_PARAMETERS} coefficients. "
            "Use fewer columns or levels, or training.algorithm = fedavg."
        )


def _clustered(state: State) -> bool:
    """A patient's rows are not independent, so intervals need the sandwich estimator."""
    return state.read(Census).repeat_patients and not obstacle_to_odds_ratios(state.job)


def _layout(state: State) -> Layout:
    size = parameter_matrix(state.tensors(MODEL)).size
    scatter = derivatives.matrix_field("scatter", size if _clustered(state) else 0)
    return (*derivatives.layout(size), scatter, *evaluation.layout(state))


def _differentiate(state: State, site: TableSite) -> Values:
    rows, parameters = site.training_set(state), parameter_matrix(state.tensors(MODEL))
    inputs, labels = rows.inputs.cpu().numpy(), rows.labels.cpu().numpy()
    census, real_rows = state.read(Census), len(site.split.train)
    by_rows = state.job.training.weighting == "rows"
    share = (real_rows if by_rows else sum(census.train) / census.sites) / len(labels)
    row_weights = share * rows.weights.cpu().numpy().astype(np.float64)
    total = ridge(parameters.ravel(), np.zeros(parameters.size))
    scatter, clustered = np.zeros_like(total.hessian), _clustered(state)
    patients = site.records.patients if clustered else None  # then no row was resampled
    patients = np.arange(len(labels)) if patients is None else patients[site.split.train]
    for block, starts in _whole_patients(patients, parameters.size):
        with_ones = np.pad(inputs[block].astype(np.float64), ((0, 0), (0, 1)), constant_values=1)
        at, gradients = logistic_derivatives(
            parameters, with_ones, labels[block], row_weights[block]
        )
        total += at
        if clustered:
            by_patient = np.add.reduceat(gradients, starts)
            scatter += by_patient.T @ by_patient
    return {
        **derivatives.to_values(total, real_rows),
        "scatter": upper_triangle(scatter) if clustered else [],
        **evaluation.contribute(state, site),
    }


def _whole_patients(patients: Labels, width: int) -> Iterator[tuple[Rows, Rows]]:
    """Blocks of rows that split no patient, and where in its block each patient starts."""
    order = np.argsort(patients, kind="stable")
    bounds = np.append(np.unique(patients[order], return_index=True)[1], len(order))
    for block in blocks(len(bounds) - 1, width):
        edges = bounds[block.start : block.stop + 1]
        yield order[edges[0] : edges[-1]], edges[:-1] - edges[0]


def _step(state: State, sums: Sums, sites: int) -> Next:
    parameters, coordinates = parameter_matrix(state.tensors(MODEL)), state.read(Coordinates)
    strengths = np.append(coordinates.penalties(state.l2), 0)
    penalty = ridge(parameters.ravel(), np.tile(strengths, len(parameters)))
    (data, rows), search = derivatives.from_sums(sums), state.find(NewtonSearch)
    anchor = search.anchor if search else None
    move = newton_move(parameters.ravel(), data + penalty, rows, anchor, _TOLERANCE)
    moved = move.point.reshape(parameters.shape)
    changed = {
        **write_tensors(MODEL, {"weight": moved[:, :-1], "bias": moved[:, -1]}),
        **write(NewtonSearch(anchor=move.anchor)),
        **write(Progress(rounds=state.round, converged=move.converged)),
    }
    if search:
        collinear = state.tensors(COLLINEAR)["directions"]
    else:  # at zero weights the Hessian shows the design alone, and no separation
        collinear = invert(data.hessian)[1].astype(np.float32)
        changed |= write_tensors(COLLINEAR, {"directions": collinear})
    if move.converged and not obstacle_to_odds_ratios(state.job):
        scatter = symmetric(sums["scatter"], parameters.size) if _clustered(state) else None
        uncertainty = Uncertainty.at_optimum(data, penalty.hessian, collinear, scatter)
        coefficients = list_coefficients(
            state.job.table, state.read(Preprocessor), coordinates, moved, uncertainty
        )
        changed |= write(OddsRatios(coefficients=coefficients))
    if move.converged or state.round == state.job.training.rounds:
        return Next(changed, Kind.EVALUATE, state.round)
    return Next(changed, Kind.NEWTON, state.round + 1)


NEWTON = Step(
    Kind.NEWTON,
    needs=TRAINING_NEEDS,
    layout=_layout,
    contribute=_differentiate,
    apply=_step,
    measure=lambda state, sums: evaluation.measure(state, sums, state.round - 1),
)
