"""A study's tables as CSV. A cell without a value is empty, and its row's `note` says why."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from rarefed_common.files import write_atomically
from rarefed_lab.study.analysis import METRICS, Analysis
from rarefed_lab.study.orders import RATES
from rarefed_lab.study.statistics import Anova, Difference, Effect

Rows = Iterator[dict[str, Any]]


def _runs(analysis: Analysis) -> Rows:
    for run in analysis.runs:
        cell, federated = run.cell, run.outcome.federated
        yield {
            "method": cell.method,
            "seed": cell.seed,
            "role": "baseline" if cell.is_baseline else "method",
            **run.values,
            **(
                federated.model_dump(include={"rounds", "bytes", "mid", "wcs"}) if federated else {}
            ),
            "note": run.note,
        }


def _summary(analysis: Analysis) -> Rows:
    for method in (*analysis.methods, *analysis.baselines):
        for metric in METRICS:
            slow = analysis.unconverged(method) if metric == "flcr" else 0
            row = {"method": method, "metric": metric, "runs": 0}
            note = f"Runs that never converged, and are left out: {slow}." if slow else ""
            if summary := analysis.summary(method, metric):
                low, high = summary.interval or (None, None)
                note = note or ("" if summary.interval else "Too few seeds for an interval.")
                row |= {"runs": summary.runs, "mean": summary.mean, "sd": summary.sd}
                yield row | {"low": low, "high": high, "note": note}
            elif slow:
                yield row | {"note": note}


def _anova(analysis: Analysis) -> Rows:
    for metric, test in analysis.anovas.items():
        seeds = len(analysis.paired(metric, analysis.methods))
        yield {"metric": metric, "seeds": seeds, **_cells(test)}


def _pairwise(analysis: Analysis) -> Rows:
    for each in analysis.comparisons:
        names = ("metric", "first", "second", "family", "seeds")
        yield {name: getattr(each, name) for name in names} | _cells(each.test)


def _hlm(analysis: Analysis) -> Rows:
    model = analysis.hierarchy
    if isinstance(model, str):
        yield {"note": model}
        return
    first, *others = model.effects
    yield asdict(first) | {"term": f"intercept ({first.term})"}
    yield from map(asdict, others)
    yield {"term": "site variance", "estimate": model.site_variance}
    yield {"term": "residual variance", "estimate": model.residual_variance}


def _sites(analysis: Analysis) -> Rows:
    for run in analysis.runs:
        if run.outcome.federated and not run.cell.is_baseline:
            for site, f1 in run.outcome.federated.site_f1.items():
                yield {"method": run.cell.method, "seed": run.cell.seed, "site": site, "f1": f1}


def _curves(analysis: Analysis) -> Rows:
    for run in analysis.runs:
        if run.outcome.federated and not run.cell.is_baseline:
            for round, measures in run.outcome.federated.curve.items():
                shown = {name: measures.get(name) for name in ("loss", *RATES)}
                yield {"method": run.cell.method, "seed": run.cell.seed, "round": round, **shown}


def _cells(test: Anova | Difference | str) -> dict[str, Any]:
    return {"note": test} if isinstance(test, str) else asdict(test)


def _names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.name != "note"]


_RUN = ["method", "seed", *RATES, "flcr", "cei", *(f"tuned_{name}" for name in RATES)]
TABLES: dict[str, tuple[Callable[[Analysis], Rows], list[str]]] = {
    "runs": (_runs, [*_RUN, "role", "rounds", "bytes", "mid", "wcs", "note"]),
    "summary": (_summary, ["method", "metric", "runs", "mean", "sd", "low", "high", "note"]),
    "anova": (_anova, ["metric", *_names(Anova), "seeds", "note"]),
    "pairwise": (
        _pairwise,
        ["metric", "first", "second", *_names(Difference), "family", "seeds", "note"],
    ),
    "hlm": (_hlm, [*_names(Effect), "note"]),
    "sites": (_sites, ["method", "seed", "site", "f1"]),
    "curves": (_curves, ["method", "seed", "round", "loss", *RATES]),
}


def write_tables(analyses: Sequence[Analysis], out: Path) -> None:
    """No cell can be taken for a formula: names start with a letter or digit, notes with a word."""
    for name, (rows, columns) in TABLES.items():
        text = io.StringIO()
        writer = csv.DictWriter(text, ["data", "split", *columns], lineterminator="\n")
        writer.writeheader()
        for analysis in analyses:
            case = {"data": analysis.case.data, "split": analysis.case.name}
            writer.writerows(case | row for row in rows(analysis))
        write_atomically(out / f"{name}.csv", text.getvalue().encode())
