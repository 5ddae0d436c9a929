"""Consortia for tests, and a small TLS server that says who called it."""

import atexit
import functools
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import grpc

from rarefed_common import certificates, channel
from rarefed_common.authority import create_consortium, open_authority
from rarefed_common.bundle import IDENTITY_FILE, read_identity
from rarefed_common.enrolment import (
    accept_answer,
    approve_request,
    authority_fingerprint,
    make_request,
)

SITES = ("north", "south", "east")
SERVER_NAMES = ("localhost", "127.0.0.1", "::1", "fl.example.test")
EXPIRED = timedelta(hours=-1)


@functools.cache
def _original(variant):
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    create_consortium(Path(folder.name), SITES, SERVER_NAMES, key_bits=2048)
    return folder


def copy_consortium(folder, variant="own"):
    """A consortium that a test may change. Different variants have different authorities."""
    return shutil.copytree(_original(variant).name, folder)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def answer_for(consortium, home, name=None, server_names=()):
    request = make_request(home, name, server_names)
    answer = approve_request(consortium / "authority", request, request.name, request.fingerprint)
    answer.save(path := home.with_suffix(".answer"))
    return path


def fingerprint_of(consortium):
    pem = (consortium / "authority" / "ca.pem").read_bytes()
    return authority_fingerprint(certificates.from_pem(pem))


def enrol(consortium, home, name=None, server_names=()):
    answer = answer_for(consortium, home, name, server_names)
    return accept_answer(home, answer, fingerprint_of(consortium))


def revoke(consortium, *names):
    with open_authority(consortium / "authority") as authority:
        return authority.revoke(names)


def reissue(consortium, name, lifetime=timedelta(days=90), server_names=SERVER_NAMES):
    """Give a bundle another certificate for the same key. Returns (certificate, key) as PEM."""
    _, key = read_identity(consortium / name)
    with open_authority(consortium / "authority") as authority:
        certificate = authority.issue(name, key.public_key(), server_names, lifetime)
        authority.commit()
    pems = certificates.to_pem(certificate), certificates.key_to_pem(key)
    (consortium / name / IDENTITY_FILE).write_bytes(b"".join(pems))
    return pems


def without_proxies(monkeypatch):
    """The machine's own proxy must never see a test's traffic."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


def _who(_request, context):
    identity = certificates.identify(context.auth_context()["x509_pem_cert"][0])
    return f"{identity.role} {identity.name}".encode()


@contextmanager
def serving(bundle, address="127.0.0.1:0", handlers=()):
    """Serve /test/Who with the product's credentials and options. Yields the port."""
    methods = {
        "Who": grpc.unary_unary_rpc_method_handler(_who),
    }
    handlers = [grpc.method_handlers_generic_handler("test", methods), *handlers]
    server = grpc.server(ThreadPoolExecutor(4), handlers, options=channel.SERVER_OPTIONS)
    port = server.add_secure_port(address, channel.server_credentials(bundle))
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()
