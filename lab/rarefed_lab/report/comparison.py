"""Several methods on the same sites, side by side."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rarefed_common.files import write_atomically
from rarefed_lab.report.page import decimal, percent, render, whole
from rarefed_lab.report.plots import learning_charts, score_charts
from rarefed_lab.report.reading import auc_margin

if TYPE_CHECKING:
    from rarefed_lab.results import Result

_MEASURES = {"accuracy": "acc.", "precision": "prec.", "recall": "recall", "f1": "F1", "auc": "AUC"}


def comparison_rows(results: Mapping[str, "Result"]) -> list[list[str]]:
    """A header, then two rows for each method: as trained at 0.5, and as exported."""
    rows = [["method", "threshold", *_MEASURES.values(), "FLCR", "CEI"]]
    for name, result in results.items():
        at_half, tuned = (
            [decimal(metrics[measure]) for measure in _MEASURES]
            for metrics in (result.metrics_at_half, result.metrics)
        )
        threshold = result.model.threshold
        label = "calibrated" if threshold is None else f"tuned {threshold:.2f}"
        rows.append([name, "0.5", *at_half, whole(result.flcr), decimal(result.cei, 4)])
        rows.append(["", label, *tuned, "", ""])
    return rows


def write_comparison(results: Mapping[str, "Result"], path: Path, credit: str) -> None:
    first = next(iter(results.values()))
    curves = {
        name if len(result.fitted.curves) == 1 else f"{name}: {outcome}": each
        for name, result in results.items()
        for outcome, each in result.fitted.curves.items()
    }
    page = render(
        "comparison.html",
        results=results,
        first=first,
        credit=credit,
        findings=list(findings(results)),
        score_charts=score_charts(curves, first.metrics["prevalence"]),
        learning_charts=learning_charts({name: r.history.curve for name, r in results.items()}),
    )
    write_atomically(path, page.encode())


def findings(results: Mapping[str, "Result"]) -> Iterator[str]:
    """Sentences that state only what these runs show."""
    exported = {name: result.metrics for name, result in results.items()}
    as_trained = {name: result.metrics_at_half for name, result in results.items()}
    if aucs := _column(exported, "auc"):
        margin = max(auc_margin(result.fitted) or 0 for result in results.values())
        yield f"AUC, which tells how well a model ranks, {_span(aucs)}.{_verdict(aucs, margin)}"
    if (at_half := _column(as_trained, "f1")) and (tuned := _column(exported, "f1")):
        yield (
            f"As trained and cut at 0.5, F1 {_span(at_half)}. "
            f"Calibrated and at each model’s own threshold, it {_span(tuned)}."
        )
    if (raw := _column(as_trained, "mean_risk")) and (risks := _column(exported, "mean_risk")):
        rate, worst = next(iter(exported.values()))["prevalence"] or 0, _highest(raw)
        yield (
            f"The outcome occurred in {percent(rate)} of the test rows. As trained, the mean "
            f"predicted risk is as high as {percent(raw[worst])} ({worst}). The exported models "
            f"are recalibrated, and theirs is {percent(min(risks.values()))} to "
            f"{percent(max(risks.values()))}."
        )
    yield _settling(results)


def _column(metrics: Mapping[str, Mapping[str, float | None]], measure: str) -> dict[str, float]:
    return {name: value for name, each in metrics.items() if (value := each[measure]) is not None}


def _highest(values: Mapping[str, float]) -> str:
    return max(values, key=values.__getitem__)


def _span(values: Mapping[str, float]) -> str:
    low, high = decimal(min(values.values())), decimal(max(values.values()))
    if low == high:
        return f"is {low} for every method"
    lowest, highest = (
        ", ".join(name for name, value in values.items() if decimal(value) == end)
        for end in (low, high)
    )
    return f"runs from {low} ({lowest}) to {high} ({highest})"


def _verdict(aucs: Mapping[str, float], margin: float) -> str:
    if not margin:
        return ""
    gap = max(aucs.values()) - min(aucs.values())
    if gap <= margin:
        return f" Each is uncertain by about {margin:.3f}, so these runs show no clear winner."
    return f" That gap is wider than the uncertainty of any one of them, about {margin:.3f}."


def _settling(results: Mapping[str, "Result"]) -> str:
    settled = {
        name: result.flcr or result.fitted.rounds
        for name, result in results.items()
        if result.flcr or result.fitted.converged
    }
    if not settled:
        return "No method’s loss settled within its rounds."
    rounds = (f"{round} for {name}" for name, round in sorted(settled.items(), key=lambda x: x[1]))
    unsettled = ", ".join(name for name in results if name not in settled)
    never = f" It did not settle for {unsettled}." if unsettled else ""
    return f"The loss settled at round {', '.join(rounds)}.{never}"
