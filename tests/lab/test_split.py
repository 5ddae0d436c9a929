import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefed_client.imbalance import wcs
from rarefed_client.tables import read_records, site_name
from rarefed_common.errors import RarefedError
from rarefed_common.schema import TableSchema
from rarefed_lab import partition
from rarefed_lab.split import ByColumn, ByDirichlet, ByRatio, choose_scheme, split_table

TEN_CLASSES = np.repeat(np.arange(10), 600)


def rng(seed=0):
    return np.random.default_rng(seed)


def counts_of(labels, sites):
    return np.array([np.bincount(labels[rows], minlength=labels.max() + 1) for rows in sites])


def assert_is_partition(sites, size):
    assert sorted(np.concatenate(sites)) == list(range(size))


@given(st.integers(1, 30), st.floats(0.001, 100), st.integers(0, 1000))
def test_dirichlet_deals_every_row_once_and_leaves_no_site_too_small(sites, alpha, seed):
    dealt = partition.by_dirichlet(np.arange(300) % 7 // 6, sites, alpha, rng(seed))
    assert_is_partition(dealt, 300)
    assert len(dealt) == sites and min(map(len, dealt)) >= 10


def test_a_smaller_concentration_makes_sites_less_alike():
    uneven, even = (
        wcs(counts_of(TEN_CLASSES, partition.by_dirichlet(TEN_CLASSES, 10, alpha, rng())))
        for alpha in (0.1, 100)
    )
    assert uneven < 0.7 and even > 0.98


@given(st.integers(10, 100), st.integers(1, 10), st.integers(0, 1000))
def test_each_site_gets_exactly_its_number_of_classes(sites, each, seed):
    dealt = partition.by_classes(TEN_CLASSES, sites, each, rng(seed))
    assert_is_partition(dealt, len(TEN_CLASSES))
    assert np.count_nonzero(counts_of(TEN_CLASSES, dealt), axis=1).tolist() == [each] * sites


@pytest.mark.parametrize(("ratio", "counts"), [(30, [900, 30]), (9, [900, 100]), (2, [200, 100])])
def test_thinning_reaches_the_ratio_from_either_side(ratio, counts):
    labels = np.repeat([0, 1], [900, 100])
    assert (
        np.bincount(labels[partition.thin_to_ratio(labels, ratio, [1], rng())]).tolist() == counts
    )


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def rows_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture
def stays(tmp_path):
    rows = [[i // 3, "ABBCCC"[i * 5 % 7 % 6], i, int(i % 5 == 0)] for i in range(300)]
    return write(tmp_path / "stays.csv", [["pid", "unit", "n", "died"], *rows])


def test_the_largest_groups_become_sites_and_the_rest_is_reported(stays, tmp_path):
    split = split_table(stays, tmp_path / "out", ByColumn("UNIT", 1), "died")
    frame = pd.read_csv(stays)
    assert list(split.counts) == [tmp_path / "out" / "C.csv"]
    assert pd.read_csv(tmp_path / "out" / "C.csv").n.tolist() == frame.n[frame.unit == "C"].tolist()
    assert f"left out {(frame.unit != 'C').sum()} rows in 2 smaller groups" in split.notes[0]


@pytest.mark.parametrize("scheme", [ByColumn("unit"), ByDirichlet(1, 4), ByRatio(None, 2, 4)])
def test_a_patient_stays_at_one_site(stays, tmp_path, scheme):
    split = split_table(stays, tmp_path / "out", scheme, "died", patient_id="pid")
    sites = [pd.read_csv(path) for path in split.counts]
    assert_is_partition([site.n for site in sites], 300)
    assert sum(site.pid.nunique() for site in sites) == 100


def test_cells_survive_and_file_names_are_safe_and_distinct(tmp_path):
    groups = ["../up", "/up", "UP?", "CON", "北京", "上海", "x" * 99, "x" * 98, "a.csv"]
    cells = ["007", "1.50", " None ", "NA", 'a "b",\nc', "=1+1", "1,5", "", "é"]
    rows = [
        [group, cell, str(i % 2)] for i, (group, cell) in enumerate(zip(groups, cells, strict=True))
    ]
    source = write(tmp_path / "all.csv", [["g", "x", "y"], *rows])
    split = split_table(source, tmp_path / "out", ByColumn("g"), "y")
    assert sorted((tmp_path / "out").iterdir()) == sorted(split.counts)
    assert all(site_name(path) == path.stem for path in split.counts)
    assert len({path.stem.lower() for path in split.counts} - {"con"}) == len(groups)
    assert sorted(row for path in split.counts for row in rows_in(path)[1:]) == sorted(rows)


def test_sites_inherit_the_settings_that_still_apply(tmp_path):
    source = tmp_path / "raw.data"
    source.write_bytes("é;1,234;0\né;-1;1\n".encode("cp1252"))
    (tmp_path / "raw.data.toml").write_text(
        'encoding = "cp1252"\ncolumns = ["g", "x", "y"]\ndecimal = ","\nmissing_in.x = [-1]'
    )
    (path,) = split_table(source, tmp_path / "out", ByColumn("g"), "y").counts
    records = read_records(path, TableSchema(label="y", classes=("0", "1"), numeric=("x",)))
    np.testing.assert_array_equal(records.numeric, [[1.234], [np.nan]])


def test_a_split_can_be_repeated_but_never_mixes_with_another(stays, tmp_path):
    out = tmp_path / "out"
    split_table(stays, out, ByDirichlet(1, 4), "died")
    before = {path: path.read_bytes() for path in out.iterdir()}
    split_table(stays, out, ByDirichlet(1, 4), "died")
    for scheme, seed in ((ByDirichlet(1, 4), 1), (ByColumn("unit"), 0)):
        with pytest.raises(RarefedError, match="already holds other data"):
            split_table(stays, out, scheme, "died", seed=seed)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [
        (ByColumn("unit", 4), "3 values, too few for 4 sites"),
        (ByColumn("ward"), "no column 'ward'"),
        (ByDirichlet(0, 3), "must be a number above 0"),
        (ByDirichlet(float("nan"), 3), "must be a number above 0"),
        (ByDirichlet(1, 31), "Use fewer sites"),
        (ByRatio(0.5, 2, 3), "from 1 up"),
        (ByRatio(10, 3, 3), "Choose 1 to 2 classes per site"),
        (ByRatio(100, 2, 3), "cannot be shared by 3 sites"),
        (ByRatio(10, 2, 3, ["7"]), "--minority must name"),
    ],
)
def test_an_impossible_split_is_refused_and_writes_nothing(stays, tmp_path, scheme, cause):
    with pytest.raises(RarefedError, match=cause):
        split_table(stays, tmp_path / "out", scheme, "died")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((None, None, None, None, [], 3), "Choose one way"),
        (("unit", 0.5, None, None, [], 3), "Choose one way"),
        ((None, 0.5, None, None, [], None), "how many sites"),
        ((None, 0.5, None, None, ["1"], 3), "--minority needs --ratio"),
    ],
)
def test_options_must_choose_one_scheme(options, cause):
    with pytest.raises(RarefedError, match=cause):
        choose_scheme(*options)
