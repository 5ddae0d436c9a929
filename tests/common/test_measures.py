import pytest

from rarefed_common.job import Convergence
from rarefed_common.measures import History, StepRecord, publishable
from rarefed_common.steps import Measures, draw_cohort


def history(name, values):
    result = History(Convergence(tolerance=0.01, rounds=3))
    for round, value in enumerate(values):
        published = [] if value is None else [Measures(round, {name: value})]
        result.add(StepRecord("train", round, 1.0, 100_000, 150_000, [], published, {}))
    return result


@pytest.mark.parametrize(
    ("losses", "flcr"),
    [
        ([0.7, 0.5, 0.499, 0.498, 0.497], 2),
        ([0.7, 0.5, 0.499, 0.498], None),
        ([0.7, 0.699, 0.698, 0.6, 0.601, 0.6, 0.601], 4),
        ([0.7, 0.7, 0.7, None, 0.7, 0.7], None),
        ([], None),
    ],
)
def test_flcr_is_the_start_of_the_first_calm_stretch(losses, flcr):
    assert history("loss", losses).flcr == flcr


def test_cei_is_the_gain_in_f1_per_megabyte_in_both_directions():
    assert history("f1", [0.1, 0.3, 0.6, 0.5]).cei == pytest.approx(0.4)
    assert history("loss", [0.7, 0.6]).cei is None


def test_only_rounded_finite_values_on_the_list_are_published():
    values = {"f1": 1 / 3, "auc": float("nan"), "positives": 12}
    assert publishable(Measures(2, values)) == Measures(2, {"f1": 0.3333})


def test_every_site_is_drawn_about_equally_often():
    sites = [f"site-{i}" for i in range(10)]
    drawn = [site for round in range(1000) for site in draw_cohort(sites, 3, 1, round)]
    assert all(250 < drawn.count(site) < 350 for site in sites)
