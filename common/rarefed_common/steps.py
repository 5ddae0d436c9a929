"""A job is a chain of steps, and every step is one secure sum.

This is all that the protocol knows of learning. `Program` runs at the sites.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

from gmpy2 import mpz

from rarefed_common.encoding import Wide, vector_bits

Parts = Mapping[str, bytes]
"""A job's state, in named parts. They are sealed one by one; a site fetches only what it lacks."""


class Cohort(IntEnum):
    ALL = 0
    SAMPLE = 1  # `training.sites_per_round` sites, drawn by `draw_cohort`
    SAME = 2  # only the survivors of the step before


@dataclass(frozen=True)
class Plan:
    """What the coordinator may know of the next step."""

    kind: str
    vector_bits: int
    round: int = 0  # the training round that the step's time and bytes count towards, or 0
    cohort: Cohort = Cohort.ALL
    needs: tuple[str, ...] = ()  # the parts that `contribute` reads; `apply` gets them all


def step_name(kind: str, round: int) -> str:
    return f"round {round} {kind}" if round else kind


ROLL_CALL_LAYOUT = (Wide("rows", 1),)
ROLL_CALL = Plan("roll-call", vector_bits(ROLL_CALL_LAYOUT))
"""Every job starts with this step and an empty state: sites check that their data fits the job."""


@dataclass(frozen=True)
class Measures:
    """Measures of the global model as it was after training round `round` (0: untrained)."""

    round: int
    values: Mapping[str, float]


@dataclass(frozen=True)
class Contribution:
    vector: mpz
    own_scores: Measures | None = None  # leaves the site only if the site opted in


@dataclass(frozen=True)
class Outcome:
    changed: Parts  # parts that are left out keep their content
    next: Plan | None  # None ends the job
    published: list[Measures] = field(default_factory=list)


class Program(Protocol):
    """One job at one site."""

    def contribute(self, plan: Plan, parts: Parts) -> Contribution:
        """This site's addend. It depends only on the job, the arguments and the site's data."""

    def apply(self, plan: Plan, parts: Parts, total: mpz, sites: int) -> Outcome:
        """The step's result from the sum over `sites` sites. It never reads local data."""

    def finish(self, parts: Parts) -> None:
        """Leave the site its own results, given the final state."""


def draw_cohort(sites: Iterable[str], size: int | None, seed: int, round: int) -> list[str]:
    """`size` sites at random (all if None). An absent site changes one seat and no other."""
    ranked = sorted(
        sites, key=lambda site: hashlib.sha256(f"{seed}/{round}/{site}".encode()).digest()
    )
    return sorted(ranked[:size])
