"""What may be published about a model, and the measures that follow from a job's history."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rarefed_common.job import Convergence
from rarefed_common.steps import Measures

PUBLISHABLE = {
    "loss": 6,
    "accuracy": 4,
    "precision": 4,
    "recall": 4,
    "f1": 4,
    "auc": 4,
    "mid": 3,
    "wcs": 3,
}
"""The only values that the coordinator ever reads, with the decimals that they keep."""

MIN_PUBLISHED_ROWS = 20
"""A rate or loss over fewer rows than this is not published."""

Curve = Mapping[int, Mapping[str, float]]
"""Published values by round."""


@dataclass(frozen=True)
class StepRecord:
    """The coordinator's account of one committed step."""

    kind: str
    round: int
    seconds: float
    bytes_up: int
    bytes_down: int
    sites: Sequence[str]
    published: Sequence[Measures]
    site_scores: Mapping[str, Measures]  # only from sites that opted in


def publishable(measures: Measures) -> Measures:
    """The finite values on the fixed list, rounded."""
    values = {
        name: round(float(value), PUBLISHABLE[name])
        for name, value in measures.values.items()
        if name in PUBLISHABLE and math.isfinite(value)
    }
    return Measures(measures.round, values)


class History:
    """A job's published curve and its cost so far, fed one step at a time."""

    def __init__(self, convergence: Convergence) -> None:
        self._convergence = convergence
        self.curve: dict[int, dict[str, float]] = {}
        self.latest: dict[str, float] = {}
        self.round = 0
        self.bytes_up = self.bytes_down = 0

    def add(self, step: StepRecord) -> None:
        self.round = max(self.round, step.round)
        self.bytes_up += step.bytes_up
        self.bytes_down += step.bytes_down
        for measures in step.published:
            self.curve.setdefault(measures.round, {}).update(measures.values)
            self.latest.update(measures.values)

    def loss_change(self, round: int) -> float | None:
        """|L_t − L_(t−1)|, if both were published."""
        now, before = (self.curve.get(t, {}).get("loss") for t in (round, round - 1))
        return None if now is None or before is None else abs(now - before)

    @property
    def latest_change(self) -> float | None:
        return self.loss_change(max(self.curve, default=0))

    @property
    def flcr(self) -> int | None:
        """The first round from which the loss change stays under the tolerance for long enough."""
        calm = 0
        for round in range(1, max(self.curve, default=0) + 1):
            change = self.loss_change(round)
            calm = calm + 1 if change is not None and change < self._convergence.tolerance else 0
            if calm == self._convergence.rounds:
                return round - calm + 1
        return None

    @property
    def cei(self) -> float | None:
        """The gain in F1 over the untrained model, per megabyte sent and received."""
        untrained = self.curve.get(0, {}).get("f1")
        megabytes = (self.bytes_up + self.bytes_down) / 1e6
        if untrained is None or not megabytes:
            return None
        return (self.latest["f1"] - untrained) / megabytes
