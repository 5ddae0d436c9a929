"""Every cell of a study, and the run that answers it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rarefed_common.errors import RarefedError
from rarefed_common.job import Imbalance, Job, make_job
from rarefed_common.schema import TableSchema
from rarefed_lab.sites import check_sites
from rarefed_lab.study.cases import Case
from rarefed_lab.study.file import BASELINES, Study, about, as_overrides
from rarefed_lab.study.orders import Mode, Order

_MODES: dict[str, Mode] = {"pooled": "pooled", "alone": "alone"}


@dataclass(frozen=True, eq=False)
class Cell:
    case: Case
    method: str
    seed: int
    job: Job

    @property
    def is_baseline(self) -> bool:
        return self.method in BASELINES

    @property
    def title(self) -> str:
        return f"{self.case.data}, {self.case.name}, {self.method}, seed {self.seed}"

    @property
    def order(self) -> Order:
        training = self.job.training.model_copy(update={"seed": self.seed})
        return Order(
            job=self.job.model_copy(update={"training": training}),
            data=self.case.parcel.digest,
            split=self.case.split,
            mode=_MODES.get(self.method, "federated"),
        )

    @cached_property
    def key(self) -> str:
        """Two cells can share a run, as `none` and `none-tuned` do."""
        return self.order.key


def lay_out(study: Study, cases: Sequence[Case], overrides: Sequence[str] = ()) -> list[Cell]:
    """Seed by seed within a case, so that an interrupted study has whole pairs."""
    cells = []
    for case in cases:
        jobs = _jobs(study, case, overrides)
        _check_split(case, list(jobs.values()))
        cells += [
            Cell(case, m, seed, job) for seed in range(study.seeds) for m, job in jobs.items()
        ]
    return cells


def _check_split(case: Case, jobs: Sequence[Job]) -> None:
    """A split that cannot be made is one mistake, and not hundreds of failed runs."""
    with about(f"data.{case.data}: splits.{case.name}"):
        sites = case.parcel.deal(jobs[0], case.split)
        for job in jobs:
            check_sites(job, sites)


def _jobs(study: Study, case: Case, overrides: Sequence[str]) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    for name, own in study.methods.items():
        job = _job(case, name, [*as_overrides(study.settings), *as_overrides(own), *overrides])
        for other, earlier in jobs.items():
            if job == earlier:
                raise RarefedError(
                    f"The methods '{other}' and '{name}' have the same settings. "
                    "Remove one, or the --set that made them alike."
                )
            if job.evaluation.test_share != earlier.evaluation.test_share:
                raise RarefedError(
                    f"The methods '{other}' and '{name}' would be tested on different rows. "
                    "Set evaluation.test_share once, under [settings]."
                )
        jobs[name] = job
    first = next(iter(jobs.values()))
    baselines = study.baselines if isinstance(first.data, TableSchema) else ()
    return jobs | {name: _baseline(name, first) for name in baselines}


def _job(case: Case, method: str, overrides: Sequence[str]) -> Job:
    source = f"The job of method '{method}'"
    for override in overrides:
        key = override.partition("=")[0].strip()
        if key == "training.seed" or key.partition(".")[0] == "data":
            raise RarefedError(
                f"{source}: remove {key}. All methods share a study's seeds and its data's columns."
            )
    # The name is sent to every site. A fixed one keeps it out of the bytes, and of a run's key.
    job = make_job(copy.deepcopy(case.base), [*overrides, "name=study"], source)
    if job.model.kind == "custom":
        raise RarefedError(
            f"{source}: a study cannot tell when a factory's code has changed, so it trains only "
            "the built-in models. Use `rarefed simulate`."
        )
    if job.evaluation.every > 1:
        raise RarefedError(f"{source}: remove evaluation.every. FLCR needs every round's loss.")
    return job


def _baseline(name: str, first: Job) -> Job:
    """The first method's job, with no remedy for imbalance."""
    training = first.training
    if name in _MODES:
        training = training.model_copy(update={"sites_per_round": None})
    return first.model_copy(update={"training": training, "imbalance": Imbalance()})
