import pytest

from rarefed_client.hospital import Hospital, SiteOptions
from rarefed_client.policy import approve_job
from rarefed_common.errors import ApprovalPending
from rarefed_common.job import load_job
from tests.memory_federation import toy_job


def test_an_approval_covers_the_job_as_written_and_no_other_with_its_id(tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text("require_approval = true\nmin_cohort = 4\n")
    hospital = Hospital("a", SiteOptions(tmp_path, "localhost:1", policy, tmp_path, policy))
    with pytest.raises(ApprovalPending):
        hospital.admit("job-1", toy_job())
    approve_job(load_job(tmp_path / "jobs" / "job-1" / "job.toml"), policy)
    assert hospital.admit("job-1", toy_job()) == 4
    with pytest.raises(ApprovalPending):
        hospital.admit("job-1", toy_job("data.label=hiv"))
