"""Sentences that state only what a study's numbers show."""

from collections.abc import Iterator, Sequence

from rarefed_client.tables.table import counted
from rarefed_lab.report.page import decimal
from rarefed_lab.study.analysis import Analysis
from rarefed_lab.study.statistics import MIN_SEEDS, Difference

NOISE = (
    "Seeds on one data set measure only the noise of splitting and training. They reuse the same "
    "records, so a small p says that a difference repeats here, not that it holds elsewhere."
)

_SUBJECTS = {"f1": "F1 as trained", "tuned_f1": "F1 as exported", "auc": "AUC"}
_BASELINES = {
    "none-tuned": "no resampling with a tuned threshold",
    "pooled": "all rows pooled",
    "alone": "each site alone",
}
_OWN_RATE = (
    "A site alone knows its own rate of the outcome, and a shared model does not. "
    "That favours it where rates differ, as a Dirichlet split makes them."
)


def conclude(analysis: Analysis) -> Iterator[str]:
    yield from _cautions([analysis])
    if not analysis.methods:
        return
    yield from filter(None, (_ranking(analysis, metric) for metric in _SUBJECTS))
    yield from filter(None, (_against(analysis, baseline) for baseline in analysis.baselines))
    yield _convergence(analysis)


def overall(analyses: Sequence[Analysis]) -> Iterator[str]:
    """Which method led how often, when there are several cases."""
    yield from _cautions(analyses)
    for metric, subject in _SUBJECTS.items():
        ranked = [(each, means) for each in analyses if len(means := _means(each, metric)) > 1]
        leaders = [next(iter(means)) for _, means in ranked]
        clear = [
            best
            for (each, means), best in zip(ranked, leaders, strict=True)
            if all(each.comparison(metric, best, other).clear for other in list(means)[1:])
        ]
        if leaders:
            wins = (
                f"{name} in {leaders.count(name)} ({clear.count(name)} clearly)"
                for name in sorted(dict.fromkeys(leaders), key=leaders.count, reverse=True)
            )
            yield f"Of {counted(len(ranked), 'case')}, {subject} is highest for {', '.join(wins)}."


def _cautions(analyses: Sequence[Analysis]) -> Iterator[str]:
    if failed := sum(bool(run.outcome.error) for each in analyses for run in each.runs):
        yield f"{counted(failed, 'run')} failed. A test uses the seeds that its methods share."
    seeds = [len(each.paired("accuracy", each.methods)) for each in analyses if each.methods]
    if seeds and min(seeds) < MIN_SEEDS:
        yield (
            f"With {counted(min(seeds), 'seed')}, there are too few for a test: it needs "
            f"{MIN_SEEDS}. Any difference may be noise."
        )


def _means(analysis: Analysis, metric: str) -> dict[str, float]:
    """Highest first, over the seeds that all methods have."""
    means = analysis.paired(metric, analysis.methods).mean().dropna()
    return {
        str(name): mean for name, mean in means.sort_values(ascending=False, kind="stable").items()
    }


def _ranking(analysis: Analysis, metric: str) -> str | None:
    means = _means(analysis, metric)
    if not means:
        return None
    best, *others = means
    if len(set(means.values())) == 1:
        return f"{_SUBJECTS[metric]} is {decimal(means[best])} for {', '.join(means)}."
    groups: dict[str, list[str]] = {}
    for other in others:
        each = analysis.comparison(metric, best, other)
        verdict = "clearly above" if each.clear else "not clearly above"
        verdict = verdict if isinstance(each.test, Difference) else "not tested against"
        groups.setdefault(verdict, []).append(f"{other} ({decimal(means[other])})")
    verdicts = "; ".join(
        f"{verdict} {', '.join(names)}" for verdict, names in sorted(groups.items())
    )
    return f"{_SUBJECTS[metric]} is highest for {best} ({decimal(means[best])}): {verdicts}."


def _against(analysis: Analysis, baseline: str) -> str | None:
    """Like with like: both at their tuned thresholds."""
    summary = analysis.summary(baseline, "tuned_f1")
    if summary is None:
        return None
    tests = [analysis.comparison("tuned_f1", method, baseline) for method in analysis.methods]
    gaps = {c.first: c.test.difference for c in tests if c.clear and isinstance(c.test, Difference)}
    verdicts = [
        f"Clearly {word} as exported: {', '.join(names)}."
        for word, sign in (("better", 1), ("worse", -1))
        if (names := [f"{name} ({gap:+.3f})" for name, gap in gaps.items() if sign * gap > 0])
    ]
    if not verdicts and any(isinstance(each.test, Difference) for each in tests):
        verdicts = ["No method, as exported, is clearly better or worse."]
    if baseline == "alone" and any(gap < 0 for gap in gaps.values()):
        verdicts.append(_OWN_RATE)
    return " ".join([f"F1 is {decimal(summary.mean)} for {_BASELINES[baseline]}.", *verdicts])


def _convergence(analysis: Analysis) -> str:
    slow = {name: count for name in analysis.methods if (count := analysis.unconverged(name))}
    rounds = {
        name: summary.mean
        for name in analysis.methods
        if name not in slow and (summary := analysis.summary(name, "flcr"))
    }
    sentences = []
    if rounds:
        settled = (
            f"{rounds[name]:.1f} for {name}" for name in sorted(rounds, key=rounds.__getitem__)
        )
        sentences.append(f"On average, the loss settled at round {', '.join(settled)}.")
    if slow:
        runs = (
            f"{count} of {len(analysis.finished[name])} for {name}" for name, count in slow.items()
        )
        sentences.append(f"Runs that never converged: {', '.join(runs)}.")
    return " ".join(sentences)
