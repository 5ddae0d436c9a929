"""Fill the volumes of the compose demo. Safe to repeat, and to interrupt."""

import shutil
import tempfile
from pathlib import Path

from rarefed_common.authority import create_consortium
from rarefed_common.bundle import MANIFEST_FILE
from rarefed_common.errors import RarefedError
from rarefed_common.files import write_atomically
from rarefed_common.names import AUTHORITY, Role
from rarefed_lab import demo_data

_AFRESH = "Start afresh, without the results, with `docker compose down -v`."


def fill_volumes(volumes: Path) -> None:
    """`volumes` has a folder for the authority and for each member."""
    with tempfile.TemporaryDirectory() as scratch:
        hospitals = demo_data.write_hospitals(Path(scratch))
        _give_keys(volumes, [path.stem for path in hospitals])
        for path in hospitals:
            if not (patients := volumes / path.stem / "patients.csv").exists():
                write_atomically(patients, path.read_bytes(), secret=True)
        if not (job := volumes / Role.OPERATOR / "job.toml").exists():
            write_atomically(job, demo_data.demo_job(hospitals).encode())


def _give_keys(volumes: Path, sites: list[str]) -> None:
    bundles = {
        name: volumes / name / "bundle" for name in (Role.COORDINATOR, Role.OPERATOR, *sites)
    }
    consortium = volumes / AUTHORITY / "consortium"
    if not consortium.exists():
        if any(bundle.exists() for bundle in bundles.values()):
            raise RarefedError(f"Members have keys, but the volume {AUTHORITY} has none. {_AFRESH}")
        draft = consortium.with_name("draft")
        shutil.rmtree(draft, ignore_errors=True)
        create_consortium(draft, sites, [Role.COORDINATOR.value])
        draft.rename(consortium)
    for name, bundle in bundles.items():
        if (consortium / name).exists():
            _move(consortium / name, bundle)
        if not (bundle / MANIFEST_FILE).exists():
            raise RarefedError(f"The volume {name} has lost its keys. {_AFRESH}")


def _move(source: Path, target: Path) -> None:
    """Each file is on the other volume's disk before it leaves this one."""
    target.mkdir(mode=0o700, exist_ok=True)
    for path in source.iterdir():
        write_atomically(target / path.name, path.read_bytes(), secret=True)
        path.unlink()
    source.rmdir()
