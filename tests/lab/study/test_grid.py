"""From a study file to its runs, without running any."""

from pathlib import Path

import numpy as np
import pytest

from rarefed_common.errors import RarefedError
from rarefed_common.job import load_job
from rarefed_lab.mimic import write_table
from rarefed_lab.study.cases import load_cases
from rarefed_lab.study.file import Narrowing, load_study
from rarefed_lab.study.grid import lay_out
from tests.made_up_study import STUDY, write_study

EXAMPLES = Path(__file__).parents[3] / "examples"


def cells_of(path, overrides=(), **narrowing):
    study = load_study(path, Narrowing(**narrowing))
    return lay_out(study, load_cases(study), overrides)


def keys_of(path, overrides=(), **narrowing):
    return {(c.method, c.seed): c.key for c in cells_of(path, overrides, **narrowing)}


def test_a_run_is_known_by_its_settings_and_the_content_of_its_data(tmp_path):
    path = write_study(tmp_path)
    keys = keys_of(path)
    assert len(set(keys.values())) == 3 * 4 and keys["none", 1] == keys["none-tuned", 1]
    assert keys_of(path, seeds=2, methods=["weighted"]).items() < keys.items()

    moved = (tmp_path / "patients.csv").rename(tmp_path / "moved.csv")
    assert keys_of(path, data=[f"wards={moved}"]) == keys
    (tmp_path / "patients.csv").write_text(moved.read_text().replace("lived", "died", 1))
    changed = [keys_of(path)]
    changed.append(keys_of(write_study(tmp_path), ["convergence.tolerance=0.01"]))
    for split in ("dirichlet = 1, sites = 3", "dirichlet = 2, sites = 3"):
        changed.append(keys_of(write_study(tmp_path, STUDY.replace('by = "hospital"', split))))
    assert len({key for each in (keys, *changed) for key in each.values()}) == 5 * 3 * 4


def test_a_new_release_repeats_every_run(tmp_path):
    order = cells_of(write_study(tmp_path))[0].order
    assert order.model_copy(update={"release": "9.9"}).key != order.key


def test_methods_share_their_sites_and_seeds_do_not(tmp_path):
    text = STUDY.replace('by = "hospital"', "dirichlet = 1, sites = 3")
    ages = {}
    for cell in cells_of(write_study(tmp_path, text)):
        sites = cell.case.parcel.deal(cell.order.job, cell.order.split)
        ages.setdefault(cell.seed, set()).add(sites["site-01"].numeric.tobytes())
    assert [len(each) for each in ages.values()] == [1, 1, 1]
    assert len(set.union(*ages.values())) == 3


def test_later_settings_win(tmp_path):
    (tmp_path / "own.toml").write_text("name = 'x'\n[training]\nrounds = 7\nl2 = 2\nseed = 9")
    path = write_study(tmp_path, STUDY + 'own = { job = "own.toml", "training.l2" = 3 }')
    for overrides, expected in (((), (7, 3)), (["training.l2=4"], (7, 4))):
        jobs = {cell.method: cell.order.job.training for cell in cells_of(path, overrides)}
        assert (jobs["own"].rounds, jobs["own"].l2, jobs["own"].seed) == (*expected, 2)
        assert jobs["none"].rounds == 3


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("seeds = 3", "seed = 3", {}, "seed: no such key"),
        ("seeds = 3", "seeds = 0", {}, "seeds: Input should be greater"),
        ("seeds = 3", "seeds = 1_000_000", {}, "the limit is 100,000"),
        ("seeds = 3", "seeds = ", {}, "not a TOML file"),
        ("weighted.", '"=1+1".', {}, "should match pattern"),
        ("weighted.", "pooled.", {}, "are baselines"),
        ("patients.csv", "absent.csv", {}, "--data wards=PATH"),
        ("splits.hospitals", "#", {}, "a path needs splits"),
        ('by = "hospital"', "dirichlet = 1", {}, "splits.hospitals: Say how many sites"),
        ('by = "hospital"', "dirichlet = 1, sites = 99", {}, "hospitals: 450 rows cannot give"),
        ('by = "hospital"', 'by = "hospital", sites = 2', {}, "at least 3 sites"),
        ('by = "hospital"', 'by = "hospitl"', {}, "Did you mean 'hospital'"),
        ('["hospital"]', '["nothing"]', {}, "data.wards: drop: no column 'nothing'"),
        ('label = "outcome"', "", {}, "Name the outcome's column"),
        ("training.rounds", "training.round", {}, "method 'none'.*Did you mean training.rounds"),
        ("training.rounds", "training.sites_per_round = 3\nevaluation.every", {}, "FLCR needs"),
        ("training.rounds", "training.seed", {}, "remove training.seed"),
        ('"balanced"', '"none"', {}, "'none' and 'weighted' have the same settings"),
        (
            'imbalance.class_weights = "balanced"',
            "evaluation.test_share = 0.3",
            {},
            "different rows",
        ),
        ("", "", {"methods": ["smote"]}, "--method: the study has no 'smote'"),
        ("", "", {"methods": ["pooled"]}, "only baselines"),
        ("", "", {"splits": ["other"]}, "It has 'hospitals'"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, old, new, options, message):
    with pytest.raises(RarefedError, match=message) as error:
        cells_of(write_study(tmp_path, STUDY.replace(old, new)), **options)
    assert len(str(error.value).splitlines()) <= 2


def test_the_resampling_example_is_the_papers_design():
    cells = cells_of(EXAMPLES / "resampling-study.toml")
    methods = [cell for cell in cells if not cell.is_baseline]
    assert {(cell.job.imbalance.resampling, cell.seed) for cell in methods} == {
        (method, seed)
        for method in ("none", "smote", "undersample", "hybrid")
        for seed in range(15)
    }
    assert len(cells) == 15 * 7 and len(cells[0].case.parcel.deal(cells[0].job, None)) == 10


def test_the_imbalance_example_is_the_papers_table_one():
    study = load_study(EXAMPLES / "imbalance-study.toml", Narrowing())
    assert study.size == 3 * 10 * 15 * 2
    for name, top in (("mnist", (20, 60)), ("cifar-10", (20, 50)), ("femnist", (30, 100))):
        cases = {(s.ratio, s.classes_per_site) for s in study.data[name].splits.values()}
        thinned = {(ratio, classes) for ratio in (10, *top) for classes in (10, 2)}
        assert cases == thinned | {(1, 10), (1, 5), (1, 2), (1, 1)}


def test_the_imbalance_example_trains_the_jobs_of_the_mnist_examples(public_data):
    place = f"mnist={public_data / 'mnist'}"
    cells = cells_of(EXAMPLES / "imbalance-study.toml", data=[place], splits=["g60-s2"], seeds=1)
    examples = [load_job(EXAMPLES / n, ["name=study"]) for n in ("mnist-paper.toml", "mnist.toml")]
    assert [cell.order.job for cell in cells] == examples
    sites = cells[0].case.parcel.deal(cells[0].job, cells[0].case.split)
    assert len(sites) == 100 and {len(np.unique(site.labels)) for site in sites.values()} == {2}


def test_the_mimic_example_takes_the_table_of_rarefed_mimic(public_data, tmp_path):
    write_table(public_data / "mimic-iii-demo", tmp_path / "mimic.csv")
    place = f"mimic={tmp_path / 'mimic.csv'}"
    cells = cells_of(EXAMPLES / "mimic-study.toml", data=[place], splits=["care-units"])
    assert len(cells) == 15 * 7
    assert "age" in cells[0].job.data.numeric and "subject_id" not in cells[0].job.data.features
