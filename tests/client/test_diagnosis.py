import dataclasses
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import grpc
import pytest

from rarefed_client import diagnosis
from rarefed_client.diagnosis import diagnose
from rarefed_common.bundle import load_bundle, read_membership
from rarefed_common.certificates import identify
from rarefed_common.errors import RarefedError
from tests.connect_proxy import proxying
from tests.consortia import EXPIRED, copy_consortium, reissue, revoke, serving, without_proxies

REMOTE = "fl.example.test:8443"  # only ever reached through the test's own proxy


@pytest.fixture
def consortium(tmp_path, monkeypatch):
    without_proxies(monkeypatch)
    return copy_consortium(tmp_path / "consortium")


def coordinator(consortium, bundle=None, address="127.0.0.1:0"):
    def exchange(_request, context):
        caller = identify(context.auth_context()["x509_pem_cert"][0])
        if reason := read_membership(consortium / "authority").refusal(caller, datetime.now(UTC)):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, reason)
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "This call is for operators.")

    method = {"ExchangeNotice": grpc.unary_unary_rpc_method_handler(exchange)}
    service = grpc.method_handlers_generic_handler("rarefed.v1.Coordinator", method)
    return serving(bundle or load_bundle(consortium / "coordinator", None), address, [service])


@contextmanager
def unused_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def topics(consortium, server):
    return [line.partition(":")[0] for line in diagnose(consortium / "north", server)]


def failure(consortium, server):
    with pytest.raises(RarefedError) as error:
        topics(consortium, server)
    return str(error.value)


def test_a_sound_connection_passes_every_check(consortium):
    assert topics(consortium, None) == ["Certificate"]
    with coordinator(consortium) as port:
        passed = topics(consortium, f"localhost:{port}")
    assert passed == ["Certificate", "DNS", "Network", "TLS", "Name", "Coordinator"]


def test_own_expiry_is_announced_then_found_before_dialling(consortium):
    assert "Renew" not in next(diagnose(consortium / "north", None))
    reissue(consortium, "north", timedelta(days=5))
    assert "Renew it now" in next(diagnose(consortium / "north", None))
    reissue(consortium, "north", EXPIRED)
    with unused_port() as port:
        assert "expired on" in failure(consortium, f"127.0.0.1:{port}")


def test_dns(consortium, monkeypatch):
    def unknown(*_arguments, **_options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert failure(consortium, REMOTE).startswith(
        "DNS: this machine cannot resolve fl.example.test"
    )


def test_nothing_listening(consortium):
    with unused_port() as port:
        assert "refused the connection" in failure(consortium, f"127.0.0.1:{port}")


def test_a_firewall_that_drops_packets(consortium, monkeypatch):
    monkeypatch.setattr(diagnosis, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        assert failure(consortium, address).startswith(f"Firewall: {address} takes connections but")
        # That connection filled the backlog, so the kernel now drops what follows.
        assert failure(consortium, address).startswith(f"Firewall: {address} cannot be reached")


def test_a_port_that_speaks_something_else(consortium, monkeypatch):
    def greet():
        for _ in range(2):
            with listener.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(b"SSH-2.0-\x1b[31m\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=greet, daemon=True).start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        assert "not TLS" in failure(consortium, address)
        monkeypatch.setenv("https_proxy", address)
        message = failure(consortium, REMOTE)
    assert "gave no HTTP answer" in message
    assert message.isprintable()


def test_a_wrong_name_shows_what_was_dialled_and_what_is_offered(consortium):
    with coordinator(consortium, address="127.0.0.2:0") as port:
        message = failure(consortium, f"127.0.0.2:{port}")
    assert message.startswith("Name: you dialled 127.0.0.2")
    assert "localhost, 127.0.0.1, ::1, fl.example.test" in message


def test_the_coordinators_expiry(consortium):
    bundle = load_bundle(consortium / "coordinator", None)
    expired, _ = reissue(consortium, "coordinator", EXPIRED)
    with coordinator(consortium, dataclasses.replace(bundle, certificate_pem=expired)) as port:
        assert failure(consortium, f"127.0.0.1:{port}").startswith("Expiry: the coordinator's")


def test_another_consortium_or_a_site_at_that_address(consortium, tmp_path):
    foreign = copy_consortium(tmp_path / "foreign", "foreign")
    with coordinator(foreign) as port:
        assert "not from this consortium" in failure(consortium, f"127.0.0.1:{port}")
    with coordinator(consortium, load_bundle(consortium / "south", None)) as port:
        assert "certificate of south" in failure(consortium, f"127.0.0.1:{port}")


def test_a_revoked_site_is_told(consortium):
    revoke(consortium, "north")
    with coordinator(consortium) as port:
        assert "north was revoked" in failure(consortium, f"127.0.0.1:{port}")


def test_a_proxy_and_each_way_in_which_it_fails(consortium, monkeypatch):
    with coordinator(consortium) as port, unused_port() as closed:
        routes = {REMOTE: ("127.0.0.1", port), "down.test:1": ("127.0.0.1", closed)}
        with proxying(routes, login="north:secret") as proxy:
            monkeypatch.setenv("https_proxy", f"http://north:secret@{proxy.address}")
            lines = list(diagnose(consortium / "north", REMOTE))
            assert lines[1] == f"Proxy: {proxy.address} opens a tunnel to {REMOTE}."
            assert lines[-1] == f"Coordinator: {REMOTE} answers north over mutual TLS."
            assert "refuses a tunnel" in failure(consortium, "fl.example.test:9")
            assert "cannot reach down.test:1 (HTTP 502)" in failure(consortium, "down.test:1")
            for login in ("", "north:wrong@"):
                monkeypatch.setenv("https_proxy", login + proxy.address)
                assert "wants a login" in failure(consortium, REMOTE)
        monkeypatch.setenv("https_proxy", f"http://north:secret@127.0.0.1:{closed}")
        assert failure(consortium, REMOTE).startswith(
            f"Proxy: 127.0.0.1:{closed} cannot be reached"
        )


def test_it_imports_no_learning_library():
    code = "import sys, rarefed_client.diagnosis; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pandas"} & set(loaded)
