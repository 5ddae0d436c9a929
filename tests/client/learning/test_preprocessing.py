from itertools import takewhile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefed_client.learning import column_search
from rarefed_client.learning.preprocessing import Preprocessor
from rarefed_client.records import MISSING, Records
from rarefed_client.steps.state import State
from rarefed_common.errors import DataError
from rarefed_lab.plain_sum import run_steps
from tests.client.learning.federations import (
    Run,
    federate,
    hospitals,
    job_with,
    programs_for,
    split_of,
    take,
)

ROWS = 3000
random = np.random.default_rng(0)
COLUMNS = {
    "skewed": random.lognormal(0, 3, ROWS),
    "huge": random.normal(5e17, 1e17, ROWS),
    "tiny": random.lognormal(-30, 1, ROWS),
    "negative": -random.gamma(2, 10, ROWS),
    "about zero": random.normal(0, 1, ROWS),
    "timestamp": 1.7e9 + random.normal(0, 10, ROWS),
    "ph": np.round(random.normal(7.4, 0.05, ROWS), 2),
    "age": np.round(random.normal(70, 12, ROWS)),
    "typo": np.append(random.normal(70, 12, ROWS - 4), np.full(4, 1e15)),
    "constant": np.full(ROWS, 36.6),
    "zero": np.zeros(ROWS),
    "common flag": (random.random(ROWS) < 0.7) * 1.0,
    "rare flag": (np.arange(ROWS) < 12) * 1.0,
    "rarest flag": (np.arange(ROWS) < 3) * 1.0,
    "rare two": (np.arange(ROWS) < 12) + 1.0,
    "missing": np.full(ROWS, np.nan),
    "one patient": np.append([123.456] * 2, np.full(ROWS - 2, np.nan)),
}


def survey(table, data):
    """The steps up to the preprocessing, over three sites."""
    job = job_with(data={"label": "y", "classes": ["no", "yes"], **data})
    sites = {f"s{site}": take(table, slice(site, None, 3)) for site in range(3)}
    steps = run_steps(job, programs_for(job, sites))
    run = Run(job, sites, list(takewhile(lambda step: step.plan.kind != "spread", steps)))
    return run, State(job, run.parts).read(Preprocessor)


@pytest.fixture(scope="module")
def awkward():
    numeric = np.column_stack(list(COLUMNS.values()))
    table = Records(numeric, np.zeros((ROWS, 0), np.int16), np.arange(ROWS) % 2)
    run, preprocessor = survey(table, {"numeric": list(COLUMNS)})
    train = dict(zip(COLUMNS, run.pooled("train").numeric.T, strict=True))
    return run, preprocessor, {column.name: column for column in preprocessor.numeric}, train


@pytest.mark.parametrize("name", list(COLUMNS)[:6])
def test_medians_and_clipping_match_the_pooled_training_rows(awkward, name):
    _, _, columns, train = awkward
    column, values = columns[name], train[name]
    assert np.mean(values < column.median) == pytest.approx(0.5, abs=0.003)
    near, far = (column.low, column.high)[:: -1 if name == "negative" else 1]
    sign = -1 if name == "negative" else 1
    assert far == pytest.approx(values.mean() + sign * 3 * values.std(), abs=0.01 * values.std())
    assert abs(near - values.mean()) <= 3.01 * values.std()


@pytest.mark.parametrize("name", ["ph", "age", "constant", "zero", "common flag", "rare flag"])
def test_a_tied_median_is_exact(awkward, name):
    _, _, columns, train = awkward
    assert columns[name].median == np.median(train[name])


@pytest.mark.parametrize(
    ("name", "span"),
    [("common flag", (0, 1)), ("rare flag", (0, 1)), ("rare two", (1, 2))],
)
def test_clipping_leaves_a_flag_as_it_is(awkward, name, span):
    column = awkward[2][name]
    assert (column.low, column.high, column.flag) == (*span, True)


def test_a_typo_does_not_set_the_scale(awkward):
    assert awkward[2]["typo"].high < 1000


@pytest.mark.parametrize("name", ["missing", "one patient", "rarest flag"])
def test_nothing_is_computed_from_a_nearly_empty_column(awkward, name):
    column = awkward[2][name]
    assert (column.median, column.low, column.high) == (0, 0, 0)


def test_no_extreme_value_enters_the_state(awkward):
    run, _, _, train = awkward
    everything = b"".join(part for step in run.steps for part in step.parts.values()).decode()
    for name in ("skewed", "negative", "about zero"):
        for extreme in (train[name].min(), train[name].max()):
            assert repr(float(extreme))[:9] not in everything


def test_the_design_matrix_is_finite_and_within_the_unit_range(awkward):
    run, preprocessor, _, _ = awkward
    design = preprocessor.design(run.pooled("test"))
    assert ((design >= 0) & (design <= 1)).all()
    assert run.kinds.count("medians") <= 7


@settings(max_examples=150)
@given(st.lists(st.floats(-1e38, 1e38) | st.integers(-3, 3).map(float), min_size=5, max_size=40))
def test_the_search_always_ends_with_the_median_in_its_bracket(values):
    values = np.array(values)
    search = column_search.begin_search(column_search.magnitude_counts(values), whole=False)
    for _ in range(12):
        if not search.done:
            counts, moments = column_search.search_sums(search, values)
            assert np.abs(moments).max() <= 4 * len(values)
            search = column_search.narrow(search, counts, np.array(moments))
    assert search.done
    assert search.after < np.sort(values)[(len(values) - 1) // 2] <= search.until


def test_levels_are_encoded_with_the_mode_for_missing_and_unseen_ones():
    seen = np.repeat([0, 1, 3, 4, MISSING], [60, 200, 2, 30, 8])
    table = Records(np.zeros((300, 0)), seen[:, np.newaxis].astype(np.int16), np.arange(300) % 2)
    _, preprocessor = survey(table, {"categorical": {"ward": ["a", "b", "absent", "rare"]}})
    codes = np.array([[0], [1], [2], [3], [4], [MISSING]], np.int16)
    a, mode, unlisted = np.eye(3).tolist()
    design = preprocessor.design(Records(np.zeros((6, 0)), codes))
    assert design.tolist() == [a, mode, mode, mode, unlisted, mode]


def test_the_exported_model_owes_nothing_to_the_test_rows():
    options = ("training.rounds=8", "training.patience=2")
    sites = hospitals()
    before = federate(sites, *options)
    for name, records in sites.items():
        test = split_of(before.job, name, records).test
        records.numeric[test] *= 7
        records.categorical[test] = 3
    after = federate(sites, *options)
    changed = {name for name in before.parts if before.parts[name] != after.parts[name]}
    assert changed == {"results"}


def test_a_value_past_the_limit_is_refused_by_its_column():
    sites = hospitals(rows=50)
    sites["site-0"].numeric[0, 1] = -1e300
    with pytest.raises(DataError, match="'lactate' has a value beyond"):
        federate(sites)


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (0, 137.25), (1, 0), (36.6, 41.3)])
def test_a_value_that_few_patients_have_enters_no_sum_over_the_design(usual, rare):
    values = np.array([usual] * 500 + [rare] * 4, dtype=float)
    whole = bool((values % 1 == 0).all())
    search = column_search.begin_search(column_search.magnitude_counts(values), whole)
    while not search.done:
        search = column_search.narrow(
            search, *map(np.array, column_search.search_sums(search, values))
        )
    column = column_search.finish_search(search, "x", clip_z=3)
    assert (column.low, column.median, column.high) == (usual, usual, usual)
