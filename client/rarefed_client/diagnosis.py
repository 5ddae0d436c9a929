"""Why a member cannot reach the coordinator. gRPC only ever says that the socket closed.

Each check repeats one step of a real connection. An error starts with the part that is wrong:
DNS, Proxy, Firewall, Name, Expiry, Authority, Coordinator or Refused.
"""

import base64
import http.client
import socket
import ssl
from collections.abc import Generator, Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from urllib.parse import SplitResult, unquote

import grpc
from cryptography import x509

from rarefed_common import certificates, channel
from rarefed_common.bundle import IDENTITY_FILE, Bundle, load_bundle, read_authority_certificate
from rarefed_common.errors import RarefedError
from rarefed_common.names import Role
from rarefed_proto import coordinator_pb2_grpc, sum_pb2

TIMEOUT_SECONDS = 10.0
RENEW_WITHIN_DAYS = 30


def diagnose(bundle: Path, server: str | None) -> Iterator[str]:
    """A line for each check that passes, and a RarefedError at the first that fails.

    It blocks, for up to TIMEOUT_SECONDS at each step.
    """
    member = load_bundle(bundle, role=None)
    yield _describe(member)
    if server is None:
        return
    host, port = channel.check_address(server)
    proxy = channel.proxy_for(server)
    connection = yield from _tunnel(proxy, host, port) if proxy else _dial(host, port)
    with connection:
        certificate = _handshake(connection, member, host, server)
    yield from _check_coordinator(certificate, member, host, server)
    yield _check_admission(member, server)


def _describe(member: Bundle) -> str:
    days = (member.expires - datetime.now(UTC)).days
    advice = " Renew it now with `rarefed enroll request`." if days < RENEW_WITHIN_DAYS else ""
    until = f"{member.expires:%Y-%m-%d}"
    return f"Certificate: {member.name} ({member.role}), valid until {until}.{advice}"


def _dial(host: str, port: int) -> Generator[str, None, socket.socket]:
    address = channel.join_address(host, port)
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise RarefedError(
            f"DNS: this machine cannot resolve {host} ({error.strerror}). Check its spelling; "
            "if your network reaches the outside only through a proxy, set https_proxy."
        ) from None
    yield f"DNS: {host} is {', '.join(dict.fromkeys(str(entry[4][0]) for entry in found))}."
    try:
        connection = socket.create_connection((host, port), TIMEOUT_SECONDS)
    except ConnectionRefusedError:
        raise RarefedError(
            f"Coordinator: {address} refused the connection. Check that `rarefed server` is "
            "running and listens on that address and port, and that no firewall rejects it."
        ) from None
    except OSError as error:
        raise RarefedError(
            f"Firewall: {address} cannot be reached ({_reason(error)}). Allow outgoing TCP to it, "
            "or set https_proxy if your network needs a proxy."
        ) from None
    yield f"Network: {address} takes connections."
    return connection


def _tunnel(proxy: SplitResult, host: str, port: int) -> Generator[str, None, socket.socket]:
    via = proxy.netloc.rpartition("@")[2]  # without the password
    address = channel.join_address(host, port)
    try:
        connection = socket.create_connection((proxy.hostname, proxy.port or 0), TIMEOUT_SECONDS)
    except (OSError, UnicodeError) as error:
        raise RarefedError(
            f"Proxy: {via} cannot be reached ({_reason(error)}). Correct https_proxy, or add "
            f"{host} to no_proxy if it needs no proxy."
        ) from None
    try:
        _ask_for_tunnel(connection, proxy, via, address)
    except RarefedError:
        connection.close()
        raise
    yield f"Proxy: {via} opens a tunnel to {address}."
    return connection


