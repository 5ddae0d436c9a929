"""The administrator's side of a consortium: create it, issue certificates, revoke members."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from cryptography import x509

from rarefed_common import certificates
from rarefed_common.bundle import (
    CA_FILE,
    MEMBERSHIP_FILE,
    read_authority_certificate,
    write_bundle,
    write_member_file,
)
from rarefed_common.certificates import MEMBER_DAYS, Identity, Issuer, PublicKey
from rarefed_common.documents import Document, Part, damaged, read_small
from rarefed_common.errors import RarefedError
from rarefed_common.federation_key import FederationKey
from rarefed_common.files import write_atomically
from rarefed_common.key_wrap import KeyFile, WrappedKeys
from rarefed_common.limits import MAX_SITES
from rarefed_common.membership import Membership, Notice
from rarefed_common.names import (
    AUTHORITY,
    Role,
    check_distinct,
    check_server_names,
    check_site_name,
    role_for,
)
from rarefed_common.paillier_keys import DEFAULT_KEY_BITS

__all__ = ["Authority", "check_site_name", "create_consortium", "open_authority"]

CA_KEY_FILE = "ca-key.pem"
LEDGER_FILE = "ledger.json"


class Issued(Part):
    pem: str
    revoked: bool = False

    @cached_property
    def identity(self) -> Identity:
        return certificates.identify(self.pem.encode())

    @cached_property
    def public_key(self) -> PublicKey:
        return certificates.public_key_of(certificates.from_pem(self.pem.encode()))


class Ledger(Document):
    """All that ever changes, in one file, so that a change is made whole or not at all."""

    issued: list[Issued]
    keys: KeyFile
    notice: str


@dataclass(repr=False)
class Authority:
    """Changes stay in memory until `commit`."""

    folder: Path
    issuer: Issuer
    issued: list[Issued]
    keys: list[FederationKey]
    serial: int

    def certificates_of(self, name: str) -> list[Issued]:
        """A member's certificates that are not revoked. A renewal adds one."""
        return [each for each in self.issued if each.identity.name == name and not each.revoked]

    @property
    def members(self) -> dict[str, Role]:
        return {each.identity.name: each.identity.role for each in self.issued if not each.revoked}

    @property
    def sites(self) -> list[str]:
        return sorted(name for name, role in self.members.items() if role is Role.SITE)

    @property
    def membership(self) -> Membership:
        """The notice of the last commit."""
        signed = _read_ledger(self.folder).notice.encode()
        return Membership.verify(signed, certificates.to_pem(self.issuer.certificate))

    def issue(
        self,
        name: str,
        key: PublicKey,
        server_names: Sequence[str] = (),
        lifetime: timedelta = timedelta(days=MEMBER_DAYS),
    ) -> x509.Certificate:
        certificate = self.issuer.issue(name, role_for(name), key, server_names, lifetime)
        self.issued.append(Issued(pem=certificates.to_pem(certificate).decode()))
        return certificate

    def revoke(self, names: Sequence[str]) -> Membership:
        """Revoke all certificates of `names` and start an epoch. Repeating it changes nothing."""
        if not names:
            raise RarefedError("Name the member to revoke.")
        known = {each.identity.name for each in self.issued}
        for name in names:
            if name == Role.COORDINATOR:
                raise RarefedError(
                    "The coordinator holds no federation key and cannot be revoked. To move it, "
                    "renew its certificate with the new --server-name."
                )
            if name not in known:
                raise RarefedError(
                    f"No member is called {name!r}. The members are: {', '.join(self.members)}."
                )
        if self.members.keys() & set(names):
            self._start_epoch_without(names)
        membership = self.membership
        self._refresh_coordinator_bundle(membership)
        return membership

    def _start_epoch_without(self, names: Sequence[str]) -> None:
        self.issued = [
            Issued(pem=each.pem, revoked=True) if each.identity.name in names else each
            for each in self.issued
        ]
        newest = self.keys[-1]
        self.keys.append(FederationKey.generate(newest.epoch + 1, newest.paillier.n.bit_length()))
        self.commit()

    def _refresh_coordinator_bundle(self, membership: Membership) -> None:
        """If `init`'s copy is still beside the authority, deploying it must undo no revocation."""
        bundle = self.folder.resolve().parent / Role.COORDINATOR
        with suppress(RarefedError, OSError):
            if read_authority_certificate(bundle) == self.issuer.certificate:
                write_member_file(bundle / MEMBERSHIP_FILE, membership.signed)

    def commit(self) -> Membership:
        check_distinct(self.members)
        _check_site_count(self.sites)
        self.serial += 1
        membership = Membership.sign(self._notice(), self.issuer)
        ledger = Ledger(
            issued=self.issued, keys=KeyFile.of(self.keys), notice=membership.signed.decode()
        )
        write_atomically(self.folder / LEDGER_FILE, ledger.to_bytes(), secret=True)
        write_atomically(self.folder / MEMBERSHIP_FILE, membership.signed)
        return membership

    def _notice(self) -> Notice:
        # After a renewal the old key or the new one may be in use, so both get the epochs.
        now = datetime.now(UTC)
        holders = [
            each.public_key
            for each in self.issued
            if not each.revoked
            and each.identity.role is not Role.COORDINATOR
            and each.identity.expires + certificates.CLOCK_SKEW > now
        ]
        return Notice(
            serial=self.serial,
            epoch=self.keys[-1].epoch,
            modulus=self.keys[-1].paillier.n.digits(16),
            sites=tuple(self.sites),
            revoked=tuple(f"{each.identity.serial:x}" for each in self.issued if each.revoked),
            keys=WrappedKeys.wrap(self.keys, holders),
        )


