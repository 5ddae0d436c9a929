"""The global model's measures on held-out rows, and early stopping.

These fields ride along with the next round's update where every site trains. Otherwise, and
after the last round, they are a step of their own.
"""

import numpy as np
import torch

from rarefed_client.learning import scores
from rarefed_client.learning.local_training import logits_of, outputs_of, row_losses
from rarefed_client.learning.logistic import score_bins
from rarefed_client.learning.logits import log_odds, log_probabilities, output_count
from rarefed_client.steps.site import Site
from rarefed_client.steps.state import AVERAGE, BEST_MODEL, MODEL, Census, Progress, State
from rarefed_client.steps.step import Sums, Values
from rarefed_common.encoding import Layout, Wide
from rarefed_common.measures import MIN_PUBLISHED_ROWS, PUBLISHABLE
from rarefed_common.steps import Measures


def loss_field(name: str, size: int = 1) -> Wide:
    return Wide(name, size, range_bits=48, fraction_bits=32)


def layout(state: State) -> Layout:
    histograms = scores.histograms_size(output_count(state.classes), _bin_count(state))
    return (
        loss_field("test loss"),
        Wide("confusion", state.classes**2),
        Wide("scores", histograms, range_bits=24),
        loss_field("validation", 2 if state.job.training.patience else 0),
    )


def contribute(state: State, site: Site) -> Values:
    module, labels = site.module(state), site.labels[site.split.test]
    logits = np.zeros((0, state.classes))
    if len(labels):
        logits = np.nan_to_num(logits_of(module, site.test_inputs(state)), nan=1e30)
    return {
        "test loss": -log_probabilities(logits)[np.arange(len(labels)), labels].sum(),
        "confusion": scores.confusion_matrix(labels, logits.argmax(axis=1), state.classes),
        "scores": _bins(state).histograms(log_odds(logits), labels),
        "validation": _validate(state, site, module) if state.job.training.patience else [],
    }


def measure(state: State, sums: Sums, round: int) -> list[Measures]:
    """Empty if there are too few rows to publish."""
    confusion = sums["confusion"].reshape(state.classes, state.classes)
    if confusion.sum() < MIN_PUBLISHED_ROWS:
        return []
    values = {
        "loss": float(sums["test loss"][0] / confusion.sum()),
        **scores.rates(confusion),
        **scores.ranking(_bins(state).shaped(sums["scores"])),
    }
    return [Measures(round, {name: values[name] for name in values if name in PUBLISHABLE})]


def track_best(state: State, sums: Sums, round: int) -> tuple[Progress, dict[str, bytes]]:
    """Judge the state's model, which is round `round`'s. Returns the parts to keep if it's best."""
    progress, patience = state.read(Progress), state.job.training.patience
    if not patience or round == 0 or not sums["validation"][1]:
        return progress, {}
    loss = float(sums["validation"][0] / sums["validation"][1])
    if progress.best_loss is None or loss < progress.best_loss:
        best = Progress(rounds=progress.rounds, best_round=round, best_loss=loss)
        return best, {BEST_MODEL: state.parts.get(AVERAGE, state.parts[MODEL])}
    stopping = round - (progress.best_round or 0) >= patience
    return progress.model_copy(update={"stopping": stopping}), {}


def _bin_count(state: State) -> int:
    return scores.bins_for_auc(state.read(Census).test)


def _bins(state: State) -> scores.ScoreBins:
    count = _bin_count(state)
    if state.job.on_images:
        scored = np.ones(output_count(state.classes))
        return scores.ScoreBins(count, -np.log(state.classes - 1) * scored, 3 * scored)
    return score_bins(state.tensors(MODEL), count)


def _validate(state: State, site: Site, module: torch.nn.Module) -> list[float]:
    """The loss that training minimises, and its weight, on real rows that training never saw.

    Rows count as often as resampling would have repeated them. The plain loss would punish a
    model for the very shift that resampling is meant to cause.
    """
    if not site.weight or not len(site.split.validation):
        return [0, 0]
    rows, labels = site.training_set(state), site.labels[site.split.validation]
    outputs = outputs_of(module, site.validation_inputs(state))
    truth, gamma = site.tensor(labels, torch.int64), state.job.imbalance.focal_gamma
    losses = row_losses(outputs, truth, rows.offsets, gamma) * rows.class_weights[truth]
    weights = site.growth(state)[labels] * site.weight / len(site.split.train)
    return [float(weights @ losses.cpu().numpy()), float(weights.sum())]
