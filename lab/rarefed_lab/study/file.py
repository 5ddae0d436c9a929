"""The study file: which data, split how, trained by which methods, how many times."""

import json
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from rarefed_client.tables.table import quoted
from rarefed_common.documents import read_small
from rarefed_common.errors import RarefedError
from rarefed_common.limits import MAX_SITES
from rarefed_common.schema import Section, Text

MAX_RUNS = 100_000

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
Baseline = Literal["none-tuned", "pooled", "alone"]
BASELINES: tuple[Baseline, ...] = ("none-tuned", "pooled", "alone")


class Split(Section):
    """The options of `rarefed split`."""

    by: Text | None = None
    dirichlet: float | None = Field(default=None, gt=0)
    ratio: float | None = Field(default=None, ge=1)
    classes_per_site: int | None = Field(default=None, ge=1)
    minority: tuple[Text, ...] = ()
    sites: int | None = Field(default=None, ge=1, le=MAX_SITES)


class Drafting(Section):
    """The options of `rarefed job`."""

    label: Text | None = None
    positive: tuple[Text, ...] = ()
    patient_id: Text | None = None
    features: tuple[Text, ...] = ()
    drop: tuple[Text, ...] = ()
    keep: tuple[Text, ...] = ()
    numeric: tuple[Text, ...] = ()
    categorical: tuple[Text, ...] = ()


class Data(Drafting):
    demo: bool = False
    path: Path | None = None
    site_files: tuple[Path, ...] = ()
    splits: dict[Name, Split] = Field(default_factory=dict)
    job: Path | None = None
    credit: str = ""

    @property
    def drafting(self) -> dict[str, Any]:
        return self.model_dump(include=set(Drafting.model_fields), exclude_defaults=True)

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.demo + (self.path is not None) + bool(self.site_files) != 1:
            raise ValueError("give exactly one of path, site_files and demo = true")
        if (self.path is None) == bool(self.splits):
            raise ValueError("a path needs splits, and site_files and the demo are split already")
        if self.drafting and (self.job or self.demo):
            raise ValueError(f"remove {next(iter(self.drafting))}: the job has its own columns")
        return self


class Study(Section):
    name: Name = "study"
    seeds: int = Field(default=15, ge=1)
    baselines: tuple[Baseline, ...] = BASELINES
    data: dict[Name, Data] = Field(min_length=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    methods: dict[Name, dict[str, Any]] = Field(min_length=1)

    @property
    def size(self) -> int:
        cases = sum(len(data.splits) or 1 for data in self.data.values())
        return cases * self.seeds * (len(self.methods) + len(self.baselines))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if set(self.methods) & set(BASELINES):
            raise ValueError(f"{quoted(BASELINES)} are baselines: rename the method")
        return self


@dataclass(frozen=True)
class Narrowing:
    """The command line's choices. An empty list chooses all."""

    seeds: int | None = None
    data: Sequence[str] = ()
    """Each is NAME, or NAME=PATH for data that lies elsewhere."""
    splits: Sequence[str] = ()
    methods: Sequence[str] = ()
    """Methods and baselines."""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_small(path).decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RarefedError(f"{path} is not a TOML file in UTF-8: {error}") from None


def load_study(path: Path, narrowing: Narrowing) -> Study:
    """The part of the study that was asked for, with every path as seen from here."""
    try:
        study = Study.model_validate(read_toml(path))
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
        reason = {"extra_forbidden": "no such key", "missing": "this section is missing"}.get(
            problem["type"], problem["msg"].removeprefix("Value error, ")
        )
        where = ": ".join(filter(None, [str(path), key]))
        raise RarefedError(f"{where}: {reason}. docs/studies.md describes the file.") from None
    data = {name: _located(each, path.parent) for name, each in study.data.items()}
    methods = {name: _method(each, path.parent) for name, each in study.methods.items()}
    study = _narrowed(study.model_copy(update={"data": data, "methods": methods}), narrowing)
    if study.size > MAX_RUNS:
        raise RarefedError(
            f"That is {study.size:,} runs; the limit is {MAX_RUNS:,}. Lower --seeds."
        )
    return study


def as_overrides(settings: Mapping[str, Any]) -> list[str]:
    """Nested settings, as `--set` writes them."""
    return [
        f"{key}={json.dumps(value, default=str, ensure_ascii=False)}"
        for key, value in _flat(settings).items()
    ]


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say which part of the study an error is about, with options spelt as the file spells them."""
    try:
        yield
    except RarefedError as error:
        text = re.sub(r"(?<!\S)--([a-z-]+)", lambda m: m[1].replace("-", "_"), str(error))
        raise RarefedError(f"{subject}: {text}") from None


def _located(data: Data, folder: Path) -> Data:
    return data.model_copy(
        update={
            "path": data.path and folder / data.path.expanduser(),
            "job": data.job and folder / data.job.expanduser(),
            "site_files": tuple(folder / path.expanduser() for path in data.site_files),
        }
    )


def _method(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A method's job file gives it all settings but the columns, which belong to the data."""
    own = {key: value for key, value in settings.items() if key != "job"}
    if "job" not in settings:
        return own
    job = read_toml(folder / Path(str(settings["job"])).expanduser())
    for key in ("name", "data"):
        job.pop(key, None)
    if isinstance(training := job.get("training"), dict):
        training.pop("seed", None)
    return _flat(job) | _flat(own)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _narrowed(study: Study, narrowing: Narrowing) -> Study:
    places = dict(choice.partition("=")[::2] for choice in narrowing.data)
    _check_known("data", places, study.data)
    data = {
        name: _moved(name, each, places.get(name, ""))
        for name, each in _chosen(study.data, places).items()
    }
    if narrowing.splits:
        known = dict.fromkeys(name for each in data.values() for name in each.splits)
        _check_known("split", narrowing.splits, known)
        data = {
            name: each.model_copy(update={"splits": splits})
            for name, each in data.items()
            if (splits := _chosen(each.splits, narrowing.splits))
        }
    _check_known("method", narrowing.methods, [*study.methods, *study.baselines])
    methods = _chosen(study.methods, narrowing.methods)
    if not methods:
        raise RarefedError(f"--method names only baselines. Add one of {quoted(study.methods)}.")
    seeds = narrowing.seeds or study.seeds
    baselines = tuple(_chosen(dict.fromkeys(study.baselines), narrowing.methods))
    return study.model_copy(
        update={"seeds": seeds, "data": data, "methods": methods, "baselines": baselines}
    )


def _chosen[Value](known: Mapping[Any, Value], wanted: Collection[str]) -> dict[Any, Value]:
    return {name: value for name, value in known.items() if not wanted or name in wanted}


def _check_known(option: str, wanted: Collection[str], known: Collection[str]) -> None:
    if unknown := [name for name in wanted if name not in known]:
        raise RarefedError(
            f"--{option}: the study has no {quoted(unknown)}. It has {quoted(known, 20) or 'none'}."
        )


def _moved(name: str, data: Data, place: str) -> Data:
    if not place:
        return data
    if data.path is None:
        raise RarefedError(f"--data {name}={place}: '{name}' has no path. Write --data {name}.")
    return data.model_copy(update={"path": Path(place).expanduser()})
