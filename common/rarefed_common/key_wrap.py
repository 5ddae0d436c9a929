"""The federation keys as a file, and encrypted to the certificate keys of many members at once."""

import json
import secrets
from collections.abc import Iterable, Sequence
from typing import Any, Self

from cryptography.hazmat.primitives.asymmetric.ec import ECDH
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.keywrap import aes_key_unwrap, aes_key_wrap
from pydantic import Field

from rarefed_common.certificates import PrivateKey, PublicKey, key_from_hex, key_to_hex, new_key
from rarefed_common.documents import Document, Hex, Part
from rarefed_common.federation_key import FederationKey, digest

_NONCE = bytes(12)  # a content key encrypts one message


class KeyFile(Document):
    epochs: list[dict[str, Any]] = Field(min_length=1, repr=False)

    @classmethod
    def of(cls, keys: Iterable[FederationKey]) -> Self:
        return cls(epochs=[json.loads(key.to_bytes()) for key in keys])

    def keys(self) -> list[FederationKey]:
        return [FederationKey.from_bytes(json.dumps(epoch).encode()) for epoch in self.epochs]


class WrappedKeys(Part):
    """The keys are encrypted once. Each recipient gets the content key, by ephemeral ECDH.

    Nothing here says who wrapped them: unwrap only what the authority signed.
    """

    ephemeral: Hex
    recipients: dict[Hex, Hex]
    ciphertext: Hex

    @classmethod
    def wrap(cls, keys: Sequence[FederationKey], recipients: Iterable[PublicKey]) -> Self:
        ephemeral, content_key = new_key(), secrets.token_bytes(32)
        content = KeyFile.of(keys).canonical()
        return cls(
            ephemeral=key_to_hex(ephemeral.public_key()),
            recipients={
                key_to_hex(key): aes_key_wrap(_agreed_key(ephemeral, key), content_key).hex()
                for key in recipients
            },
            ciphertext=AESGCM(content_key).encrypt(_NONCE, content, None).hex(),
        )

    def is_for(self, key: PublicKey) -> bool:
        return key_to_hex(key) in self.recipients

    def unwrap(self, key: PrivateKey) -> list[FederationKey]:
        """Every epoch's key, or none if `key` is not among the recipients."""
        if not self.is_for(key.public_key()):
            return []
        wrapped = bytes.fromhex(self.recipients[key_to_hex(key.public_key())])
        content_key = aes_key_unwrap(_agreed_key(key, key_from_hex(self.ephemeral)), wrapped)
        content = AESGCM(content_key).decrypt(_NONCE, bytes.fromhex(self.ciphertext), None)
        return KeyFile.parse(content, "The notice's list of keys", "a list of keys").keys()


def _agreed_key(own: PrivateKey, other: PublicKey) -> bytes:
    context = digest("rarefed key wrap", *sorted(map(key_to_hex, (own.public_key(), other))))
    return HKDF(SHA256(), 32, salt=None, info=context).derive(own.exchange(ECDH(), other))
