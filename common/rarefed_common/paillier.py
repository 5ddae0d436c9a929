"""Standard Paillier (g = n + 1), with noise from fixed-base tables.

Whoever knows a ciphertext's noise seed and the key can cancel the noise with the same tables,
which is several times faster than exponentiating by the secret key.
"""

from collections.abc import Iterable, Iterator, Sequence

import gmpy2
from gmpy2 import mpz

from rarefed_common.encoding import split_bits
from rarefed_common.errors import ProtocolError
from rarefed_common.keystream import expand
from rarefed_common.paillier_keys import ORDER_BITS, Factor, PrivateKey

_EXPONENT_BITS = ORDER_BITS + 128  # reduced modulo the order, it is within 2^-128 of uniform
_MAX_WINDOW_BITS = 12  # 75 MB of tables at 3072 bits
_EXPECTED_SUMS = 8  # a table is sized for at least this many sums like the present one


def ciphertext_bytes(key_bits: int) -> int:
    return key_bits // 4


class _PowerTable:
    """Powers of one factor's generator, by windows that widen as the table is used more."""

    def __init__(self, factor: Factor) -> None:
        self._factor = factor
        self.modulus = factor.prime**2
        self._window = 0
        self._rows: list[list[mpz]] = []
        self._uses = 0

    def powers(self, exponents: Sequence[mpz]) -> list[mpz]:
        self._uses += len(exponents)
        self._fit(max(self._uses, _EXPECTED_SUMS * len(exponents)))
        modulus, order, rows, window = self.modulus, self._factor.order, self._rows, self._window
        powers = []
        for exponent in exponents:
            power = mpz(1)
            for row, digit in zip(rows, gmpy2.unpack(exponent % order, window), strict=False):
                power = power * row[digit] % modulus
            powers.append(power)
        return powers

    def _fit(self, uses: int) -> None:
        def rows(window: int) -> int:
            return -(-int(self._factor.order.bit_length()) // window)

        window = min(range(2, _MAX_WINDOW_BITS + 1, 2), key=lambda w: rows(w) * (2**w + uses))
        if window <= self._window:
            return
        self._window, self._rows, base = window, [], self._factor.generator
        for _ in range(rows(window)):
            row = [mpz(1)]
            for _ in range(2**window):
                row.append(row[-1] * base % self.modulus)
            base = row.pop()
            self._rows.append(row)


class Cipher:
    """Encrypts and opens under one private key. Not safe to share between threads."""

    def __init__(self, key: PrivateKey) -> None:
        self.n = key.n
        self.key_bits: int = self.n.bit_length()
        self._p, self._q = key.p.prime, key.q.prime
        self._p_table, self._q_table = _PowerTable(key.p), _PowerTable(key.q)
        self._p2_inverse = gmpy2.invert(self._p**2, self._q**2)
        self._p_inverse = gmpy2.invert(self._p, self._q)
        self._q_inverse = gmpy2.invert(self._q, self._p)

    def noise(self, seed: bytes, count: int) -> list[mpz]:
        """`count` n-th residues. They do not depend on the data, and each is used once."""
        p2, q2 = self._p_table.modulus, self._q_table.modulus
        return [
            mod_p2 + p2 * ((mod_q2 - mod_p2) * self._p2_inverse % q2)
            for mod_p2, mod_q2 in self._powers(_exponents(seed, count))
        ]

    def encrypt(self, plaintexts: Sequence[mpz], noise: Sequence[mpz]) -> bytes:
        n, n2 = self.n, self.n**2
        pairs = zip(plaintexts, noise, strict=True)
        return _join(((r + n * (m * r % n)) % n2 for m, r in pairs), self.key_bits)

    def open(self, product: bytes, seeds: Iterable[bytes]) -> tuple[list[mpz], bool]:
        """The plaintexts of a product of uploads, and whether its noise was that of `seeds`.

        If it was not, the plaintexts depend on the factors of n: nothing that follows from
        them, not even a pass or a fail, may leave the site.
        """
        ciphertexts = list(_split(product, self.key_bits))
        negated = [mpz(0)] * (2 * len(ciphertexts))
        for seed in seeds:
            exponents = _exponents(seed, len(ciphertexts))
            negated = [total - e for total, e in zip(negated, exponents, strict=True)]
        p, q, p2, q2 = self._p, self._q, self._p_table.modulus, self._q_table.modulus
        plaintexts, clean = [], True
        for c, (undo_p, undo_q) in zip(ciphertexts, self._powers(negated), strict=True):
            # Without its noise a ciphertext is 1 + m·p·q.
            mq, rest_p = divmod(c % p2 * undo_p % p2, p)
            mp, rest_q = divmod(c % q2 * undo_q % q2, q)
            clean &= (rest_p == 1) & (rest_q == 1)
            m_mod_p, m_mod_q = mq * self._q_inverse % p, mp * self._p_inverse % q
            plaintexts.append(m_mod_p + p * ((m_mod_q - m_mod_p) * self._p_inverse % q))
        return plaintexts, clean

    def _powers(self, exponents: Sequence[mpz]) -> Iterator[tuple[mpz, mpz]]:
        mod_p2, mod_q2 = self._p_table.powers(exponents[::2]), self._q_table.powers(exponents[1::2])
        return zip(mod_p2, mod_q2, strict=True)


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
