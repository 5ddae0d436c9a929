"""Newton's method for convex losses whose derivatives are sums over rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rarefed_client.learning.logits import class_logits, log_probabilities
from rarefed_client.learning.split import Labels
from rarefed_client.learning.stored import Stored
from rarefed_common.encoding import Floats

_FLAT = 1e-9  # curvature below this share of the largest counts as none


@dataclass(frozen=True)
class Derivatives:
    loss: float
    gradient: Floats
    hessian: Floats

    def __add__(self, other: "Derivatives") -> "Derivatives":
        return Derivatives(
            self.loss + other.loss, self.gradient + other.gradient, self.hessian + other.hessian
        )


class Anchor(Stored):
    """The best point so far."""

    point: list[float]
    loss: float
    rows: int


@dataclass(frozen=True)
class Move:
    point: Floats
    anchor: Anchor
    converged: bool


def newton_move(
    point: Floats, at: Derivatives, rows: int, anchor: Anchor | None, tolerance: float
) -> Move:
    """A full step, or half the way back if the last one overshot.

    `tolerance` bounds the last step's squared length, in standard errors.
    """
    comparable = anchor is not None and anchor.rows == rows  # not if a site came or went
    if anchor and comparable and at.loss > anchor.loss + 1e-6 + 1e-10 * abs(anchor.loss):
        return Move((point + np.array(anchor.point)) / 2, anchor, converged=False)
    step = invert(at.hessian)[0] @ at.gradient
    here = Anchor(point=point.tolist(), loss=at.loss, rows=rows)
    return Move(point - step, here, converged=bool(step @ at.gradient < tolerance))


def invert(hessian: Floats) -> tuple[Floats, Floats]:
    """The pseudo-inverse, and as columns the directions in which the loss is flat."""
    curvatures, directions = np.linalg.eigh(hessian)
    curved = curvatures > _FLAT * max(curvatures.max(), _FLAT)
    kept = directions[:, curved]
    return kept / curvatures[curved] @ kept.T, directions[:, ~curved]


def ridge(point: Floats, strengths: Floats) -> Derivatives:
    return Derivatives(float(strengths @ point**2 / 2), strengths * point, np.diag(strengths))


def logistic_derivatives(
    weights: Floats, inputs: Floats, labels: Labels, row_weights: Floats
) -> tuple[Derivatives, Floats]:
    """Of the cross-entropy in `weights` (outputs by inputs), and each row's own gradient."""
    outputs, width = weights.shape
    loss, chances, errors = _cross_entropy(class_logits(inputs @ weights.T), labels)
    chances, errors = chances[:, -outputs:], errors[:, -outputs:] * row_weights[:, np.newaxis]
    hessian = np.empty((outputs, width, outputs, width))
    for a, b in zip(*np.triu_indices(outputs), strict=True):
        curvature = row_weights * chances[:, a] * ((a == b) - chances[:, b])
        hessian[a, :, b] = hessian[b, :, a] = inputs.T * curvature @ inputs
    gradients = (errors[:, :, np.newaxis] * inputs[:, np.newaxis]).reshape(len(inputs), -1)
    square = hessian.reshape(weights.size, weights.size)
    return Derivatives(float(row_weights @ loss), gradients.sum(axis=0), square), gradients


def calibration_derivatives(
    point: Floats, logits: Floats, labels: Labels, row_weights: Floats
) -> Derivatives:
    """Of the cross-entropy in a slope, then an intercept for each class but the first."""
    loss, chances, errors = _cross_entropy(point[0] * logits + np.append(0, point[1:]), labels)
    weighted = chances * row_weights[:, np.newaxis]
    centred = logits - (chances * logits).sum(axis=1, keepdims=True)
    hessian = np.diag(weighted.sum(axis=0)) - weighted.T @ chances
    gradient = row_weights @ errors
    # The slope takes the place of the first class's intercept, which is fixed at 0.
    hessian[0] = hessian[:, 0] = (weighted * centred).sum(axis=0)
    hessian[0, 0] = (weighted * centred**2).sum()
    gradient[0] = row_weights @ (errors * logits).sum(axis=1)
    return Derivatives(float(row_weights @ loss), gradient, hessian)


def upper_triangle(matrix: Floats) -> Floats:
    return matrix[np.triu_indices(len(matrix))]


def symmetric(triangle: Floats, size: int) -> Floats:
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size)] = triangle
    return matrix + np.triu(matrix, 1).T


def _cross_entropy(logits: Floats, labels: NDArray[np.int64]) -> tuple[Floats, Floats, Floats]:
    logs = log_probabilities(logits)
    truth = labels[:, np.newaxis] == np.arange(logits.shape[1])
    chances = np.exp(logs)
    return -logs[truth], chances, chances - truth
