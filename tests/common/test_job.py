import re
from pathlib import Path

import pytest

from rarefed_common.errors import RarefedError
from rarefed_common.job import Job, load_job

FILE = """
[data]
label = "died"
classes = ["no", "yes"]
numeric = ["age"]
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "job.toml").write_text(FILE, encoding="utf-8-sig")
    return tmp_path / "job.toml"


def test_overrides_are_typed_and_survive_the_wire(path):
    job = load_job(path, ["training.rounds=7", "imbalance.resampling = smote", "training.l2=0.5"])
    assert (job.training.rounds, job.imbalance.resampling, job.training.l2) == (7, "smote", 0.5)
    assert Job.model_validate_json(job.model_dump_json()) == job


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("training.round=5", "training.round: no such key. Did you mean training.rounds?"),
        ("rounds=5", "Did you mean training.rounds?"),
        ("training.resampling=smote", "Did you mean imbalance.resampling?"),
        ("trainng.rounds=5", "Did you mean training?"),
        ("colour=red", "colour: no such key. docs/job-file.md lists them all."),
        ("training.rounds=0", "training.rounds: Input should be greater than or equal to 1, not 0"),
        ("training.l2=nan", "training.l2: Input should be a finite number"),
        ("imbalance.resampling=SMOTE", "imbalance.resampling: Input should be 'none', "),
        ("training=5", "training: this is a section"),
        ("training.rounds", "write KEY=VALUE"),
        ("data.label.x=1", "'label' is a setting, not a section"),
        ("data.numeric=['died']", "data: the label 'died' cannot also be a feature"),
        ("training.algorithm=newton training.sites_per_round=3", ": training.sites_per_round: "),
        ("training.algorithm=newton training.patience=3", ": training.patience: "),
        ("training.algorithm=newton imbalance.focal_gamma=2", ": imbalance.focal_gamma: "),
        ("training.algorithm=fedprox training.local_epochs=1", ": training.local_epochs: "),
        ("imbalance.resampling=smote imbalance.class_weights=balanced", "already balances"),
        ("data.classes=['a','b','c'] evaluation.target_recall=0.9", "two classes"),
    ],
)
def test_a_mistake_names_its_key_in_one_line(path, overrides, message):
    with pytest.raises(RarefedError, match=re.escape(message)) as caught:
        load_job(path, overrides.split())
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "data: this key is missing"), (b"[data", "not a TOML"), (b"#" * 2**21, "is over")],
    ids=["empty", "broken", "huge"],
)
def test_a_wrong_file_is_refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(RarefedError, match=message):
        load_job(path)


def test_the_manual_has_every_key_with_its_default():
    manual = (Path(__file__).parents[2] / "docs" / "job-file.md").read_text()
    for section, field in Job.model_fields.items():
        if section not in ("name", "data"):
            table = manual.split(f"## `[{section}]`")[1].split("\n## ")[0]
            documented = dict(re.findall(r"^\| `(\w+)` \| (.+?) \|", table, re.MULTILINE))
            assert list(documented) == list(type(field.default).model_fields)
            for key, default in field.default:
                shown = f"{default:g}" if type(default) is float else str(default).lower()
                assert documented[key] == ("unset" if default is None else f"`{shown}`")
