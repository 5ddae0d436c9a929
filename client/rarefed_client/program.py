"""One job at one site: the steps of learning behind the interface that the protocol calls."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from gmpy2 import mpz

from rarefed_client.compute import pick_device
from rarefed_client.records import Records
from rarefed_client.steps import calibration, fedavg, final_test, newton, statistics
from rarefed_client.steps.site import Site
from rarefed_client.steps.state import FORMAT, PART_NAMES, Results, State
from rarefed_client.steps.step import Next, Step, Sums, Values
from rarefed_common.encoding import decode, encode, vector_bits
from rarefed_common.errors import OutOfRange, ProtocolError, TrainingError
from rarefed_common.files import write_atomically
from rarefed_common.job import Imbalance, Job
from rarefed_common.limits import MAX_VECTOR_BITS
from rarefed_common.measures import publishable
from rarefed_common.steps import ROLL_CALL, Contribution, Outcome, Parts, Plan

OWN_RESULTS_VERSION = 1

STEPS: dict[str, Step] = {
    step.kind: step
    for step in (
        statistics.ROLL_CALL,
        statistics.CENSUS,
        statistics.MEDIANS,
        statistics.SPREAD,
        fedavg.CURVATURE,
        fedavg.TRAIN,
        fedavg.TRAIN_AND_BOUND,
        fedavg.UPDATE,
        fedavg.EVALUATE,
        newton.NEWTON,
        calibration.CALIBRATE,
        calibration.THRESHOLD,
        final_test.TEST,
    )
}


@dataclass(frozen=True)
class OwnResults:
    """What the federation was worth to one site, on its own test rows. It stays at the site."""

    site: str
    train_rows: int
    test_rows: int
    shared: dict[str, float]
    """The shared model's measures, named as in `Fitted.metrics`; undefined ones are left out."""
    alone: dict[str, float] | None
    """The same for a model from this site's rows alone, or None if they cannot train one."""


class SiteProgram:
    """Implements `rarefed_common.steps.Program`. `workdir` belongs to this job and site alone."""

    def __init__(
        self,
        job: Job,
        site: str,
        records: Records,
        *,
        device: str = "auto",
        workdir: Path | None = None,
    ) -> None:
        self._job = job
        self._workdir = workdir
        self._site = Site(job, site, records, pick_device(device), workdir)

    def contribute(self, plan: Plan, parts: Parts) -> Contribution:
        step, state = _step(plan), State(self._job, parts, plan.round)
        values = step.contribute(state, self._site)
        vector = encode(step.layout(state), values)
        own_scores = map(publishable, step.measure(state, _as_sums(values)))
        return Contribution(vector, next(own_scores, None))

    def apply(self, plan: Plan, parts: Parts, total: mpz, sites: int) -> Outcome:
        step, state = _step(plan), State(self._job, parts, plan.round)
        sums = decode(step.layout(state), total)
        result = step.apply(state, sums, sites)
        published = [*result.published, *step.measure(state, sums)]
        following = _plan(result, State(self._job, {**parts, **result.changed}, result.round))
        return Outcome(result.changed, following, list(map(publishable, published)))

    def finish(self, parts: Parts) -> None:
        """Write `model/` and `own-results.json` to the site's folder, if it has one."""
        self._site.kept_update.discard()
        if self._workdir is None:
            return
        State(self._job, parts).risk_model().save(self._workdir / "model")
        results = {"format_version": OWN_RESULTS_VERSION, **asdict(self.own_results(parts))}
        text = json.dumps(results, indent=2) + "\n"
        write_atomically(self._workdir / "own-results.json", text.encode())

    def own_results(self, parts: Parts) -> OwnResults:
        """Given the final state. This trains a second model, on this site's rows alone."""
        state, site = State(self._job, parts), self._site
        site.free_memory()
        shared = final_test.summarise(state, _as_sums(final_test.score(state, site)))
        return OwnResults(
            site=site.name,
            train_rows=len(site.tuning_rows),
            test_rows=len(site.split.test),
            shared=shared.metrics,
            alone=self._train_alone(),
        )

    def _train_alone(self) -> dict[str, float] | None:
        """The same steps and split with no other site, and without resampling or reweighting."""
        training = self._job.training.model_copy(update={"sites_per_round": None})
        job = self._job.model_copy(update={"training": training, "imbalance": Imbalance()})
        site = self._site
        alone = SiteProgram(job, site.name, site.records, device=site.device.type)
        plan: Plan | None = ROLL_CALL
        parts: dict[str, bytes] = {}
        try:
            while plan:
                outcome = alone.apply(plan, parts, alone.contribute(plan, parts).vector, sites=1)
                plan, parts = outcome.next, {**parts, **outcome.changed}
        except (TrainingError, OutOfRange):
            return None
        return State(job, parts).read(Results).metrics


def _step(plan: Plan) -> Step:
    if plan.kind not in STEPS:
        raise ProtocolError(
            f"This rarefed has no step '{plan.kind}'. Install the same release everywhere."
        )
    return STEPS[plan.kind]


def _plan(result: Next, state: State) -> Plan | None:
    if result.kind is None:
        return None
    step = STEPS[result.kind]
    bits = vector_bits(step.layout(state))
    if bits > MAX_VECTOR_BITS:
        raise TrainingError("The model is too large for one sum. Use fewer columns or levels.")
    names = (need if isinstance(need, str) else PART_NAMES[need] for need in (FORMAT, *step.needs))
    needs = tuple(name for name in names if name in state.parts)
    return Plan(step.kind.value, bits, result.round, result.cohort, needs)


def _as_sums(values: Values) -> Sums:
    return {name: np.asarray(value).ravel() for name, value in values.items()}
