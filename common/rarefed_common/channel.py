"""Both ends of the gRPC connection: mutual TLS, keepalive, backoff, sizes and proxies."""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies_environment

import grpc

from rarefed_common.bundle import Bundle
from rarefed_common.errors import RarefedError
from rarefed_common.names import as_ip, normal_host

MAX_MESSAGE_BYTES = 1 << 20
PING_SECONDS = 10
PING_TIMEOUT_SECONDS = 20  # on a slow link a ping waits behind megabytes of upload
SILENT_LINK_SECONDS = PING_SECONDS + PING_TIMEOUT_SECONDS
"""About the longest that either side takes to notice that a link has gone silent."""
MAX_BACKOFF_SECONDS = 3

Options = Sequence[tuple[str, int | str]]

_BOTH_SIDES: Options = (
    ("grpc.keepalive_time_ms", PING_SECONDS * 1000),
    ("grpc.keepalive_timeout_ms", PING_TIMEOUT_SECONDS * 1000),
    ("grpc.http2.ping_timeout_ms", PING_TIMEOUT_SECONDS * 1000),  # else detection takes 60 s
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),  # a site may train for an hour without a message
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.compression_enabled_algorithms_bitset", 1),  # none: ciphertexts do not shrink
)
SERVER_OPTIONS: Options = (
    *_BOTH_SIDES,
    ("grpc.http2.min_ping_interval_without_data_ms", PING_SECONDS * 1000 // 2),
    ("grpc.so_reuseport", 0),  # else a second coordinator silently shares the port
)
CLIENT_OPTIONS: Options = (
    *_BOTH_SIDES,
    ("grpc.initial_reconnect_backoff_ms", 250),
    ("grpc.max_reconnect_backoff_ms", MAX_BACKOFF_SECONDS * 1000),
    # A restarted coordinator may have a new address.
    ("grpc.dns_min_time_between_resolutions_ms", MAX_BACKOFF_SECONDS * 1000),
    ("grpc.service_config_disable_resolution", 1),  # no settings from DNS records
    ("grpc.use_local_subchannel_pool", 1),  # a new channel inherits no connection or backoff
)

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]*:[^\]]*)\]|(?P<host>[^:]+)):(?P<port>[0-9]{1,5})")


def server_credentials(bundle: Bundle) -> grpc.ServerCredentials:
    return grpc.ssl_server_credentials(
        [(bundle.key_pem, bundle.certificate_pem)], bundle.ca_pem, require_client_auth=True
    )


def client_credentials(bundle: Bundle) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(bundle.ca_pem, bundle.key_pem, bundle.certificate_pem)


def open_channel(bundle: Bundle, address: str, *, direct: bool = False) -> grpc.aio.Channel:
    """A channel to the coordinator. `direct` ignores proxies, as loopback addresses always do."""
    return grpc.aio.secure_channel(
        target(address), client_credentials(bundle), client_options(address, direct=direct)
    )


def target(address: str) -> str:
    """With the scheme spelt out, gRPC cannot mistake a host called `unix` for one."""
    return f"dns:///{join_address(*check_address(address))}"


def client_options(address: str, *, direct: bool = False) -> Options:
    proxy = None if direct else proxy_for(address)
    route = ("grpc.http_proxy", proxy.geturl()) if proxy else ("grpc.enable_http_proxy", 0)
    return (*CLIENT_OPTIONS, route)


def check_address(address: str) -> tuple[str, int]:
    """The host and port of `HOST:PORT`. Port 0, for a listener, means any free port."""
    match = _ADDRESS.fullmatch(address)
    host = match and normal_host(match["ipv6"] or match["host"])
    if not match or not host or int(match["port"]) > 65535:
        raise RarefedError(
            f"{address[:80]!r} is not an address: write HOST:PORT, such as fl.example.org:8443 "
            "or [2001:db8::1]:8443."
        )
    return host, int(match["port"])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def proxy_for(address: str) -> SplitResult | None:
    """The HTTP CONNECT proxy that the environment names for `address`.

    gRPC itself reads lower-case variables only. Deciding here makes HTTPS_PROXY work too, and
    lets a diagnosis take the same route as the daemon.
    """
    host, port = check_address(address)
    settings = getproxies_environment()
    exceptions = f"{settings.get('no_grpc', '')},{settings.get('no', '')}".split(",")
    if _is_loopback(host) or any(_covers(entry.strip(), host, port) for entry in exceptions):
        return None
    for scheme in ("grpc", "https", "http"):
        if scheme in settings:
            return _parse_proxy(settings[scheme], variable=f"{scheme}_proxy")
    return None


def _parse_proxy(url: str, variable: str) -> SplitResult:
    with suppress(ValueError):
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme == "http" and proxy.hostname:
            netloc = proxy.netloc if proxy.port else f"{proxy.netloc.rstrip(':')}:80"
            return SplitResult("http", netloc, "", "", "")
    # The value is not quoted, as it may hold a password.
    raise RarefedError(
        f"Proxy: {variable} must name an HTTP CONNECT proxy, as http://HOST:PORT or "
        "http://USER:PASSWORD@HOST:PORT. To dial directly, add the coordinator to no_proxy."
    )


def _is_loopback(host: str) -> bool:
    address = as_ip(host)
    return address.is_loopback if address else host == "localhost"


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of no_proxy (a name, a domain or a network) covers the coordinator."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    domain = entry.lower().removesuffix(f":{port}").lstrip("*.")
    return entry == "*" or (bool(domain) and f".{host}".endswith(f".{domain}"))
