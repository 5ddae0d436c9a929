"""The job file: what to train, on which data, with whom. The coordinator can read all of it."""

import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Discriminator, Field, Tag, ValidationError, model_validator
from pydantic_core import ErrorDetails

from rarefed_common.errors import RarefedError
from rarefed_common.image_schema import ImageSchema
from rarefed_common.limits import MAX_JOB_BYTES, MAX_ROUNDS, MAX_SITES, MIN_COHORT
from rarefed_common.schema import Section, TableSchema


class Preprocessing(Section):
    clip_z: float = Field(default=3.0, ge=1, le=1e6)


class Model(Section):
    kind: Literal["logistic", "cnn", "custom"] = "logistic"
    size: Literal["small", "fedavg"] = "small"
    factory: str | None = Field(default=None, max_length=200)

    @model_validator(mode="after")
    def _check_factory(self) -> Self:
        if (self.kind == "custom") != (self.factory is not None):
            raise ValueError('kind = "custom" and factory go together. Set both, or neither.')
        module, _, name = (self.factory or "module:name").partition(":")
        if not all(word.isidentifier() for word in (*module.split("."), name)):
            raise ValueError('write the factory as "package.module:function".')
        if self.kind != "cnn" and self.size != "small":
            raise ValueError('only kind = "cnn" has a size. Remove it.')
        return self


class Training(Section):
    algorithm: Literal["fedavg", "fedprox", "newton"] = "fedavg"
    rounds: int = Field(default=50, ge=1, le=MAX_ROUNDS)
    sites_per_round: int | None = Field(default=None, ge=MIN_COHORT, le=MAX_SITES)
    seed: int = Field(default=0, ge=0)
    weighting: Literal["rows", "equal"] = "rows"
    l2: float = Field(default=1.0, ge=0, le=1e9)
    local_epochs: int = Field(default=2, ge=1, le=10_000)
    batch_size: int | None = Field(default=None, ge=1)
    learning_rate: float | None = Field(default=None, gt=0, le=1e6)
    server_learning_rate: float = Field(default=1.0, gt=0, le=1e6)
    server_momentum: float = Field(default=0.7, ge=0, lt=1)
    schedule: Literal["auto", "constant", "cosine"] = "auto"
    proximal_mu: float = Field(default=0.1, gt=0, le=1e6)
    patience: int | None = Field(default=None, ge=1)
    validation_share: float = Field(default=0.15, ge=0, le=0.5)
    clip_norm: float = Field(default=0.0, ge=0, le=1e9)
    average_decay: float = Field(default=0.0, ge=0, lt=1)
    shift_pixels: int = Field(default=0, ge=0, le=64)
    update_bits: Literal[8, 12, 16] | None = None


Resampling = Literal[
    "none",
    "oversample",
    "smote",
    "undersample",
    "hybrid",
    "borderline-smote",
    "adasyn",
    "nearmiss",
    "smote-tomek",
    "smote-enn",
    "adaptive",
]


class Imbalance(Section):
    resampling: Resampling = "none"
    ratio: float = Field(default=1.0, gt=0, le=1)
    undersample_draws: int = Field(default=10, ge=1, le=100)
    align_sites: bool = True
    class_weights: Literal["none", "balanced"] = "none"
    focal_gamma: float = Field(default=0.0, ge=0, le=10)
    balanced_softmax: bool = False
    iwds: bool = False


class Evaluation(Section):
    test_share: float = Field(default=0.2, gt=0, le=0.5)
    target_recall: float | None = Field(default=None, gt=0, le=1)
    every: int = Field(default=1, ge=1, le=MAX_ROUNDS)
    prior: Literal["training", "equal"] = "training"
    decision: Literal["likeliest", "balanced"] = "likeliest"


class Convergence(Section):
    tolerance: float = Field(default=1e-3, gt=0)
    rounds: int = Field(default=5, ge=1)


class Federation(Section):
    min_sites: int | None = Field(default=None, ge=MIN_COHORT, le=MAX_SITES)
    join_seconds: float = Field(default=30, ge=0)
    silence_seconds: float = Field(default=30, ge=5)
    deadline_seconds: float = Field(default=7200, gt=0)
    pause_seconds: float = Field(default=0, ge=0)


