"""The job file: what to train, on which columns, with whom. The coordinator can read all of it."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from rarefed_common.errors import RarefedError
from rarefed_common.limits import MAX_JOB_BYTES, MAX_ROUNDS, MAX_SITES, MIN_COHORT
from rarefed_common.schema import Section, TableSchema


class Model(Section):
    kind: Literal["logistic"] = "logistic"


class Training(Section):
    algorithm: Literal["fedavg", "fedprox", "newton"] = "fedavg"
    rounds: int = Field(default=50, ge=1, le=MAX_ROUNDS)
    sites_per_round: int | None = Field(default=None, ge=MIN_COHORT, le=MAX_SITES)
    seed: int = Field(default=0, ge=0)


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
    model: Model = Model()
    training: Training = Training()
    imbalance: Imbalance = Imbalance()
    convergence: Convergence = Convergence()
    federation: Federation = Federation()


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
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        raise RarefedError(f"{source}: {key}: {problem['msg']}") from None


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
