"""Join or renew without a private key leaving home: request, approve, accept.

Both files may travel by mail. Two fingerprints, compared by voice, show that neither was swapped.
Any step can be repeated, so a crash or a lost file costs nothing.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from pydantic import field_validator

from rarefed_common import certificates
from rarefed_common.authority import CA_KEY_FILE, Authority, open_authority
from rarefed_common.bundle import (
    CA_FILE,
    IDENTITY_FILE,
    Bundle,
    check_certificate,
    load_bundle,
    read_authority_certificate,
    read_identity,
    read_membership,
    write_bundle,
    write_member_file,
)
from rarefed_common.certificates import MEMBER_DAYS, Identity, PrivateKey
from rarefed_common.documents import Document, Hex, damaged, read_small
from rarefed_common.errors import IntegrityError, RarefedError
from rarefed_common.federation_key import digest
from rarefed_common.files import write_atomically
from rarefed_common.membership import Membership
from rarefed_common.names import Role, check_server_names, role_for

PENDING_KEY_FILE = "pending-key.pem"
_FINGERPRINT_BYTES = 16


class Letter(Document):
    """A file that one side writes for the other."""

    @classmethod
    def check_replaceable(cls, path: Path) -> None:
        """A slip in --out must not cost a key or a ledger."""
        try:
            if path.exists():
                cls.read(path, cls.__name__)
        except RarefedError:
            raise RarefedError(
                f"{path} exists and is not an earlier {cls.__name__.lower()}. "
                "Give --out another path."
            ) from None

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, self.to_bytes())


class Request(Letter):
    name: str
    public_key: Hex
    server_names: tuple[str, ...]
    renews: str | None
    """The serial number, in hexadecimal, of the certificate that the bundle holds now."""

    @field_validator("public_key")
    @classmethod
    def _is_on_the_curve(cls, text: str) -> str:
        certificates.key_from_hex(text)
        return text

    @property
    def fingerprint(self) -> str:
        return _spoken(digest("rarefed request", self.canonical()))


class Answer(Letter):
    """The notice carries every epoch's key, encrypted to the key that asked."""

    authority: str
    certificate: str
    notice: str


def authority_fingerprint(certificate: x509.Certificate) -> str:
    return _spoken(digest("rarefed authority", certificates.to_pem(certificate)))


def make_request(folder: Path, name: str | None, server_names: Sequence[str] = ()) -> Request:
    """Make a private key in `folder`, or reuse one that awaits its answer, and its request."""
    if (folder / CA_KEY_FILE).exists():
        raise RarefedError(f"{folder} is the authority's folder. Give --bundle a member's own.")
    current, current_key, renews = None, None, None
    if (folder / IDENTITY_FILE).exists():
        current, current_key = read_identity(folder)
        name, renews = _renewed_name(folder, current, name), f"{current.serial_number:x}"
        server_names = server_names or certificates.server_names_of(current)
    if name is None:
        raise RarefedError(f"{folder} has no certificate to renew. To join, give --name.")
    hosts = _server_names_for(name, server_names)
    key = _pending_key(folder)
    if key is None or (current_key and key.public_key() == current_key.public_key()):
        key = certificates.new_key()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_member_file(folder / PENDING_KEY_FILE, certificates.key_to_pem(key), secret=True)
    public_key = certificates.key_to_hex(key.public_key())
    return Request(name=name, public_key=public_key, server_names=hosts, renews=renews)


def approve_request(
    folder: Path,
    request: Request,
    name: str,
    fingerprint: str,
    lifetime: timedelta = timedelta(days=MEMBER_DAYS),
) -> Answer:
    """Certify `request`, if it has the `name` and `fingerprint` that the administrator expects."""
    # The true fingerprint is never shown here: it must come from the member.
    if not _same_fingerprint(fingerprint, request.fingerprint):
        raise IntegrityError(
            "The request does not have that fingerprint. Have the member read it out again; "
            "if it still differs, the file was swapped on its way."
        )
    if request.name != name:
        raise RarefedError(
            f"The request is for {request.name[:80]!r}, not {name!r}. Ask its sender why."
        )
    with open_authority(folder) as authority:
        certificate = _certify(authority, request, lifetime)
        return Answer(
            authority=certificates.to_pem(authority.issuer.certificate).decode(),
            certificate=certificates.to_pem(certificate).decode(),
            notice=authority.membership.signed.decode(),
        )


