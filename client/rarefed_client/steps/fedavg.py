"""Federated averaging (McMahan et al., AISTATS 2017) and FedProx (Li et al., MLSys 2020).

The opener applies the mean update with Nesterov momentum (Hsu et al., 2019).
"""

import hashlib
import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from rarefed_client.learning.coordinates import Weights
from rarefed_client.learning.local_training import descend, get_weights
from rarefed_client.learning.networks import seeded
from rarefed_client.steps import calibration, evaluation
from rarefed_client.steps.evaluation import loss_field
from rarefed_client.steps.site import TRAINING_NEEDS, Site
from rarefed_client.steps.state import (
    AVERAGE,
    BEST_MODEL,
    MODEL,
    MOMENTUM,
    Bounds,
    Curvature,
    Progress,
    State,
    write,
    write_tensors,
)
from rarefed_client.steps.step import Kind, Next, Step, Sums, Values
from rarefed_client.steps.table_site import TableSite
from rarefed_common.encoding import Bounded, Layout, Wide, bounds_field, default_bits, upper_bound
from rarefed_common.errors import OutOfRange, TrainingError
from rarefed_common.steps import Cohort, Measures, Parts

MAX_WIDE_PARAMETERS = 4096
"""Past this, a second sum for narrow slots costs less than wide ones do."""

_DIVERGED = 20  # times the loss of a model that knows nothing
_WEIGHT = Wide("weight", 1)
_LOSS = "training loss"


def begin(state: State, changed: Parts) -> Next:
    """Start training from the state's model, whose own measures are those of round 0."""
    return _begin_round(state, changed, 1) if _all_train(state) else Next(changed, Kind.EVALUATE)


def _begin_round(state: State, changed: Parts, round: int) -> Next:
    kind = Kind.TRAIN if _parameters(state) <= MAX_WIDE_PARAMETERS else Kind.TRAIN_AND_BOUND
    return Next(changed, kind, round, Cohort.ALL if _all_train(state) else Cohort.SAMPLE)


def _parameters(state: State) -> int:
    return sum(tensor.size for tensor in state.tensors(MODEL).values())


def _all_train(state: State) -> bool:
    return state.job.training.sites_per_round is None


def _set_pace(state: State, sums: Sums, sites: int) -> Next:
    return begin(state, write(Curvature(mean=sums["curvature"][0] / _total_weight(sums))))


CURVATURE = Step[TableSite](
    Kind.CURVATURE,
    needs=TRAINING_NEEDS,
    layout=lambda state: (_WEIGHT, loss_field("curvature")),
    contribute=lambda state, site: {
        "weight": site.weight,
        "curvature": site.weight * site.curvature(state),
    },
    apply=_set_pace,
)


def _train(state: State, site: Site) -> Weights:
    """This site's weight, and its loss and each tensor's change times that weight."""
    module, start = site.module(state), state.tensors(MODEL)
    seed, loss = site.seed("batches", state.round), 0.0
    if site.weight:  # a site may hold test images only
        # Only a factory's layers can draw at random, as dropout does.
        with seeded(seed, site.device) if state.job.model.factory else nullcontext():
            loss = descend(module, site.training_set(state), site.descent(state), seed)
    with np.errstate(over="ignore", invalid="ignore"):  # encoding refuses what is not finite
        changes = {
            _field(name): site.weight * (tensor.reshape(start[name].shape) - start[name])
            for name, tensor in get_weights(module).items()
        }
    return {"weight": np.array([site.weight]), _LOSS: np.array([site.weight * loss]), **changes}


def _field(tensor: str) -> str:
    return f"change of {tensor}"


def _carried_layout(state: State) -> Layout:
    return evaluation.layout(state) if _all_train(state) else ()


def _carried(state: State, site: Site) -> Values:
    return evaluation.contribute(state, site) if _all_train(state) else {}


def _carried_measures(state: State, sums: Sums) -> list[Measures]:
    return evaluation.measure(state, sums, state.round - 1) if _all_train(state) else []


def _judge(state: State, sums: Sums) -> tuple[Progress, dict[str, bytes]]:
    """Of the model that this round started from."""
    if sums[_LOSS][0] / _total_weight(sums) > _DIVERGED * math.log(state.classes):
        raise _diverged()
    if _all_train(state):
        return evaluation.track_best(state, sums, state.round - 1)
    return state.read(Progress), {}


def _average(state: State, sums: Sums, progress: Progress, changed: Parts) -> Next:
    training, model, total = state.job.training, state.tensors(MODEL), _total_weight(sums)
    momentum = dict(state.tensors(MOMENTUM)) if MOMENTUM in state.parts else {}
    updated = {}
    for name, tensor in model.items():
        change = (sums[_field(name)] / total).reshape(tensor.shape).astype(tensor.dtype)
        momentum[name] = training.server_momentum * momentum.get(name, 0) + change
        ahead = change + training.server_momentum * momentum[name]
        updated[name] = tensor + _server_rate(state) * ahead
        if not np.isfinite(updated[name]).all():
            raise _diverged()
    changed = {
        **changed,
        **write_tensors(MODEL, updated),
        **(write_tensors(MOMENTUM, momentum) if training.server_momentum else {}),
        **(write_tensors(AVERAGE, _blend(state, updated)) if training.average_decay else {}),
        **write(progress.model_copy(update={"rounds": state.round})),
    }
    unscored = _all_train(state) or state.round % state.job.evaluation.every
    if unscored and state.round < training.rounds and not progress.stopping:
        return _begin_round(state, changed, state.round + 1)
    return Next(changed, Kind.EVALUATE, state.round)


