"""A job's state, read and written as typed parts."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import safetensors.numpy

from rarefed_client.learning.coefficients import Coefficient
from rarefed_client.learning.column_search import ColumnSearch
from rarefed_client.learning.coordinates import Coordinates, Weights
from rarefed_client.learning.curves import Curves
from rarefed_client.learning.newton import Anchor
from rarefed_client.learning.pixels import PixelScale
from rarefed_client.learning.preprocessing import CategoricalColumn, Preprocessor
from rarefed_client.learning.priors import penalty_factor
from rarefed_client.learning.stored import Stored
from rarefed_client.model_files import Calibration
from rarefed_client.network_model import NetworkModel
from rarefed_client.risk_model import RiskModel
from rarefed_common.encoding import Floats
from rarefed_common.errors import OtherRelease
from rarefed_common.job import Job
from rarefed_common.steps import Parts

VERSION = b"1"

FORMAT = "format"
MODEL = "model"  # this and the next four are tensors
MOMENTUM = "momentum"
AVERAGE = "average"
BEST_MODEL = "best-model"
COLLINEAR = "collinear"


class Census(Stored):
    """Rows per class, over all sites."""

    sites: int
    train: list[int]
    validation: list[int]
    test: list[int]
    repeat_patients: bool
    mid: float
    wcs: float


class TrainedShares(Stored):
    """The classes' shares that a network's logits assume, after resampling and reweighting."""

    shares: list[float]


class Survey(Stored):
    """The preprocessing while medians are still sought."""

    numeric: list[ColumnSearch]
    categorical: list[CategoricalColumn]


class Curvature(Stored):
    """The sites' mean bound on their loss's curvature, which sets the step size."""

    mean: float


class Bounds(Stored):
    """The scale of a large update's narrow slots."""

    totals: dict[str, float]
    sites: int


class Progress(Stored):
    rounds: int = 0
    best_round: int | None = None
    best_loss: float | None = None
    stopping: bool = False
    converged: bool = False


class NewtonSearch(Stored):
    anchor: Anchor


class CalibrationSearch(Stored):
    anchor: Anchor
    steps: int


class OddsRatios(Stored):
    coefficients: list[Coefficient]


class Threshold(Stored):
    probability: float


class Results(Stored):
    """From the test rows. A measure that they do not define is left out."""

    metrics: dict[str, float]
    as_trained: dict[str, float]
    calibrated_at_half: dict[str, float]
    confusion: list[list[int]]
    confusion_as_trained: list[list[int]]
    curves: dict[str, Curves]


PART_NAMES: dict[type[Stored], str] = {
    Census: "census",
    PixelScale: "pixel-scale",
    TrainedShares: "trained-shares",
    Survey: "survey",
    Preprocessor: "preprocessing",
    Coordinates: "coordinates",
    Curvature: "curvature",
    Bounds: "bounds",
    Progress: "progress",
    NewtonSearch: "newton-search",
    OddsRatios: "odds-ratios",
    Calibration: "calibration",
    CalibrationSearch: "calibration-search",
    Threshold: "threshold",
    Results: "results",
}


def write(*values: Stored) -> dict[str, bytes]:
    return {PART_NAMES[type(value)]: value.model_dump_json().encode() for value in values}


def write_tensors(name: str, tensors: Weights) -> dict[str, bytes]:
    packed = {key: np.ascontiguousarray(tensor) for key, tensor in tensors.items()}
    return {name: safetensors.numpy.save(packed)}


@lru_cache(maxsize=len(PART_NAMES))
def _parse(kind: type[Stored], content: bytes) -> Any:
    """Most parts stay the same from round to round."""
    return kind.model_validate_json(content)


@dataclass(frozen=True)
class State:
    job: Job
    parts: Parts
    round: int = 0
    _tensors: dict[str, Weights] = field(default_factory=dict)

    def __post_init__(self) -> None:
        version = self.parts.get(FORMAT, VERSION)
        if version != VERSION:
            raise OtherRelease(
                f"The job's state has format {version.decode(errors='replace')}, and this rarefed "
                f"reads {VERSION.decode()}."
            )

    @property
    def classes(self) -> int:
        return len(self.job.data.classes)

    @property
    def l2(self) -> float:
        return self.job.training.l2 * penalty_factor(self.read(Census).train, self.job.imbalance)

    def read[Part: Stored](self, kind: type[Part]) -> Part:
        part: Part = _parse(kind, self.parts[PART_NAMES[kind]])
        return part

    def find[Part: Stored](self, kind: type[Part]) -> Part | None:
        return self.read(kind) if PART_NAMES[kind] in self.parts else None

    def tensors(self, name: str) -> Weights:
        if name not in self._tensors:  # sorted, as safetensors gives them in any order
            self._tensors[name] = dict(sorted(safetensors.numpy.load(self.parts[name]).items()))
        return self._tensors[name]

    @property
    def shares(self) -> Floats:
        """Of the classes among the training rows. An absent class counts as half a row."""
        counts = np.maximum(self.read(Census).train, 0.5)
        return np.asarray(counts / counts.sum())

    @property
    def prior(self) -> Floats:
        """The classes' shares that the finished model's probabilities assume. 0 if absent."""
        counts = np.array(self.read(Census).train, dtype=np.float64)
        counts = np.sign(counts) if self.job.evaluation.prior == "equal" else counts
        return np.asarray(counts / counts.sum())

    def calibration(self) -> Calibration:
        """As fitted to the sites' rows, and then moved from their shares to `prior`."""
        fitted = self.read(Calibration)
        if self.job.evaluation.prior == "training":
            return fitted
        shift = np.log(np.where(self.prior > 0, self.prior / self.shares, 1))
        intercepts = fitted.intercepts + shift - shift[0]
        return Calibration(slope=fitted.slope, intercepts=intercepts.tolist())

    def finished_model(self) -> RiskModel | NetworkModel:
        if not self.job.on_images:
            return self.risk_model()
        threshold = self.find(Threshold)
        return NetworkModel(
            schema=self.job.images,
            architecture=self.job.model,
            pixel_scale=self.read(PixelScale),
            weights=self.tensors(MODEL),
            calibration=self.calibration(),
            threshold=threshold.probability if threshold else None,
            prior=self.prior.tolist(),
            decision=self.job.evaluation.decision,
        )

    def risk_model(self) -> RiskModel:
        weight, bias = self.read(Coordinates).restore(self.tensors(MODEL))
        threshold = self.find(Threshold)
        return RiskModel(
            schema=self.job.table,
            preprocessing=self.read(Preprocessor),
            weight=weight,
            bias=bias,
            calibration=self.read(Calibration),
            threshold=threshold.probability if threshold else None,
        )


def obstacle_to_odds_ratios(job: Job) -> str | None:
    """Why this job's fit is not the likelihood's, whose curvature gives intervals."""
    if job.on_images:
        return "A network has no coefficients."
    if job.training.algorithm != "newton":
        return 'Odds ratios with intervals need the exact fit: training.algorithm = "newton".'
    if job.imbalance.resampling != "none":
        return "Odds ratios with intervals are not valid after resampling."
    if job.imbalance.class_weights != "none" or job.training.weighting != "rows":
        return "Odds ratios with intervals are not valid when classes or sites are reweighted."
    return None
