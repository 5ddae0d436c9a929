import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_recall_curve, recall_score

from tests.client.learning.federations import federate, hospitals

SITES = hospitals(rows=1500)


@pytest.mark.parametrize(
    "option",
    [
        "imbalance.resampling=smote",
        "imbalance.resampling=undersample",
        "imbalance.class_weights=balanced",
        "imbalance.focal_gamma=2",
    ],
)
def test_inflated_risks_are_brought_back_to_the_true_rate(option):
    fitted = federate(SITES, option, "training.rounds=15").fitted
    rate = fitted.metrics["prevalence"]
    assert fitted.metrics_at_half["mean_risk"] > 2 * rate
    assert fitted.metrics["mean_risk"] == pytest.approx(rate, rel=0.1)
    assert fitted.metrics["calibration_slope"] == pytest.approx(1, abs=0.2)


def decisions(*options):
    run = federate(SITES, "training.rounds=10", *options)
    train, model = run.pooled("train"), run.fitted.model
    probabilities = model.probabilities(train)
    return run.fitted, train.labels, probabilities[:, 1], model.decide(probabilities)


def test_the_threshold_has_the_best_f1_on_the_training_rows():
    fitted, labels, risk, decided = decisions()
    precision, recall, _ = precision_recall_curve(labels, risk)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    assert f1_score(labels, decided) == pytest.approx(best, abs=0.002)
    assert fitted.metrics["f1"] > fitted.metrics_at_half["f1"] + 0.1


@pytest.mark.parametrize("target", [0.3, 0.9, 1.0])
def test_a_target_recall_is_just_reached(target):
    _, labels, _, decided = decisions(f"evaluation.target_recall={target}")
    assert target <= recall_score(labels, decided) < target + 0.01
    assert not decided.all()
