from dataclasses import replace
from itertools import compress

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from statsmodels.base._penalized import PenalizedMixin
from statsmodels.base._penalties import L2

from rarefed_client.learning.coefficients import COLLINEAR, UNBOUNDED
from rarefed_client.learning.coordinates import Coordinates
from rarefed_client.learning.newton import Derivatives, newton_move
from rarefed_client.steps import newton
from rarefed_client.steps.state import State
from rarefed_common.errors import TrainingError
from tests.client.learning import public_tables
from tests.client.learning.federations import SCHEMA, federate, hospitals, split_of, take

NEWTON = "training.algorithm=newton"
UNPENALISED = "training.l2=0"


def in_own_units(run):
    """The design matrix as a statistician would code it: raw units, and no reference levels."""
    train, preprocessor = run.pooled("train"), run.fitted.model.preprocessing
    design = preprocessor.design(train)
    design[:, : len(preprocessor.numeric)] *= [column.span for column in preprocessor.numeric]
    groups = zip(preprocessor.categorical, preprocessor.one_hot, strict=True)
    references = [group.start + column.levels.index(column.mode) for column, group in groups]
    return train.labels, sm.add_constant(np.delete(design, references, axis=1), prepend=False)


def assert_matches(coefficients, estimates, errors):
    assert [each.log_odds for each in coefficients] == pytest.approx(estimates, abs=1e-4)
    assert [each.standard_error for each in coefficients] == pytest.approx(errors, abs=1e-4)


def test_odds_ratios_match_statsmodels():
    run = federate(hospitals(), NEWTON, UNPENALISED)
    pooled, found = sm.Logit(*in_own_units(run)).fit(disp=0), run.fitted.coefficients
    assert_matches(found, pooled.params[:-1], pooled.bse[:-1])
    intervals = np.array([each.interval for each in found])
    assert intervals == pytest.approx(np.exp(pooled.conf_int()[:-1]), rel=1e-4)
    assert [(each.column, each.level, each.reference) for each in found[2:]] == [
        ("ventilated", None, None),
        ("ward", "surgical", "medical"),
        ("ward", "cardiac", "medical"),
    ]
    assert (run.fitted.converged, run.fitted.odds_ratio_note) == (True, None)


class PenalisedLogit(PenalizedMixin, sm.Logit):
    pass


def test_on_the_stroke_trial_it_matches_statsmodels_within_eight_rounds(public_data):
    data, sites = public_tables.ist(public_data)
    run = federate(sites, NEWTON, data=data)
    assert run.fitted.converged
    assert run.fitted.rounds <= 8
    train, preprocessor = run.pooled("train"), run.fitted.model.preprocessing
    unit = np.append(State(run.job, run.parts).read(Coordinates).unit, 0)
    design = np.column_stack([preprocessor.design(train), np.ones(len(train))])
    model = PenalisedLogit(train.labels, design, penal=L2(unit**2 / 2), pen_weight=1)
    spans = [column.span for column in preprocessor.numeric]
    rows = np.eye(len(unit))
    contrasts = [rows[index] / span for index, span in enumerate(spans)]
    for column, group in zip(preprocessor.categorical, preprocessor.one_hot, strict=True):
        reference = rows[group][column.levels.index(column.mode)]
        contrasts += [row - reference for row in rows[group] if (row != reference).any()]
    pooled = model.fit(method="newton", disp=0).t_test(np.array(contrasts))
    # These two differ in only a few patients, none of whom dies in the training rows.
    found = run.fitted.coefficients
    doubts = {(each.column, each.level): each.note for each in found if each.note}
    assert doubts == {("RDEF7", "Y"): UNBOUNDED, ("STYPE", "POCS"): UNBOUNDED}
    names = list(data["categorical"])
    deficit, kind = (train.categorical[:, names.index(name)] for name in ("RDEF7", "STYPE"))
    differ = (deficit == data["categorical"]["RDEF7"].index("Y")) != (
        kind == data["categorical"]["STYPE"].index("POCS")
    )
    assert differ.any()
    assert not train.labels[differ].any()
    valid = np.array([each.note is None for each in found])
    assert_matches(list(compress(found, valid)), pooled.effect[valid], pooled.sd[valid])


def test_on_the_stroke_trial_it_matches_statsmodels_without_a_penalty(public_data):
    data, sites = public_tables.ist(public_data, without="RDEF7")
    run = federate(sites, NEWTON, UNPENALISED, data=data)
    pooled = sm.Logit(*in_own_units(run)).fit(disp=0)
    assert_matches(run.fitted.coefficients, pooled.params[:-1], pooled.bse[:-1])
    assert run.fitted.rounds <= 8


