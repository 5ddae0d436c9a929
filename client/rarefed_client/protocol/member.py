"""One site's part in one secure sum, with double masking (Bonawitz et al., CCS 2017).

Every secret here is fresh, and lives in memory only.
"""

import secrets
from collections.abc import Mapping, Sequence
from itertools import pairwise

import gmpy2
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from gmpy2 import mpz

from rarefed_client.protocol import shamir
from rarefed_client.protocol.noise_stock import Lot, NoiseStock
from rarefed_client.protocol.tag import Tag
from rarefed_common.encoding import split_bits
from rarefed_common.errors import IntegrityError, ProtocolError
from rarefed_common.federation_key import FederationKey, digest
from rarefed_common.keystream import SEED_BYTES, expand
from rarefed_common.limits import MAX_SITES
from rarefed_common.paillier import ciphertext_bytes
from rarefed_common.sum_rules import SHARE_BYTES, Packing, threshold
from rarefed_proto import sum_pb2 as pb

_NONCE = bytes(12)  # a share key encrypts one message


class SumFailed(IntegrityError):
    """One error for every way in which opening can fail, so that a failure teaches nothing."""

    def __init__(self) -> None:
        super().__init__("The sum does not verify: it was altered on its way. The job is stopped.")


class BadPeer(IntegrityError):
    def __init__(self, peer: str, what: str) -> None:
        super().__init__(f"The {what} of {peer[:64]!r} were altered or forged.")
        self.peer = peer


