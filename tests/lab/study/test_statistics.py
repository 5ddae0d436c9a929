"""Against published worked examples, and where no test is possible."""

import math
from dataclasses import astuple
from itertools import combinations

import numpy as np
import pandas as pd
import pingouin
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from statsmodels.formula.api import ols

from rarefed_lab.study.statistics import Untestable, anova, difference, hierarchy, interval

# Field, Miles and Field, Discovering Statistics Using R (2012), chapter 13: seconds to retch.
BUSH_TUCKER = pd.DataFrame(
    {
        "stick insect": [8, 9, 6, 5, 8, 7, 10, 12],
        "kangaroo": [7, 5, 2, 3, 4, 5, 2, 6],
        "fish eye": [1, 2, 3, 1, 5, 6, 7, 8],
        "grub": [6, 5, 8, 9, 8, 7, 2, 1],
    }
)
# Pinheiro and Bates, Mixed-Effects Models in S and S-PLUS (2000), section 1.2: effort to rise
# from four stools, by Wretenberg, Arborelius and Lindberg (1993).
STOOLS = pd.DataFrame(
    {
        "T1": [12, 10, 7, 7, 8, 9, 8, 7, 9],
        "T2": [15, 14, 14, 11, 11, 11, 12, 11, 13],
        "T3": [12, 13, 13, 10, 8, 11, 12, 8, 10],
        "T4": [10, 12, 9, 9, 7, 10, 11, 7, 8],
    }
)


def test_the_anova_is_fields():
    test = anova(BUSH_TUCKER)
    assert (test.F, test.p_uncorrected) == approx((3.793806, 0.025570), abs=1e-6)
    assert (test.partial_eta_squared, test.generalised_eta_squared) == approx(
        (0.351, 0.327), abs=1e-3
    )
    assert (test.mauchly_w, test.mauchly_p, test.epsilon) == approx((0.136, 0.047, 0.533), abs=1e-3)
    assert test.corrected
    assert (test.df1, test.df2, test.p) == approx((1.599, 11.190, 0.063), abs=1e-3)


def test_the_pairwise_comparisons_are_fields():
    tests = [difference(BUSH_TUCKER[list(pair)], 6) for pair in combinations(BUSH_TUCKER, 2)]
    assert [test.p for test in tests] == approx([0.012, 0.006, 1, 1, 1, 1], abs=1e-3)
    assert astuple(tests[0])[:3] == approx((3.875, 0.925, 6.825), abs=1e-3)
    assert tests[0].cohen_dz == approx(tests[0].t / math.sqrt(8))


def test_the_hierarchical_model_is_pinheiro_and_bates():
    model = hierarchy(STOOLS)
    estimates, errors = zip(*((e.estimate, e.standard_error) for e in model.effects), strict=True)
    assert estimates == approx((8.5556, 3.8889, 2.2222, 0.6667), abs=1e-4)
    assert errors == approx((0.57601, 0.51868, 0.51868, 0.51868), abs=1e-4)
    assert (model.effects[3].df, model.effects[3].p) == approx((24, 0.2110), abs=1e-4)
    deviations = np.sqrt([model.site_variance, model.residual_variance])
    assert deviations == approx((1.3325, 1.1003), abs=1e-3)


def test_sites_that_do_not_differ_still_give_a_model():
    table = (STOOLS.T - STOOLS.mean(axis="columns")).T / 100
    model = hierarchy(table)
    assert model.site_variance == approx(0, abs=1e-8)
    assert model.effects[1].estimate == approx(0.038889, abs=1e-6)
    assert model.effects[1].p < 0.001


def test_normality_is_tested_on_the_residuals():
    long = BUSH_TUCKER.reset_index().melt(id_vars="index")
    residuals = ols("value ~ C(index) + C(variable)", long).fit().resid
    test = anova(BUSH_TUCKER)
    assert (test.shapiro_w, test.shapiro_p) == approx(tuple(stats.shapiro(residuals)))


def test_spherical_data_is_not_corrected():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 4)))
    test = anova(table)
    assert test.mauchly_p == approx(pingouin.sphericity(table).pval) and not test.corrected
    assert (test.df1, test.df2, test.p) == approx((3, 24, stats.f.sf(test.F, 3, 24)))


def test_two_methods_give_the_paired_t_test():
    pair = BUSH_TUCKER.iloc[:, :2]
    test, paired = anova(pair), difference(pair, 1)
    assert (test.F, test.p, test.mauchly_p) == approx((paired.t**2, paired.p, None))


@pytest.mark.parametrize(
    ("table", "cause"),
    [(BUSH_TUCKER[:3], "too few seeds"), (BUSH_TUCKER.assign(twin=BUSH_TUCKER["grub"]), "in step")],
)
def test_without_mauchlys_test_the_correction_is_applied(table, cause):
    test = anova(table)
    assert test.corrected and test.mauchly_p is None and cause in test.note


def test_an_interval_is_students():
    assert interval([1, 2, 3]) == approx((2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4)
    assert interval([1, 2]) is None


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (BUSH_TUCKER[:2], "Too few"),
        (BUSH_TUCKER[["grub"]], "no second method"),
        (pd.DataFrame({"a": [0.0] * 4, "b": [0.0] * 4}), "the same value"),
        (pd.DataFrame({"a": [0.1, 0.2, 0.7], "b": [0.2, 0.3, 0.8]}), "exactly the same amount"),
    ],
)
@pytest.mark.parametrize("test", [anova, hierarchy])
def test_what_cannot_be_tested_is_said(test, table, reason):
    with pytest.raises(Untestable, match=reason):
        test(table)


@settings(max_examples=40)
@given(st.integers(1, 6), st.integers(2, 5), st.sampled_from([2, 3, 1000]), st.integers(0, 99))
def test_no_table_gives_nan(seeds, methods, levels, seed):
    table = pd.DataFrame(
        np.random.default_rng(seed).integers(levels, size=(seeds, methods)) / levels
    )
    for test in (anova, hierarchy, lambda table: difference(table.iloc[:, :2], 3)):
        try:
            text = repr(test(table))
        except Untestable:
            continue
        assert "nan" not in text and "inf" not in text
