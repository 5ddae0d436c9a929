"""The charts that a report and a comparison share: one line for each class, or each method."""

from collections.abc import Mapping, Sequence

from rarefed_client.fitted import Curves
from rarefed_common.measures import Curve
from rarefed_lab.report.charts import Chart, Line

_LEARNING = {
    "loss": ("Loss", "Cross-entropy. Lower is better."),
    "auc": ("AUC", "How well the model ranks. Higher is better."),
    "f1": ("F1", "At threshold 0.5. Higher is better."),
}


def learning_charts(curves: Mapping[str, Curve]) -> list[Chart]:
    """From round 1: the untrained model would flatten the part that matters."""
    charts = []
    for measure, (title, caption) in _LEARNING.items():
        lines = []
        for style, (name, curve) in enumerate(curves.items()):
            rounds = [round for round in sorted(curve) if round and measure in curve[round]]
            if rounds:
                lines.append(Line(name, rounds, [curve[t][measure] for t in rounds], style))
        if lines:
            charts.append(Chart(title, caption, "Round", title, lines))
    return charts


def score_charts(curves: Mapping[str, Curves], prevalence: float | None) -> list[Chart]:
    if not curves:
        return []
    roc = _lines({name: each.roc for name, each in curves.items()})
    precision = _lines({name: each.precision_recall for name, each in curves.items()})
    risks = {
        name: [(group.predicted, group.observed) for group in each.calibration]
        for name, each in curves.items()
    }
    highest = max(max(point) for points in risks.values() for point in points)
    return [
        Chart(
            "ROC",
            "Cases found against false alarms, at every threshold. The diagonal is chance.",
            "False positive rate",
            "Recall",
            roc,
            limit=1,
            guide=(0, 1),
        ),
        Chart(
            "Precision and recall",
            "How many alarms are right, against cases found."
            + (" The flat line is chance." if prevalence else ""),
            "Recall",
            "Precision",
            precision,
            limit=1,
            guide=(prevalence, prevalence) if prevalence else None,
        ),
        Chart(
            "Calibration",
            "Rows in up to ten groups by risk. On the diagonal, predicted risks are true.",
            "Predicted risk",
            "Observed rate",
            _lines(risks, dots=True),
            limit=(limit := min(1, 1.1 * highest)),
            guide=(0, limit),
        ),
    ]


def _lines(points: Mapping[str, Sequence[tuple[float, float]]], dots: bool = False) -> list[Line]:
    return [
        Line(name, [x for x, _ in pairs], [y for _, y in pairs], style, dots)
        for style, (name, pairs) in enumerate(points.items())
    ]
