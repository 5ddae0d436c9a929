"""`report.html`: one job's model, for a clinician first and a statistician second."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import tomlkit

from rarefed_client.fitted import Coefficient
from rarefed_lab.report.page import render
from rarefed_lab.report.plots import learning_charts, score_charts
from rarefed_lab.report.reading import auc_margin, cautions

if TYPE_CHECKING:
    from rarefed_lab.results import Result

MAX_COEFFICIENTS = 100


def render_report(result: "Result", credit: str = "") -> str:
    job, fitted = result.job, result.fitted
    return render(
        "report.html",
        result=result,
        job=job,
        fitted=fitted,
        credit=credit,
        auc_margin=auc_margin(fitted),
        cautions=cautions(result),
        score_charts=score_charts(fitted.curves, fitted.metrics["prevalence"]),
        learning_charts=learning_charts({job.name: result.history.curve}),
        coefficients=_strongest(fitted.coefficients),
        job_text=tomlkit.dumps(job.model_dump(mode="json", exclude_none=True)),
        job_hash=hashlib.sha256(job.model_dump_json().encode()).hexdigest(),
    )


def _strongest(coefficients: Sequence[Coefficient]) -> list[Coefficient]:
    """As many as a page can hold, in the job's order, which keeps a column's levels together."""
    ranked = sorted(range(len(coefficients)), key=lambda index: -abs(coefficients[index].effect))
    return [coefficients[index] for index in sorted(ranked[:MAX_COEFFICIENTS])]
