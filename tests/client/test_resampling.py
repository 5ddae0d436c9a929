"""One contract, which every resampling method keeps."""

import logging
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import NearestNeighbors

from rarefed_client.resampling import fallback_for, resample, sampler, training_rows
from rarefed_common.job import Imbalance, Resampling

pytestmark = pytest.mark.filterwarnings("error")

METHODS = [method for method in get_args(Resampling) if method not in ("none", "adaptive")]
CLEANING = ["smote-tomek", "smote-enn"]
SHRINKING = ["undersample", "nearmiss"]
COPYING = ["oversample", *SHRINKING]
SYNTHESISING = [method for method in METHODS if method not in COPYING]
COLUMNS = {"numeric": (3, ()), "categorical": (0, (2, 4, 3)), "mixed": (2, (3, 1, 2))}

every_method = pytest.mark.parametrize("method", METHODS)


def site(counts, columns="mixed", dtype=np.float32, gap=0.15):
    """Features, labels and one-hot groups. Numeric columns rise by `gap` with each class."""
    random = np.random.default_rng(0)
    labels = random.permutation(np.repeat(np.arange(len(counts)), counts))
    numeric, widths = COLUMNS[columns]
    blocks = [random.random((len(labels), numeric)) + gap * labels[:, None]]
    blocks += [np.eye(width)[random.integers(width, size=len(labels))] for width in widths]
    ends = numeric + np.cumsum(widths, dtype=int)
    one_hot = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
    return np.hstack(blocks).astype(dtype), labels, one_hot


def counts_after(counts, method, ratio=1.0, **kwargs):
    result = resample(*site(counts, **kwargs), Imbalance(resampling=method, ratio=ratio), seed=1)
    return np.bincount(result.labels, minlength=len(counts)).tolist()


def as_set(rows):
    return {row.tobytes() for row in rows}


def check_contract(counts, method, ratio=1.0, **kwargs):
    features, labels, one_hot = site(counts, **kwargs)
    untouched = features.copy()
    imbalance = Imbalance(resampling=method, ratio=ratio)
    result = resample(features, labels, one_hot, imbalance, seed=1)

    assert np.array_equal(features, untouched)
    assert (result.features.dtype, result.labels.dtype) == (features.dtype, labels.dtype)
    assert result.features.shape == (len(result.labels), features.shape[1])
    assert set(result.labels) == set(labels)
    assert (result.fallback or "").startswith(fallback_for(counts, imbalance) or "")
    for group in one_hot:
        assert np.isin(result.features[:, group], (0, 1)).all()
        assert (result.features[:, group].sum(axis=1) == 1).all()
    for label in set(labels):
        before, after = features[labels == label], result.features[result.labels == label]
        assert (before.min(axis=0) - 1e-3 <= after).all()
        assert (after <= before.max(axis=0) + 1e-3).all()
        if method in COPYING:
            assert as_set(after) <= as_set(before)
        if method not in CLEANING and len(after) >= len(before):
            assert as_set(before) <= as_set(after)
    if method not in CLEANING and len(labels):
        sizes = np.unique(result.labels, return_counts=True)[1]
        assert sizes.min() >= ratio * sizes.max() - 0.5
    return result


@every_method
@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("minority", [0, 1, 2, 5, 6, 25])
def test_a_site_with_few_minority_rows_trains(method, columns, minority):
    check_contract([80, minority], method, columns=columns)


@every_method
@settings(max_examples=20)
@given(
    counts=st.lists(st.integers(0, 30), min_size=2, max_size=4),
    ratio=st.sampled_from([0.01, 0.1, 0.3, 0.5, 0.99, 1.0]),
    columns=st.sampled_from(list(COLUMNS)),
    dtype=st.sampled_from([np.float16, np.float32, np.float64]),
    gap=st.sampled_from([0, 5]),
)
def test_any_site_keeps_the_contract(method, counts, ratio, columns, dtype, gap):
    check_contract(counts, method, ratio, columns=columns, dtype=dtype, gap=gap)


@every_method
@pytest.mark.parametrize("counts", [[0, 0], [1, 0], [2, 1], [3, 2], [7, 0, 1], [40, 9, 3, 40]])
def test_tiny_and_many_class_sites_keep_the_contract(method, counts):
    check_contract(counts, method)


@pytest.mark.parametrize(
    ("method", "ratio", "expected"),
    [
        ("none", 1.0, [100, 10]),
        ("oversample", 1.0, [100, 100]),
        ("smote", 0.5, [100, 50]),
        ("borderline-smote", 1.0, [100, 100]),
        ("adasyn", 0.33, [100, 33]),
        ("undersample", 1.0, [10, 10]),
        ("nearmiss", 0.25, [40, 10]),
        ("hybrid", 1.0, [55, 55]),
        ("hybrid", 0.5, [60, 30]),
    ],
)
def test_the_ratio_is_met_whichever_class_is_rare(method, ratio, expected):
    assert counts_after([100, 10], method, ratio) == expected
    assert counts_after([10, 100], method, ratio) == expected[::-1]


def test_many_classes_are_brought_within_the_ratio():
    assert counts_after([100, 0, 10, 70], "smote", 0.5) == [100, 0, 50, 70]
    assert counts_after([100, 0, 10, 15], "undersample", 0.5) == [20, 0, 10, 15]
    assert counts_after([100, 0, 10, 70], "hybrid") == [55, 0, 55, 55]


