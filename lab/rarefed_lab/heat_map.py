"""A picture of how many images of each class each site trains on."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from rarefed_lab.partition import Indexes

_MAX_SITE_LABELS = 20
_MAX_NAME_LENGTH = 24


def heat_map(counts: Indexes, classes: Sequence[str], title: str) -> bytes:
    """A PNG of `counts`, sites by classes. On a linear scale a rare class would look absent."""
    sites = len(counts)
    figure = Figure(figsize=(10, max(3.2, 1.4 + 0.24 * len(classes))), layout="constrained")
    axes = figure.subplots()
    cells = axes.imshow(
        np.ma.masked_equal(counts.T, 0),
        cmap="viridis_r",
        norm=LogNorm(1, max(10, int(counts.max()))),
        aspect="auto",
        interpolation="nearest",
        extent=(0.5, sites + 0.5, len(classes) - 0.5, -0.5),
    )
    step = next(step for step in (1, 2, 5, 10, 20, 50, 100) if sites <= step * _MAX_SITE_LABELS)
    axes.set_xticks(sorted({1, *range(step, sites + 1, step)}))
    names = [name[:_MAX_NAME_LENGTH] for name in classes]
    axes.set_yticks(range(len(classes)), names, parse_math=False)
    axes.set(xlabel="Site", ylabel="Class", title=title)
    scale = figure.colorbar(
        cells,
        label="Training images (white: none)",
        format="{x:,.0f}",
        pad=0.02,
        ticks=LogLocator(subs=(1, 3)),
    )
    scale.ax.yaxis.set_minor_formatter(NullFormatter())
    picture = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # a letter that the font lacks is drawn as a box
        figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
