"""Standard Paillier (g = n + 1), with noise from fixed-base tables.

Whoever knows a ciphertext's noise seed and the key can cancel the noise with the same tables,
which is several times faster than exponentiating by the secret key.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import sub

import gmpy2
from gmpy2 import mpz

from rarefed_common.encoding import split_bits
from rarefed_common.errors import ProtocolError
from rarefed_common.keystream import expand
from rarefed_common.noise_table import NoiseTable
from rarefed_common.paillier_keys import ORDER_BITS, PrivateKey

_EXPONENT_BITS = ORDER_BITS + 128  # reduced modulo the order, it is within 2^-128 of uniform

Noise = tuple[mpz, mpz]
"""t and s, which stand for the n-th residue t·(1 + s·n)."""


def ciphertext_bytes(key_bits: int) -> int:
    return key_bits // 4


class Cipher:
    """Encrypts and opens under one private key. Not safe to share between threads."""

    def __init__(self, key: PrivateKey) -> None:
        self.n = key.n
        self.key_bits: int = self.n.bit_length()
        p, q = self._p, self._q = key.p.prime, key.q.prime
        self._p_table, self._q_table = NoiseTable(key.p, q), NoiseTable(key.q, p)
        self._p2_inverse = gmpy2.invert(p**2, q**2)
        self._p_inverse, self._q_inverse = gmpy2.invert(p, q), gmpy2.invert(q, p)

    def fit_tables(self, count: int) -> None:
        """Build now the tables that sums of `count` ciphertexts would build on first use."""
        self._p_table.fit(count)
        self._q_table.fit(count)

    def noise(self, seeds: Sequence[bytes], places: range) -> list[list[Noise]]:
        """For each seed, the n-th residues of the ciphertexts at `places` in its upload."""
        p2, q2 = self._p_table.modulus, self._q_table.modulus
        self.fit_tables(places.stop)
        wanted = (_exponents(seed, places.stop)[2 * places.start :] for seed in seeds)
        made = (
            (t_p + p2 * ((t_q - t_p) * self._p2_inverse % q2), self._combine(s_p, s_q))
            for t_p, s_p, t_q, s_q in self._powers(list(chain.from_iterable(wanted)))
        )
        return [list(islice(made, len(places))) for _ in seeds]

    def encrypt(self, plaintexts: Sequence[mpz], noise: Sequence[Noise]) -> bytes:
        n, n2 = self.n, self.n**2
        pairs = zip(plaintexts, noise, strict=True)
        return _join(((t + n * ((m + s) * (t % n) % n)) % n2 for m, (t, s) in pairs), self.key_bits)

    def open(self, product: bytes, seeds: Iterable[bytes]) -> tuple[list[mpz], bool]:
        """The plaintexts of a product of uploads, and whether its noise was that of `seeds`.

        If it was not, the plaintexts depend on the factors of n: nothing that follows from
        them, not even a pass or a fail, may leave the site.
        """
        ciphertexts = list(_split(product, self.key_bits))
        self.fit_tables(len(ciphertexts))
        negated = [mpz(0)] * (2 * len(ciphertexts))
        for seed in seeds:
            negated = list(map(sub, negated, _exponents(seed, len(ciphertexts))))
        p, q, p2, q2 = self._p, self._q, self._p_table.modulus, self._q_table.modulus
        plaintexts, clean = [], True
        for c, (t_p, s_p, t_q, s_q) in zip(ciphertexts, self._powers(negated), strict=True):
            # Without its noise a ciphertext is 1 + m·p·q.
            mq, rest_p = divmod(c % p2 * t_p % p2, p)
            mp, rest_q = divmod(c % q2 * t_q % q2, q)
            clean &= (rest_p == 1) & (rest_q == 1)
            plaintexts.append(self._combine(mq * self._q_inverse + s_p, mp * self._p_inverse + s_q))
        return plaintexts, clean

    def _combine(self, mod_p: mpz, mod_q: mpz) -> mpz:
        mod_p %= self._p
        return mod_p + self._p * ((mod_q - mod_p) * self._p_inverse % self._q)

    def _powers(self, exponents: Sequence[mpz]) -> Iterator[tuple[mpz, mpz, mpz, mpz]]:
        at_p, at_q = self._p_table.powers(exponents[::2]), self._q_table.powers(exponents[1::2])
        return zip(*at_p, *at_q, strict=True)


class Product:
    """The coordinator's running product of uploads, which encrypts their sum. It needs n only."""

    def __init__(self, n: mpz, count: int) -> None:
        self._key_bits = n.bit_length()
        self._n2 = n**2
        self._count = count
        self._ciphertexts: list[mpz] = []

    def multiply(self, upload: bytes) -> None:
        """Take in a whole upload, or raise and stay unchanged."""
        if len(upload) != self._count * ciphertext_bytes(self._key_bits):
            raise ProtocolError("The upload has the wrong length for this step.")
        n2, incoming = self._n2, list(_split(upload, self._key_bits))
        if not all(0 < c < n2 for c in incoming):
            raise ProtocolError("The upload has a ciphertext that is out of range.")
        if self._ciphertexts:
            incoming = [a * b % n2 for a, b in zip(self._ciphertexts, incoming, strict=True)]
        self._ciphertexts = incoming

    def to_bytes(self) -> bytes:
        return _join(self._ciphertexts, self._key_bits)


def _exponents(seed: bytes, count: int) -> list[mpz]:
    """Two for each ciphertext: one for p, one for q."""
    return split_bits(expand(seed, 2 * count * _EXPONENT_BITS // 8), _EXPONENT_BITS, 2 * count)


def _join(ciphertexts: Iterable[mpz], key_bits: int) -> bytes:
    width = ciphertext_bytes(key_bits)
    return b"".join(c.to_bytes(width, "little") for c in ciphertexts)


def _split(content: bytes, key_bits: int) -> Iterator[mpz]:
    width = ciphertext_bytes(key_bits)
    return (mpz.from_bytes(content[i : i + width], "little") for i in range(0, len(content), width))