@pytest.mark.parametrize("method", CLEANING)
def test_cleaning_removes_rows_only_where_classes_overlap(method):
    assert counts_after([200, 30], method, gap=5) == [200, 200]
    assert all(50 < count < 200 for count in counts_after([200, 30], method, gap=0.1))


def test_cleaning_never_removes_a_whole_class():
    features, labels = np.zeros((12, 2)), np.repeat([0, 1], [9, 3])
    result = resample(features, labels, [], Imbalance(resampling="smote-enn"), seed=0)
    assert np.bincount(result.labels).tolist() == [9, 9]
    assert "would remove a whole class" in result.fallback


@every_method
@pytest.mark.parametrize(("counts", "ratio"), [([30, 30], 1.0), ([50, 25], 0.5), ([20, 50], 0.1)])
def test_a_site_at_or_past_the_ratio_is_left_unchanged(method, counts, ratio):
    features, labels, one_hot = site(counts)
    result = resample(features, labels, one_hot, Imbalance(resampling=method, ratio=ratio), 0)
    assert np.array_equal(result.features, features)
    assert np.array_equal(result.labels, labels)
    assert "already meet" in result.fallback


@every_method
def test_the_seed_alone_decides_the_rows(method):
    first, again, other = (
        resample(*site([90, 20]), Imbalance(resampling=method), seed).features
        for seed in (2**70, 2**70, 4)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(("counts", "ratio"), [([4000, 200], 1.0), ([900, 0, 4000, 200], 0.5)])
def test_nearmiss_with_far_rows_has_each_classs_own_means_and_the_wanted_shares(counts, ratio):
    features, labels, one_hot = site(counts, "numeric", gap=0.3)
    imbalance = Imbalance(resampling="nearmiss", ratio=ratio, undersample_draws=5)
    rows = training_rows(features, labels, one_hot, imbalance, lambda draw: draw)
    alone = resample(features, labels, one_hot, imbalance, seed=0)

    assert as_set(alone.features) < as_set(rows.features) < as_set(features)
    assert rows.weights.mean() == pytest.approx(1)
    shares = np.bincount(rows.labels, rows.weights) / len(rows.labels)
    assert shares == pytest.approx(np.bincount(alone.labels) / len(alone.labels))
    commonest = np.argmax(counts)
    real, own = features[labels == commonest].mean(axis=0), rows.labels == commonest
    assert np.average(rows.features[own], 0, rows.weights[own]) == pytest.approx(real, abs=0.03)
    assert np.abs(alone.features[alone.labels == commonest].mean(axis=0) - real).max() > 0.1


def test_no_two_methods_give_the_same_rows():
    results = [resample(*site([200, 30]), Imbalance(resampling=name), 0) for name in METHODS]
    assert len({frozenset(as_set(result.features)) for result in results}) == len(METHODS)


@pytest.mark.parametrize("method", SYNTHESISING)
@pytest.mark.parametrize(
    ("minority", "words"),
    [(0, "fewer than two classes"), (1, "is copied"), (2, "1 of the usual 5"), (5, "4 of the")],
)
def test_a_fallback_is_foreseen_and_logged(method, minority, words, caplog):
    imbalance = Imbalance(resampling=method)
    assert words in fallback_for([80, minority], imbalance)
    with caplog.at_level(logging.INFO):
        resample(*site([80, minority]), imbalance, seed=0)
    assert words in caplog.text


@every_method
def test_six_minority_rows_need_no_fallback(method):
    assert fallback_for([80, 6], Imbalance(resampling=method)) is None


@pytest.mark.parametrize("method", ["borderline-smote", "adasyn"])
def test_classes_without_a_border_fall_back_to_smote(method):
    assert "plain SMOTE" in check_contract([80, 20], method, gap=50).fallback


def test_a_level_without_a_column_is_not_turned_into_another():
    features, labels, one_hot = site([80, 10])
    features[labels == 1, one_hot[0]] = 0
    result = resample(features, labels, one_hot, Imbalance(resampling="smote"), seed=0)
    assert not result.features[result.labels == 1, one_hot[0]].any()


@every_method
@pytest.mark.parametrize("counts", [[1000, 130], [131, 130], [1000, 3]])
def test_the_work_of_neighbour_search_is_linear_in_rows(method, counts, monkeypatch):
    pairs = []
    search = NearestNeighbors.kneighbors

    def counted(self, rows, *args, **kwargs):
        pairs.append(self.n_samples_fit_ * len(rows))
        return search(self, rows, *args, **kwargs)

    monkeypatch.setattr(NearestNeighbors, "kneighbors", counted)
    monkeypatch.setattr(sampler, "BLOCK_ROWS", 50)
    check_contract(counts, method)
    assert sum(pairs) <= 3 * 50 * sum(counts)


def test_a_site_that_does_not_resample_never_imports_the_library():
    script = (
        "import sys, numpy as np; from rarefed_client.resampling import resample\n"
        "from rarefed_common.job import Imbalance\n"
        "resample(np.zeros((3, 1)), np.array([0, 0, 1]), [], Imbalance(), 0)\n"
        "sys.exit('imblearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
