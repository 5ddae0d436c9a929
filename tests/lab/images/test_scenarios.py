"""Section III's worked examples and Table I of Xiao and Wang, and what every deal must keep."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefed_client.imbalance import lrid, mcs, mid, wcs
from rarefed_common.errors import RarefedError
from rarefed_common.image_schema import ImageSchema
from rarefed_lab.image_sets import ImageSet, load_image_set
from rarefed_lab.scenarios import make_dirichlet_sites, make_sites, training_counts
from rarefed_lab.split_images import scenario_of

DIGITS = [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]
# Scenario, Γ, S, LRID, MID, WCS. The paper misprints one 23647 as 24696.
TABLE_I = {
    "mnist": [
        (1, 1, 10, 171, 0, 1),
        (2, 10, 10, 22650, 0.13, 1),
        (2, 20, 10, 27758, 0.17, 1),
        (2, 60, 10, 32458, 0.2, 1),
        (3, 1, 5, 171, 0, 0.71),
        (3, 1, 2, 171, 0, 0.45),
        (3, 1, 1, 171, 0, 0.32),
        (4, 10, 2, 22650, 0.13, 0.49),
        (4, 20, 2, 27758, 0.17, 0.49),
        (4, 60, 2, 32458, 0.2, 0.5),
    ],
    "cifar": [
        (1, 1, 10, 0, 0, 1),
        (2, 10, 10, 19352, 0.13, 1),
        (2, 20, 10, 23647, 0.17, 1),
        (2, 50, 10, 27123, 0.19, 1),
        (3, 1, 5, 0, 0, 0.71),
        (3, 1, 2, 0, 0, 0.45),
        (3, 1, 1, 0, 0, 0.32),
        (4, 10, 2, 19352, 0.13, 0.48),
        (4, 20, 2, 23647, 0.17, 0.5),
        (4, 50, 2, 27123, 0.19, 0.49),
    ],
}


def numbered_set(train, test=0):
    """Images that spell their own row number, with `train[c]` and `test` of each class c."""
    classes = np.arange(len(train))
    labels = np.concatenate([np.repeat(classes, train), np.repeat(classes, test)])
    rows = np.arange(len(labels), dtype=np.uint32)
    schema = ImageSchema(classes=classes.tolist(), height=2, width=2, channels=1)
    held_out = rows >= sum(train) if test else None
    return ImageSet(schema, rows.view(np.uint8).reshape(-1, 1, 2, 2), labels, held_out)


def rows_of(images):
    return images.pixels.reshape(-1).view(np.uint32)


def test_the_papers_worked_examples():
    assert mcs([[100, 99], [0, 1]]) == pytest.approx(0.853, abs=0.001)
    assert wcs([[2, 0, 0], [0, 4, 0], [0, 0, 6]]) == pytest.approx(0.62, abs=0.005)


@pytest.mark.parametrize(
    ("name", "row"), [(name, row) for name in TABLE_I for row in TABLE_I[name]]
)
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_table_one(name, row, seed):
    scenario, ratio, each, paper_lrid, paper_mid, paper_wcs = row
    image_set = numbered_set(DIGITS if name == "mnist" else [5000] * 10)
    sites = make_sites(image_set, sites=100, ratio=ratio, classes_per_site=each, seed=seed)
    counts = training_counts(sites, 10)
    # The paper's MNIST counts are about 1 % off an exact cut.
    slack = 0.012 if name == "mnist" and ratio > 1 else 0
    assert round(lrid(counts.sum(axis=0))) == pytest.approx(paper_lrid, rel=slack)
    assert mid(counts.sum(axis=0)) == pytest.approx(paper_mid, abs=0.01)
    assert wcs(counts) == pytest.approx(paper_wcs, abs=0.02)
    assert scenario_of(counts) == scenario


def test_real_mnist_has_those_counts_and_its_writers_stay_whole(public_data):
    mnist = load_image_set(public_data / "mnist")
    assert np.bincount(mnist.train.labels).tolist() == DIGITS
    sites = make_sites(mnist, sites=539, by_writer=True)
    sizes = training_counts(sites, 10).sum(axis=1)
    assert sorted(sizes) == sorted(np.unique(mnist.writers[:60_000], return_counts=True)[1])
    assert sum(images.held_out.sum() for images in sites.values()) == 10_000


@settings(max_examples=40)
@given(st.integers(10, 30), st.sampled_from([1, 2.5, 10]), st.integers(1, 10), st.integers(0, 99))
def test_a_deal_cuts_only_the_minority_and_keeps_the_whole_test_set(count, ratio, each, seed):
    image_set = numbered_set([200] * 10, test=17)
    options = {"sites": count, "ratio": ratio, "classes_per_site": each, "seed": seed}
    sites = make_sites(image_set, **options)
    rows = np.concatenate([rows_of(images) for images in sites.values()])
    assert len(sites) == count and len(set(rows)) == len(rows)
    assert sorted(rows[rows >= 2000]) == list(range(2000, 2170))
    counts = training_counts(sites, 10)
    assert counts.sum(axis=0).tolist() == [
        200 / ratio if c in (0, 1, 3, 6) else 200 for c in range(10)
    ]
    assert np.count_nonzero(counts, axis=1).max() <= each
    for images, own in zip(sites.values(), counts, strict=True):
        assert np.array_equal(images.labels, image_set.labels[rows_of(images)])
        assert np.array_equal(images.held_out, rows_of(images) >= 2000)
        assert own[images.labels[images.held_out]].all()
    again = make_sites(image_set, **options)
    assert all(np.array_equal(sites[name].pixels, again[name].pixels) for name in sites)


def test_the_seed_changes_the_deal():
    image_set = numbered_set([50] * 3)
    first, second = (make_sites(image_set, sites=3, seed=seed)["site-01"] for seed in (0, 1))
    assert first.held_out is None and set(rows_of(first)) != set(rows_of(second))


@pytest.mark.parametrize(("minority", "left"), [((), [90, 6, 80]), (["0", "2"], [9, 60, 8])])
def test_among_few_classes_the_minority_is_the_rarest_or_those_named(minority, left):
    sites = make_sites(numbered_set([90, 60, 80]), sites=3, ratio=10, minority=minority)
    assert training_counts(sites, 3).sum(axis=0).tolist() == left


def test_writers_are_pooled_whole_with_their_test_images_and_then_cut_to_classes():
    image_set = numbered_set([120] * 10, test=12)
    image_set = dataclasses.replace(image_set, writers=(np.arange(1320) % 12).astype(str))
    for each, ratio, trained in ((10, 1, 1200), (5, 10, 6 * 60 + 4 * 6)):
        sites = make_sites(image_set, sites=4, ratio=ratio, classes_per_site=each, by_writer=True)
        writers = [set(image_set.writers[rows_of(images)]) for images in sites.values()]
        assert [len(own) for own in writers] == [3] * 4 and len(set.union(*writers)) == 12
        counts = training_counts(sites, 10)
        assert counts.sum() == trained and (np.count_nonzero(counts, axis=1) == each).all()
        assert sum(images.held_out.sum() for images in sites.values()) == 120


def test_dirichlet_sites_keep_every_image_and_differ_more_as_alpha_falls():
    image_set = numbered_set([200] * 5, test=20)
    even, uneven = (make_dirichlet_sites(image_set, sites=8, alpha=alpha) for alpha in (100, 0.1))
    assert sorted(np.concatenate([rows_of(own) for own in uneven.values()])) == list(range(1100))
    assert wcs(training_counts(even, 5)) > 0.97 and wcs(training_counts(uneven, 5)) < 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ratio": 0.5}, "from 1 up"),
        ({"ratio": float("nan")}, "from 1 up"),
        ({"sites": 0}, "Choose 1 to 1,024"),
        ({"classes_per_site": 11}, "Choose 1 to 10 classes"),
        ({"ratio": 50, "classes_per_site": 1}, "4 sites would have no training image"),
        ({"minority": ["cat"]}, "--minority must name"),
        ({"by_writer": True}, "do not say who wrote them"),
    ],
)
def test_an_impossible_deal_is_refused(options, cause):
    with pytest.raises(RarefedError, match=cause):
        make_sites(numbered_set([50] * 10), **{"sites": 20} | options)
