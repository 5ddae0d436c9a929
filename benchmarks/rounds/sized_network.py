"""A network with any number of parameters and next to no arithmetic, for scaling.py."""

import workload
from torch import nn

PIXELS = 7


class SizedNetwork(nn.Sequential):
    def __init__(self, shape, classes):
        units = (workload.parameters() - classes) // (PIXELS + 1 + classes)
        super().__init__(nn.Linear(PIXELS, units), nn.Tanh(), nn.Linear(units, classes))

    def forward(self, images):
        return super().forward(images.flatten(1)[:, :PIXELS])
