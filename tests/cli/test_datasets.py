"""Runs the commands of docs/datasets.md, as written, on the public data sets."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "datasets.md"
BLOCKS = {
    re.search(r"--out (\w+)-result", block)[1]: block
    for block in re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
}
# Above a range, a column that gives the outcome away has got into the job.
AUC_RANGES = {
    "ist": (0.77, 0.85),
    "eicu": (0.6, 0.85),
    "heart": (0.83, 0.96),
    "diabetes": (0.64, 0.7),
    "mimic": (0.5, 1.0),
}


@pytest.mark.parametrize("name", AUC_RANGES)
def test_the_documented_commands_give_a_model(name, public_data, tmp_path):
    (tmp_path / "Downloads").symlink_to(public_data)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"HOME": str(tmp_path), "PATH": path}
    subprocess.run(["sh", "-ec", BLOCKS[name]], cwd=tmp_path, env=environment, check=True)
    result = json.loads((tmp_path / f"{name}-result" / "result.json").read_text())
    low, high = AUC_RANGES[name]
    assert low < result["metrics"]["auc"] < high
