"""`job`, `check` and `split` on images."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from rarefed.cli import app
from rarefed_client.images import read_images
from rarefed_client.tables import site_name
from rarefed_common.errors import RarefedError
from rarefed_common.job import load_job
from rarefed_lab.image_sets import load_image_set
from rarefed_lab.scenarios import make_sites
from tests.made_up_images import (
    femnist_writers,
    noise,
    save_folders,
    save_image,
    save_leaf,
    save_mnist,
)

SPLIT = "split digits --out sites --ratio 10 --classes-per-site 2 --sites 5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_mnist(tmp_path / "digits", train=200, test=50)
    save_folders(tmp_path / "north", {"well": 6, "ill": 2})
    Path("a.csv").write_text("age,died\n1,0\n2,1\n")


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def test_split_writes_the_librarys_sites_and_a_job_drafted_from_one_fits_all():
    report = " ".join(run(SPLIT + " --label ignored").stdout.split())
    # Six classes of 20 images and four of 2.
    assert "all 128 50 5 Γ 10 " in report and "LRID 77 " in report and "MID 0.1313" in report
    assert "MCS 0." in report and "WCS 0." in report and "Scenario 4" in report
    with Image.open("sites/heat-map.png") as picture:
        assert picture.format == "PNG"
    Path("job.toml").write_text(run("job sites/site-01.npz").stdout)
    job, digits = load_job(Path("job.toml")), load_image_set(Path("digits"))
    assert job.model.kind == "cnn" and job.data == digits.schema
    assert run("job digits").stdout == Path("job.toml").read_text()
    expected = make_sites(digits, sites=5, ratio=10, classes_per_site=2)
    files = sorted(Path("sites").glob("*.npz"))
    assert list(map(site_name, files)) == list(expected)
    for path, images in zip(files, expected.values(), strict=True):
        read = read_images(path, job.data)
        for field in ("pixels", "labels", "held_out"):
            assert np.array_equal(getattr(read, field), getattr(images, field))
    assert "images that the data sets apart" in run(f"check job.toml {files[-1]}").stdout


def test_a_split_can_be_repeated_but_never_mixed_with_another():
    run(SPLIT)
    before = {path: path.read_bytes() for path in Path("sites").iterdir()}
    run(SPLIT)
    with pytest.raises(RarefedError, match="already holds other data"):
        run(SPLIT + " --seed 1")
    assert {path: path.read_bytes() for path in Path("sites").iterdir()} == before


def test_split_by_writer_and_by_dirichlet():
    save_leaf(Path("leaf/all_data_0.json"), femnist_writers(4))
    report = run("split leaf --out writers --by writer").stdout
    assert "4 sites of 10 to 10 training images" in report and "Scenario 1" in report
    assert "Scenario 3" in run("split digits --out mixed --dirichlet 0.1 --sites 4").stdout


def test_a_job_from_folders_has_the_rarer_class_second_and_a_small_size():
    for number in range(9):
        save_image(Path(f"south/Well/{number}.jpg"), noise(100, 200, 3))
    drafted = run("job north south --name lungs")
    assert "17 images; the outcome is 'ill', in 11.8%" in drafted.stderr
    assert tomllib.loads(drafted.stdout)["data"] == {
        "kind": "images",
        "classes": ["well", "ill"],
        "height": 32,
        "width": 64,
        "channels": 3,
    }
    assert 'classes = ["ill", "well"]' in run("job north --positive WELL").stdout

    Path("job.toml").write_text(drafted.stdout)
    save_image(Path("north/ill/black.png"), np.zeros((6, 8), np.uint8))
    Path("north/notes.txt").touch()
    report = " ".join(run("check job.toml north").stdout.split())
    assert "fits the job 'lungs': 9 images" in report and "ill 3 33.3%" in report
    assert "Stored as 8x6 grey (9). The job reads them as 64x32 colour" in report
    assert "1 image of one plain shade" in report and "'notes.txt'" in report


@pytest.mark.parametrize("kind", ["images", "table"])
@pytest.mark.parametrize(
    ("rare", "common", "outcome"),
    [
        ("NORMAL", "PNEUMONIA", "PNEUMONIA"),
        ("no", "yes", "yes"),
        ("other", "malignant", "malignant"),
        ("healthy", "sepsis", "sepsis"),
        ("sepsis", "healthy", "sepsis"),
        ("left", "right", "left"),
    ],
)
def test_a_telling_name_decides_the_outcome_before_rarity_does(kind, rare, common, outcome):
    labels = [rare] * 12 + [common] * 30
    if kind == "images":
        np.savez("ward.npz", images=noise(42, 8, 8), labels=labels)
        drafted = run("job ward.npz")
    else:
        rows = (f"{20 + row * 7 % 13},{label}" for row, label in enumerate(labels))
        Path("ward.csv").write_text("\n".join(["age,finding", *rows]))
        drafted = run("job ward.csv --label finding")
    assert tomllib.loads(drafted.stdout)["data"]["classes"][1] == outcome


def test_the_numbers_of_image_classes_do_not_say_yes_or_no():
    np.savez("ward.npz", images=noise(9, 8, 8), labels=[0] * 2 + [1] * 7)
    assert tomllib.loads(run("job ward.npz").stdout)["data"]["classes"] == ["1", "0"]


def test_check_says_when_a_job_is_for_the_other_kind_of_data():
    Path("images.toml").write_text(run("job north").stdout)
    Path("table.toml").write_text('[data]\nlabel = "died"\nclasses = [0, 1]\nnumeric = ["age"]')
    with pytest.raises(RarefedError, match="is not a set of images"):
        run("check images.toml a.csv")
    with pytest.raises(RarefedError, match="The job is for a table"):
        run("check table.toml north")


def test_a_site_is_named_after_its_folder_even_from_inside(monkeypatch):
    monkeypatch.chdir("north")
    assert {site_name(Path(path)) for path in (".", "ill/..", "../north/", "north.NPZ")} == {
        "north"
    }


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("job a.csv", "needs --label"),
        ("job nowhere", "nowhere does not exist"),
        ("job north a.csv", "a.csv is not a set of images"),
        ("job north --drop age", "--drop is for tables"),
        ("job north --positive dead", "one of the classes 'ill', 'well'"),
        ("job digits --positive 3", "needs two classes"),
        ("split a.csv --out x --dirichlet 1 --sites 2", "needs --label"),
        ("split north --out north/x --ratio 2 --sites 2", "would become a class"),
        ("split digits --out x --by ward", "Images have no columns"),
        ("split digits --out x --by writer --dirichlet 1", "Choose one way"),
        ("split digits --out x --ratio 2", "how many sites"),
        ("split new --out x --ratio 2 --sites 2 --download svhn", "one of mnist, cifar10"),
    ],
)
def test_a_mistake_is_a_short_message(command, cause):
    with pytest.raises(RarefedError, match=cause) as error:
        run(command)
    assert len(str(error.value).splitlines()) <= 2 and not Path("x").exists()