@contextmanager
def open_authority(folder: Path) -> Iterator[Authority]:
    """The authority in `folder`, locked so that two commands cannot lose each other's change."""
    if not (folder / CA_KEY_FILE).exists():
        raise RarefedError(
            f"{folder} is not an authority: it has no {CA_KEY_FILE}. "
            f"Give the folder DIR/{AUTHORITY} that `rarefed init DIR` made."
        )
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        issuer, ledger = _read_issuer(folder), _read_ledger(folder)
        notice = Membership.verify(ledger.notice.encode(), certificates.to_pem(issuer.certificate))
        write_atomically(folder / MEMBERSHIP_FILE, notice.signed)  # a crash may have left it stale
        yield Authority(folder, issuer, ledger.issued, ledger.keys.keys(), notice.serial)


def create_consortium(
    folder: Path,
    sites: Sequence[str],
    server_names: Sequence[str],
    key_bits: int = DEFAULT_KEY_BITS,
) -> None:
    """Make `folder`/authority, and a bundle each for the coordinator, an operator and `sites`."""
    _check_site_count(sites)
    for site in sites:
        check_site_name(site)
    check_distinct(sites)
    server_names = check_server_names(server_names)
    members = [Role.COORDINATOR.value, Role.OPERATOR.value, *sites]
    for name in (AUTHORITY, *members):
        if (folder / name).exists():
            raise RarefedError(
                f"{folder / name} already exists, and keys are never overwritten. "
                "Add a site with `rarefed enroll`, or give another folder."
            )
    first_key = FederationKey.generate(bits=key_bits)
    with _all_or_nothing(folder) as draft:
        authority = _new_authority(draft / AUTHORITY, first_key)
        keys = {name: certificates.new_key() for name in members}
        issued = {
            name: authority.issue(name, keys[name].public_key(), server_names) for name in keys
        }
        membership = authority.commit()
        for name in members:
            epochs = [] if name == Role.COORDINATOR else authority.keys
            ca = authority.issuer.certificate
            write_bundle(draft / name, ca, issued[name], keys[name], membership, epochs)


def _new_authority(folder: Path, first_key: FederationKey) -> Authority:
    issuer = Issuer.generate()
    folder.mkdir(mode=0o700)
    write_atomically(folder / CA_FILE, certificates.to_pem(issuer.certificate))
    write_atomically(folder / CA_KEY_FILE, certificates.key_to_pem(issuer.key), secret=True)
    return Authority(folder, issuer, issued=[], keys=[first_key], serial=0)


@contextmanager
def _all_or_nothing(folder: Path) -> Iterator[Path]:
    """A draft folder whose entries all move into `folder`, or else none does."""
    with ExitStack() as undo:
        if not folder.exists():
            folder.mkdir(parents=True)
            undo.callback(folder.rmdir)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
            yield Path(draft)
            for entry in sorted(Path(draft).iterdir()):
                # A rename never replaces a folder that holds anything.
                undo.callback(shutil.rmtree, entry.rename(folder / entry.name))
        undo.pop_all()


def _read_issuer(folder: Path) -> Issuer:
    certificate = read_authority_certificate(folder)
    try:
        key = certificates.key_from_pem(read_small(folder / CA_KEY_FILE))
        if key.public_key() != certificate.public_key():
            raise ValueError
    except ValueError:
        raise damaged(folder / CA_KEY_FILE, f"the key of {CA_FILE}") from None
    return Issuer(certificate, key)


def _read_ledger(folder: Path) -> Ledger:
    return Ledger.read(folder / LEDGER_FILE, "an authority's ledger")


def _check_site_count(sites: Sequence[str]) -> None:
    if len(sites) > MAX_SITES:
        raise RarefedError(f"A consortium has at most {MAX_SITES} sites, not {len(sites)}.")
