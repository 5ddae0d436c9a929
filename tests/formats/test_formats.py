"""What each release stored still opens, whole. `record.py` makes the folders."""

import shutil
from datetime import timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import rarefed
from rarefed.cli import app
from rarefed_client.hospital import Hospital, SiteOptions
from rarefed_client.protocol.ledger import Ledger
from rarefed_common import bundle, certificates
from rarefed_common.bundle import Role, load_bundle, read_membership
from rarefed_common.sealed_state import unseal_final, verify_steps
from rarefed_common.signed_job import verify_job
from rarefed_lab.results import Result
from rarefed_proto.coordinator_pb2 import JobStatus
from rarefed_server.registry import Registry
from rarefed_server.store import Store
from tests.memory_federation import MemoryFederation

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/bundles"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path):
    """A copy of the folder, on a day when its certificates are valid."""
    folder = shutil.copytree(request.param, tmp_path / "stored")
    certificate, _ = bundle.read_identity(folder / "bundles" / "a")
    then, check = (
        certificate.not_valid_before_utc + timedelta(days=2),
        certificates.validity_problem,
    )
    with mock.patch.object(certificates, "validity_problem", lambda c, now: check(c, then)):
        yield folder


def test_there_is_a_release_to_open():
    assert RELEASES


@pytest.mark.parametrize(("kind", "data"), [("table", "a.csv"), ("images", "a.npz")])
def test_a_model_predicts_as_it_did(stored, kind, data):
    expected = pd.read_csv(stored / kind / "predictions.csv")["probability"]
    probabilities = rarefed.load_model(stored / kind / "model").predict_proba(stored / data)
    assert np.asarray(probabilities)[:, 1] == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_the_authority_still_revokes(stored):
    done = CliRunner().invoke(
        app, ["revoke", "c", "--authority", str(stored / "bundles/authority")]
    )
    assert "NOT cut off yet" in str(done.exception)
    notice = read_membership(stored / "bundles" / "authority")
    assert [key.epoch for key in notice.keys_for(load_bundle(stored / "bundles/a", Role.SITE))] == [
        1,
        2,
    ]


def test_a_finished_job_exports_and_an_unfinished_one_goes_on(stored):
    keyring = load_bundle(stored / "bundles" / "operator", Role.OPERATOR).keyring
    state = stored / "state"
    store = Store(state / "coordinator" / "coordinator.sqlite")
    registry = Registry(load_bundle(stored / "bundles" / "coordinator", Role.COORDINATOR), store)
    assert registry.consortium.sites == {"a", "b", "c"}
    store.close()
    hosts = {
        site: Hospital(
            site, SiteOptions(stored, "", stored / f"{site}.csv", state / site, device="cpu")
        )
        for site in "abc"
    }
    federation = MemoryFederation(
        keyring.newest, hosts=hosts, store_file=state / "coordinator" / "coordinator.sqlite"
    )
    for site in hosts:
        federation.ledgers[site] = Ledger(state / site / "site.sqlite")
        federation.restart_site(site)
    federation.signed = federation.store.next_job()
    assert federation.status.steps > 0
    assert federation.run().state == JobStatus.FINISHED

    export = federation.coordinator.export("finished")
    final, parts = unseal_final(export.job, export.final, keyring)
    steps = verify_steps(final, export.steps)
    result = Result.from_run(verify_job(export.job, keyring), parts, steps, encrypted=True)
    expected = pd.read_csv(stored / "table" / "predictions.csv")["probability"].to_numpy()
    assert np.asarray(result.model.predict_proba(stored / "a.csv"))[:, 1] == pytest.approx(
        expected, abs=1e-5
    )
