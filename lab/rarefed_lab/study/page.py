"""A study's report: the resampling paper's four tables and its curves, for each case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rarefed_lab.report.charts import Chart, Line
from rarefed_lab.report.page import NOTHING, decimal, megabytes, render
from rarefed_lab.study import conclusion
from rarefed_lab.study.analysis import METRICS, Analysis, Summary
from rarefed_lab.study.orders import RATES
from rarefed_lab.study.statistics import MIN_SEEDS

_CURVES = {"loss": "Loss", "auc": "AUC", "f1": "F1"}
_MAX_OPEN_CASES = 3


@dataclass(frozen=True)
class _Means(Chart):
    """Means over seeds, with their intervals: as bands along rounds, or as bars on lone points."""

    intervals: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)
    scattered: bool = False

    def _draw(self) -> Figure:
        figure = super()._draw()
        axes = figure.axes[0]
        if self.scattered:
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
            for drawn, marker in zip(axes.lines, cycle("os^Dv"), strict=False):
                drawn.set(linestyle="none", marker=marker, alpha=0.8)
        bottom, top = axes.get_ylim()
        for line in self.lines:
            low, high = zip(*self.intervals[line.name], strict=True)
            if self.scattered:
                axes.vlines(line.x, low, high, color=line.colour, linewidth=1)
            else:
                axes.fill_between(line.x, low, high, color=line.colour, alpha=0.15, linewidth=0)
            bottom, top = min(bottom, *low), max(top, *high)
        axes.set_ylim(max(bottom, -0.02), top)
        return figure


Points = Mapping[str, Sequence[tuple[float, Summary]]]


def _chart(points: Points, title: str, caption: str, x: str, y: str, scattered: bool) -> _Means:
    lines = [
        Line(name, [at for at, _ in own], [each.mean for _, each in own], style)
        for style, (name, own) in enumerate(points.items())
        if own
    ]
    intervals = {
        name: [each.interval or (each.mean, each.mean) for _, each in own]
        for name, own in points.items()
    }
    sure = any(each.interval for own in points.values() for _, each in own)
    spread = "with 95 % intervals" if sure else f"with no intervals, which need {MIN_SEEDS} seeds"
    caption = f"{caption} Means, {spread}."
    return _Means(title, caption, x, y, lines, intervals=intervals, scattered=scattered)


def learning_curves(analysis: Analysis) -> list[Chart]:
    charts = (
        _chart(
            {name: list(analysis.curve(name, measure).items()) for name in analysis.methods},
            *(title, "As trained.", "Round", title),
            scattered=False,
        )
        for measure, title in _CURVES.items()
    )
    return [chart for chart in charts if chart.lines]


def imbalance_charts(analyses: Sequence[Analysis]) -> list[Chart]:
    """For each data set, as an F1 on one says nothing about another."""
    charts: list[Chart] = []
    for data in dict.fromkeys(each.case.data for each in analyses):
        for index, name in enumerate(("MID", "WCS")):
            points: dict[str, list[tuple[float, Summary]]] = {}
            for each in (each for each in analyses if each.case.data == data):
                for method in each.methods:
                    if each.imbalance and (f1 := each.summary(method, "f1")):
                        points.setdefault(method, []).append((each.imbalance[index], f1))
            if points:
                title = f"{data}: F1 against {name}"
                charts.append(
                    _chart(points, title, "As trained, for each split.", name, "F1", True)
                )
    return charts


def _spread(summary: Summary | None, digits: int = 3) -> str:
    if summary is None:
        return NOTHING
    mean = decimal(summary.mean, digits)
    return mean if summary.sd is None else f"{mean} ± {decimal(summary.sd, digits)}"


def measure_rows(analysis: Analysis) -> list[list[str]]:
    """The paper's table 1, with a header."""
    metrics = (*RATES, "tuned_f1")
    rows = [["Method", *(METRICS[metric] for metric in metrics)]]
    for name in (*analysis.methods, *analysis.baselines):
        rows.append([name, *(_spread(analysis.summary(name, metric)) for metric in metrics)])
    return rows


def cost_rows(analysis: Analysis) -> list[list[str]]:
    """The paper's table 2, with a header."""
    rows = [["Method", "FLCR", "Converged", "CEI", "Traffic"]]
    for name in analysis.methods:
        runs, rounds = analysis.federated(name), analysis.summary(name, "flcr")
        rows.append(
            [
                name,
                _spread(rounds, 1) if rounds else "never converged",
                f"{len(runs) - analysis.unconverged(name)} of {len(runs)}",
                _spread(analysis.summary(name, "cei"), 4),
                megabytes(sum(run.bytes for run in runs) // len(runs)),
            ]
        )
    return rows


def _p_value(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else decimal(p)


def render_study(name: str, analyses: Sequence[Analysis]) -> str:
    return render(
        "study.html",
        name=name,
        analyses=analyses,
        runs=[run for analysis in analyses for run in analysis.runs],
        methods=list(dict.fromkeys(name for each in analyses for name in each.methods)),
        open_cases=len(analyses) <= _MAX_OPEN_CASES,
        credit=" ".join(dict.fromkeys(each.case.credit for each in analyses)).strip(),
        conclusion=conclusion,
        metrics=METRICS,
        imbalance_charts=imbalance_charts(analyses),
        learning_curves=learning_curves,
        measure_rows=measure_rows,
        cost_rows=cost_rows,
        spread=_spread,
        p_value=_p_value,
    )
