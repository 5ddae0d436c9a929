"""The daemons as real processes over TLS."""

import json
import shutil
import signal

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from rarefed_common.authority import create_consortium
from rarefed_common.bundle import KEYS_FILE, load_bundle
from rarefed_common.channel import client_options
from rarefed_common.job import load_job
from rarefed_common.signed_job import sign_job
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.coordinator_pb2_grpc import CoordinatorStub
from tests.process_federation import ProcessFederation, free_address, rarefed, scrape, wait_until


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    with ProcessFederation(tmp_path_factory.mktemp("federation")) as federation:
        federation.site_metrics = free_address()
        federation.start_site("alder", "--share-scores", "--metrics", federation.site_metrics)
        federation.start_site("birch")
        federation.daemons["alder"].await_log("No connection")  # any order will do
        federation.start_coordinator()
        federation.start_site("cedar")
        federation.start_site("elm")
        federation.wait_for_sites()
        yield federation


def submit(federation, *overrides):
    return federation.operator.submit(load_job(federation.job_file, overrides))


def channel(federation, identity):
    trusted = load_bundle(federation.bundles / "operator", None).ca_pem
    own = (identity.key_pem, identity.certificate_pem) if identity else ()
    credentials = grpc.ssl_channel_credentials(trusted, *own)
    return grpc.secure_channel(federation.address, credentials, client_options(federation.address))


def refusal(call):
    with pytest.raises(grpc.RpcError) as error:
        call()
    return error.value.code()


def test_submit_status_export_and_metrics(federation, tmp_path):
    done = federation.command(
        "submit", federation.job_file, "--set", "name=first", "--wait", "--out", tmp_path / "a"
    )
    assert done.returncode == 0, done.stderr
    job_id = done.stdout.split()[0]
    assert "\x1b" not in done.stderr and "round 3/" in done.stderr
    assert f"{job_id}  finished" in federation.command("status").stdout
    assert federation.command("export", "first", "--out", tmp_path / "b").returncode == 0
    result, again = (json.loads((tmp_path / out / "result.json").read_text()) for out in "ab")
    assert result | {"created": None} == again | {"created": None}
    assert result["metrics"]["auc"] > 0.7

    def of_job(name):
        return [(k, v) for k, v in scrape(federation.metrics)[name] if k["job_id"] == job_id]

    for name in ("flcr", "cei", "mid", "wcs"):
        assert of_job(f"rarefed_job_{name}")[0][1] == pytest.approx(result[name], abs=1e-3)
    for name in ("loss", "accuracy", "precision", "recall", "f1", "auc", "round_seconds"):
        assert of_job(f"rarefed_job_{name}")[0][1] > 0
    assert len(of_job("rarefed_job_phase_seconds")) == 5
    assert {labels["site"] for labels, _ in of_job("rarefed_job_site_score")} == {"alder"}
    assert scrape(federation.metrics)["rarefed_sites_connected"][0][1] == 4
    assert scrape(federation.site_metrics)["rarefed_client_compute_seconds_sum"][0][1] > 0


def test_a_site_killed_mid_round_does_not_stop_the_job_and_joins_again(federation):
    job_id = submit(federation, "training.rounds=5000")
    wait_until(
        lambda: (job := federation.job(job_id)).round > 2 and job.phase in ("shares", "upload")
    )
    federation.kill("birch")
    round = federation.job(job_id).round
    wait_until(lambda: federation.job(job_id).round > round + 3)
    assert "birch" not in federation.job(job_id).selected
    federation.start_site("birch")
    federation.daemons["birch"].await_log(f"{job_id}: in the .* over 4 sites")
    assert federation.command("cancel", job_id).returncode == 0
    assert federation.job(job_id).state == api.JobStatus.CANCELLED


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_restarted_coordinator_reaches_the_same_model(federation, how):
    undisturbed = federation.finish(submit(federation, "training.rounds=12"))
    job_id = submit(federation, "training.rounds=12", "federation.pause_seconds=0.05")
    wait_until(lambda: federation.job(job_id).round >= 3)
    process = federation.daemons["coordinator"].process
    process.send_signal(how)
    assert process.wait(10) == (0 if how == signal.SIGTERM else -how)
    assert "Traceback" not in federation.daemons["coordinator"].log.read_text()
    federation.kill("coordinator")
    federation.start_coordinator()
    assert federation.finish(job_id).parts == undisturbed.parts


