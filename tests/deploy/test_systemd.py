import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from rarefed.cli import app

ROOT = Path(__file__).parents[2]
UNITS = ROOT / "deploy" / "systemd"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
each_daemon = pytest.mark.parametrize("daemon", ["server", "client"])


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@needs_systemd
@each_daemon
def test_systemd_understands_every_line(daemon, tmp_path):
    unit = tmp_path / f"rarefed-{daemon}.service"
    installed = str(Path(sys.executable).parent)
    unit.write_text((UNITS / unit.name).read_text().replace("/opt/rarefed/bin", installed))
    done = analyze("verify", "--man=no", unit)
    assert done.returncode == 0
    assert unit.name not in done.stderr  # a misspelt line is only a warning


@needs_systemd
@each_daemon
def test_exposure_is_under_two_of_ten(daemon):
    done = analyze(
        "security", "--offline=true", "--threshold=19", UNITS / f"rarefed-{daemon}.service"
    )
    assert done.returncode == 0, done.stdout


@each_daemon
def test_the_unit_and_the_guide_set_every_required_option(daemon):
    settings = (UNITS / f"rarefed-{daemon}.service").read_text()
    if daemon == "client":
        settings += (ROOT / "docs/separate-machines.md").read_text()
    variables = set(re.findall(r"(RAREFED_\w+)=", settings))
    options = get_command(app).commands[daemon].params
    assert {option.envvar for option in options if option.required} <= variables
    assert variables <= {option.envvar for option in options}
