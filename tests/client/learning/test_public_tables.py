"""Default settings against scikit-learn on the pooled rows of real, uneven sites."""

from functools import cache
from itertools import product
from typing import get_args

import pytest

from rarefed_common.job import Resampling
from tests.client.learning import public_tables
from tests.client.learning.federations import federate

METHODS = ["none", "smote", "undersample", "hybrid", "nearmiss"]
baselines = {}


@cache
def load(table, folder):
    return getattr(public_tables, table)(folder)


def compare(table, method, folder, seed=0, rounds=50):
    data, sites = load(table, folder)
    options = [f"imbalance.resampling={method}", f"training.seed={seed}"]
    run = federate(sites, *options, f"training.rounds={rounds}", data=data)
    if (table, seed) not in baselines:
        baselines[table, seed] = public_tables.pooled_auc(run)
    assert run.history.flcr is not None
    return run.fitted.metrics["auc"] - baselines[table, seed], run.fitted.metrics


@pytest.mark.parametrize(
    ("table", "method"),
    [*product(["ist", "diabetes"], get_args(Resampling)), *product(["support2", "heart"], METHODS)],
)
def test_auc_and_mean_risk_are_right(public_data, table, method):
    gap, metrics = compare(table, method, public_data, rounds=25)
    assert gap > -0.01
    assert metrics["mean_risk"] == pytest.approx(metrics["prevalence"], rel=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_auc_holds_on_average_where_one_split_has_only_forty_deaths(public_data, method):
    gaps = [compare("eicu", method, public_data, seed, rounds=25)[0] for seed in range(10)]
    assert sum(gaps) / len(gaps) > -0.01
