"""A bundle: the flat folder with all that one member needs. Daemons only ever read it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from rarefed_common import certificates
from rarefed_common.certificates import Identity, PrivateKey
from rarefed_common.documents import Document, damaged, read_small
from rarefed_common.errors import IntegrityError, RarefedError
from rarefed_common.federation_key import FederationKey, Keyring
from rarefed_common.files import write_atomically
from rarefed_common.key_wrap import KeyFile
from rarefed_common.membership import Membership
from rarefed_common.names import Role

__all__ = ["Bundle", "Role", "load_bundle", "read_membership"]

MANIFEST_FILE = "bundle.json"
CA_FILE = "ca.pem"
IDENTITY_FILE = "identity.pem"  # certificate and key in one file, so a renewal swaps both at once
MEMBERSHIP_FILE = "membership.json"
KEYS_FILE = "federation-keys.json"

_FEDERATION_ROOT = re.compile(rb'"root"\s*:\s*"[0-9a-f]{64}"')
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+-----END [A-Z ]+-----")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    identity: Identity
    ca_pem: bytes = field(repr=False)
    certificate_pem: bytes = field(repr=False)
    key_pem: bytes = field(repr=False)
    membership: Membership
    _keyring: Keyring | None = field(repr=False)

    @property
    def name(self) -> str:
        return self.identity.name

    @property
    def role(self) -> Role:
        return self.identity.role

    @property
    def expires(self) -> datetime:
        return self.identity.expires

    @property
    def keyring(self) -> Keyring:
        if self._keyring is None:
            raise RarefedError("The coordinator holds no federation key.")
        return self._keyring


def load_bundle(folder: Path, role: Role | None) -> Bundle:
    """Read and check a bundle. With `role` None, any member's will do."""
    _check_manifest(folder)
    authority = read_authority_certificate(folder)
    certificate, key = read_identity(folder)
    check_certificate(certificate, key, authority, source=folder / IDENTITY_FILE)
    certificate_pem = certificates.to_pem(certificate)
    identity = certificates.identify(certificate_pem)
    if role not in (None, identity.role):
        raise RarefedError(
            f"{folder} is the bundle of {identity.name}, whose role is {identity.role}. "
            f"Give --bundle one with the role {role}."
        )
    membership = read_membership(folder)
    keyring = None
    if identity.role is Role.COORDINATOR:
        _refuse_secrets(folder, authority, membership)
    else:
        keyring = _read_keyring(folder, membership, key)
    ca_pem, key_pem = certificates.to_pem(authority), certificates.key_to_pem(key)
    return Bundle(folder, identity, ca_pem, certificate_pem, key_pem, membership, keyring)


def read_membership(folder: Path) -> Membership:
    ca_pem = certificates.to_pem(read_authority_certificate(folder))
    try:
        return Membership.verify(read_small(folder / MEMBERSHIP_FILE), ca_pem)
    except IntegrityError as error:
        raise IntegrityError(f"{folder / MEMBERSHIP_FILE}: {error}") from None


def read_authority_certificate(folder: Path) -> x509.Certificate:
    with suppress(ValueError):
        certificate = certificates.from_pem(read_small(folder / CA_FILE))
        if certificates.is_issued_by(certificate, certificate):
            return certificate
    raise damaged(folder / CA_FILE, "an authority's certificate")


def read_identity(folder: Path) -> tuple[x509.Certificate, PrivateKey]:
    pem = read_small(folder / IDENTITY_FILE)
    try:
        return certificates.from_pem(pem), certificates.key_from_pem(pem)
    except ValueError:
        raise damaged(folder / IDENTITY_FILE, "a certificate with its key") from None


def check_certificate(
    certificate: x509.Certificate, key: PrivateKey, authority: x509.Certificate, source: Path
) -> None:
    """Find now what TLS would later report only as a closed socket."""
    if not certificates.is_issued_by(certificate, authority):
        raise RarefedError(
            f"The certificate in {source} is from another consortium than its {CA_FILE}. "
            "Use the files of one bundle together."
        )
    if certificate.public_key() != key.public_key():
        raise RarefedError(
            f"The certificate in {source} does not match the private key. "
            "Use the files of one bundle together."
        )
    if problem := certificates.validity_problem(certificate, datetime.now(UTC)):
        raise RarefedError(f"The certificate in {source} {problem}")


def write_bundle(
    folder: Path,
    authority: x509.Certificate,
    certificate: x509.Certificate,
    key: PrivateKey,
    membership: Membership,
    keys: Sequence[FederationKey],
) -> None:
    """Write or renew a bundle. In this order, a crash leaves a working bundle working."""
    folder.mkdir(mode=0o700, exist_ok=True)
    write_member_file(folder / CA_FILE, certificates.to_pem(authority))
    if keys:
        write_member_file(folder / KEYS_FILE, KeyFile.of(keys).to_bytes(), secret=True)
    write_member_file(folder / MEMBERSHIP_FILE, membership.signed)
    identity = certificates.to_pem(certificate) + certificates.key_to_pem(key)
    write_member_file(folder / IDENTITY_FILE, identity, secret=True)
    write_member_file(folder / MANIFEST_FILE, Document().to_bytes())


def write_member_file(path: Path, content: bytes, *, secret: bool = False) -> None:
    write_atomically(path, content, secret=secret)
    # A renewal under sudo must not lock the daemon's user out of its own bundle.
    owner = path.parent.stat()
    if os.geteuid() == 0 and owner.st_uid != 0:
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def _check_manifest(folder: Path) -> None:
    with suppress(PermissionError):  # reading it, below, explains that
        if not (folder / MANIFEST_FILE).exists():
            raise RarefedError(
                f"{folder} is not a bundle: it has no {MANIFEST_FILE}. Give a member's folder "
                "from `rarefed init`, or finish with `rarefed enroll accept`."
            )
    Document.read(folder / MANIFEST_FILE, "a bundle's manifest")


def _read_keyring(folder: Path, membership: Membership, key: PrivateKey) -> Keyring:
    stored = KeyFile.read(folder / KEYS_FILE, "a list of federation keys").keys()
    vouched = membership.wrapped_keys.unwrap(key)
    if any(own != signed for own, signed in zip(stored, vouched, strict=False)):
        raise damaged(folder / KEYS_FILE, "this consortium's")
    return Keyring([*stored, *vouched])


def _refuse_secrets(folder: Path, authority: x509.Certificate, membership: Membership) -> None:
    for path, content in _small_files(folder):
        keys = [key.public_key() for key in _private_keys(content)]
        if authority.public_key() in keys:
            secret = "the authority's private key"
        elif _FEDERATION_ROOT.search(content):
            secret = "a federation key"
        elif any(map(membership.wrapped_keys.is_for, keys)):
            secret = "a member's private key, which unlocks the federation key"
        else:
            continue
        raise RarefedError(
            f"{path} holds {secret}, and the coordinator must never have it. "
            "Remove the file from this machine."
        )


def _small_files(folder: Path) -> Iterator[tuple[Path, bytes]]:
    for path in sorted(folder.rglob("*")):
        with suppress(RarefedError, OSError):  # too large to be a key, or out of reach
            if path.is_file():
                yield path, read_small(path)


def _private_keys(content: bytes) -> Iterator[PrivateKey]:
    for block in _PRIVATE_KEY.findall(content):
        with suppress(ValueError):
            yield certificates.key_from_pem(block)
