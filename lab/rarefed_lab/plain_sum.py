"""A job's chain of steps in one process, with plain addition in place of the secure sum."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gmpy2 import mpz

from rarefed_common.errors import OutOfRange, TrainingError
from rarefed_common.job import Job
from rarefed_common.steps import (
    ROLL_CALL,
    Cohort,
    Contribution,
    Outcome,
    Parts,
    Plan,
    Program,
    draw_cohort,
)
from rarefed_common.sum_rules import fewest_sites, majority

log = logging.getLogger(__name__)
Map = Callable[[Callable[[str], Any], Iterable[str]], Iterable[Any]]


@dataclass(frozen=True)
class PlainStep:
    plan: Plan
    cohort: list[str]
    """The sites that were asked."""
    contributions: Mapping[str, Contribution]
    """From the sites that are in the sum. One whose values do not fit their slots sits it out."""
    outcome: Outcome
    parts: Parts
    """The whole state after the step."""


def run_steps(
    job: Job, programs: Mapping[str, Program], each_site: Map = map
) -> Iterator[PlainStep]:
    """Every step from the roll call to the last. Calling `finish` is left to the caller."""
    plan: Plan | None = ROLL_CALL
    parts: Parts = {}
    contributions: dict[str, Contribution] = {}
    while plan:
        size = job.training.sites_per_round if plan.cohort == Cohort.SAMPLE else None
        candidates = contributions if plan.cohort == Cohort.SAME else programs
        cohort = draw_cohort(candidates, size, job.training.seed, plan.round)
        contributions = _collect(plan, parts, {site: programs[site] for site in cohort}, each_site)
        needed = fewest_sites(job, plan) if job.federation.min_sites else majority(len(cohort))
        if len(contributions) < min(needed, len(cohort)):
            raise TrainingError(
                f"Too many sites had values out of range in step '{plan.kind}'. "
                "If training diverged, lower the learning rates."
            )
        total = sum((contribution.vector for contribution in contributions.values()), mpz(0))
        opener = programs[next(iter(contributions))]
        outcome = opener.apply(plan, parts, total, len(contributions))
        parts = {**parts, **outcome.changed}
        yield PlainStep(plan, cohort, contributions, outcome, parts)
        plan = outcome.next


def _collect(
    plan: Plan, parts: Parts, cohort: Mapping[str, Program], each_site: Map
) -> dict[str, Contribution]:
    needed = {name: parts[name] for name in plan.needs}

    def contribute(site: str) -> Contribution | None:
        try:
            return cohort[site].contribute(plan, needed)
        except OutOfRange as error:
            log.warning("%s sits out step '%s': %s", site, plan.kind, error)
            return None

    answers = each_site(contribute, cohort)
    return {site: each for site, each in zip(cohort, answers, strict=True) if each}
