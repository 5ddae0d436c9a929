"""Paillier noise, made before the sum that needs it. It is nine tenths of encryption."""

import secrets
from collections import defaultdict
from dataclasses import dataclass, field

from rarefed_common.keystream import SEED_BYTES
from rarefed_common.paillier import Cipher, Noise

_BATCH = 256  # small sums share a pass over the tables, which have left the cache in between
_SIZES = 3  # a round has at most so many sums
_SLICE = 2048  # a message waits for at most this many ciphertexts' noise


@dataclass(repr=False)
class Lot:
    """The noise for one upload, from a fresh seed."""

    seed: bytes = field(default_factory=lambda: secrets.token_bytes(SEED_BYTES))
    noise: list[Noise] = field(default_factory=list)


class NoiseStock:
    """Each lot is handed out once. Sizes that a job has asked for twice are kept in stock."""

    def __init__(self, cipher: Cipher) -> None:
        self.cipher = cipher
        self._asked: dict[int, int] = {}
        self._lots: dict[int, list[Lot]] = defaultdict(list)

    def take(self, count: int) -> Lot:
        self._asked[count] = self._asked.pop(count, 0) + 1  # so the newest is last
        if len(self._asked) > _SIZES:
            del self._asked[oldest := next(iter(self._asked))], self._lots[oldest]
        lots = self._lots[count] or self._start_lots(count)
        self._extend(lots, count)
        return lots.pop()

    def work_ahead(self) -> bool:
        """Make some of the noise that later sums will need. False if there was none to make."""
        for count, times in self._asked.items():
            lots = self._lots[count]
            if times > 1 and (not lots or len(lots[0].noise) < count):
                lots = lots or self._start_lots(count)
                self._extend(lots, min(count, len(lots[0].noise) + _SLICE))
                return True
        return False

    def clear(self) -> None:
        self._asked.clear()
        self._lots.clear()

    def _start_lots(self, count: int) -> list[Lot]:
        self.cipher.fit_tables(count)
        self._lots[count] = [Lot() for _ in range(min(self._asked[count], _BATCH // count or 1))]
        return self._lots[count]

    def _extend(self, lots: list[Lot], count: int) -> None:
        if (made := len(lots[0].noise)) < count:
            more = self.cipher.noise([lot.seed for lot in lots], range(made, count))
            for lot, noise in zip(lots, more, strict=True):
                lot.noise += noise
