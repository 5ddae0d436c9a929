"""The resampling paper's tests, by pingouin, SciPy and statsmodels.

Each takes a table with a row per subject (a seed, or a site) and a column per method. Where the
numbers allow no test, it raises `Untestable` with the reason, and never returns NaN.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pingouin
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.regression.mixed_linear_model import MixedLM
from statsmodels.stats.multitest import multipletests

from rarefed_common.encoding import Floats

ALPHA = 0.05
MIN_SEEDS = 3
MIN_SITES = 3

_NO_SPREAD = 1e-12  # relative to the values: what rounding leaves of a constant


class Untestable(Exception):
    """A sentence that says why."""


@dataclass(frozen=True)
class Anova:
    F: float
    p: float
    """With the Greenhouse-Geisser correction if `corrected`. So are the degrees of freedom."""
    df1: float
    df2: float
    partial_eta_squared: float
    generalised_eta_squared: float
    corrected: bool
    p_uncorrected: float
    epsilon: float
    mauchly_w: float | None
    mauchly_p: float | None
    shapiro_w: float
    shapiro_p: float
    note: str


@dataclass(frozen=True)
class Difference:
    difference: float
    low: float
    high: float
    """A 95 % interval, widened as `p` is."""
    t: float
    p: float
    p_uncorrected: float
    cohen_dz: float


@dataclass(frozen=True)
class Effect:
    term: str
    estimate: float
    standard_error: float
    t: float
    df: int
    p: float


@dataclass(frozen=True)
class Hierarchy:
    effects: list[Effect]
    """The first method's mean, then each other method's difference from it."""
    site_variance: float
    residual_variance: float


def interval(values: ArrayLike) -> tuple[float, float] | None:
    """The 95 % interval of a mean, if there are enough values for one."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < MIN_SEEDS:
        return None
    margin = stats.t.ppf(1 - ALPHA / 2, len(sample) - 1) * stats.sem(sample)
    return float(sample.mean() - margin), float(sample.mean() + margin)


def anova(table: pd.DataFrame) -> Anova:
    """One-way repeated measures. Normality is tested on the residuals, where it is assumed."""
    _check_methods(table)
    _check_seeds(table)
    seeds, methods = table.shape
    residuals = _residuals(table, "seed")
    # It warns of its own use of pandas, and of a singular covariance, which is dealt with below.
    with warnings.catch_warnings(action="ignore"):
        partial, general = (
            pingouin.rm_anova(table.astype(float), correction=True, effsize=size).iloc[0]
            for size in ("np2", "ng2")
        )
    mauchly_w = mauchly_p = None
    note = ""
    if methods > 2 and np.linalg.matrix_rank(residuals, _rounding(table)) == methods - 1:
        mauchly_w, mauchly_p = float(partial["W_spher"]), float(partial["p_spher"])
    elif methods > 2:
        cause = "too few seeds" if seeds < methods else "methods that move in step"
        note = f"Mauchly's test cannot be made with {cause}, so the correction is applied."
    corrected = methods > 2 and (mauchly_p is None or mauchly_p < ALPHA)
    epsilon, normality = float(partial["eps"]), stats.shapiro(residuals.ravel())
    return Anova(
        F=float(partial["F"]),
        p=float(partial["p_GG_corr" if corrected else "p_unc"]),
        df1=float(partial["ddof1"] * (epsilon if corrected else 1)),
        df2=float(partial["ddof2"] * (epsilon if corrected else 1)),
        partial_eta_squared=float(partial["np2"]),
        generalised_eta_squared=float(general["ng2"]),
        corrected=corrected,
        p_uncorrected=float(partial["p_unc"]),
        epsilon=epsilon,
        mauchly_w=mauchly_w,
        mauchly_p=mauchly_p,
        shapiro_w=float(normality.statistic),
        shapiro_p=float(normality.pvalue),
        note=note,
    )


def difference(table: pd.DataFrame, family: int) -> Difference:
    """The first column minus the second: a paired t test, Bonferroni-corrected for `family`."""
    _check_seeds(table)
    _residuals(table, "seed")
    first, second = table.to_numpy(float).T
    test = stats.ttest_rel(first, second)
    low, high = test.confidence_interval(1 - ALPHA / family)
    others = [1.0] * (family - 1)
    return Difference(
        difference=float(np.mean(first - second)),
        low=float(low),
        high=float(high),
        t=float(test.statistic),
        p=float(multipletests([test.pvalue, *others], method="bonferroni")[1][0]),
        p_uncorrected=float(test.pvalue),
        cohen_dz=float(pingouin.compute_effsize(first, second, paired=True, eftype="cohen_dz")),
    )


def hierarchy(table: pd.DataFrame) -> Hierarchy:
    """Methods as fixed effects and a random intercept for each site, fitted by REML."""
    _check_methods(table)
    sites, methods = table.shape
    if sites < MIN_SITES:
        raise Untestable(f"Too few sites: {sites} have an F1, and the model needs {MIN_SITES}.")
    _residuals(table, "site")
    design = np.tile(np.column_stack([np.ones(methods), np.eye(methods)[:, 1:]]), (sites, 1))
    model = MixedLM(table.to_numpy(float).ravel(), design, np.repeat(np.arange(sites), methods))
    with warnings.catch_warnings(action="ignore"):  # of any variance under 0.01, as an F1's is
        fit = model.fit(method=["powell", "nm"])
    if not fit.converged or not np.isfinite(fit.bse_fe).all():
        raise Untestable("The model's fit did not converge.")
    # statsmodels takes t for normal, which with ten sites would find too much.
    freedoms = [sites - 1, *[(sites - 1) * (methods - 1)] * (methods - 1)]
    effects = [
        Effect(str(term), value, error, value / error, df, _two_sided(value / error, df))
        for term, value, error, df in zip(
            table.columns, fit.fe_params.tolist(), fit.bse_fe.tolist(), freedoms, strict=True
        )
    ]
    return Hierarchy(effects, float(fit.cov_re[0, 0]), float(fit.scale))


def _two_sided(t: float, df: int) -> float:
    return float(2 * stats.t.sf(abs(t), df))


def _check_methods(table: pd.DataFrame) -> None:
    if table.shape[1] < 2:
        raise Untestable("There is no second method to compare with.")


def _check_seeds(table: pd.DataFrame) -> None:
    if len(table) < MIN_SEEDS:
        raise Untestable(f"Too few seeds: a test needs {MIN_SEEDS}, not {len(table)}.")


def _rounding(table: pd.DataFrame) -> float:
    return _NO_SPREAD * float(np.abs(table.to_numpy(float)).max()) * math.sqrt(table.size)


def _residuals(table: pd.DataFrame, subject: str) -> Floats:
    """What neither the subject nor the method explains. Without any, nothing can be tested."""
    values = table.to_numpy(float)
    within = values - values.mean(axis=1, keepdims=True)
    residuals: Floats = within - within.mean(axis=0)
    if np.abs(within).max() <= _rounding(table):
        raise Untestable(f"The methods give the same value for every {subject}.")
    if np.abs(residuals).max() <= _rounding(table):
        raise Untestable(f"The methods differ by exactly the same amount for every {subject}.")
    return residuals
