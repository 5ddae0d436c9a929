"""A site's share of one round: gradient descent on any torch module.

The update rule is written out because importing `torch.optim` adds a second to a site's start.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, functional

from rarefed_client.learning.coordinates import Weights
from rarefed_client.learning.logits import class_logits
from rarefed_client.learning.preprocessing import blocks
from rarefed_client.learning.split import Rows
from rarefed_common.encoding import Floats
from rarefed_common.errors import RarefedError

_ACTIVATIONS_PER_PIXEL = 16


@dataclass(frozen=True)
class TrainingSet:
    """Rows as they are trained on: resampled, and on the site's device."""

    inputs: Tensor
    labels: Tensor
    class_weights: Tensor
    row_weights: Tensor | None = None
    """Times the class weights. Their mean is 1."""
    offsets: Tensor | None = None
    """Added to the logits in the loss: balanced softmax (Ren et al., NeurIPS 2020)."""
    draw: Callable[[np.random.Generator], Rows] | None = None
    """An epoch's rows in order, if they are not just all rows, shuffled."""
    margin: int = 0
    """Images have this many extra pixels on each side, and each batch is cropped at random."""

    @cached_property
    def weights(self) -> Tensor:
        """Of each row in the loss."""
        by_class = self.class_weights[self.labels]
        return by_class if self.row_weights is None else by_class * self.row_weights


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
    clip_norm: float = 0
    short_last_step: bool = True
    """A short last batch takes a short step, so that every row counts the same."""


def get_weights(module: Module) -> Weights:
    return {name: value.detach().cpu().numpy().copy() for name, value in module.named_parameters()}


def set_weights(module: Module, weights: Weights) -> None:
    parameters = dict(module.named_parameters())
    shapes = {name: tuple(value.shape) or (1,) for name, value in parameters.items()}
    if shapes != {name: value.shape or (1,) for name, value in weights.items()}:
        raise RarefedError(
            "The weights do not fit the model as it is built here. "
            "Install the release of the model's code that made them."
        )
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(torch.from_numpy(weights[name]).reshape(parameter.shape))


def descend(module: Module, rows: TrainingSet, descent: Descent, seed: int) -> float:
    """Train `module` in place, and return its weighted mean loss over the first epoch.

    Nothing is read back from the device before the end, so a GPU never waits for this loop.
    """
    module.train()
    random = np.random.default_rng(seed)
    parameters = {name: value for name, value in module.named_parameters() if value.requires_grad}
    pulled = parameters if descent.proximal_mu else {}
    start = {name: parameter.detach().clone() for name, parameter in pulled.items()}
    full_batch = min(descent.batch_size or np.inf, len(rows.labels))
    loss_sum, weight_sum = torch.zeros(2, device=rows.inputs.device)
    for epoch in range(descent.epochs):
        for inputs, labels, weights in _batches(rows, descent.batch_size, random):
            losses = row_losses(module(inputs), labels, rows.offsets, descent.focal_gamma)
            loss = (losses * weights).mean()
            gradients = torch.autograd.grad(loss, list(parameters.values()), materialize_grads=True)
            with torch.no_grad():
                if epoch == 0:
                    loss_sum += loss * len(labels)
                    weight_sum += weights.sum()
                share = len(labels) / full_batch if descent.short_last_step else 1
                _step(parameters, gradients, start, descent, descent.step_size * share)
    return float(loss_sum / weight_sum)


def _step(
    parameters: Mapping[str, Tensor],
    gradients: tuple[Tensor, ...],
    start: Mapping[str, Tensor],
    descent: Descent,
    size: float,
) -> None:
    if descent.clip_norm:
        norm = torch.stack([torch.linalg.vector_norm(each) for each in gradients]).norm()
        scale = (descent.clip_norm / norm).clamp(max=1)
        gradients = tuple(gradient * scale for gradient in gradients)
    for (name, parameter), gradient in zip(parameters.items(), gradients, strict=True):
        if name in descent.penalties:
            gradient = gradient.addcmul(descent.penalties[name], parameter)
        if descent.proximal_mu:
            gradient = gradient.add(parameter - start[name], alpha=descent.proximal_mu)
        parameter.sub_(gradient, alpha=size)


def row_losses(
    outputs: Tensor, labels: Tensor, offsets: Tensor | None, focal_gamma: float
) -> Tensor:
    """Cross-entropy, or focal loss (Lin et al., ICCV 2017) if `focal_gamma` is set."""
    if offsets is not None:
        outputs = outputs + offsets
    if outputs.shape[1] == 1:
        odds, truth = outputs[:, 0], labels.to(outputs.dtype)
        losses = functional.binary_cross_entropy_with_logits(odds, truth, reduction="none")
    else:
        losses = functional.cross_entropy(outputs, labels, reduction="none")
    if focal_gamma:  # the floor keeps the gradient finite for a gamma below 1
        losses = losses * (-torch.expm1(-losses)).clamp(min=1e-12) ** focal_gamma
    return losses


def outputs_of(module: Module, inputs: Tensor) -> Tensor:
    module.eval()
    with torch.no_grad():
        width = inputs.shape[1:].numel() * (_ACTIVATIONS_PER_PIXEL if inputs.ndim > 2 else 1)
        runs = blocks(max(1, len(inputs)), width)
        return torch.cat([module(inputs[run]) for run in runs])


def logits_of(module: Module, inputs: Tensor) -> Floats:
    return class_logits(outputs_of(module, inputs).cpu().numpy())


def _batches(
    rows: TrainingSet, size: int | None, random: np.random.Generator
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    count = len(rows.labels)
    if (size is None or size >= count) and not rows.draw and not rows.margin:
        yield rows.inputs, rows.labels, rows.weights
        return
    order = torch.from_numpy(rows.draw(random) if rows.draw else random.permutation(count))
    order = order.to(rows.inputs.device, non_blocking=True)
    for batch in order.split(size or len(order)):  # type: ignore[no-untyped-call]
        yield _crop(rows, random).index_select(0, batch), rows.labels[batch], rows.weights[batch]


def _crop(rows: TrainingSet, random: np.random.Generator) -> Tensor:
    """One shift for a whole batch is a view, and so costs nothing."""
    if not rows.margin:
        return rows.inputs
    height, width = (side - 2 * rows.margin for side in rows.inputs.shape[2:])
    top, left = random.integers(2 * rows.margin + 1, size=2).tolist()
    return rows.inputs[:, :, top : top + height, left : left + width]