IMAGE_DEFAULTS: dict[str, dict[str, Any]] = {
    "model": {"kind": "cnn"},
    "training": {
        "l2": 0.0,
        "local_epochs": 5,
        "batch_size": 128,
        "learning_rate": 0.1,
        "schedule": "constant",
        "validation_share": 0.1,
        "clip_norm": 5.0,
        "average_decay": 0.8,
        "shift_pixels": 2,
    },
    "evaluation": {"decision": "balanced"},
}
"""Where a job on images has other defaults than the sections above."""

_IMAGES_ONLY = (
    "training.shift_pixels",
    "imbalance.balanced_softmax",
    "imbalance.iwds",
    "evaluation.prior",
    "evaluation.decision",
)
_TABLES_ONLY = ("preprocessing.clip_z", "imbalance.undersample_draws")
_BY_INDEX = ("none", "oversample", "undersample", "hybrid")


def _kind_of(data: object) -> str:
    marks = {"kind", "height", "width", "channels"}
    described = isinstance(data, dict) and marks & data.keys()
    return "images" if described or isinstance(data, ImageSchema) else "table"


Schema = Annotated[
    Annotated[TableSchema, Tag("table")] | Annotated[ImageSchema, Tag("images")],
    Discriminator(_kind_of),
]


class Job(Section):
    name: str = Field(default="job", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    data: Schema
    preprocessing: Preprocessing = Preprocessing()
    model: Model = Model()
    training: Training = Training()
    imbalance: Imbalance = Imbalance()
    evaluation: Evaluation = Evaluation()
    convergence: Convergence = Convergence()
    federation: Federation = Federation()

    @property
    def on_images(self) -> bool:
        return isinstance(self.data, ImageSchema)

    @property
    def table(self) -> TableSchema:
        """`data`, for code that only tables reach."""
        assert isinstance(self.data, TableSchema)
        return self.data

    @property
    def images(self) -> ImageSchema:
        """`data`, for code that only images reach."""
        assert isinstance(self.data, ImageSchema)
        return self.data

    @model_validator(mode="before")
    @classmethod
    def _fill_image_defaults(cls, settings: Any) -> Any:
        if not isinstance(settings, dict) or _kind_of(settings.get("data")) != "images":
            return settings
        filled = dict(settings)
        for name, defaults in IMAGE_DEFAULTS.items():
            section = settings.get(name, {})
            if isinstance(section, Section):
                section = section.model_dump(exclude_unset=True)
            if isinstance(section, dict):
                filled[name] = defaults | section
        return filled

    @model_validator(mode="after")
    def _refuse_settings_for_other_data(self) -> Self:
        training, images = self.training, self.on_images
        if images == (self.model.kind == "logistic"):
            fitting = 'images need "cnn" or "custom"' if images else 'a table needs "logistic"'
            raise ValueError(f"model.kind: [data] decides it, and {fitting}.")
        for key in _TABLES_ONLY if images else _IMAGES_ONLY:
            name, setting = key.split(".")
            section = getattr(self, name)
            if getattr(section, setting) != type(section).model_fields[setting].default:
                raise ValueError(f"{key}: only {'tables' if images else 'images'} use it.")
        if not isinstance(self.data, ImageSchema):
            return self
        if training.algorithm == "newton":
            raise ValueError("training.algorithm: Newton's method cannot train a network.")
        if training.learning_rate is None or training.batch_size is None:
            raise ValueError("training: a network needs a learning_rate and a batch_size.")
        if self.imbalance.resampling not in _BY_INDEX:
            raise ValueError(f"imbalance.resampling: images take {', '.join(_BY_INDEX)}.")
        return self

    @model_validator(mode="after")
    def _refuse_settings_without_effect(self) -> Self:
        training, imbalance = self.training, self.imbalance
        newton = training.algorithm == "newton"
        one_local_step = training.local_epochs == 1 and training.batch_size is None
        balanced = imbalance.resampling != "none" and imbalance.ratio == 1
        conflicts = {
            "training.sites_per_round: Newton's method needs every site in every round. "
            "Remove it, or use fedavg.": newton and training.sites_per_round,
            "training.patience: Newton's method stops by itself at the exact fit. "
            "Remove it, or use fedavg.": newton and training.patience,
            "imbalance.focal_gamma: Newton's method fits the plain likelihood. "
            "Remove it, or use fedavg.": newton and imbalance.focal_gamma,
            "training.clip_norm: Newton's method has no local steps to clip. "
            "Remove it, or use fedavg.": newton and training.clip_norm,
            "training.average_decay: Newton's method ends at the exact fit. "
            "Remove it, or use fedavg.": newton and training.average_decay,
            "training.validation_share: early stopping needs rows to judge by. "
            "Raise it above 0.": training.patience and not training.validation_share,
            "evaluation.every: where all sites train, evaluation rides along with every round. "
            "Remove it.": self.evaluation.every > 1 and not training.sites_per_round,
            "imbalance.iwds: it is a way to resample. Use it or imbalance.resampling, "
            "not both.": imbalance.iwds and imbalance.resampling != "none",
            "training.local_epochs: FedProx's term is zero in a site's first step. Use 2 or more, "
            "or set training.batch_size.": training.algorithm == "fedprox" and one_local_step,
            "imbalance.class_weights: resampling already balances the classes. Use one of the "
            "two, or lower imbalance.ratio.": balanced and imbalance.class_weights != "none",
            "evaluation.target_recall: only a job with two classes has a threshold. "
            "Remove it.": self.evaluation.target_recall and len(self.data.classes) > 2,
        }
        for message, applies in conflicts.items():
            if applies:
                raise ValueError(message)
        return self


def load_job(path: Path, overrides: Iterable[str] = ()) -> Job:
    """Read a job file and apply `KEY=VALUE` overrides to it."""
    if path.stat().st_size > MAX_JOB_BYTES:
        raise RarefedError(f"{path} is over {MAX_JOB_BYTES} bytes. Is it really a job file?")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RarefedError(f"{path} is not a TOML file in UTF-8: {error}") from None
    return make_job(settings, overrides, source=str(path))


def make_job(settings: dict[str, Any], overrides: Iterable[str] = (), source: str = "job") -> Job:
    """Validate `settings`, after writing `KEY=VALUE` overrides into them."""
    for override in overrides:
        _override(settings, override)
    try:
        return Job.model_validate(settings)
    except ValidationError as error:
        raise RarefedError(f"{source}: {_explain(error.errors()[0])}") from None


def _explain(problem: ErrorDetails) -> str:
    place = problem["loc"]
    if place[:1] == ("data",):
        place = (place[0], *place[2:])  # the second word is the kind of data, and not a key
    key = ".".join(map(str, place))
    if problem["type"] == "extra_forbidden":
        return f"{key}: no such key. {_nearest_key(key)}"
    if problem["type"] == "missing":
        return f"{key}: this key is missing. `rarefed job` drafts a complete file."
    if problem["type"] == "value_error":
        reason = problem["msg"].removeprefix("Value error, ")
        return f"{key}: {reason}" if key else reason
    if problem["type"] == "model_type":
        return f"{key}: this is a section. Write [{key}] and its keys below it."
    return f"{key}: {problem['msg']}, not {problem['input']!r:.60}."


def _nearest_key(key: str) -> str:
    """Catches a misspelt key, and a right one under the wrong section."""
    known = [other for other in _keys(Job) if other != key]
    name = key.rpartition(".")[2]
    misplaced = [other for other in known if other.rpartition(".")[2] == name]
    nearest = difflib.get_close_matches(key, misplaced or known, 1, 0 if misplaced else 0.75)
    return f"Did you mean {nearest[0]}?" if nearest else "docs/job-file.md lists them all."


def _keys(section: type[BaseModel], prefix: str = "") -> Iterable[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        kinds = (TableSchema, ImageSchema) if name == "data" else (field.annotation,)
        for kind in kinds:
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _keys(kind, f"{prefix}{name}.")


def _override(settings: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise RarefedError(f"--set {override}: write KEY=VALUE, such as training.rounds=20.")
    *sections, name = key.strip().split(".")
    for section in sections:
        settings = settings.setdefault(section, {})
        if not isinstance(settings, dict):
            raise RarefedError(f"--set {override}: '{section}' is a setting, not a section.")
    try:
        settings[name] = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        settings[name] = text.strip()  # a bare word, as in imbalance.resampling=smote
