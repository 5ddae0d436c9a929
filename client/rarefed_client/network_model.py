"""A finished network: everything between pixels and a decision. Only applying it needs torch."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rarefed_client.images import Images
from rarefed_client.learning.coordinates import Weights
from rarefed_client.learning.logits import log_probabilities
from rarefed_client.learning.pixels import PixelScale
from rarefed_client.model_files import Calibration, Description, damaged, read_model, write_model
from rarefed_common.encoding import Floats
from rarefed_common.errors import PolicyError
from rarefed_common.image_schema import ImageSchema
from rarefed_common.job import Model

if TYPE_CHECKING:
    import torch

KIND: Final = "network"


class _Description(Description):
    kind: Literal["network"]
    images: ImageSchema = Field(alias="schema")
    architecture: Model
    pixel_scale: PixelScale
    prior: list[Annotated[float, Field(ge=0, le=1)]]
    decision: Literal["likeliest", "balanced"]


@dataclass(frozen=True, eq=False)
class NetworkModel:
    schema: ImageSchema
    architecture: Model
    pixel_scale: PixelScale
    weights: Weights
    calibration: Calibration
    threshold: float | None
    """The second class is predicted from this probability on. None with more than two classes."""
    prior: list[float]
    """The classes' shares in the population that the probabilities are meant for."""
    decision: Literal["likeliest", "balanced"]
    """Without a threshold: the class with the highest probability, or the highest over `prior`."""

    def logits(self, images: Images) -> Floats:
        """Images by classes, before calibration."""
        import torch

        from rarefed_client.learning.local_training import logits_of

        return logits_of(self._network, torch.from_numpy(images.pixels))

    def probabilities(self, images: Images) -> Floats:
        """Images by classes, calibrated."""
        return np.exp(log_probabilities(self.calibration.apply(self.logits(images))))

    def decide(self, probabilities: Floats) -> NDArray[np.int64]:
        """Each image's position in the schema's classes."""
        if self.threshold is not None:
            return (probabilities[:, 1] >= self.threshold).astype(np.int64)
        scores = probabilities
        if self.decision == "balanced":  # a class that training never saw is never chosen
            scores = probabilities / [share or np.inf for share in self.prior]
        return np.asarray(scores.argmax(axis=1), dtype=np.int64)

    def save(self, folder: Path) -> None:
        described = {name: getattr(self, name) for name in _DESCRIBED}
        write_model(folder, _Description(kind=KIND, schema=self.schema, **described), self.weights)

    @classmethod
    def load(cls, folder: Path, allow_factory: str | None = None) -> Self:
        description, weights = read_model(folder, _Description)
        schema, scale = description.images, description.pixel_scale
        if not (
            description.suits(len(schema.classes))
            and description.architecture.kind != "logistic"
            and len(description.prior) == len(schema.classes)
            and len(scale.mean) == len(scale.spread) == schema.channels
        ):
            raise damaged(folder, "the parts of its description do not fit together")
        check_factory(description.architecture, allow_factory)
        described = {name: getattr(description, name) for name in _DESCRIBED}
        return cls(schema=schema, weights=weights, **described)

    @cached_property
    def _network(self) -> "torch.nn.Module":
        import torch

        from rarefed_client.learning.local_training import set_weights
        from rarefed_client.learning.networks import build_network, take_pixels

        network = build_network(self.architecture, self.schema, seed=0)
        take_pixels(network, self.architecture, self.pixel_scale, torch.device("cpu"))
        set_weights(network, self.weights)
        return network


_DESCRIBED = ("architecture", "pixel_scale", "calibration", "threshold", "prior", "decision")


def check_factory(model: Model, allowed: str | None) -> None:
    """A job file or a model's folder may come from anyone, so naming code is not enough."""
    if model.factory and model.factory != allowed:
        raise PolicyError(
            f"The model is built by the Python code '{model.factory}', which would run here.\n"
            f"If you trust it, add --allow-factory {model.factory} (in Python: allow_factory=)."
        )
