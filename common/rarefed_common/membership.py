"""The authority's signed notice of who belongs, who is revoked, and which key is current."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA
from cryptography.hazmat.primitives.hashes import SHA256
from gmpy2 import mpz

from rarefed_common.certificates import Identity, Issuer, from_pem, key_from_pem, public_key_of
from rarefed_common.documents import Document, Hex, Part
from rarefed_common.errors import IntegrityError, RarefedError
from rarefed_common.federation_key import FederationKey
from rarefed_common.key_wrap import WrappedKeys

MAX_NOTICE_BYTES = 1_000_000  # fits one gRPC message
_SIGNED_AS = b"rarefed membership notice\n"  # so that it can never pass for a certificate


class Notice(Part):
    serial: int
    epoch: int
    modulus: Hex
    sites: tuple[str, ...]
    revoked: tuple[str, ...]
    """Serial numbers of certificates, in hexadecimal."""
    keys: WrappedKeys


class SignedNotice(Document):
    notice: Notice
    signature: Hex


class KeyHolder(Protocol):
    @property
    def key_pem(self) -> bytes: ...


@dataclass(frozen=True)
class Membership:
    serial: int
    epoch: int
    modulus: mpz = field(repr=False)
    sites: tuple[str, ...]
    revoked: frozenset[int] = field(repr=False)
    wrapped_keys: WrappedKeys = field(repr=False, hash=False)
    signed: bytes = field(repr=False)

    @classmethod
    def sign(cls, notice: Notice, issuer: Issuer) -> Self:
        signature = issuer.key.sign(_SIGNED_AS + notice.canonical(), ECDSA(SHA256()))
        membership = cls._of(SignedNotice(notice=notice, signature=signature.hex()))
        if len(membership.signed) > MAX_NOTICE_BYTES:
            raise RarefedError(
                f"The membership notice would be over {MAX_NOTICE_BYTES} bytes: there are too "
                "many epochs and certificates. Start a new consortium with `rarefed init`."
            )
        return membership

    @classmethod
    def verify(cls, signed: bytes, ca_pem: bytes) -> Self:
        if len(signed) > MAX_NOTICE_BYTES:
            raise IntegrityError(f"The membership notice is over {MAX_NOTICE_BYTES} bytes.")
        try:
            document = SignedNotice.parse(signed, "The membership notice", "a notice")
            public_key_of(from_pem(ca_pem)).verify(
                bytes.fromhex(document.signature),
                _SIGNED_AS + document.notice.canonical(),
                ECDSA(SHA256()),
            )
        except RarefedError as error:
            raise IntegrityError(str(error)) from None
        except InvalidSignature:
            raise IntegrityError(
                "The membership notice was altered, or is another consortium's. Get a fresh copy."
            ) from None
        return cls._of(document)

    @classmethod
    def _of(cls, document: SignedNotice) -> Self:
        notice = document.notice
        return cls(
            serial=notice.serial,
            epoch=notice.epoch,
            modulus=mpz(notice.modulus, 16),
            sites=notice.sites,
            revoked=frozenset(int(serial, 16) for serial in notice.revoked),
            wrapped_keys=notice.keys,
            signed=document.to_bytes(),
        )

    def refusal(self, identity: Identity, now: datetime) -> str | None:
        """Why a certificate that TLS accepted may not be served, if there is a reason.

        The notice lists revoked certificates, not admitted names: a member that enrolled later,
        even under a name that was once revoked, needs no new notice.
        """
        if identity.serial in self.revoked:
            return (
                f"The certificate of {identity.name} was revoked. "
                "Ask the consortium's administrator."
            )
        if now > identity.expires:
            return (
                f"The certificate of {identity.name} expired on {identity.expires:%Y-%m-%d}. "
                "Renew it with `rarefed enroll request`."
            )
        return None

    def check_adopted(self, held: "Membership") -> None:
        """The coordinator ignores a notice that is not newer than the one it `held`."""
        is_later = held.serial > self.serial and held.revoked >= self.revoked
        if held.signed != self.signed and not is_later:
            raise RarefedError(
                f"It kept another notice (number {held.serial}; this one is {self.serial}), so "
                "this authority folder is an old copy. Use the newest."
            )

    def keys_for(self, bundle: KeyHolder) -> list[FederationKey]:
        """Every epoch's key so far, oldest first.

        Empty for the coordinator, a revoked member, and a certificate that is newer than this
        notice (its bundle already has these keys).
        """
        return self.wrapped_keys.unwrap(key_from_pem(bundle.key_pem))
