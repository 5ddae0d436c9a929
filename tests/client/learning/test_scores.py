import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import metrics

from rarefed_client.learning import scores
from rarefed_client.learning.curves import calibration_slope
from rarefed_client.learning.logits import log_probabilities
from rarefed_client.steps.state import State
from tests.client.learning.federations import SCHEMA, federate, hospitals


def bins(count, scale=1.5):
    return scores.ScoreBins(count, np.zeros(1), np.full(1, scale))


def test_two_sites_with_perfect_auc_pool_to_three_quarters():
    labels = np.array([0, 1])
    sites = [bins(128).histograms(np.array(odds), labels) for odds in ([[-2], [-1]], [[1], [2]])]
    assert [scores.ranking(site)["auc"] for site in sites] == [1, 1]
    assert scores.ranking(sum(sites))["auc"] == 0.75


@pytest.mark.parametrize("rows", [60, 200, 900, 20_000])
@pytest.mark.parametrize("spread", [0.4, 1, 3])
def test_binned_auc_is_within_two_thousandths_of_the_exact_one(rows, spread):
    for seed in range(10):
        random = np.random.default_rng(seed)
        labels = (np.arange(rows) % 10 == 0).astype(int)
        odds = spread * (random.normal(size=rows) + labels)
        count = scores.bins_for_auc(np.bincount(labels).astype(float))
        auc = scores.ranking(bins(count).histograms(odds[:, np.newaxis], labels))["auc"]
        assert auc == pytest.approx(metrics.roc_auc_score(labels, odds), abs=0.002)


def test_rates_that_no_case_defines_are_left_out():
    assert scores.rates(np.array([[9.0, 1], [0, 0]])) == {"accuracy": 0.9}
    assert scores.ranking(np.array([[[4.0, 6], [0, 0]]])) == {}


def test_separated_scores_have_no_calibration_slope():
    assert calibration_slope(np.array([5.0, 0]), np.array([0, 5.0]), np.array([-1.0, 1])) is None


def expected_rates(labels, predicted, average):
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predicted, average=average, zero_division=0
    )
    accuracy = np.mean(labels == predicted)
    return {"accuracy": accuracy, "precision": precision, "recall": recall, "f1": f1}


def assert_close(found, expected, tolerance):
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=tolerance)


@pytest.fixture(scope="module")
def run():
    return federate(hospitals(), "imbalance.resampling=smote", "training.rounds=12")


def test_every_round_is_measured_on_the_real_test_rows(run):
    test, final = run.pooled("test"), run.parts
    models = {0: next(step.parts for step in run.steps if step.plan.kind == "spread")}
    models |= {step.plan.round: step.parts for step in run.steps if step.plan.kind == "train"}
    assert list(models) == list(run.history.curve) == list(range(13))
    for round, parts in models.items():
        model = State(run.job, {**final, "model": parts["model"]}).risk_model()
        risk = np.exp(log_probabilities(model.logits(test)))[:, 1]
        published = run.history.curve[round]
        assert_close(published, expected_rates(test.labels, risk > 0.5, "binary"), 1e-4)
        assert published["loss"] == pytest.approx(metrics.log_loss(test.labels, risk), abs=1e-5)
        assert published["auc"] == pytest.approx(metrics.roc_auc_score(test.labels, risk), abs=2e-3)


def test_final_results_are_those_of_the_exported_model(run):
    test, fitted = run.pooled("test"), run.fitted
    probabilities = fitted.model.probabilities(test)
    risk, decided = probabilities[:, 1], fitted.model.decide(probabilities)
    exact = expected_rates(test.labels, decided, "binary") | {
        "loss": metrics.log_loss(test.labels, risk),
        "brier": metrics.brier_score_loss(test.labels, risk),
        "mean_risk": risk.mean(),
        "prevalence": test.labels.mean(),
    }
    slope = sm.Logit(test.labels, sm.add_constant(np.log(risk / (1 - risk)))).fit(disp=0).params[1]
    binned = {
        "auc": metrics.roc_auc_score(test.labels, risk),
        "auprc": metrics.average_precision_score(test.labels, risk),
        "calibration_slope": slope,
    }
    assert_close(fitted.metrics, exact, 1e-9)
    assert_close(fitted.metrics, binned, 1e-3)
    assert fitted.confusion == metrics.confusion_matrix(test.labels, decided).tolist()
    at_half = expected_rates(test.labels, risk > 0.5, "binary")
    assert_close(fitted.calibrated_metrics_at_half, at_half, 1e-9)
    assert fitted.metrics_at_half["f1"] == pytest.approx(run.history.latest["f1"], abs=1e-4)


def test_curves_agree_with_the_measures(run):
    curves, found = run.fitted.curves["yes"], run.fitted.metrics
    assert (curves.roc[0], curves.roc[-1]) == ((0, 0), (1, 1))
    assert metrics.auc(*np.transpose(curves.roc)) == pytest.approx(found["auc"], abs=0.002)
    assert curves.precision_recall[-1] == pytest.approx((1, found["prevalence"]), abs=1e-4)
    groups = [(group.predicted, group.observed, group.rows) for group in curves.calibration]
    predicted, observed, rows = np.transpose(groups)
    assert len(groups) == 10
    assert np.average(predicted, weights=rows) == pytest.approx(found["mean_risk"], abs=1e-4)
    assert np.average(observed, weights=rows) == pytest.approx(found["prevalence"])


@pytest.mark.parametrize("option", ["training.algorithm=newton", "imbalance.resampling=hybrid"])
def test_three_classes_get_macro_averages_and_right_probabilities(option):
    data = SCHEMA | {"classes": ["home", "died", "transferred"]}
    run = federate(hospitals(classes=3), option, "training.rounds=15", data=data)
    test, train, model = run.pooled("test"), run.pooled("train"), run.fitted.model
    probabilities = model.probabilities(test)
    auc = metrics.roc_auc_score(test.labels, probabilities, multi_class="ovr")
    expected = expected_rates(test.labels, model.decide(probabilities), "macro") | {"auc": auc}
    assert_close(run.fitted.metrics, expected, 0.002)
    assert run.history.latest["auc"] == pytest.approx(auc, abs=0.01)
    assert auc > 0.7
    shares = np.bincount(train.labels) / len(train)
    assert model.probabilities(train).mean(axis=0) == pytest.approx(shares, abs=1e-3)
    assert model.threshold is None
    assert list(run.fitted.curves) == data["classes"]


def test_nothing_is_published_over_too_few_rows():
    sites = hospitals(3, rows=2000)
    few = federate(sites, "evaluation.test_share=0.002", "training.rounds=2")
    assert set(few.history.latest) == {"mid", "wcs"}
    assert not any(c.own_scores for step in few.steps for c in step.contributions.values())