def _blend(state: State, model: Weights) -> Weights:
    """A running average of the global models. It forgets faster early on, while they still race."""
    if AVERAGE not in state.parts:
        return model
    decay = min(state.job.training.average_decay, (state.round - 1) / (state.round + 8))
    average = state.tensors(AVERAGE)
    return {name: decay * average[name] + (1 - decay) * tensor for name, tensor in model.items()}


def _server_rate(state: State) -> float:
    """Sampled sites or rows make every update noisy, and only a falling rate settles that."""
    training = state.job.training
    noisy = training.sites_per_round or training.batch_size
    if training.schedule == "constant" or (training.schedule == "auto" and not noisy):
        return training.server_learning_rate
    angle = math.pi * (state.round - 1) / training.rounds
    return training.server_learning_rate * (1 + math.cos(angle)) / 2


def _total_weight(sums: Sums) -> float:
    if sums["weight"][0] <= 0:
        raise TrainingError("No site in this round had a training row. Check the sites' data.")
    return float(sums["weight"][0])


def _diverged() -> TrainingError:
    return TrainingError(
        "Training diverged. Lower training.learning_rate or training.server_learning_rate, "
        "or leave them at their defaults."
    )


def _train_layout(state: State) -> Layout:
    changes = (
        Wide(_field(name), tensor.size, range_bits=36, fraction_bits=24)
        for name, tensor in state.tensors(MODEL).items()
    )
    return (_WEIGHT, loss_field(_LOSS), *changes, *_carried_layout(state))


TRAIN = Step[Site](
    Kind.TRAIN,
    needs=(*TRAINING_NEEDS, Curvature),
    layout=_train_layout,
    contribute=lambda state, site: {**_train(state, site), **_carried(state, site)},
    apply=lambda state, sums, sites: _average(state, sums, *_judge(state, sums)),
    measure=_carried_measures,
)


def _update_key(state: State) -> bytes:
    digest = hashlib.sha256(f"{state.job.model_dump_json()}/{state.round}/".encode())
    digest.update(state.parts[MODEL])
    return digest.digest()


def _bound_layout(state: State) -> Layout:
    bounds = bounds_field("bounds", len(state.tensors(MODEL)))
    return (_WEIGHT, loss_field(_LOSS), bounds, *_carried_layout(state))


def _train_and_bound(state: State, site: Site) -> Values:
    # A GPU would not give the same update twice, and the first one's bounds may have counted.
    key = _update_key(state)
    update = site.kept_update.get(key)
    if update is None:
        update = _train(state, site)
        site.kept_update.put(key, update)
    bounds = [upper_bound(update[_field(name)]) for name in state.tensors(MODEL)]
    return {**update, "bounds": bounds, **_carried(state, site)}


def _fix_bounds(state: State, sums: Sums, sites: int) -> Next:
    progress, changed = _judge(state, sums)
    totals = dict(zip(state.tensors(MODEL), sums["bounds"].tolist(), strict=True))
    changed |= write(progress, Bounds(totals=totals, sites=sites))
    return Next(changed, Kind.UPDATE, state.round, Cohort.SAME)


TRAIN_AND_BOUND = replace(
    TRAIN,
    kind=Kind.TRAIN_AND_BOUND,
    layout=_bound_layout,
    contribute=_train_and_bound,
    apply=_fix_bounds,
)


def _update_layout(state: State) -> Layout:
    bounds = state.read(Bounds)
    bits = state.job.training.update_bits or default_bits(_parameters(state))
    changes = (
        Bounded(_field(name), tensor.size, bounds.totals[name], bounds.sites, bits)
        for name, tensor in state.tensors(MODEL).items()
    )
    return (_WEIGHT, *changes)


def _bounded_update(state: State, site: Site) -> Values:
    update = site.kept_update.get(_update_key(state))
    if update is None:
        raise OutOfRange("This site no longer has the update that it bounded.")
    return dict(update)


UPDATE = Step(
    Kind.UPDATE,
    needs=(MODEL, Bounds),
    layout=_update_layout,
    contribute=_bounded_update,
    apply=lambda state, sums, sites: _average(state, sums, state.read(Progress), {}),
)


def _after_evaluation(state: State, sums: Sums, sites: int) -> Next:
    training = state.job.training
    progress, changed = evaluation.track_best(state, sums, state.round)
    changed |= write(progress)
    if state.round < training.rounds and not (progress.stopping or progress.converged):
        return _begin_round(state, changed, state.round + 1)
    parts = {**state.parts, **changed}
    if kept := parts.get(BEST_MODEL) or parts.get(AVERAGE):
        changed[MODEL] = kept
    spent = {name: b"" for name in (BEST_MODEL, AVERAGE, MOMENTUM) if name in parts}
    return calibration.begin(state, changed | spent)


EVALUATE = Step(
    Kind.EVALUATE,
    needs=TRAINING_NEEDS,
    layout=evaluation.layout,
    contribute=evaluation.contribute,
    apply=_after_evaluation,
    measure=lambda state, sums: evaluation.measure(state, sums, state.round),
)