def _ask_for_tunnel(connection: socket.socket, proxy: SplitResult, via: str, address: str) -> None:
    lines = [f"CONNECT {address} HTTP/1.1", f"Host: {address}"]
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}")
    try:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        with http.client.HTTPResponse(connection, method="CONNECT") as response:
            response.begin()
    except (OSError, http.client.HTTPException) as error:
        raise RarefedError(
            f"Proxy: {via} gave no HTTP answer when asked for {address} ({_reason(error)}). "
            "Check that it is an HTTP CONNECT proxy and that it can reach the coordinator."
        ) from None
    if response.status in (HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, HTTPStatus.UNAUTHORIZED):
        raise RarefedError(
            f"Proxy: {via} wants a login that it accepts (HTTP {response.status}). "
            f"Set https_proxy=http://USER:PASSWORD@{via}."
        )
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise RarefedError(
            f"Proxy: {via} cannot reach {address} (HTTP {response.status}). Check the address, "
            "and that the coordinator is running."
        )
    if response.status >= HTTPStatus.MULTIPLE_CHOICES:
        raise RarefedError(
            f"Proxy: {via} refuses a tunnel to {address} (HTTP {response.status}). Ask its "
            "administrator to allow CONNECT to that host and port."
        )


def _handshake(
    connection: socket.socket, member: Bundle, host: str, server: str
) -> x509.Certificate:
    """The certificate that the other end offers. It is checked next, to say what is wrong."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    context.load_cert_chain(member.folder / IDENTITY_FILE)
    try:
        with context.wrap_socket(connection, server_hostname=host) as tls:
            return x509.load_der_x509_certificate(tls.getpeercert(binary_form=True) or b"")
    except (OSError, ValueError) as error:
        raise RarefedError(
            f"Firewall: {server} takes connections but not TLS ({_reason(error)}). Check that the "
            "port is the coordinator's --listen port, and that no firewall filters it."
        ) from None


def _check_coordinator(
    certificate: x509.Certificate, member: Bundle, host: str, server: str
) -> Iterator[str]:
    if not certificates.is_issued_by(certificate, read_authority_certificate(member.folder)):
        raise RarefedError(
            f"Authority: {server} shows a certificate from "
            f"{certificate.issuer.rfc4514_string()[:80]!r}, not from this consortium. Check the "
            "address and the bundle; a proxy that inspects TLS must exempt the coordinator."
        )
    identity = certificates.identify(certificates.to_pem(certificate))
    if identity.role is not Role.COORDINATOR:
        raise RarefedError(
            f"Authority: {server} shows the certificate of {identity.name}, not the "
            "coordinator's. Check the address, and tell the consortium's administrator."
        )
    if problem := certificates.validity_problem(certificate, datetime.now(UTC)):
        raise RarefedError(f"Expiry: the coordinator's certificate {problem}")
    yield f"TLS: the coordinator is this consortium's, valid until {identity.expires:%Y-%m-%d}."
    offered = certificates.server_names_of(certificate)
    if host not in offered:
        raise RarefedError(
            f"Name: you dialled {host}, but the coordinator's certificate is for "
            f"{', '.join(offered)}. Dial one of those, or renew it with --server-name {host}."
        )
    yield f"Name: the coordinator's certificate covers {host}."


def _check_admission(member: Bundle, server: str) -> str:
    """Make a call that changes nothing: joining would displace this site's running daemon."""
    credentials, options = channel.client_credentials(member), channel.client_options(server)
    try:
        with grpc.secure_channel(channel.target(server), credentials, options) as link:
            stub = coordinator_pb2_grpc.CoordinatorStub(link)
            stub.ExchangeNotice(sum_pb2.Notice(), timeout=TIMEOUT_SECONDS)
    except grpc.RpcError as error:
        if error.code() not in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
            raise RarefedError(
                f"Coordinator: {server} completes TLS but does not answer this member "
                f"({error.code().name}). Ask its administrator to check its clock and its log."
            ) from None
        # The call is for operators, so other members in good standing are denied permission.
        if error.code() is grpc.StatusCode.UNAUTHENTICATED or member.role is Role.OPERATOR:
            raise RarefedError(f"Refused: {_printable(error.details())}") from None
    return f"Coordinator: {server} answers {member.name} over mutual TLS."


def _reason(error: Exception) -> str:
    known = getattr(error, "reason", None) or getattr(error, "strerror", None)
    return _printable(known or str(error))[:80]


def _printable(text: str | None) -> str:
    """A peer's words, without control characters for the terminal."""
    return "".join(filter(str.isprintable, text or ""))[:200]
