"""A site's share of one round: gradient descent on any torch module.

The update rule is written out because importing `torch.optim` adds a second to a site's start.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, functional

from rarefed_client.learning.coordinates import Weights
from rarefed_client.learning.logits import class_logits
from rarefed_client.learning.preprocessing import blocks
from rarefed_common.encoding import Floats
from rarefed_common.errors import TrainingError


@dataclass(frozen=True)
class TrainingSet:
    """Rows as they are trained on: resampled, and on the site's device."""

    inputs: Tensor
    labels: Tensor
    class_weights: Tensor


@dataclass(frozen=True)
class Descent:
    epochs: int
    batch_size: int | None
    step_size: float
    penalties: Mapping[str, Tensor]
    """By parameter name: the loss gains half of these times the squared parameter."""
    proximal_mu: float
    """FedProx (Li et al., MLSys 2020): the pull towards the round's global model."""
    focal_gamma: float


def get_weights(module: Module) -> Weights:
    for name, _ in module.named_buffers():  # each site would keep its own, and differ from the rest
        raise TrainingError(
            f"The model has a buffer, '{name}', which averaging would miss. "
            "Use a layer without running statistics, such as GroupNorm."
        )
    return {name: value.detach().cpu().numpy().copy() for name, value in module.named_parameters()}


def set_weights(module: Module, weights: Weights) -> None:
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            parameter.copy_(torch.tensor(weights[name]))


def descend(module: Module, rows: TrainingSet, descent: Descent, seed: int) -> float:
    """Train `module` in place, and return its weighted mean loss over the first epoch."""
    module.train()
    random = np.random.default_rng(seed)
    parameters = dict(module.named_parameters())
    start = {name: parameter.detach().clone() for name, parameter in parameters.items()}
    first_epoch = torch.zeros((), device=rows.inputs.device)
    for epoch in range(descent.epochs):
        for inputs, labels in _batches(rows, descent.batch_size, random):
            loss = row_losses(module(inputs), labels, rows, descent.focal_gamma).mean()
            gradients = torch.autograd.grad(loss, list(parameters.values()))
            with torch.no_grad():
                if epoch == 0:
                    first_epoch += loss * len(labels)
                for (name, parameter), gradient in zip(parameters.items(), gradients, strict=True):
                    if name in descent.penalties:
                        gradient = gradient.addcmul(descent.penalties[name], parameter)
                    if descent.proximal_mu:
                        gradient = gradient.add(parameter - start[name], alpha=descent.proximal_mu)
                    # A short last batch takes a short step, so that every row counts the same.
                    share = len(labels) / min(descent.batch_size or np.inf, len(rows.labels))
                    parameter.sub_(gradient, alpha=descent.step_size * share)
    return float(first_epoch / rows.class_weights[rows.labels].sum())


def row_losses(outputs: Tensor, labels: Tensor, rows: TrainingSet, focal_gamma: float) -> Tensor:
    """Weighted cross-entropy, or focal loss (Lin et al., ICCV 2017) if `focal_gamma` is set."""
    if outputs.shape[1] == 1:
        odds, truth = outputs[:, 0], labels.to(outputs.dtype)
        losses = functional.binary_cross_entropy_with_logits(odds, truth, reduction="none")
    else:
        losses = functional.cross_entropy(outputs, labels, reduction="none")
    if focal_gamma:  # the floor keeps the gradient finite for a gamma below 1
        losses = losses * (-torch.expm1(-losses)).clamp(min=1e-12) ** focal_gamma
    return losses * rows.class_weights[labels]


def outputs_of(module: Module, inputs: Tensor) -> Tensor:
    module.eval()
    with torch.no_grad():
        runs = blocks(max(1, len(inputs)), inputs.shape[1:].numel())
        return torch.cat([module(inputs[run]) for run in runs])


def logits_of(module: Module, inputs: Tensor) -> Floats:
    return class_logits(outputs_of(module, inputs).cpu().numpy())


def _batches(
    rows: TrainingSet, size: int | None, random: np.random.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    if size is None or size >= len(rows.labels):
        yield rows.inputs, rows.labels
        return
    order = torch.from_numpy(random.permutation(len(rows.labels))).to(rows.inputs.device)
    for batch in order.split(size):  # type: ignore[no-untyped-call]
        yield rows.inputs[batch], rows.labels[batch]
