import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefed_client.checking import check_file
from rarefed_client.resampling import adapt
from rarefed_client.resampling.targets import targets_for
from rarefed_common.job import Imbalance
from rarefed_lab.simulate import simulate
from tests.made_up import hospital, job

ADAPTIVE = Imbalance(resampling="adaptive")


@pytest.mark.parametrize(
    ("own", "method", "ratio"),
    [
        ([450, 5], "oversample", 0.1),
        ([540, 6], "hybrid", 0.1),
        ([1791, 199], "hybrid", 1),
        ([3600, 200], "undersample", 0.5),
        ([100, 50], "hybrid", 1),
    ],
)
def test_a_site_chooses_by_its_own_counts_and_the_pooled_prior(own, method, ratio):
    chosen = adapt(ADAPTIVE, own, [90_000, 10_000])
    assert (chosen.resampling, chosen.ratio) == (method, pytest.approx(ratio))


@pytest.mark.parametrize("own", [[10, 40], [30, 0], [0, 30]])
def test_a_site_of_mostly_cases_or_of_one_class_is_left_unchanged(own):
    assert targets_for(own, adapt(ADAPTIVE, own, [900, 100])) == own


@given(
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 5000)), min_size=2, max_size=4),
    st.sampled_from([0.05, 0.5, 1]),
)
def test_the_choice_is_a_valid_setting_within_the_jobs_ratio(counts, ratio):
    own, pooled = ([each[side] for each in counts] for side in (0, 1))
    own[0] += 1  # and the census may have missed this site
    chosen = adapt(Imbalance(resampling="adaptive", ratio=ratio), own, pooled)
    assert Imbalance.model_validate(chosen.model_dump()).ratio <= ratio
    assert [bool(count) for count in targets_for(own, chosen)] == [bool(count) for count in own]


def test_uneven_sites_train_a_model_of_their_own_that_is_still_calibrated():
    sites = {f"site-{n}": hospital(n, rows) for n, rows in enumerate((20, 300, 2000))}
    sites["well"] = hospital(4).query("age < 55")
    results = {
        method: simulate(job(f"imbalance.resampling={method}"), sites, device="cpu")
        for method in ("adaptive", "hybrid", "undersample", "none")
    }
    assert len({result.fitted.model.weight.tobytes() for result in results.values()}) == 4
    adaptive = results["adaptive"]
    assert adaptive.metrics_at_half["recall"] > results["none"].metrics_at_half["recall"] + 0.2
    assert adaptive.metrics["mean_risk"] == pytest.approx(adaptive.metrics["prevalence"], abs=0.02)


def test_check_names_the_sites_choice(tmp_path):
    hospital(1).to_csv(tmp_path / "site.csv", index=False)
    lines = check_file(job("imbalance.resampling=adaptive"), tmp_path / "site.csv")
    assert "this site uses hybrid" in "\n".join(lines)
