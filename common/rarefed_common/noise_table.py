"""Powers of one noise generator modulo p², by fixed-base windows with half-size entries.

A power is stored as t·(1 + s·n), where t is the power modulo p. Multiplying by t costs half as
much as multiplying by the power, and the s of all factors simply add up, to join the plaintext.
"""

from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import mod, mul

import gmpy2
import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

from rarefed_common.paillier_keys import Factor

_WINDOW_BITS = (4, 6, 8, 10, 12)  # the widest takes 40 MB for each prime of a 3072-bit key
_ENTRY_COST = 2  # building an entry, in uses of one
_EXPECTED_SUMS = 128  # a table is sized for this many sums like the largest so far
_BLOCK = 128  # exponents whose s fit in the cache together


class NoiseTable:
    """`fit` builds it, and widens its windows when a larger sum needs that."""

    def __init__(self, factor: Factor, other_prime: mpz) -> None:
        self._factor, self._other_prime = factor, other_prime
        self.modulus = factor.prime**2
        self._words = -(-int(factor.prime.bit_length()) // 32)
        self._window = 0
        self._ts: list[list[mpz]] = []
        self._ss = np.empty((0, 0, self._words), "<u4")  # by row and digit, so NumPy can add them

    def powers(self, exponents: Sequence[mpz]) -> tuple[list[mpz], list[mpz]]:
        """For each exponent, t and s such that its power is t·(1 + s·n) modulo p²."""
        digits = self._digits(exponents)
        products: list[mpz] = []
        # Row by row, so that one row at a time is in the cache; two rows to each reduction.
        rows = zip(self._ts, digits, strict=True)
        factors = (list(map(ts.__getitem__, own.tolist())) for ts, own in rows)
        for first, second in zip(factors, factors, strict=True):
            pairs = map(mul, first, second)
            products = list(
                map(mod, map(mul, products, pairs), repeat(self.modulus)) if products else pairs
            )
        return products, list(self._shifts(digits))

    def fit(self, count: int) -> None:
        uses = _EXPECTED_SUMS * count
        window = min(_WINDOW_BITS, key=lambda w: self._row_count(w) * (_ENTRY_COST * 2**w + uses))
        if window > self._window:
            self._window, self._ts, base = 0, [], self._factor.generator
            self._ss = np.empty((self._row_count(window), 2**window, self._words), "<u4")
            for words in self._ss:
                ts, ss = self._row(base, window)
                self._ts.append(ts)
                packed = b"".join(s.to_bytes(4 * self._words, "little") for s in ss)
                words[:] = np.frombuffer(packed, "<u4").reshape(words.shape)
                base = gmpy2.powmod(base, 2**window, self.modulus)
            self._window = window  # last, so that a build that ran out of memory starts again

    def _shifts(self, digits: NDArray[np.uint16]) -> Iterator[mpz]:
        rows, width = np.arange(len(self._ss))[:, np.newaxis], 4 * self._words
        for start in range(0, digits.shape[1], _BLOCK):
            sums = self._ss[rows, digits[:, start : start + _BLOCK]].sum(axis=0, dtype="<u8")
            words, carries = (sums.view("<u4")[:, half::2].tobytes() for half in (0, 1))
            for at in range(0, len(words), width):
                carry = mpz.from_bytes(carries[at : at + width], "little")
                yield mpz.from_bytes(words[at : at + width], "little") + (carry << 32)

    def _row_count(self, window: int) -> int:
        return 2 * -(-int(self._factor.order.bit_length()) // (2 * window))

    def _row(self, base: mpz, window: int) -> tuple[list[mpz], list[mpz]]:
        """t and s for every power of `base` that one window can ask for."""
        p = self._factor.prime
        # Throughout, low + high·p = low·(1 + s·n) modulo p², with s = high / (low·q) modulo p.
        base_high, base_t = divmod(base, p)
        base_inverse, inverse = gmpy2.invert(base_t, p), gmpy2.invert(self._other_prime, p)
        base_s = base_high * base_inverse * inverse % p
        ts, ss = [mpz(1)], [mpz(0)]
        for _ in range(2**window - 1):
            high, t = divmod(ts[-1] * base_t, p)
            inverse = inverse * base_inverse % p
            ts.append(t)
            ss.append((ss[-1] + base_s + high * inverse) % p)
        return ts, ss

    def _digits(self, exponents: Sequence[mpz]) -> NDArray[np.uint16]:
        """For each row, every exponent's digit."""
        order, rows, window = self._factor.order, len(self._ts), self._window
        width = -(-rows * window // 8)
        packed = b"".join((e % order).to_bytes(width, "little") for e in exponents)
        octets = np.frombuffer(packed, dtype=np.uint8).reshape(-1, width)
        bits = np.unpackbits(octets, axis=1, count=rows * window, bitorder="little")
        digits = bits.reshape(-1, rows, window) @ (1 << np.arange(window, dtype=np.uint16))
        return np.ascontiguousarray(digits.T, np.uint16)
