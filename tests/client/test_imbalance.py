import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefed_client.imbalance import direction, lrid, mcs, mid, wcs, wcs_from_sums
from rarefed_common.errors import RarefedError
from tests.client.learning.federations import federate, hospitals

sites = st.lists(st.lists(st.integers(0, 10**6), min_size=3, max_size=3), min_size=1).filter(np.any)


def test_the_papers_worked_examples():
    assert mcs([[100, 99], [0, 1]]) == pytest.approx(0.853, abs=1e-3)
    assert wcs([[2, 0, 0], [0, 4, 0], [0, 0, 6]]) == pytest.approx(0.62, abs=5e-3)
    assert wcs(np.eye(4)) == pytest.approx(1 / math.sqrt(4))


def test_the_extremes_of_imbalance():
    assert (mid([5, 5, 5]), lrid([5, 5, 5])) == (0, 0)
    assert mid([70, 0, 0]) == pytest.approx(1)
    assert lrid([70, 0, 0]) == pytest.approx(2 * 70 * math.log(3))
    assert mid([90, 10]) == pytest.approx(0.531, abs=1e-3)


@given(sites, st.integers(2, 50))
def test_measures_stay_in_range_and_ignore_size_and_empty_sites(counts, factor):
    counts = np.array(counts)
    pooled = counts.sum(axis=0)
    assert 0 <= mid(pooled) <= 1
    assert 1 / math.sqrt(3) - 1e-9 <= wcs(counts) <= 1
    assert mid(factor * pooled) == pytest.approx(mid(pooled), abs=1e-9)
    assert wcs([*(factor * counts), [0, 0, 0]]) == pytest.approx(wcs(counts))


@pytest.mark.parametrize(
    ("measure", "counts"),
    [(mid, [0, 0]), (mid, [5]), (mid, [3, -1]), (mid, "ab"), (wcs, [1, 2]), (mcs, [[1, 2], [3]])],
)
def test_bad_counts_are_refused(measure, counts):
    with pytest.raises(RarefedError, match="two or more classes"):
        measure(counts)


def test_a_job_finds_both_from_sums():
    run = federate(hospitals(), "training.rounds=1")
    counts = np.array([np.bincount(records.labels) for records in run.sites.values()])
    assert run.fitted.mid == pytest.approx(mid(counts.sum(axis=0)))
    assert run.history.latest["mid"] == round(run.fitted.mid, 3)
    whole_rows = sum(np.rint(direction(site)) for site in counts)
    published = round(wcs_from_sums(counts.sum(axis=0), whole_rows), 3)
    assert run.fitted.wcs == run.history.latest["wcs"] == published
    assert published == pytest.approx(wcs(counts), abs=1e-3)
