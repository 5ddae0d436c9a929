"""Templates, and how they write numbers. Every value is escaped."""

from importlib.metadata import version
from typing import Any

import jinja2

NOTHING = "-"


def decimal(value: float | None, digits: int = 3) -> str:
    return NOTHING if value is None else f"{value:z.{digits}f}"


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return f"{100 * share:.2g}\xa0%" if 0 < share < 0.01 else f"{100 * share:.1f}\xa0%"


def whole(value: int | None) -> str:
    return NOTHING if value is None else f"{value:,}"


def significant(value: float | None) -> str:
    """Three significant digits, and more where a ratio would otherwise read as exactly 1."""
    if value is None:
        return NOTHING
    return f"{value:#.{5 if abs(value - 1) < 0.01 else 3}g}".rstrip(".")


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
_TEMPLATES.filters.update(
    {each.__name__: each for each in (decimal, percent, whole, significant, megabytes, duration)}
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=version("rarefed"), **values)
