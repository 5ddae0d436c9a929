"""Templates, and how they write numbers. Every value is escaped."""

import math
from importlib.metadata import version
from typing import Any

import jinja2

from rarefed_client.fitted import Coefficient

NOTHING = "-"


def decimal(value: float | None, digits: int = 3) -> str:
    return NOTHING if value is None else f"{value:z.{digits}f}"


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return f"{100 * share:.2g}\xa0%" if 0 < share < 0.01 else f"{100 * share:.1f}\xa0%"


def whole(value: int | None) -> str:
    return NOTHING if value is None else f"{value:,}"


def significant(value: float) -> str:
    return f"{value:#.3g}".rstrip(".")


def odds_ratio(coefficient: Coefficient) -> list[str]:
    """The ratio and its interval, with as many decimals as the interval's width calls for."""
    ratio, interval = coefficient.odds_ratio, coefficient.interval
    if ratio is None or interval is None:
        return [NOTHING, NOTHING]
    width = interval[1] - interval[0]
    if 0 < width < 0.1 < ratio:
        texts = [decimal(each, 1 - math.floor(math.log10(width))) for each in (ratio, *interval)]
    else:
        texts = [significant(each) for each in (ratio, *interval)]
    return [texts[0], " to ".join(texts[1:])]


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.2f}\xa0MB"


def duration(seconds: float) -> str:
    return f"{seconds:.1f}\xa0s" if seconds < 120 else f"{seconds / 60:,.0f}\xa0min"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rarefed_lab.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
for _filter in (decimal, percent, whole, significant, odds_ratio, megabytes, duration):
    _TEMPLATES.filters[_filter.__name__] = _filter


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=version("rarefed"), **values)
