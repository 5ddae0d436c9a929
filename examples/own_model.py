"""Your own model: a function from the images' shape and the number of classes to a module.

PYTHONPATH=examples rarefed simulate examples/mnist.toml sites/*.npz --out out \\
    --set model.kind=custom --set model.factory=own_model:build --allow-factory own_model:build
"""

from torch import nn


def build(shape: tuple[int, int, int], classes: int) -> nn.Module:
    """It gets batches of standardised floats in this shape, and gives a logit for each class."""
    channels, height, width = shape
    return nn.Sequential(
        nn.Conv2d(channels, 16, kernel_size=4, stride=4),
        nn.GroupNorm(4, 16),  # unlike BatchNorm, it keeps no statistics of a site's images
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(16 * (height // 4) * (width // 4), classes),
    )
