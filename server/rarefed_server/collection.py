"""The first half of one attempt at a sum: keys, shares and uploads."""

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum

from gmpy2 import mpz

from rarefed_common import sum_rules
from rarefed_common.errors import ProtocolError
from rarefed_common.federation_key import SEAL_OVERHEAD
from rarefed_common.paillier import Product, ciphertext_bytes
from rarefed_common.wire import measures_from_wire, measures_to_wire
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.storage_pb2 import PinnedSum
from rarefed_server.links import Links


class Phase(StrEnum):
    KEYS = "keys"
    SHARES = "shares"
    UPLOAD = "upload"
    RELEASE = "release"
    OPEN = "open"


_ANSWER = {Phase.KEYS: "advert", Phase.SHARES: "shares", Phase.UPLOAD: "upload"}


class Collection:
    """A phase closes when nobody is awaited. Sites that fall behind are dropped from outside."""

    def __init__(
        self,
        sum_id: int,
        invited: Iterable[str],
        needed: int,
        n: mpz,
        vector_bits: int,
        links: Links,
    ) -> None:
        self.id = sum_id
        self.invited = sorted(invited)
        self.awaited = set(self.invited)
        self.phase = Phase.KEYS
        self.cohort_too_small_for: list[str] = []
        self.accusers: dict[str, set[str]] = defaultdict(set)
        self._needed, self._n, self._vector_bits, self._links = needed, n, vector_bits, links
        self._adverts: dict[str, pb.Advert] = {}
        self._shares: dict[str, pb.Shares] = {}
        self._pinned = PinnedSum(sum=sum_id, invited=self.invited)
        self._answered: set[str] = set()

    @property
    def failed(self) -> bool:
        return len(self._answered) + len(self.awaited) < self._needed

    @property
    def could_close(self) -> bool:
        return len(self._answered) >= self._needed

    def receive(self, site: str, message: pb.SiteMessage) -> None:
        """Late and repeated answers are ignored, so that each site counts once."""
        if site not in self.awaited or message.WhichOneof("body") != _ANSWER[self.phase]:
            return
        match self.phase:
            case Phase.KEYS:
                self._take_advert(site, message.advert)
            case Phase.SHARES:
                self._take_shares(site, message.shares)
            case Phase.UPLOAD:
                self._take_upload(site, message.upload)
        self.awaited.remove(site)
        self._answered.add(site)

    def drop(self, site: str) -> None:
        self.awaited.discard(site)
        if self.phase is not Phase.UPLOAD:  # an upload cannot be taken out of the product
            self._answered.discard(site)

    def advance(self) -> PinnedSum | None:
        """Close the phase if it is complete. The last one yields the sum to be opened."""
        if self.awaited or self.failed:
            return None
        match self.phase:
            case Phase.KEYS:
                self._send_roster()
            case Phase.SHARES:
                self._relay_shares()
            case Phase.UPLOAD:
                self._pinned.product = self._product.to_bytes()
                return self._pinned
        return None

    def _take_advert(self, site: str, advert: pb.Advert) -> None:
        sizes = len(advert.mask_key), len(advert.share_key), len(advert.seal)
        if advert.site != site or sizes != (*[sum_rules.PUBLIC_KEY_BYTES] * 2, SEAL_OVERHEAD):
            raise ProtocolError("The advert is malformed or names another site.")
        advert.DiscardUnknownFields()
        self._adverts[site] = advert

    def _take_shares(self, site: str, shares: pb.Shares) -> None:
        if set(shares.by_peer) != self._adverts.keys() - {site} or any(
            len(pair) != sum_rules.SHARE_PAIR_BYTES for pair in shares.by_peer.values()
        ):
            raise ProtocolError("The shares do not match the roster.")
        self._shares[site] = shares

    def _take_upload(self, site: str, upload: pb.Upload) -> None:
        if len(upload.noise_seed) != sum_rules.SEALED_SEED_BYTES:
            raise ProtocolError("The upload's noise seed is malformed.")
        self._product.multiply(upload.ciphertexts)
        self._pinned.noise_seeds[site] = upload.noise_seed
        if upload.HasField("own_scores"):
            scores = measures_to_wire(measures_from_wire(upload.own_scores))
            self._pinned.site_scores[site].CopyFrom(scores)

    def _send_roster(self) -> None:
        for site in sorted(self._answered, key=lambda s: -self._adverts[s].min_cohort):
            if self._adverts[site].min_cohort > len(self._answered):
                self._answered.remove(site)
                self.cohort_too_small_for.append(site)
        if self.failed:
            return
        self._adverts = {site: self._adverts[site] for site in sorted(self._answered)}
        self._pinned.threshold = sum_rules.threshold(self._adverts.values())
        self._needed = max(self._needed, self._pinned.threshold)
        roster = pb.Roster(adverts=self._adverts.values())
        for site in self._enter(Phase.SHARES):
            self._links[site].send(pb.CoordinatorMessage(sum=self.id, roster=roster))

    def _relay_shares(self) -> None:
        key_bits = self._n.bit_length()
        count = sum_rules.Packing(self._vector_bits, key_bits, len(self._adverts)).count
        self._product = Product(self._n, count)
        sharers = self._enter(Phase.UPLOAD)
        self._pinned.sharers = len(sharers)
        for site in sharers:
            shares = {peer: self._shares[peer].by_peer[site] for peer in sharers if peer != site}
            message = pb.CoordinatorMessage(sum=self.id, shares=pb.Shares(by_peer=shares))
            self._links[site].send(message, answer_bytes=count * ciphertext_bytes(key_bits))

    def _enter(self, phase: Phase) -> list[str]:
        self.phase, self.awaited, self._answered = phase, self._answered, set()
        return sorted(self.awaited)
