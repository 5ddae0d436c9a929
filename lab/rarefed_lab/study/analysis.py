"""One case's runs, lined up by seed and tested."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, product

import numpy as np
import pandas as pd

from rarefed_lab.study import statistics
from rarefed_lab.study.cases import Case
from rarefed_lab.study.grid import Cell
from rarefed_lab.study.orders import RATES, Federated, Outcome
from rarefed_lab.study.statistics import Anova, Difference, Hierarchy, Untestable

METRICS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "auc": "AUC",
    "flcr": "FLCR",
    "cei": "CEI",
    "tuned_f1": "F1, as exported",
}

_AGAINST_BASELINES = ("f1", "auc", "tuned_f1")


@dataclass(frozen=True)
class Run:
    cell: Cell
    outcome: Outcome

    @cached_property
    def values(self) -> dict[str, float | None]:
        """Methods are measured as the papers do, and baselines as their models would be used."""
        outcome, federated = self.outcome, self.outcome.federated
        scores = outcome.tuned if self.cell.is_baseline else outcome.at_half
        return {
            **{name: scores.get(name) for name in RATES},
            "flcr": federated.flcr if federated else None,
            # CEI follows the F1 at 0.5, which is not the F1 that a baseline shows.
            "cei": federated.cei if federated and not self.cell.is_baseline else None,
            **{f"tuned_{name}": outcome.tuned.get(name) for name in RATES},
        }

    @property
    def note(self) -> str:
        if self.outcome.error:
            return f"Failed: {self.outcome.error}"
        federated, notes = self.outcome.federated, []
        if federated and federated.flcr is None:
            notes.append(f"Never converged in {federated.rounds} rounds.")
        if any(self.values[name] is None for name in RATES):
            notes.append("The test rows lack a class, so some measures are undefined.")
        return " ".join(notes)


@dataclass(frozen=True)
class Summary:
    runs: int
    """How many runs have a value."""
    mean: float
    sd: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Comparison:
    metric: str
    first: str
    second: str
    family: str
    seeds: int
    test: Difference | str
    """Or why there is none."""

    @property
    def clear(self) -> bool:
        return isinstance(self.test, Difference) and self.test.p < statistics.ALPHA


class Analysis:
    def __init__(self, case: Case, runs: Sequence[Run]) -> None:
        self.case, self.runs = case, runs
        self.finished: dict[str, dict[int, Run]] = {run.cell.method: {} for run in runs}
        for run in runs:
            if not run.outcome.error:
                self.finished[run.cell.method][run.cell.seed] = run
        alive = {run.cell.method: run.cell for run in runs if self.finished[run.cell.method]}
        self.methods = [name for name, cell in alive.items() if not cell.is_baseline]
        self.baselines = [name for name, cell in alive.items() if cell.is_baseline]

    @property
    def title(self) -> str:
        return f"{self.case.data}, {self.case.name}"

    def summary(self, method: str, metric: str) -> Summary | None:
        values = [run.values[metric] for run in self.finished[method].values()]
        return summarise([value for value in values if value is not None])

    def federated(self, method: str) -> list[Federated]:
        runs = self.finished[method].values()
        return [run.outcome.federated for run in runs if run.outcome.federated]

    def unconverged(self, method: str) -> int:
        return sum(run.flcr is None for run in self.federated(method))

    @cached_property
    def imbalance(self) -> tuple[float, float] | None:
        """MID and WCS, as means over the seeds."""
        runs = [run for method in self.methods for run in self.federated(method)]
        if not runs:
            return None
        return float(np.mean([run.mid for run in runs])), float(np.mean([run.wcs for run in runs]))

    def paired(self, metric: str, methods: Sequence[str]) -> pd.DataFrame:
        """Seeds by methods, for the seeds in which all of them have a value."""
        columns = {
            method: {seed: run.values[metric] for seed, run in self.finished[method].items()}
            for method in methods
        }
        return pd.DataFrame(columns, dtype=float).dropna()

    @cached_property
    def anovas(self) -> dict[str, Anova | str]:
        return {m: self._tested(m, self.methods, statistics.anova) for m in METRICS}

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each metric has two families: the methods among themselves, and against baselines."""
        among = [(later, earlier) for earlier, later in combinations(self.methods, 2)]
        against = list(product(self.methods, self.baselines))
        return [
            *(each for m in METRICS for each in self._family(m, among, "methods")),
            *(each for m in _AGAINST_BASELINES for each in self._family(m, against, "baselines")),
        ]

    def comparison(self, metric: str, one: str, other: str) -> Comparison:
        pair = {one, other}
        return next(
            c for c in self.comparisons if c.metric == metric and {c.first, c.second} == pair
        )

    @cached_property
    def site_f1(self) -> pd.DataFrame:
        """Sites by methods. A site that stays the same over the seeds has its mean.

        Counting its seeds as further observations would make any difference look certain.
        """
        scores = {
            method: {
                (seed, site): f1
                for seed, run in self.finished[method].items()
                if run.outcome.federated
                for site, f1 in run.outcome.federated.site_f1.items()
            }
            for method in self.methods
        }
        table = pd.DataFrame(scores, dtype=float).dropna()
        return table if self.case.split or table.empty else table.groupby(level=1).mean()

    @cached_property
    def hierarchy(self) -> Hierarchy | str:
        try:
            return statistics.hierarchy(self.site_f1)
        except Untestable as reason:
            return str(reason)

    def curve(self, method: str, measure: str) -> dict[int, Summary]:
        """From round 1, for as long as every seed's run went on."""
        runs, by_round = self.federated(method), defaultdict(list)
        for run in runs:
            for round, measures in run.curve.items():
                if round and measure in measures:
                    by_round[round].append(measures[measure])
        summaries = {round: summarise(values) for round, values in sorted(by_round.items())}
        return {round: each for round, each in summaries.items() if each and each.runs == len(runs)}

    def _family(
        self, metric: str, pairs: Sequence[tuple[str, str]], name: str
    ) -> Iterator[Comparison]:
        for pair in pairs:
            test = self._tested(metric, pair, partial(statistics.difference, family=len(pairs)))
            yield Comparison(metric, *pair, name, len(self.paired(metric, pair)), test)

    def _tested[Result](
        self, metric: str, methods: Sequence[str], test: Callable[[pd.DataFrame], Result]
    ) -> Result | str:
        # Leaving out the runs that never converged would flatter the slowest method.
        if metric == "flcr" and (slow := [name for name in methods if self.unconverged(name)]):
            return f"Not tested, as runs of {', '.join(slow)} never converged."
        try:
            return test(self.paired(metric, methods))
        except Untestable as reason:
            return str(reason)


def summarise(values: Sequence[float]) -> Summary | None:
    if not values:
        return None
    sd = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return Summary(len(values), float(np.mean(values)), sd, statistics.interval(values))


def analyse(outcomes: Mapping[Cell, Outcome]) -> list[Analysis]:
    by_case = defaultdict(list)
    for cell, outcome in outcomes.items():
        by_case[cell.case].append(Run(cell, outcome))
    return [Analysis(case, runs) for case, runs in by_case.items()]
