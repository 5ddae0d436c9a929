"""The secret that sites and operators share and the coordinator never sees."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from gmpy2 import mpz

from rarefed_common.errors import IntegrityError, RarefedError
from rarefed_common.paillier_keys import DEFAULT_KEY_BITS, Factor, PrivateKey, generate_private_key

FORMAT = 1
SEAL_OVERHEAD = 48
_SALT_BYTES = 32
_NONCE = bytes(12)  # every seal has a key of its own


def digest(*fields: bytes | str | int) -> bytes:
    """SHA-256 of a tuple. Lengths are included, so no two tuples run together."""
    state = hashlib.sha256()
    for field in fields:
        data = field if isinstance(field, bytes) else str(field).encode()
        state.update(len(data).to_bytes(8))
        state.update(data)
    return state.digest()


@dataclass(frozen=True, repr=False)
class FederationKey:
    epoch: int
    paillier: PrivateKey
    root: bytes

    @classmethod
    def generate(cls, epoch: int = 1, bits: int = DEFAULT_KEY_BITS) -> Self:
        return cls(epoch, generate_private_key(bits), secrets.token_bytes(32))

    def derive(self, context: bytes, length: int = 32, salt: bytes | None = None) -> bytes:
        """Secret bytes that every key holder can compute. `context` is a `digest`."""
        return HKDF(SHA256(), length, salt, info=context).derive(self.root)

    def seal(self, context: bytes, content: bytes) -> bytes:
        """Encrypt and authenticate `content` for key holders who expect the same `context`."""
        salt = secrets.token_bytes(_SALT_BYTES)
        return salt + AESGCM(self.derive(context, salt=salt)).encrypt(_NONCE, content, None)

    def unseal(self, context: bytes, sealed: bytes) -> bytes:
        salt, content = sealed[:_SALT_BYTES], sealed[_SALT_BYTES:]
        try:
            return AESGCM(self.derive(context, salt=salt)).decrypt(_NONCE, content, None)
        except InvalidTag:
            raise IntegrityError("A sealed message was altered or belongs elsewhere.") from None

    def to_bytes(self) -> bytes:
        p, q = ([number.digits(16) for number in factor] for factor in astuple(self.paillier))
        fields = {"format": FORMAT, "epoch": self.epoch, "p": p, "q": q, "root": self.root.hex()}
        return json.dumps(fields, indent=1).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            fields = json.loads(content)
            if fields["format"] != FORMAT:
                raise RarefedError(
                    f"The federation key has format {fields['format']!r}, and this rarefed reads "
                    f"format {FORMAT}. Upgrade rarefed."
                )
            p, q = (Factor(*(mpz(number, 16) for number in fields[name])) for name in "pq")
            root = bytes.fromhex(fields["root"])
            if len(root) != 32:
                raise ValueError
            return cls(int(fields["epoch"]), PrivateKey(p, q), root)
        except (ValueError, KeyError, TypeError):
            raise RarefedError("The federation key is damaged. Restore it from a backup.") from None


class Keyring:
    """Every epoch's key that a member holds. Older ones keep earlier states readable."""

    def __init__(self, keys: Iterable[FederationKey]) -> None:
        self._keys = {key.epoch: key for key in keys}

    def add(self, key: FederationKey) -> None:
        self._keys.setdefault(key.epoch, key)

    @property
    def keys(self) -> list[FederationKey]:
        return [self._keys[epoch] for epoch in sorted(self._keys)]

    @property
    def newest(self) -> FederationKey:
        return self._keys[max(self._keys)]

    def at(self, epoch: int) -> FederationKey:
        if epoch not in self._keys:
            raise IntegrityError(
                f"This bundle has no federation key of epoch {epoch}. "
                "Ask the consortium's administrator to renew it."
            )
        return self._keys[epoch]
