import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rarefed_client.learning.split import derive_seed, split_rows

seeds = st.integers(0, 2**32 - 1)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=200), seeds)
def test_every_class_gives_a_fifth_to_within_one_row(labels, seed):
    labels = np.array(labels)
    split = split_rows(labels, None, 0.2, 0, seed)
    assert sorted([*split.train, *split.test]) == list(range(len(labels)))
    assert len(split.train) > 0
    held = np.bincount(labels[split.test], minlength=4)
    assert (np.abs(held - 0.2 * np.bincount(labels, minlength=4)) < 1).all()


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 30)), min_size=1, max_size=150), seeds)
def test_a_patient_stays_on_one_side(rows, seed):
    labels, patients = np.array(rows).T
    split = split_rows(labels, patients, 0.5, 0.5, seed)
    sides = [set(patients[side]) for side in (split.train, split.validation, split.test)]
    assert sum(map(len, sides)) == len(set(patients))
    assert sides[0]


def test_validation_rows_come_from_training_and_leave_the_test_rows_alone():
    labels = np.arange(1000) % 10 // 9
    plain, stopping = (split_rows(labels, None, 0.2, share, seed=1) for share in (0, 0.25))
    assert np.array_equal(plain.test, stopping.test)
    assert (len(stopping.validation), labels[stopping.validation].sum()) == (200, 20)


def test_many_sites_with_one_case_each_keep_the_pooled_prevalence():
    labels = np.array([1] + [0] * 11)
    splits = [split_rows(labels, None, 0.2, 0, derive_seed(0, f"s{i}", "")) for i in range(600)]
    test = np.concatenate([labels[split.test] for split in splits])
    assert abs(test.mean() / labels.mean() - 1) < 0.15


def test_seeds_differ_by_job_site_purpose_and_round():
    keys = [
        (0, "a", "x", 0),
        (1, "a", "x", 0),
        (0, "b", "x", 0),
        (0, "a", "y", 0),
        (0, "a", "x", 1),
    ]
    assert len({derive_seed(*key) for key in keys}) == len(keys)
