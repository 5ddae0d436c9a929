"""Real numbers to one signed integer and back, so that adding integers adds the vectors.

Nothing is ever clipped: a value that does not fit raises `OutOfRange` at the site.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Protocol

import gmpy2
import numpy as np
from gmpy2 import mpz
from numpy.typing import ArrayLike, NDArray

from rarefed_common.errors import OutOfRange
from rarefed_common.limits import MAX_SITES

Floats = NDArray[np.float64]
FULL_BITS = 16
_BLOCK = 8192  # values that stay in the cache; even, so that blocks fill whole bytes
_SUM_HEADROOM_BITS = (MAX_SITES - 1).bit_length()


class Field(Protocol):
    """A named run of `size` equal slots. Slot i holds a signed integer at bit i·slot_bits."""

    @property
    def name(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def slot_bits(self) -> int: ...

    def pack(self, values: Floats) -> mpz:
        """The slots for `values`, each raised by half its range so that none is negative."""

    def unpack(self, raised: mpz) -> Floats:
        """The inverse of `pack`."""


Layout = Sequence[Field]


@dataclass(frozen=True)
class Wide:
    """Fixed point: each site's |value| < 2^range_bits, rounded to a multiple of 2^-fraction_bits.

    The slot has room for the sum over any cohort. The defaults suit counts.
    """

    name: str
    size: int
    range_bits: int = 29
    fraction_bits: int = 0

    @property
    def slot_bits(self) -> int:
        return 1 + self.range_bits + self.fraction_bits + _SUM_HEADROOM_BITS

    def pack(self, values: Floats) -> mpz:
        with np.errstate(over="ignore"):
            scaled = np.rint(np.ldexp(values, self.fraction_bits))
        if not (np.abs(scaled) < 2.0 ** (self.range_bits + self.fraction_bits)).all():
            raise OutOfRange(f"'{self.name}' is not finite or reaches 2^{self.range_bits}")
        # Two's complement in words of 32 bits, which floats hold exactly.
        above = np.floor(np.ldexp(scaled[:, np.newaxis], -np.arange(0, self.slot_bits + 32, 32)))
        words = (above[:, :-1] - np.ldexp(above[:, 1:], 32)).astype("<u4").view(np.uint8)
        bits = np.unpackbits(words, axis=1, count=self.slot_bits, bitorder="little")
        bits[:, -1] ^= 1
        return mpz.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")

    def unpack(self, raised: mpz) -> Floats:
        half = 1 << (self.slot_bits - 1)
        slots = split_bits(raised, self.slot_bits, self.size)
        return np.ldexp([float(int(slot) - half) for slot in slots], -self.fraction_bits)


@dataclass(frozen=True)
class Bounded:
    """Narrow slots for a large tensor, scaled by a sum of bounds that was taken just before.

    `total_bound` adds up the `upper_bound` of each of `sites` sites. The sum is right only if
    these sites alone contribute, each with the very values that it bounded.
    """

    name: str
    size: int
    total_bound: float
    sites: int
    bits: int = FULL_BITS
    """A slot's width for up to 10 sites: a multiple of 4."""

    @property
    def slot_bits(self) -> int:
        # Rounding error grows as sites^1.5; these widths keep it near that of 10 sites or below.
        return self.bits + (0 if self.sites <= 10 else 4 if self.sites <= 64 else 8)

    @property
    def resolution(self) -> float:
        # Each site's rounding can add up to half a unit to the sum, or a whole one if it is random.
        rounding = (self.sites + 1) // 2 if self.bits == FULL_BITS else self.sites
        return (self.total_bound or 1.0) / ((1 << (self.slot_bits - 1)) - 1 - rounding)

    def pack(self, values: Floats) -> mpz:
        if not (-self.total_bound <= values.min() and values.max() <= self.total_bound):
            raise OutOfRange(f"'{self.name}' is not finite or is past its bound")
        blocks = np.split(values, range(_BLOCK, self.size, _BLOCK))
        rounding = np.rint if self.bits == FULL_BITS else _random_rounding(self._units(blocks))
        packed = b"".join(self._slots(rounding(units)) for units in self._units(blocks))
        return mpz.from_bytes(packed, "little")

    def _units(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        return (block / self.resolution for block in blocks)

    def _slots(self, rounded: Floats) -> bytes:
        bits = self.slot_bits
        slots = np.zeros(len(rounded) + len(rounded) % 2, dtype="<u8")
        slots[: len(rounded)] = rounded + (1 << (bits - 1))
        pairs = slots[0::2] | (slots[1::2] << np.uint64(bits))  # two slots fill whole bytes
        return bytes(pairs.view(np.uint8).reshape(-1, 8)[:, : bits // 4].tobytes())

    def unpack(self, raised: mpz) -> Floats:
        bits, count = self.slot_bits, (self.size + 1) // 2
        packed = np.frombuffer(raised.to_bytes(count * bits // 4, "little"), dtype=np.uint8)
        padded = np.zeros((count, 8), dtype=np.uint8)
        padded[:, : bits // 4] = packed.reshape(count, -1)
        pairs = padded.view("<u8")
        slots = np.hstack([pairs & np.uint64((1 << bits) - 1), pairs >> np.uint64(bits)])
        signed: NDArray[np.float64] = slots.ravel()[: self.size].astype(np.float64) - (
            1 << (bits - 1)
        )
        return signed * self.resolution


def default_bits(parameters: int) -> int:
    """Fewer bits only where encryption is much of a round."""
    return FULL_BITS if parameters <= 250_000 else 12


def _random_rounding(blocks: Iterable[Floats]) -> Callable[[Floats], Floats]:
    """Without bias, so that values far below one unit still count on average.

    The draws are no secret. The values seed them, so that a job repeats bit for bit.
    """
    random = np.random.default_rng(reduce(lambda crc, each: zlib.crc32(each.data, crc), blocks, 0))

    def rounding(units: Floats) -> Floats:
        below = np.floor(units)
        return np.asarray(below + (random.random(len(units)) < units - below))

    return rounding


def bounds_field(name: str, tensors: int) -> Wide:
    """The field in which sites add up their `upper_bound`s."""
    return Wide(name, tensors, range_bits=48, fraction_bits=40)


def upper_bound(values: ArrayLike) -> float:
    """max |value|, rounded up so that `bounds_field` carries it exactly."""
    largest = np.abs(np.asarray(values, dtype=np.float64)).max()
    return float(np.ldexp(np.ceil(np.ldexp(largest, 40)), -40))


def vector_bits(layout: Layout) -> int:
    return sum(field.size * field.slot_bits for field in layout)


def encode(layout: Layout, values: Mapping[str, ArrayLike]) -> mpz:
    """One site's values, by field name, as one signed integer."""
    vector, position = mpz(0), 0
    for field in layout:
        flat = np.asarray(values[field.name], dtype=np.float64).reshape(field.size)
        if field.size:
            vector += (field.pack(flat) - _halves(field.slot_bits, field.size)) << position
        position += field.size * field.slot_bits
    return vector


def decode(layout: Layout, total: mpz) -> dict[str, Floats]:
    """A sum of `encode`d vectors as flat arrays, by field name."""
    values = {}
    for field in layout:
        bits = field.size * field.slot_bits
        total, raised = gmpy2.f_divmod_2exp(total + _halves(field.slot_bits, field.size), bits)
        values[field.name] = field.unpack(raised) if field.size else np.zeros(0)
    return values


def split_bits(number: mpz, width: int, count: int) -> list[mpz]:
    """A non-negative number as `count` digits of `width` bits, lowest first."""
    digits: list[mpz] = gmpy2.unpack(number, width)
    return digits + [mpz(0)] * (count - len(digits))


@lru_cache(maxsize=32)
def _halves(bits: int, size: int) -> mpz:
    """Half the range in each of `size` slots."""
    pattern = sum(1 << (slot * bits + bits - 1) for slot in range(8)).to_bytes(bits, "little")
    repeated = mpz.from_bytes(pattern * (size // 8 + 1), "little")
    return gmpy2.f_mod_2exp(repeated, size * bits)
