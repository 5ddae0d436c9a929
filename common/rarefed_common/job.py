"""The job file: what to train, on which columns, with whom. The coordinator can read all of it."""

import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from rarefed_common.errors import RarefedError
from rarefed_common.limits import MAX_JOB_BYTES, MAX_ROUNDS, MAX_SITES, MIN_COHORT
from rarefed_common.schema import Section, TableSchema


class Preprocessing(Section):
    clip_z: float = Field(default=3.0, ge=1, le=1e6)


class Model(Section):
    kind: Literal["logistic"] = "logistic"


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
    validation_share: float = Field(default=0.15, gt=0, le=0.5)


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
]


class Imbalance(Section):
    resampling: Resampling = "none"
    ratio: float = Field(default=1.0, gt=0, le=1)
    undersample_draws: int = Field(default=10, ge=1, le=100)
    align_sites: bool = True
    class_weights: Literal["none", "balanced"] = "none"
    focal_gamma: float = Field(default=0.0, ge=0, le=10)


class Evaluation(Section):
    test_share: float = Field(default=0.2, gt=0, le=0.5)
    target_recall: float | None = Field(default=None, gt=0, le=1)


class Convergence(Section):
    tolerance: float = Field(default=1e-3, gt=0)
    rounds: int = Field(default=5, ge=1)


class Federation(Section):
    min_sites: int | None = Field(default=None, ge=MIN_COHORT, le=MAX_SITES)
    join_seconds: float = Field(default=30, ge=0)
    silence_seconds: float = Field(default=30, ge=5)
    deadline_seconds: float = Field(default=7200, gt=0)
    pause_seconds: float = Field(default=0, ge=0)


class Job(Section):
    name: str = Field(default="job", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    data: TableSchema
    preprocessing: Preprocessing = Preprocessing()
    model: Model = Model()
    training: Training = Training()
    imbalance: Imbalance = Imbalance()
    evaluation: Evaluation = Evaluation()
    convergence: Convergence = Convergence()
    federation: Federation = Federation()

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
    key = ".".join(map(str, problem["loc"]))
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
    known = list(_keys(Job))
    name = key.rpartition(".")[2]
    misplaced = [other for other in known if other.rpartition(".")[2] == name]
    nearest = difflib.get_close_matches(key, misplaced or known, 1, 0 if misplaced else 0.75)
    return f"Did you mean {nearest[0]}?" if nearest else "docs/job-file.md lists them all."


def _keys(section: type[BaseModel], prefix: str = "") -> Iterable[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _keys(field.annotation, f"{prefix}{name}.")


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
