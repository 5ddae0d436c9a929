"""Shamir's t-of-n sharing of 32-byte secrets. Holder i has the polynomial's value at i + 1."""

import secrets
from collections.abc import Sequence

import gmpy2
from gmpy2 import mpz

from rarefed_common.keystream import SEED_BYTES
from rarefed_common.sum_rules import SHARE_BYTES

_PRIME = mpz(2**256 + 297)


def share(secret: bytes, threshold: int, holders: int) -> list[bytes]:
    coefficients = [secrets.randbelow(int(_PRIME)) for _ in range(threshold - 1)]
    coefficients.append(int.from_bytes(secret))
    shares = []
    for x in range(1, holders + 1):
        value = mpz(0)
        for coefficient in coefficients:
            value = value * x + coefficient
        shares.append((value % _PRIME).to_bytes(SHARE_BYTES))
    return shares


class Combiner:
    """Recovers any number of secrets from the shares of the same holders."""

    def __init__(self, holders: Sequence[int]) -> None:
        self._weights = []
        for holder in holders:
            numerator = denominator = mpz(1)
            for other in holders:
                if other != holder:
                    numerator *= other + 1
                    denominator *= other - holder
            self._weights.append(gmpy2.divm(numerator, denominator, _PRIME))

    def recover(self, shares: Sequence[bytes]) -> bytes:
        """The secret, or an unrelated one if a share is wrong; the sum's tag then fails."""
        pairs = zip(self._weights, shares, strict=True)
        value = sum(weight * mpz.from_bytes(share) for weight, share in pairs) % _PRIME
        return int(value).to_bytes(SHARE_BYTES)[-SEED_BYTES:]
