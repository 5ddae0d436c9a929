import asyncio
import dataclasses
import threading
import time

import grpc
import pytest

from rarefed_common import channel
from rarefed_common.bundle import load_bundle
from rarefed_common.channel import check_address, open_channel, proxy_for
from rarefed_common.errors import RarefedError
from tests.connect_proxy import proxying
from tests.consortia import EXPIRED, copy_consortium, enrol, reissue, serving, without_proxies

REMOTE = "fl.example.test:8443"  # only ever reached through the test's own proxy


@pytest.fixture
def consortium(tmp_path, monkeypatch):
    without_proxies(monkeypatch)
    return copy_consortium(tmp_path / "consortium")


@pytest.fixture
def north(consortium):
    return load_bundle(consortium / "north", None)


@pytest.fixture
def coordinator(consortium):
    return load_bundle(consortium / "coordinator", None)


@pytest.fixture
def port(coordinator):
    with serving(coordinator) as port:
        yield port


def who(bundle, address, request=b"", **options):
    async def call():
        async with open_channel(bundle, address) as link:
            return await link.unary_unary("/test/Who")(request, timeout=10, **options)

    try:
        return asyncio.run(call()).decode()
    except grpc.RpcError as error:
        return error.code()


def test_the_server_learns_name_and_role_from_the_certificate_alone(consortium, north, port):
    address = f"127.0.0.1:{port}"
    assert who(north, address, metadata=[("name", "south"), ("role", "operator")]) == "site north"
    assert who(load_bundle(consortium / "operator", None), address) == "operator operator"
    with_sans = load_bundle(consortium / "coordinator", None)
    assert who(with_sans, f"localhost:{port}") == "coordinator coordinator"


def test_foreign_expired_and_missing_certificates_are_refused(consortium, north, port, tmp_path):
    address = f"127.0.0.1:{port}"
    stranger = load_bundle(copy_consortium(tmp_path / "foreign", "foreign") / "north", None)
    for certificate, key in [
        (stranger.certificate_pem, stranger.key_pem),
        reissue(consortium, "north", EXPIRED),
        (None, None),
    ]:
        unfit = dataclasses.replace(north, certificate_pem=certificate, key_pem=key)
        assert who(unfit, address) is grpc.StatusCode.UNAVAILABLE
    assert who(north, address) == "site north"


def test_a_site_named_like_the_host_cannot_pose_as_the_coordinator(consortium, north, tmp_path):
    with serving(enrol(consortium, tmp_path / "impostor", "localhost")) as port:
        assert who(north, f"localhost:{port}") is grpc.StatusCode.UNAVAILABLE


def test_a_name_that_the_certificate_lacks_is_refused(coordinator, north):
    with serving(coordinator, "127.0.0.2:0") as port:
        assert who(north, f"127.0.0.2:{port}") is grpc.StatusCode.UNAVAILABLE


def test_a_taken_port_is_not_shared(coordinator, port):
    with pytest.raises(RuntimeError, match=str(port)), serving(coordinator, f"127.0.0.1:{port}"):
        pass


def test_sizes_are_capped_and_compression_is_refused(north, port):
    address, limit = f"127.0.0.1:{port}", channel.MAX_MESSAGE_BYTES
    assert who(north, address, bytes(limit)) == "site north"
    assert who(north, address, bytes(limit + 1)) is grpc.StatusCode.RESOURCE_EXHAUSTED
    with grpc.secure_channel(address, channel.client_credentials(north)) as unruly:
        for request, compression, code in [
            (bytes(limit + 1), None, grpc.StatusCode.RESOURCE_EXHAUSTED),
            (bytes(1000), grpc.Compression.Gzip, grpc.StatusCode.UNIMPLEMENTED),
        ]:
            with pytest.raises(grpc.RpcError) as error:
                unruly.unary_unary("/test/Who")(request, timeout=10, compression=compression)
            assert error.value.code() is code


