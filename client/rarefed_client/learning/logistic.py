"""Logistic regression as a torch module, and what can be known of it without training."""

import numpy as np
import torch

from rarefed_client.learning.coordinates import Weights
from rarefed_client.learning.local_training import TrainingSet
from rarefed_client.learning.logits import class_logits, log_odds, output_count
from rarefed_client.learning.scores import ScoreBins

_POWER_ITERATIONS = 20


class Logistic(torch.nn.Module):
    """Starts at zero, where every class is equally likely."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(output_count(classes), inputs))
        self.bias = torch.nn.Parameter(torch.zeros(output_count(classes)))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(inputs, self.weight, self.bias)


def score_bins(weights: Weights, count: int) -> ScoreBins:
    """On standardised inputs, outputs lie about the bias and spread by about the weights' norm."""
    weight = weights["weight"].astype(np.float64)
    centre = log_odds(class_logits(weights["bias"][np.newaxis]))[0]
    if len(weight) > 1:
        weight = weight - weight.mean(axis=0)
    return ScoreBins(count, centre, scale=1.5 * np.linalg.norm(weight, axis=1) + 1e-12)


def largest_curvature(rows: TrainingSet, seed: int) -> float:
    """A bound on the mean loss's curvature at any weights, by power iteration."""
    inputs, row_weights = rows.inputs, rows.weights / len(rows.labels)
    start = np.random.default_rng(seed).standard_normal(inputs.shape[1] + 1)
    vector = torch.tensor(start, dtype=inputs.dtype, device=inputs.device)
    for _ in range(_POWER_ITERATIONS):
        vector = vector / vector.norm()
        outputs = (inputs @ vector[:-1] + vector[-1]) * row_weights
        vector = torch.cat([outputs @ inputs, outputs.sum(dim=0, keepdim=True)])
    return float(vector.norm()) / (4 if len(rows.class_weights) == 2 else 2)
