"""Powers of one noise generator modulo p², by fixed-base windows with half-size entries.

A power is stored as t·(1 + s·n), where t is the power modulo p. Multiplying by t costs half as
much as multiplying by the power, and the s of all factors simply add up, to join the plaintext.
"""

from collections.abc import Sequence
from itertools import repeat
from operator import add, mod, mul

import gmpy2
import numpy as np
from gmpy2 import mpz

from rarefed_common.paillier_keys import Factor

_WINDOW_BITS = (4, 6, 8, 10, 12)  # the widest takes 45 MB for each prime of a 3072-bit key
_ENTRY_COST = 2  # building an entry, in uses of one
_EXPECTED_SUMS = 128  # a table is sized for this many sums like the largest so far


class NoiseTable:
    """Its windows widen when a larger sum needs it."""

    def __init__(self, factor: Factor, other_prime: mpz) -> None:
        self._factor, self._other_prime = factor, other_prime
        self.modulus = factor.prime**2
        self._window = 0
        self._rows: list[tuple[list[mpz], list[mpz]]] = []

    def powers(self, exponents: Sequence[mpz]) -> tuple[list[mpz], list[mpz]]:
        """For each exponent, t and s such that its power is t·(1 + s·n) modulo p²."""
        self.fit(len(exponents))
        products: list[mpz] = []
        shifts = [mpz(0)] * len(exponents)
        # Row by row, so that one row at a time is in the cache; two rows to each reduction.
        rows = zip(self._rows, self._digits(exponents), strict=True)
        for ((ts, ss), digits), ((next_ts, next_ss), next_digits) in zip(rows, rows, strict=True):
            pairs = map(mul, map(ts.__getitem__, digits), map(next_ts.__getitem__, next_digits))
            products = list(
                map(mod, map(mul, products, pairs), repeat(self.modulus)) if products else pairs
            )
            both = map(add, map(ss.__getitem__, digits), map(next_ss.__getitem__, next_digits))
            shifts = list(map(add, shifts, both))
        return products, shifts

    def fit(self, count: int) -> None:
        uses = _EXPECTED_SUMS * count
        window = min(_WINDOW_BITS, key=lambda w: self._row_count(w) * (_ENTRY_COST * 2**w + uses))
        if window > self._window:
            self._window, self._rows, base = window, [], self._factor.generator
            for _ in range(self._row_count(window)):
                self._rows.append(self._row(base))
                base = gmpy2.powmod(base, 2**window, self.modulus)

    def _row_count(self, window: int) -> int:
        return 2 * -(-int(self._factor.order.bit_length()) // (2 * window))

    def _row(self, base: mpz) -> tuple[list[mpz], list[mpz]]:
        """t and s for every power of `base` that one window can ask for."""
        p = self._factor.prime
        # Throughout, low + high·p = low·(1 + s·n) modulo p², with s = high / (low·q) modulo p.
        base_high, base_t = divmod(base, p)
        base_inverse, inverse = gmpy2.invert(base_t, p), gmpy2.invert(self._other_prime, p)
        base_s = base_high * base_inverse * inverse % p
        ts, ss = [mpz(1)], [mpz(0)]
        for _ in range(2**self._window - 1):
            high, t = divmod(ts[-1] * base_t, p)
            inverse = inverse * base_inverse % p
            ts.append(t)
            ss.append((ss[-1] + base_s + high * inverse) % p)
        return ts, ss

    def _digits(self, exponents: Sequence[mpz]) -> list[list[int]]:
        """For each row, every exponent's digit."""
        order, rows, window = self._factor.order, len(self._rows), self._window
        width = -(-rows * window // 8)
        packed = b"".join((e % order).to_bytes(width, "little") for e in exponents)
        octets = np.frombuffer(packed, dtype=np.uint8).reshape(-1, width)
        bits = np.unpackbits(octets, axis=1, count=rows * window, bitorder="little")
        digits = bits.reshape(-1, rows, window) @ (1 << np.arange(window, dtype=np.uint16))
        result: list[list[int]] = digits.T.tolist()
        return result