@pytest.mark.parametrize("classes", [["no", "yes"], ["a", "b", "c"]])
def test_it_reaches_the_pooled_penalised_fit(classes):
    sites = hospitals(classes=len(classes))
    run = federate(sites, NEWTON, "training.l2=5", data=SCHEMA | {"classes": classes})
    model, train = run.fitted.model, run.pooled("train")
    unit = np.array(State(run.job, run.parts).read(Coordinates).unit)
    pooled = LogisticRegression(C=1 / 5, solver="newton-cg", tol=1e-10)
    pooled.fit(model.preprocessing.design(train) / unit, train.labels)
    assert model.weight * unit == pytest.approx(pooled.coef_, abs=1e-5)


def test_three_classes_match_the_multinomial_fit():
    data = SCHEMA | {"classes": ["a", "b", "c"]}
    run = federate(hospitals(classes=3), NEWTON, UNPENALISED, data=data)
    pooled = sm.MNLogit(*in_own_units(run)).fit(disp=0)
    assert_matches(run.fitted.coefficients, pooled.params[:-1].T.ravel(), pooled.bse[:-1].T.ravel())


def test_a_patient_with_many_rows_does_not_narrow_the_intervals():
    sites = {}
    for index, (name, records) in enumerate(hospitals().items()):
        rows = np.random.default_rng(index).integers(len(records), size=3 * len(records))
        sites[name] = replace(take(records, rows), patients=rows + 10_000 * index)
    run = federate(sites, NEWTON, UNPENALISED, data=SCHEMA | {"patient_id": "patient"})
    groups = [r.patients[split_of(run.job, name, r).train] for name, r in sites.items()]
    clusters = {"groups": np.concatenate(groups), "use_correction": False}
    pooled = sm.Logit(*in_own_units(run)).fit(disp=0, cov_type="cluster", cov_kwds=clusters)
    assert_matches(run.fitted.coefficients, pooled.params[:-1], pooled.bse[:-1])


def with_column(values):
    sites = {
        name: replace(records, numeric=np.column_stack([records.numeric, values(records)]))
        for name, records in hospitals().items()
    }
    return sites, SCHEMA | {"numeric": [*SCHEMA["numeric"], "extra"]}


@pytest.mark.parametrize("penalty", [UNPENALISED, "training.l2=1"])
@pytest.mark.parametrize(
    ("values", "notes"),
    [
        (lambda r: 1 - r.numeric[:, 2], {"ventilated": COLLINEAR, "extra": COLLINEAR}),
        (lambda r: np.full(len(r), 3.0), {"extra": COLLINEAR}),
        (lambda r: np.full(len(r), np.nan), {"extra": COLLINEAR}),
        (lambda r: r.labels * (np.arange(len(r)) % 9 == 0), {"extra": UNBOUNDED}),
    ],
)
def test_collinear_and_separating_columns_alone_lose_their_intervals(penalty, values, notes):
    sites, data = with_column(values)
    fitted = federate(sites, NEWTON, penalty, data=data).fitted
    assert {each.column: each.note for each in fitted.coefficients if each.note} == notes
    assert all((each.interval is None) == (each.column in notes) for each in fitted.coefficients)
    assert fitted.converged
    assert fitted.metrics["auc"] > 0.7


@pytest.mark.parametrize("penalty", [UNPENALISED, "training.l2=1"])
def test_complete_separation_gives_a_finite_model(penalty):
    sites, data = with_column(lambda records: records.labels)
    fitted = federate(sites, NEWTON, penalty, data=data).fitted
    assert np.isfinite(fitted.model.weight).all()
    assert (fitted.metrics["f1"], fitted.coefficients[3].note) == (1, UNBOUNDED)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ([NEWTON, "imbalance.resampling=oversample"], "after resampling"),
        ([NEWTON, "imbalance.class_weights=balanced"], "reweighted"),
        ([NEWTON, "training.weighting=equal"], "reweighted"),
        ([NEWTON, "training.rounds=2"], "did not converge"),
        (["training.rounds=10"], "need the exact fit"),
    ],
)
def test_no_odds_ratio_is_given_where_it_would_not_be_valid(options, reason):
    fitted = federate(hospitals(), *options).fitted
    assert reason in fitted.odds_ratio_note
    assert {(each.odds_ratio, each.interval) for each in fitted.coefficients} == {(None, None)}
    assert fitted.coefficients[0].log_odds == pytest.approx(0.05, abs=0.02)


def test_a_step_that_overshoots_is_halved():
    point, anchor = np.array([3.0]), None  # undamped, Newton's method runs away from here
    for _ in range(20):
        size = np.hypot(1, point)
        at = Derivatives(size[0], point / size, np.diag(size**-3))
        move = newton_move(point, at, 100, anchor, tolerance=1e-9)
        point, anchor = move.point, move.anchor
    assert move.converged
    assert point == pytest.approx(0)


def test_too_many_coefficients_are_refused(monkeypatch):
    monkeypatch.setattr(newton, "MAX_PARAMETERS", 6)
    with pytest.raises(TrainingError, match="at most 6 coefficients"):
        federate(hospitals(rows=100), NEWTON)