def test_a_site_stops_cleanly_on_sigterm(federation):
    process = federation.daemons["elm"].process
    process.terminate()
    assert process.wait(10) == 0
    federation.kill("elm")
    federation.start_site("elm")
    federation.wait_for_sites()


def test_a_job_that_fits_no_sites_data_fails_and_the_details_stay_at_the_sites(federation):
    done = federation.command("submit", federation.job_file, "--set", "data.label=absent", "--wait")
    assert done.returncode == 1
    assert "its data does not fit the job" in done.stderr.splitlines()[-1]
    assert "absent" in federation.daemons["alder"].complaint()
    assert "alder.csv" not in federation.daemons["coordinator"].log.read_text()


def test_daemons_listen_only_where_they_are_told_and_never_fork(federation):
    def listening(name):
        process = psutil.Process(federation.daemons[name].process.pid)
        assert not process.children()
        sockets = [s.laddr for s in process.net_connections() if s.status == psutil.CONN_LISTEN]
        return {f"{host.removeprefix('::ffff:')}:{port}" for host, port in sockets}

    assert listening("coordinator") == {federation.address, federation.metrics}
    assert listening("alder") == {federation.site_metrics}
    assert listening("cedar") == set()


def test_no_metric_is_labelled_by_round(federation):
    federation.finish(submit(federation, "training.rounds=2"))
    samples = scrape(federation.metrics).values()
    labels = {label for series in samples for named, _ in series for label in named}
    assert labels == {
        "job_id",
        "job_name",
        "site",
        "state",
        "phase",
        "direction",
        "measure",
        "holder",
    }


def test_health_checks_are_answered(federation):
    with channel(federation, load_bundle(federation.bundles / "elm", None)) as connection:
        answer = health_pb2_grpc.HealthStub(connection).Check(health_pb2.HealthCheckRequest())
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_a_client_without_a_valid_certificate_is_refused(federation, tmp_path):
    create_consortium(tmp_path / "other", ["alder", "b", "c"], ["127.0.0.1"], key_bits=2048)
    for connection in (
        grpc.insecure_channel(federation.address, client_options(federation.address)),
        channel(federation, None),
        channel(federation, load_bundle(tmp_path / "other" / "operator", None)),
    ):
        with connection:
            stub = CoordinatorStub(connection)
            code = refusal(lambda stub=stub: stub.Status(api.StatusRequest(), timeout=10))
            assert code == grpc.StatusCode.UNAVAILABLE


def test_each_role_is_refused_the_other_roles_calls(federation):
    site = load_bundle(federation.bundles / "elm", None)
    job, request = sign_job(load_job(federation.job_file), site.keyring.newest), api.JobRequest()
    with channel(federation, site) as connection:
        stub = CoordinatorStub(connection)
        for call in (
            lambda: stub.Submit(job),
            lambda: stub.Status(api.StatusRequest()),
            lambda: stub.Cancel(request),
            lambda: next(stub.Watch(request)),
            lambda: next(stub.Export(request)),
            lambda: stub.ExchangeNotice(pb.Notice()),
        ):
            assert refusal(call) == grpc.StatusCode.PERMISSION_DENIED
    with channel(federation, load_bundle(federation.bundles / "operator", None)) as connection:
        stream = CoordinatorStub(connection).Join(iter([]))
        assert refusal(lambda: next(stream)) == grpc.StatusCode.PERMISSION_DENIED


def test_a_second_coordinator_is_refused_the_port_and_the_state_folder(federation, tmp_path):
    bundle, state = federation.bundles / "coordinator", federation.folder / "state" / "coordinator"
    for listen, folder, cause in (
        (federation.address, tmp_path, federation.address),
        ("127.0.0.1:0", state, "Another rarefed uses this folder"),
    ):
        done = rarefed("server", "--bundle", bundle, "--listen", listen, "--state", folder)
        assert done.returncode == 1
        assert cause in done.stderr and len(done.stderr.splitlines()) == 1


def test_the_coordinator_refuses_a_bundle_with_the_private_key(federation, tmp_path):
    bundle = shutil.copytree(federation.bundles / "coordinator", tmp_path / "bundle")
    shutil.copy(federation.bundles / "elm" / KEYS_FILE, bundle / "notes.txt")
    settings = {"BUNDLE": bundle, "LISTEN": "127.0.0.1:0", "STATE": tmp_path / "state"}
    done = rarefed("server", env={f"RAREFED_{name}": value for name, value in settings.items()})
    assert done.returncode == 1
    assert "holds a federation key" in done.stderr
