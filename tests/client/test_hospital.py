import numpy as np
import pandas as pd
import pytest

from rarefed_client.hospital import Hospital, SiteOptions
from rarefed_client.policy import approve_job
from rarefed_common.errors import ApprovalPending, DataError
from rarefed_common.job import load_job, make_job
from tests.made_up_images import noise
from tests.memory_federation import MemoryFederation, toy_job
from tests.process_federation import JOB, write_site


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


def test_a_site_sits_out_while_its_data_differs_from_when_the_job_began(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    job, data = load_job(tmp_path / "job.toml"), write_site(tmp_path / "a.csv", seed=1)
    options = SiteOptions(tmp_path, "localhost:1", data, tmp_path, device="cpu")
    hospital = Hospital("a", options)
    hospital.admit("job-1", job)
    program = hospital.program("job-1", job)
    write_site(data, seed=2)
    for running_or_restarted in (hospital, Hospital("a", options)):
        with pytest.raises(DataError, match="has changed since this job began"):
            running_or_restarted.program("job-1", job)
    data.rename(tmp_path / "moved.csv")
    with pytest.raises(DataError, match="No such file"):
        hospital.program("job-1", job)
    write_site(data, seed=1)
    assert hospital.program("job-1", job) is program
    write_site(data, seed=2)
    hospital.admit("job-2", job)
    assert hospital.program("job-2", job) is not program


@pytest.mark.parametrize("ending", ["finished", "cancelled", "away", "killed as it heard"])
def test_no_plain_update_stays_on_disk_after_its_job(tmp_path, small_key, ending):
    data = tmp_path / "images.npz"
    np.savez(data, images=noise(20, 8, 8), labels=np.arange(20) % 2)
    hosts = {
        site: Hospital(site, SiteOptions(tmp_path, "", data, tmp_path / site, device="cpu"))
        for site in "abc"
    }
    schema = {"kind": "images", "classes": ["0", "1"], "height": 8, "width": 8, "channels": 1}
    federation = MemoryFederation(small_key, hosts=hosts)
    job_id = federation.submit(make_job({"data": schema}, ["training.rounds=1"]))

    def updates():
        return list(tmp_path.glob("*/jobs/*/*update.safetensors*"))

    federation.settle(until=lambda: len(updates()) == 3)
    assert len(updates()) == 3
    if ending == "away":
        federation.disconnect("a")
    if ending == "killed as it heard":
        federation.ledgers["a"].end(job_id)
        (tmp_path / "a" / "jobs" / job_id / ".update.safetensors.0a1b2c3d.tmp").touch()
    if ending != "finished":
        federation.coordinator.cancel(job_id, federation.now)
        federation.restart_site("a")
    federation.run()
    assert not updates()
    assert len(list(tmp_path.glob("*/jobs/*/model"))) == (3 if ending == "finished" else 0)


@pytest.mark.parametrize(
    ("column", "cell", "said"),
    [
        ("age", "Mrs Lee", "column 'age', row 2"),
        ("died", "O'Lee", "'died'"),
        ("age", "> 8912", "'age'"),
    ],
)
def test_a_daemon_says_where_a_problem_is_and_quotes_no_cell(tmp_path, caplog, column, cell, said):
    (tmp_path / "job.toml").write_text(JOB)
    job, data = load_job(tmp_path / "job.toml"), write_site(tmp_path / "a.csv", seed=1)
    table = pd.read_csv(data, dtype=str)
    table.loc[0, column] = cell
    table.to_csv(data, index=False)
    hospital = Hospital("a", SiteOptions(tmp_path, "localhost:1", data, tmp_path, device="cpu"))
    hospital.admit("job-1", job)
    try:
        hospital.program("job-1", job)
        message = caplog.text
    except DataError as error:
        message = str(error)
    assert (
        said in message and "'...'" in message and cell[-3:] not in message.replace(str(data), "")
    )