@pytest.mark.parametrize("variable", ["grpc_proxy", "https_proxy", "http_proxy", "HTTPS_PROXY"])
def test_a_site_dials_through_a_proxy(north, port, monkeypatch, variable):
    with proxying({REMOTE: ("127.0.0.1", port)}, login="site:p@ss:w/rd") as proxy:
        monkeypatch.setenv(variable, f"http://site:p%40ss%3Aw%2Frd@{proxy.address}/")
        assert who(north, REMOTE) == "site north"
        assert who(north, f"127.0.0.1:{port}") == who(north, f"localhost:{port}") == "site north"
        assert proxy.tunnels == [REMOTE]
        assert ("grpc.enable_http_proxy", 0) in channel.client_options(REMOTE, direct=True)


@pytest.mark.parametrize(
    ("no_proxy", "address", "is_direct"),
    [
        ("example.test", REMOTE, True),
        ("other, .EXAMPLE.test", REMOTE, True),
        ("*.example.test", REMOTE, True),
        (REMOTE, REMOTE, True),
        ("*", REMOTE, True),
        ("10.0.0.0/8", "10.1.2.3:1", True),
        ("ample.test,,", REMOTE, False),
        ("10.0.0.0/16", "10.1.2.3:1", False),
        ("", "[::1]:1", True),
    ],
)
def test_no_proxy_is_obeyed(monkeypatch, no_proxy, address, is_direct):
    without_proxies(monkeypatch)
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert (proxy_for(address) is None) == is_direct


@pytest.mark.parametrize("url", ["socks5://u:secret@p:1", "http://u:secret@p:port", "http://"])
def test_an_unusable_proxy_is_named_without_its_password(monkeypatch, url):
    without_proxies(monkeypatch)
    monkeypatch.setenv("https_proxy", url)
    with pytest.raises(RarefedError, match="https_proxy") as error:
        proxy_for(REMOTE)
    assert "secret" not in str(error.value)


def test_addresses_are_split():
    assert check_address("FL.example.org:443") == ("fl.example.org", 443)
    assert check_address("[2001:DB8::1]:1") == ("2001:db8::1", 1)
    assert check_address("0.0.0.0:0") == ("0.0.0.0", 0)


@pytest.mark.parametrize(
    "address",
    ["", "host", ":1", "host:", "host:65536", "https://host:1", "::1:1", "a b:1", "a/b:1", "a:1\n"],
)
def test_bad_addresses_are_refused(address):
    with pytest.raises(RarefedError, match="HOST:PORT"):
        check_address(address)


def test_an_idle_link_stays_up_and_a_silent_one_is_noticed_by_both_sides(
    coordinator, north, monkeypatch
):
    """The real options, with every time divided by ten."""
    for name in ("SERVER_OPTIONS", "CLIENT_OPTIONS"):
        options = getattr(channel, name)
        quick = [(key, value // 10 if key.endswith("_ms") else value) for key, value in options]
        monkeypatch.setattr(channel, name, quick)
    noticed_by_server = threading.Event()

    def hold(requests, context):
        context.add_callback(noticed_by_server.set)
        yield from requests

    async def scenario(proxy):
        async with open_channel(north, REMOTE) as link:
            stream = link.stream_stream("/held/Hold")()
            for pause in (0, channel.PING_SECONDS * 0.55):  # too many pings would end it by then
                await asyncio.sleep(pause)
                await stream.write(b"still there?")
                assert await stream.read() == b"still there?"
            proxy.silent, start = True, time.monotonic()
            with pytest.raises(grpc.RpcError):
                await stream.read()
            assert await asyncio.to_thread(noticed_by_server.wait, 10)
            return time.monotonic() - start

    method = {"Hold": grpc.stream_stream_rpc_method_handler(hold)}
    with (
        serving(
            coordinator, handlers=[grpc.method_handlers_generic_handler("held", method)]
        ) as port,
        proxying({REMOTE: ("127.0.0.1", port)}) as proxy,
    ):
        monkeypatch.setenv("https_proxy", proxy.address)
        assert asyncio.run(scenario(proxy)) < channel.SILENT_LINK_SECONDS / 10 + 2