def accept_answer(folder: Path, path: Path, fingerprint: str | None) -> Bundle:
    """Complete the bundle in `folder`. A renewal needs no `fingerprint`: it knows its authority."""
    answer = Answer.read(path, "an answer from `rarefed enroll approve`")
    try:
        authority = certificates.from_pem(answer.authority.encode())
        certificate = certificates.from_pem(answer.certificate.encode())
    except ValueError:
        raise damaged(path, "an answer") from None
    key = _key_that_asked(folder, certificate, path)
    _check_authority(folder, authority, fingerprint)
    check_certificate(certificate, key, authority, source=path)
    membership = Membership.verify(answer.notice.encode(), certificates.to_pem(authority))
    keys = membership.wrapped_keys.unwrap(key)
    if not keys and _identify(certificate).role is not Role.COORDINATOR:
        raise IntegrityError(f"{path} has no federation key for this member. Ask for it again.")
    with suppress(RarefedError):  # an answer that was long on its way must not undo a revocation
        membership = max(membership, read_membership(folder), key=lambda notice: notice.serial)
    write_bundle(folder, authority, certificate, key, membership, keys)
    pending = _pending_key(folder)
    if pending and pending.public_key() == key.public_key():
        (folder / PENDING_KEY_FILE).unlink()
    return load_bundle(folder, None)


def _certify(authority: Authority, request: Request, lifetime: timedelta) -> x509.Certificate:
    key = certificates.key_from_hex(request.public_key)
    hosts = _server_names_for(request.name, request.server_names)
    earlier = [each for each in authority.issued if each.public_key == key]
    if any(each.revoked or each.identity.name != request.name for each in earlier):
        raise RarefedError(
            "The request's key was revoked, or is another member's. Its sender must delete "
            f"{PENDING_KEY_FILE} and run `rarefed enroll request` again."
        )
    for each in earlier:
        certificate = certificates.from_pem(each.pem.encode())
        is_valid = each.identity.expires > datetime.now(UTC)
        if is_valid and certificates.server_names_of(certificate) == hosts:
            return certificate
    held = {f"{each.identity.serial:x}" for each in authority.certificates_of(request.name)}
    if held and not earlier and request.renews not in held and request.name != Role.COORDINATOR:
        raise RarefedError(
            f"{request.name} is already a member, and this request was not made from its bundle. "
            "A newcomer needs another name; a member that lost its bundle must be revoked first."
        )
    certificate = authority.issue(request.name, key, hosts, lifetime)
    authority.commit()
    return certificate


def _server_names_for(name: str, server_names: Sequence[str]) -> tuple[str, ...]:
    if role_for(name) is Role.COORDINATOR:
        return check_server_names(server_names)
    if server_names:
        raise RarefedError(f"Only the coordinator has server names, and this request is {name}'s.")
    return ()


def _renewed_name(folder: Path, current: x509.Certificate, asked: str | None) -> str:
    name = _identify(current).name
    if asked not in (None, name):
        raise RarefedError(f"{folder} is the bundle of {name}. Give {asked} a folder of its own.")
    return name


def _pending_key(folder: Path) -> PrivateKey | None:
    path = folder / PENDING_KEY_FILE
    try:
        return certificates.key_from_pem(read_small(path)) if path.exists() else None
    except ValueError:
        raise RarefedError(
            f"{path} is damaged. Delete it, and run `rarefed enroll request` again."
        ) from None


def _key_that_asked(folder: Path, certificate: x509.Certificate, answer: Path) -> PrivateKey:
    keys = [_pending_key(folder)]
    if (folder / IDENTITY_FILE).exists():
        keys.append(read_identity(folder)[1])
    for key in keys:
        if key and key.public_key() == certificate.public_key():
            return key
    raise RarefedError(
        f"{answer} does not answer the latest request made in {folder}. "
        "Give the --bundle that `rarefed enroll request` was given, and the newest answer."
    )


def _check_authority(folder: Path, authority: x509.Certificate, fingerprint: str | None) -> None:
    if (folder / CA_FILE).exists():
        if read_authority_certificate(folder) != authority:
            raise IntegrityError(
                f"The answer comes from another authority than the one that {folder} trusts. "
                "To join another consortium, make a request in a new folder."
            )
    elif fingerprint is None:
        raise RarefedError(
            "Give --fingerprint: the authority's, as the administrator reads it out to you."
        )
    if fingerprint is not None and not _same_fingerprint(
        fingerprint, authority_fingerprint(authority)
    ):
        raise IntegrityError(
            "The answer's authority does not have that fingerprint. Have the administrator read "
            "it out again; if it still differs, the file was swapped on its way."
        )


def _identify(certificate: x509.Certificate) -> Identity:
    return certificates.identify(certificates.to_pem(certificate))


def _spoken(hashed: bytes) -> str:
    return hashed[:_FINGERPRINT_BYTES].hex("-", 2)


def _same_fingerprint(typed: str, expected: str) -> bool:
    return re.sub(r"[\s:-]", "", typed).lower() == expected.replace("-", "")
