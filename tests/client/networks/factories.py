"""Users' own models, good and bad."""

import math

import torch
from torch import nn


class Unusual(nn.Module):
    """Dropout, `view`, and parameters that are scalar, frozen and unused."""

    def __init__(self, shape, classes):
        super().__init__()
        self.frozen = nn.Linear(math.prod(shape), 80).requires_grad_(False)
        self.head, self.unused = nn.Linear(80, classes), nn.Linear(1, 1)
        self.scale = nn.Parameter(torch.tensor(1.0))

    def forward(self, images):
        hidden = self.frozen(images.view(len(images), -1))
        return self.scale * self.head(nn.functional.dropout(hidden, 0.2, self.training))


class Greedy(Unusual):
    def forward(self, images):
        if self.training:
            torch.empty(1 << 60, dtype=torch.uint8, device=images.device)
        return super().forward(images)


def large(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 4000), nn.Linear(4000, classes))


def batch_norm(shape, classes):
    return nn.Sequential(nn.BatchNorm2d(shape[0]), Unusual(shape, classes))


def one_output(shape, classes):
    return Unusual(shape, 1)


def not_a_module(shape, classes):
    return [shape, classes]


def no_arguments():
    return nn.Identity()
