"""Paillier keys with a small hidden subgroup for the noise (Paillier 1999, scheme 3)."""

import secrets
from dataclasses import dataclass

import gmpy2
from gmpy2 import mpz
from phe import PaillierPrivateKey, PaillierPublicKey

from rarefed_common.errors import RarefedError

DEFAULT_KEY_BITS = 3072
MIN_KEY_BITS = 2048
MAX_KEY_BITS = 8192
ORDER_BITS = 256  # the known attack costs the square root of the order
_MAX_COMMON_FACTOR = 1 << 16


@dataclass(frozen=True, repr=False)
class Factor:
    """A prime of the modulus, with a generator of secret prime `order` modulo its square."""

    prime: mpz
    order: mpz
    generator: mpz


@dataclass(frozen=True, repr=False)
class PrivateKey:
    p: Factor
    q: Factor

    def __post_init__(self) -> None:
        check_key_bits(self.n.bit_length())
        for factor in (self.p, self.q):
            in_subgroup = gmpy2.powmod(factor.generator, factor.order, factor.prime**2) == 1
            if factor.order.bit_length() < ORDER_BITS or factor.generator < 2 or not in_subgroup:
                raise RarefedError("The Paillier key is damaged. Restore it from a backup.")

    @property
    def n(self) -> mpz:
        return self.p.prime * self.q.prime

    def to_phe(self) -> PaillierPrivateKey:
        """The same key for `phe`, whose `raw_decrypt` opens every ciphertext made with it."""
        public = PaillierPublicKey(int(self.n))
        return PaillierPrivateKey(public, int(self.p.prime), int(self.q.prime))


def check_key_bits(bits: int) -> None:
    if not MIN_KEY_BITS <= bits <= MAX_KEY_BITS or bits % 16:
        raise RarefedError(
            f"A Paillier key of {bits} bits is refused: use a multiple of 16 from "
            f"{MIN_KEY_BITS} to {MAX_KEY_BITS}, such as {DEFAULT_KEY_BITS}."
        )


def generate_private_key(bits: int = DEFAULT_KEY_BITS) -> PrivateKey:
    check_key_bits(bits)
    p = _generate_factor(bits // 2)
    while True:
        q = _generate_factor(bits // 2)
        if gmpy2.gcd(p.prime - 1, q.prime - 1) < _MAX_COMMON_FACTOR:
            return PrivateKey(p, q)


def _generate_factor(bits: int) -> Factor:
    while not gmpy2.is_prime(order := mpz(secrets.randbits(ORDER_BITS)) | 1 << ORDER_BITS - 1):
        pass
    # With both top bits set, the product of two such primes has exactly twice the bits.
    lowest, highest = (3 << bits - 2) // (2 * order) + 1, (1 << bits) // (2 * order)
    while True:
        cofactor = lowest + secrets.randbelow(int(highest - lowest))
        if gmpy2.is_prime(prime := 2 * order * cofactor + 1, 40):
            break
    while True:
        base = 2 + secrets.randbelow(int(prime) - 2)
        if (generator := gmpy2.powmod(base, 2 * cofactor * prime, prime**2)) != 1:
            return Factor(prime, order, generator)
