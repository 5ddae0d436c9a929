"""A linear tag that survives addition, so that the opener can tell a true sum from any other."""

from collections.abc import Iterable

import gmpy2
from gmpy2 import mpz

from rarefed_common.federation_key import FederationKey, digest
from rarefed_common.sum_rules import TAG_PRIME_BITS, TAG_SLOT_BITS


class Tag:
    """(k·X + pad) mod P. All three are secret: with P known, adding it to X would pass."""

    def __init__(self, key: FederationKey, binding: bytes) -> None:
        self._key, self._binding = key, binding
        lowest = 1 << (TAG_PRIME_BITS - 1)
        self._prime = gmpy2.next_prime(lowest + self._secret("prime") % (lowest - (1 << 64)))
        self._factor = 1 + self._secret("factor") % (self._prime - 1)

    def append(self, vector: mpz, site: str) -> mpz:
        return (vector << TAG_SLOT_BITS) + self._of(vector, [site])

    def split(self, tagged_sum: mpz, sites: Iterable[str]) -> tuple[mpz, bool]:
        """The sum of the vectors, and whether it is the sum over exactly these sites."""
        total, tags = gmpy2.f_divmod_2exp(tagged_sum, TAG_SLOT_BITS)
        return total, tags % self._prime == self._of(total, sites)

    def _of(self, vector: mpz, sites: Iterable[str]) -> mpz:
        pads = sum(self._secret("pad", site) for site in sites)
        return (self._factor * (vector % self._prime) + pads) % self._prime

    def _secret(self, *purpose: str) -> mpz:
        return mpz.from_bytes(self._key.derive(digest("tag", self._binding, *purpose)))