class Member:
    """Call `advertise`, `share`, `accept_shares`, `upload`, `release`, and at one site `open`."""

    def __init__(
        self, site: str, key: FederationKey, stock: NoiseStock, state_hash: bytes, vector_bits: int
    ) -> None:
        self._site, self._key, self._vector_bits = site, key, vector_bits
        self._stock, self._cipher = stock, stock.cipher
        self._start = digest("sum", key.epoch, state_hash)  # the hash covers the job and the step
        self._mask_key, self._share_key = X25519PrivateKey.generate(), X25519PrivateKey.generate()
        self._self_seed = secrets.token_bytes(SEED_BYTES)
        self._lot: Lot | None = None
        self._held: dict[str, bytes] = {}  # by sender: its self-mask share, then its key share
        self.survivors: list[str] = []

    @property
    def sharers(self) -> list[str]:
        return sorted(self._held)

    def advertise(self, min_cohort: int) -> pb.Advert:
        self._advert = pb.Advert(
            site=self._site,
            mask_key=self._mask_key.public_key().public_bytes_raw(),
            share_key=self._share_key.public_key().public_bytes_raw(),
            min_cohort=min_cohort,
        )
        self._advert.seal = self._key.seal(self._advert_context(self._advert), b"")
        return self._advert

    def share(self, roster: Sequence[pb.Advert]) -> pb.Shares:
        self._accept_roster(roster)
        holders = len(roster)
        seed_shares = shamir.share(self._self_seed, self._threshold, holders)
        key_shares = shamir.share(self._mask_key.private_bytes_raw(), self._threshold, holders)
        pairs = dict(zip(self._roster, map(bytes.__add__, seed_shares, key_shares), strict=True))
        self._held[self._site] = pairs.pop(self._site)
        self._agreed = {
            peer: _agree(self._share_key, self._roster[peer].share_key) for peer in pairs
        }
        return pb.Shares(
            by_peer={
                peer: self._share_cipher(peer, sender=self._site).encrypt(_NONCE, pair, None)
                for peer, pair in pairs.items()
            }
        )

    def prepare_noise(self) -> Lot:
        """It needs no data, so it can run while the site trains."""
        self._lot = self._lot or self._stock.take(self._packing.count)
        return self._lot

    def accept_shares(self, by_sender: Mapping[str, bytes]) -> None:
        for sender, encrypted in by_sender.items():
            try:
                self._held[sender] = self._share_cipher(sender, sender).decrypt(
                    _NONCE, encrypted, None
                )
            except (KeyError, InvalidTag):
                raise BadPeer(sender, "shares") from None
        self._require_threshold(len(self._held))

    def upload(self, vector: mpz) -> pb.Upload:
        packing = self._packing
        masked = self._tag.append(vector, self._site) + self._mask(self._self_seed)
        for peer in self._held.keys() - {self._site}:
            masked += self._pair_mask(self._site, self._mask_key, peer)
        masked = gmpy2.f_mod_2exp(masked, packing.total_bits)
        lot, self._lot = self.prepare_noise(), None
        plaintexts = split_bits(masked, packing.plaintext_bits, packing.count)
        return pb.Upload(
            ciphertexts=self._cipher.encrypt(plaintexts, lot.noise),
            noise_seed=self._key.seal(self._seed_context(self._site), lot.seed),
        )

    def release(self, survivors: Sequence[str]) -> pb.Release:
        """For each peer one share, never both: together they would unmask its upload."""
        listed = set(survivors)
        if list(survivors) != sorted(listed) or not {self._site} <= listed <= self._held.keys():
            raise ProtocolError("The list of survivors does not fit the sites that sent shares.")
        if self.survivors and self.survivors != list(survivors):
            raise IntegrityError("The coordinator named two different lists of survivors.")
        self._require_threshold(len(survivors))
        self.survivors = list(survivors)
        shares = b"".join(
            pair[:SHARE_BYTES] if peer in listed else pair[SHARE_BYTES:]
            for peer, pair in sorted(self._held.items())
        )
        return pb.Release(sealed=self._key.seal(self._release_context(self._site), shares))

    def open(self, request: pb.Open) -> mpz:
        """The sum of the survivors' vectors."""
        packing, survivors = self._packing, self.survivors
        if (
            len(request.product) != packing.count * ciphertext_bytes(packing.key_bits)
            or sorted(request.noise_seeds) != survivors
            or len(request.releases) < self._threshold
            or not set(request.releases) <= set(survivors)
        ):
            raise SumFailed
        try:
            seeds = [
                self._key.unseal(self._seed_context(site), sealed)
                for site, sealed in request.noise_seeds.items()
            ]
            masks = self._remaining_masks(request.releases)
        except IntegrityError:
            raise SumFailed from None
        plaintexts, noise_cancelled = self._cipher.open(request.product, seeds)
        in_range = max(plaintexts) < len(survivors) << packing.plaintext_bits
        masked = _add_overlapping(plaintexts, packing.plaintext_bits)
        total, tag_holds = self._tag.split(_signed(masked - masks, packing.total_bits), survivors)
        if not (noise_cancelled & in_range & tag_holds):
            raise SumFailed
        return total

    def _accept_roster(self, roster: Sequence[pb.Advert]) -> None:
        if len(roster) > MAX_SITES or any(a.site >= b.site for a, b in pairwise(roster)):
            raise ProtocolError("The roster is too long, unsorted, or names a site twice.")
        if self._advert not in roster:
            raise IntegrityError("The roster lacks this site's fresh keys.")
        contexts = [self._advert_context(advert) for advert in roster]
        for advert, context in zip(roster, contexts, strict=True):
            try:
                self._key.unseal(context, advert.seal)
            except IntegrityError:
                raise BadPeer(advert.site, "keys") from None
        self._roster = {advert.site: advert for advert in roster}
        self._threshold = threshold(roster)
        self._require_threshold(len(roster))
        self._binding = digest("binding", self._start, *contexts)
        self._packing = Packing(self._vector_bits, self._cipher.key_bits, len(roster))
        self._tag = Tag(self._key, self._binding)

    def _require_threshold(self, sites: int) -> None:
        if sites < self._threshold:
            raise IntegrityError(
                f"The coordinator went on with {sites} sites, and this sum needs {self._threshold}."
            )

    def _remaining_masks(self, releases: Mapping[str, bytes]) -> mpz:
        """The masks that do not cancel: survivors' own, and those shared with sites that left."""
        shares = [
            self._key.unseal(self._release_context(site), sealed)
            for site, sealed in releases.items()
        ]
        combiner = shamir.Combiner([list(self._roster).index(site) for site in releases])
        masks = mpz(0)
        for position, site in enumerate(self.sharers):
            start = position * SHARE_BYTES
            secret = combiner.recover([release[start : start + SHARE_BYTES] for release in shares])
            if site in self.survivors:
                masks += self._mask(secret)
            else:
                mask_key = X25519PrivateKey.from_private_bytes(secret)
                for survivor in self.survivors:
                    masks -= self._pair_mask(site, mask_key, survivor)
        return masks

    def _mask(self, seed: bytes) -> mpz:
        return expand(seed, -(-self._packing.total_bits // 8))

    def _pair_mask(self, site: str, mask_key: X25519PrivateKey, peer: str) -> mpz:
        """What `site` adds for `peer`; the peer adds the opposite."""
        agreed = _agree(mask_key, self._roster[peer].mask_key)
        mask = self._mask(digest("pair mask", self._binding, agreed))
        return mask if site < peer else -mask

    def _share_cipher(self, peer: str, sender: str) -> AESGCM:
        return AESGCM(digest("shares", self._binding, sender, self._agreed[peer]))

    def _advert_context(self, advert: pb.Advert) -> bytes:
        keys = advert.mask_key, advert.share_key
        return digest("advert", self._start, advert.site, *keys, advert.min_cohort)

    def _seed_context(self, sender: str) -> bytes:
        return digest("noise seed", self._binding, sender)

    def _release_context(self, sender: str) -> bytes:
        # A release opens only for an opener that saw the same sharers and the same survivors.
        lists = digest(*self.sharers), digest(*self.survivors)
        return digest("release", self._binding, sender, *lists)


def _agree(private: X25519PrivateKey, public: bytes) -> bytes:
    try:
        return private.exchange(X25519PublicKey.from_public_bytes(public))
    except ValueError:
        raise IntegrityError("A peer advertised a key that is not valid.") from None


def _add_overlapping(digits: Sequence[mpz], width: int) -> mpz:
    """Σ digit_i · 2^(i·width), for digits that carry up to `width` bits into the next."""
    even, odd = (gmpy2.pack(list(digits[first::2]), 2 * width) for first in (0, 1))
    return even + (odd << width)


def _signed(number: mpz, bits: int) -> mpz:
    number = gmpy2.f_mod_2exp(number, bits)
    return number - (mpz(1) << bits) if number.bit_test(bits - 1) else number
