"""One job at one site: the steps of learning behind the interface that the protocol calls."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gmpy2 import mpz

from rarefed_client.compute import OutOfMemory, explaining_memory, pick_device
from rarefed_client.images import Images
from rarefed_client.records import Records
from rarefed_client.steps import (
    calibration,
    census,
    fedavg,
    final_test,
    image_statistics,
    newton,
    statistics,
)
from rarefed_client.steps.image_site import ImageSite
from rarefed_client.steps.state import FORMAT, PART_NAMES, Results, State
from rarefed_client.steps.step import Next, Step, Sums, Values
from rarefed_client.steps.table_site import TableSite
from rarefed_common.encoding import Layout, decode, encode, vector_bits
from rarefed_common.errors import OtherRelease, OutOfRange, TrainingError
from rarefed_common.files import write_atomically
from rarefed_common.job import Imbalance, Job
from rarefed_common.limits import MAX_VECTOR_BITS
from rarefed_common.measures import publishable
from rarefed_common.steps import ROLL_CALL, Contribution, Outcome, Parts, Plan

OWN_RESULTS_VERSION = 1

_SHARED_STEPS = (
    census.ROLL_CALL,
    fedavg.TRAIN,
    fedavg.TRAIN_AND_BOUND,
    fedavg.UPDATE,
    fedavg.EVALUATE,
    calibration.CALIBRATE,
    calibration.THRESHOLD,
    final_test.TEST,
)
_TABLE_STEPS: tuple[Step[TableSite], ...] = (
    *_SHARED_STEPS,
    statistics.CENSUS,
    statistics.MEDIANS,
    statistics.SPREAD,
    fedavg.CURVATURE,
    newton.NEWTON,
)
_IMAGE_STEPS: tuple[Step[ImageSite], ...] = (*_SHARED_STEPS, image_statistics.CENSUS)


@dataclass(frozen=True)
class OwnResults:
    """What the federation was worth to one site, on its own test rows. It stays at the site."""

    site: str
    train_rows: int
    test_rows: int
    shared: dict[str, float]
    """The shared model's measures, named as in `Fitted.metrics`; undefined ones are left out."""
    alone: dict[str, float] | None
    """The same for a model from this site's rows alone. None if they cannot train one, and for
    images, where that would take as long as the whole job."""


class SiteProgram:
    """Implements `rarefed_common.steps.Program`. `workdir` belongs to this job and site alone."""

    def __init__(
        self,
        job: Job,
        site: str,
        data: Records | Images,
        *,
        device: str = "auto",
        workdir: Path | None = None,
        own_scores: bool = True,
    ) -> None:
        self._job, self._own_scores = job, own_scores
        self._workdir = workdir
        self._site = (
            ImageSite(job, site, data, pick_device(device), workdir)
            if isinstance(data, Images)
            else TableSite(job, site, data, pick_device(device), workdir)
        )

    def contribute(self, plan: Plan, parts: Parts) -> Contribution:
        step, state = _step(self._job, plan.kind), State(self._job, parts, plan.round)
        try:
            with explaining_memory():
                values = step.contribute(state, self._site)
                vector = encode(_layout(step, state, plan), values)
        except OutOfMemory:
            self._site.free_memory()
            raise
        scores = step.measure(state, _as_sums(values)) if self._own_scores else []
        return Contribution(vector, next(map(publishable, scores), None))

    def apply(self, plan: Plan, parts: Parts, total: mpz, sites: int) -> Outcome:
        step, state = _step(self._job, plan.kind), State(self._job, parts, plan.round)
        sums = decode(_layout(step, state, plan), total)
        result = step.apply(state, sums, sites)
        published = [*result.published, *step.measure(state, sums)]
        following = _plan(result, State(self._job, {**parts, **result.changed}, result.round))
        return Outcome(result.changed, following, list(map(publishable, published)))

    def finish(self, parts: Parts) -> None:
        """Write `model/` and `own-results.json` to the site's folder, if it has one."""
        if self._workdir:
            self.write_results(parts, self._workdir)

    def write_results(self, parts: Parts, folder: Path) -> None:
        State(self._job, parts).finished_model().save(folder / "model")
        results = {"format_version": OWN_RESULTS_VERSION, **asdict(self.own_results(parts))}
        text = json.dumps(results, indent=2) + "\n"
        write_atomically(folder / "own-results.json", text.encode())

    def own_results(self, parts: Parts) -> OwnResults:
        """Given the final state. With a table, this trains a second model on it alone."""
        state, site = State(self._job, parts), self._site
        site.free_memory()
        with explaining_memory():
            shared = final_test.summarise(state, _as_sums(final_test.score(state, site)))
        site.free_memory()
        return OwnResults(
            site=site.name,
            train_rows=len(site.labels) - len(site.split.test),
            test_rows=len(site.split.test),
            shared=shared.metrics,
            alone=self._train_alone(site) if isinstance(site, TableSite) else None,
        )

    def _train_alone(self, site: TableSite) -> dict[str, float] | None:
        """The same steps and split with no other site, and without resampling or reweighting."""
        training = self._job.training.model_copy(update={"sites_per_round": None})
        job = self._job.model_copy(update={"training": training, "imbalance": Imbalance()})
        alone = SiteProgram(job, site.name, site.records, device=site.device.type, own_scores=False)
        plan: Plan | None = ROLL_CALL
        parts: dict[str, bytes] = {}
        try:
            while plan:
                outcome = alone.apply(plan, parts, alone.contribute(plan, parts).vector, sites=1)
                plan, parts = outcome.next, {**parts, **outcome.changed}
        except (TrainingError, OutOfRange):
            return None
        return State(job, parts).read(Results).metrics


def _step(job: Job, kind: str) -> Step[Any]:
    for step in _IMAGE_STEPS if job.on_images else _TABLE_STEPS:
        if step.kind == kind:
            return step
    raise OtherRelease(f"This rarefed has no step '{kind}'.")


def _layout(step: Step[Any], state: State, plan: Plan) -> Layout:
    """Vectors in different layouts would add up to nonsense, and still pass the tag."""
    layout = step.layout(state)
    if vector_bits(layout) != plan.vector_bits:
        raise OtherRelease(
            f"This rarefed lays step '{plan.kind}' out differently from the site that planned it."
        )
    return layout


def _plan(result: Next, state: State) -> Plan | None:
    if result.kind is None:
        return None
    step = _step(state.job, result.kind)
    bits = vector_bits(step.layout(state))
    if bits > MAX_VECTOR_BITS:
        raise TrainingError("The model is too large for one sum. Use fewer columns or levels.")
    names = (need if isinstance(need, str) else PART_NAMES[need] for need in (FORMAT, *step.needs))
    needs = tuple(name for name in names if name in state.parts)
    return Plan(step.kind.value, bits, result.round, result.cohort, needs)


def _as_sums(values: Values) -> Sums:
    return {name: np.asarray(value).ravel() for name, value in values.items()}
