import shutil

import pytest

from rarefed_common.bundle import KEYS_FILE, load_bundle
from rarefed_common.errors import RarefedError
from rarefed_common.job import load_job
from rarefed_lab import demo_data
from rarefed_lab.compose import volumes as setup

HOSPITALS = [f"hospital-{number:02}" for number in range(1, demo_data.HOSPITALS + 1)]
MEMBERS = ["coordinator", "operator", *HOSPITALS]


def empty_volumes(folder):
    for name in ("authority", *MEMBERS):
        (folder / name).mkdir()
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = empty_volumes(tmp_path_factory.mktemp("volumes"))
    setup.fill_volumes(folder)
    return folder


@pytest.fixture
def volumes(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "volumes")


def test_each_volume_holds_only_its_own(volumes):
    for name in MEMBERS:
        assert load_bundle(volumes / name / "bundle", None).name == name
    held = {name: {path.name for path in (volumes / name).iterdir()} for name in MEMBERS}
    assert held == {
        "coordinator": {"bundle"},
        "operator": {"bundle", "job.toml"},
        **{name: {"bundle", "patients.csv"} for name in HOSPITALS},
    }
    assert not (volumes / "coordinator/bundle" / KEYS_FILE).exists()
    assert [path.name for path in (volumes / "authority").glob("*/*")] == ["authority"]
    assert len({(volumes / name / "patients.csv").read_bytes() for name in HOSPITALS}) == 10
    assert load_job(volumes / "operator/job.toml").data.label == demo_data.LABEL


def test_a_second_setup_keeps_everything(volumes):
    (volumes / "operator/job.toml").write_text("edited")
    (volumes / "hospital-03/patients.csv").write_text("edited")
    before = contents(volumes)
    setup.fill_volumes(volumes)
    assert contents(volumes) == before


def test_an_interrupted_setup_is_finished_with_the_same_keys(tmp_path, monkeypatch):
    volumes, write = empty_volumes(tmp_path), setup.write_atomically

    def fail_within_a_bundle(path, content, **options):
        if "hospital-04" in path.parts and any(path.parent.iterdir()):
            raise OSError("No space left on device")
        write(path, content, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(setup, "write_atomically", fail_within_a_bundle)
        setup.fill_volumes(volumes)
    authority = load_bundle(volumes / "coordinator/bundle", None).ca_pem
    setup.fill_volumes(volumes)
    assert {load_bundle(volumes / name / "bundle", None).ca_pem for name in MEMBERS} == {authority}


@pytest.mark.parametrize("lost", ["authority", "hospital-07"])
def test_a_lost_volume_is_named_and_no_key_is_replaced(volumes, lost):
    shutil.rmtree(volumes / lost)
    (volumes / lost).mkdir()
    before = contents(volumes)
    with pytest.raises(RarefedError, match=f"volume {lost} .*down -v"):
        setup.fill_volumes(volumes)
    assert contents(volumes) == before
