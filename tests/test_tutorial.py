import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd


def test_the_tutorials_commands_lead_from_a_csv_to_predictions(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
    script = "\n".join(re.findall(r"(?s)```sh\n(.*?)```", page))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True)

    risks = pd.read_csv(tmp_path / "risks.csv")
    assert risks["patient"].tolist() == pd.read_csv(tmp_path / "new.csv")["patient"].tolist()
    assert risks["probability"].between(0, 1, inclusive="neither").all()
    assert set(risks["prediction"]) <= {"died", "survived"}
    result = json.loads((tmp_path / "final" / "result.json").read_text())
    assert result["encrypted"]
    assert result["metrics"]["auc"] > 0.75
    assert result["odds_ratio_note"] is None
    for name in re.findall(r"`((?:trial|final)/\S+)`", page):
        assert (tmp_path / name).is_file()
