import stat

import pytest

from rarefed_client.policy import Policy, approve_job, load_policy
from rarefed_common.errors import ApprovalPending, PolicyError, RarefedError
from rarefed_common.job import Job, load_job
from rarefed_common.job_fingerprint import fingerprint

JOB = """\
name = "mortality"
[data]
label = "died"
classes = ["no", "yes"]
patient_id = "id"
numeric = ["age"]
[data.categorical]
sex = ["f", "m"]
ward = ["a", "b"]
"""
COLUMNS = ("died", "id", "age", "sex", "ward")


@pytest.fixture
def job(tmp_path):
    def load(*overrides, text=JOB):
        (tmp_path / "job.toml").write_text(text)
        return load_job(tmp_path / "job.toml", overrides)

    return load


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.toml"


def verdict(policy, job):
    try:
        policy.check(job, fingerprint(job))
    except ApprovalPending:
        return "pending"
    except PolicyError as error:
        return str(error)
    return "allowed"


def test_without_a_file_any_job_is_allowed_in_cohorts_of_three(job):
    assert load_policy(None).min_cohort == 3
    assert verdict(load_policy(None), job()) == "allowed"


@pytest.mark.parametrize("column", COLUMNS)
def test_every_kind_of_column_needs_permission(job, column):
    assert verdict(Policy(allowed_columns=COLUMNS), job()) == "allowed"
    others = tuple(name for name in COLUMNS if name != column)
    assert f"forbids reading '{column}'." in verdict(Policy(allowed_columns=others), job())


def test_an_empty_list_allows_nothing(job):
    assert verdict(Policy(allowed_models=("logistic",)), job()) == "allowed"
    assert "allowed_models" in verdict(Policy(allowed_models=()), job())
    assert "allowed_columns" in verdict(Policy(allowed_columns=()), job())


def test_a_job_whose_cohorts_are_too_small_is_refused_at_once(job):
    assert verdict(Policy(min_cohort=5), job("training.sites_per_round=5")) == "allowed"
    assert "min_cohort" in verdict(Policy(min_cohort=5), job("training.sites_per_round=4"))


def test_a_fingerprint_follows_the_settings_and_not_the_spelling(job):
    original = fingerprint(job())
    respelt = "# a comment\n" + JOB.replace(" = ", "=") + "[training]\nseed = 0\n"
    assert fingerprint(job(text=respelt)) == original
    assert fingerprint(Job.model_validate_json(job().model_dump_json())) == original
    changes = ["training.seed=1", "imbalance.ratio=0.5", "name=other", 'data.numeric=["ssn"]']
    assert len({original, *(fingerprint(job(change)) for change in changes)}) == 5


@pytest.mark.parametrize("listed", ["", "approved_jobs = []\n", f'approved_jobs = ["{"0" * 64}"]'])
def test_approval_admits_exactly_that_job_and_keeps_the_file(job, path, listed):
    path.write_text(f"# agreed by the ethics board\nrequire_approval = true\n{listed}")
    path.chmod(0o640)
    assert verdict(load_policy(path), job()) == "pending"
    for approved in (job(), job("name=second"), job()):
        approve_job(approved, path)
    policy = load_policy(path)
    assert verdict(policy, job()) == verdict(policy, job("name=second")) == "allowed"
    assert verdict(policy, job("training.rounds=999")) == "pending"
    assert path.read_text().startswith("# agreed by the ethics board\n")
    assert path.read_text().count("# mortality") == 1
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_approval_does_not_override_the_other_rules(job, path):
    path.write_text('allowed_columns = ["age"]')
    with pytest.raises(PolicyError, match="allowed_columns"):
        approve_job(job(), path)
    policy = Policy(allowed_models=(), require_approval=True, approved_jobs=(fingerprint(job()),))
    assert "allowed_models" in verdict(policy, job())


def test_a_file_saved_by_notepad_works(job, path):
    path.write_bytes(b"\xef\xbb\xbfmin_cohort = 4\r\nrequire_approval = true\r\n")
    approve_job(job(), path)
    assert (load_policy(path).min_cohort, verdict(load_policy(path), job())) == (4, "allowed")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is missing"),
        (b"min_cohort = 2", "min_cohort"),
        (b"alowed_columns = []", "alowed_columns"),
        (b'allowed_columns = "age"', "allowed_columns"),
        (b'approved_jobs = ["abc"]', "approved_jobs"),
        (b"format = 2", "format 2"),
        (b"min_cohort =", "not a TOML file"),
        ("min_cohort = 4".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unusable_file_never_means_allow_all(path, content, message):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(RarefedError, match=message):
        load_policy(path)
