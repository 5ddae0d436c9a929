"""X.509 certificates: issue them, and read who a peer is from the certificate alone."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from rarefed_common.errors import IntegrityError
from rarefed_common.names import Role, as_ip

AUTHORITY_DAYS = 20 * 365
MEMBER_DAYS = 2 * 365
CLOCK_SKEW = timedelta(days=1)  # a clock set to the wrong time zone is off by up to 14 hours

PrivateKey = ec.EllipticCurvePrivateKey
PublicKey = ec.EllipticCurvePublicKey
CURVE = ec.SECP256R1()  # gRPC's TLS fails with Ed25519 and P-521


@dataclass(frozen=True)
class Identity:
    name: str
    role: Role
    serial: int
    expires: datetime


def identify(pem: bytes) -> Identity:
    """Who a certificate names. TLS, not this function, checks who issued it."""
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        [name] = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        [role] = certificate.subject.get_attributes_for_oid(NameOID.ORGANIZATIONAL_UNIT_NAME)
        return Identity(
            str(name.value),
            Role(str(role.value)),
            certificate.serial_number,
            certificate.not_valid_after_utc,
        )
    except (ValueError, x509.InvalidVersion):
        raise IntegrityError("The certificate does not name a member of a consortium.") from None


def new_key() -> PrivateKey:
    return ec.generate_private_key(CURVE)


def key_to_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def key_from_pem(pem: bytes) -> PrivateKey:
    """Raises ValueError for anything but an unencrypted P-256 key."""
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (TypeError, UnsupportedAlgorithm) as error:
        raise ValueError(error) from None
    if not isinstance(key, PrivateKey) or key.curve.name != CURVE.name:
        raise ValueError("not a P-256 key")
    return key


def key_to_hex(key: PublicKey) -> str:
    point = serialization.PublicFormat.CompressedPoint
    return key.public_bytes(serialization.Encoding.X962, point).hex()


def key_from_hex(text: str) -> PublicKey:
    return PublicKey.from_encoded_point(CURVE, bytes.fromhex(text))


def to_pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def from_pem(pem: bytes) -> x509.Certificate:
    """Raises ValueError for anything but a certificate of a P-256 key."""
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        public_key_of(certificate)
    except (x509.InvalidVersion, UnsupportedAlgorithm) as error:
        raise ValueError(error) from None
    return certificate


def public_key_of(certificate: x509.Certificate) -> PublicKey:
    key = certificate.public_key()
    if not isinstance(key, PublicKey) or key.curve.name != CURVE.name:
        raise ValueError("not a P-256 key")
    return key


def is_issued_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def server_names_of(certificate: x509.Certificate) -> tuple[str, ...]:
    return tuple(
        str(name.value)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    )


def validity_problem(certificate: x509.Certificate, now: datetime) -> str | None:
    """Why the certificate is not valid at `now`, and what to do, as the end of a sentence."""
    if now > certificate.not_valid_after_utc:
        return (
            f"expired on {certificate.not_valid_after_utc:%Y-%m-%d}, and this machine's clock says "
            f"{now:%Y-%m-%d}. Its holder renews it with `rarefed enroll request`."
        )
    if now < certificate.not_valid_before_utc:
        return (
            f"is not valid before {certificate.not_valid_before_utc:%Y-%m-%d}, and this machine's "
            f"clock says {now:%Y-%m-%d}. Set the clock."
        )
    return None


@dataclass(frozen=True)
class Issuer:
    """A consortium's certificate authority."""

    certificate: x509.Certificate
    key: PrivateKey

    @classmethod
    def generate(cls) -> "Issuer":
        key = new_key()
        title = f"rarefed consortium {secrets.token_hex(8)}"
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])
        expires = datetime.now(UTC) + timedelta(days=AUTHORITY_DAYS)
        draft = _draft(subject, subject, key.public_key(), expires, is_authority=True)
        return cls(draft.sign(key, SHA256()), key)

    def issue(
        self,
        name: str,
        role: Role,
        key: PublicKey,
        server_names: Sequence[str] = (),
        lifetime: timedelta = timedelta(days=MEMBER_DAYS),
    ) -> x509.Certificate:
        subject = x509.Name(
            [
                x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role.value),
                x509.NameAttribute(NameOID.COMMON_NAME, name),
            ]
        )
        expires = min(datetime.now(UTC) + lifetime, self.certificate.not_valid_after_utc)
        draft = _draft(subject, self.certificate.subject, key, expires, is_authority=False)
        # Only the coordinator may serve. It may also dial, for its own health check.
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if role is Role.COORDINATOR:
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
            hosts = x509.SubjectAlternativeName(map(_general_name, server_names))
            draft = draft.add_extension(hosts, critical=False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        draft = draft.add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        return draft.add_extension(issuer, critical=False).sign(self.key, SHA256())


def _draft(
    subject: x509.Name, issuer: x509.Name, key: PublicKey, expires: datetime, *, is_authority: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    constraints = x509.BasicConstraints(ca=is_authority, path_length=0 if is_authority else None)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - CLOCK_SKEW)
        .not_valid_after(expires)
        .add_extension(constraints, critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _general_name(host: str) -> x509.GeneralName:
    address = as_ip(host)
    return x509.IPAddress(address) if address else x509.DNSName(host)
