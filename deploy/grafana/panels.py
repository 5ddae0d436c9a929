"""The four kinds of panel that the dashboard uses, each with its query's form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from grafana_foundation_sdk.builders import bargauge, common, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

PROMETHEUS = model.DataSourceRef("prometheus", "prometheus")


@dataclass(frozen=True)
class Column:
    title: str
    expr: str
    unit: str = "none"
    decimals: int = 0
    words: Mapping[int, str] = field(default_factory=dict)


def number(title: str, description: str, expr: str, *, warn_from: int | None = None) -> stat.Panel:
    return (
        _described(stat.Panel(), title, description)
        .with_target(query(expr).instant())
        .reduce_options(_last_value())
        .graph_mode(style.BigValueGraphMode.NONE)
        .text_mode(style.BigValueTextMode.VALUE)
        .thresholds(_colours("text", warn_from))
        .unit("none")
        .height(4)
        .span(3)
    )


def word(
    title: str, description: str, expr: str, label: str, *, warn_from: int | None = None
) -> stat.Panel:
    """Shows a label of the series, and not its value."""
    return (
        number(title, description, expr, warn_from=warn_from)
        .targets([query(expr, f"{{{{{label}}}}}").instant()])
        .text_mode(style.BigValueTextMode.NAME)
    )


def curves(title: str, description: str, expr: str, legend: str, unit: str) -> timeseries.Panel:
    below = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(style.LegendDisplayMode.LIST)
        .placement(style.LegendPlacement.BOTTOM)
    )
    return (
        _described(timeseries.Panel(), title, description)
        .with_target(query(expr, legend).range())
        .color_scheme(FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .draw_style(style.GraphDrawStyle.LINE)
        .line_width(2)
        .show_points(style.VisibilityMode.NEVER)
        .legend(below)
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI))
        .unit(unit)
        .height(8)
        .span(8)
    )


def bars(title: str, description: str, expr: str) -> bargauge.Panel:
    """One bar for each job."""
    return (
        _described(bargauge.Panel(), title, description)
        .with_target(query(expr, "{{job_name}}").instant())
        .reduce_options(_last_value())
        .orientation(style.VizOrientation.HORIZONTAL)
        .display_mode(style.BarGaugeDisplayMode.BASIC)
        .thresholds(_colours("blue"))
        .unit("none")
        .min(0)
        .height(7)
        .span(9)
    )


def grid(
    title: str, description: str, keys: Mapping[str, str], columns: Sequence[Column]
) -> table.Panel:
    """A row for each value of the labels in `keys`, which maps them to their column titles."""
    panel = _described(table.Panel(), title, description).span(24)
    titles = dict(keys)
    for index, column in enumerate(columns):
        ref = chr(ord("A") + index)
        # Grafana merges only rows whose labels all agree, the metric's name included.
        expr = f"max by ({', '.join(keys)}) ({column.expr})"
        panel.with_target(query(expr, ref=ref).instant().format(PromQueryFormat.TABLE))
        titles[f"Value #{ref}"] = column.title
        settings = {"unit": column.unit, "decimals": column.decimals}
        if column.words:
            settings["mappings"] = in_words(column.words)
        panel.override_by_name(
            column.title, [model.DynamicConfigValue(*setting) for setting in settings.items()]
        )
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(["Time", *titles])},
        "renameByName": titles,
    }
    return panel.transformations(
        [
            model.DataTransformerConfig("merge", options={}),
            model.DataTransformerConfig("organize", options=layout),
        ]
    )


def query(expr: str, legend: str = "__auto", ref: str = "A") -> prometheus.Dataquery:
    return (
        prometheus.Dataquery().datasource(PROMETHEUS).ref_id(ref).expr(expr).legend_format(legend)
    )


def in_words(words: Mapping[int, str]) -> list[model.ValueMapping]:
    results = {str(value): model.ValueMappingResult(text) for value, text in words.items()}
    return [model.ValueMap(results)]


def _described[Panel: (stat.Panel, timeseries.Panel, bargauge.Panel, table.Panel)](
    panel: Panel, title: str, description: str
) -> Panel:
    return panel.title(title).description(description).datasource(PROMETHEUS)


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"]).values(False)


def _colours(base: str, warn_from: int | None = None) -> ThresholdsConfig:
    """Without thresholds of its own, Grafana shows any value from 80 in red."""
    steps = [model.Threshold(None, base)]
    if warn_from is not None:
        steps.append(model.Threshold(warn_from, "orange"))
    return ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
