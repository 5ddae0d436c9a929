"""The second half of a sum: survivors release shares, and one of them opens the product."""

from rarefed_common.errors import ProtocolError
from rarefed_common.limits import MAX_STATE_BYTES
from rarefed_common.sum_rules import release_bytes
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.storage_pb2 import PinnedSum
from rarefed_server.collection import Phase
from rarefed_server.links import Links
from rarefed_server.state_relay import StateRelay


class Opening:
    """It starts from the stored sum alone, so a restarted coordinator carries on from here."""

    def __init__(self, pinned: PinnedSum, links: Links, relay: StateRelay) -> None:
        self.id = pinned.sum
        self.invited = list(pinned.invited)
        self.survivors = sorted(pinned.noise_seeds)
        self.phase = Phase.RELEASE
        self.openers: set[str] = set()  # everyone who was asked; the first result is taken
        self.request_bytes = 0
        self._pinned, self._links, self._relay = pinned, links, relay
        self._releases: dict[str, bytes] = {}
        self._declined: set[str] = set()
        self._opening: set[str] = set()  # asked on their present stream
        for site in self.survivors:
            self.name_survivors(site)

    @property
    def able(self) -> set[str]:
        """Survivors that may still have this sum's secrets, connected or not."""
        return set(self.survivors) - self._declined

    @property
    def failed(self) -> bool:
        return not self.able or len(self.able | self._releases.keys()) < self._pinned.threshold

    def name_survivors(self, site: str) -> None:
        if site in self.able:
            survivors = pb.Survivors(sites=self.survivors)
            self._links[site].send(pb.CoordinatorMessage(sum=self.id, survivors=survivors))

    def receive(self, site: str, message: pb.SiteMessage) -> None:
        if message.HasField("release") and site in self.survivors:
            if len(message.release.sealed) != release_bytes(self._pinned.sharers):
                raise ProtocolError("The release has the wrong length for this sum.")
            self._releases.setdefault(site, message.release.sealed)

    def drop(self, site: str) -> None:
        self._opening.discard(site)

    def declined(self, site: str) -> None:
        self._declined.add(site)
        self.drop(site)

    def nudge(self) -> None:
        """The deadline has passed: ask for the releases again, and anyone to open."""
        self._opening.clear()
        for site in sorted(self.able - self._releases.keys()):
            self.name_survivors(site)

    def advance(self, responsive: set[str], overdue: bool) -> list[str]:
        """Ask for the opening once it is possible. Returns the sites that hold it up.

        If the opening is overdue another site is asked as well, and the first may still answer.
        """
        present = self.able & responsive
        wanted = overdue or not self._opening & present
        idle = present - self._opening
        if wanted and idle and len(self._releases) >= self._pinned.threshold:
            self._ask(min(idle, key=self._opener_rank))
        if overdue and len(self._releases) < self._pinned.threshold:
            return sorted(self.able - self._releases.keys())
        enough = len(present | self._releases.keys()) >= self._pinned.threshold
        return [] if enough and present else sorted(self.able - responsive)

    def _opener_rank(self, site: str) -> tuple[int, int, str]:
        return self._links[site].unanswered_openings, self._relay.missing_bytes(site), site

    def _ask(self, site: str) -> None:
        self.phase = Phase.OPEN
        self._opening.add(site)
        self.openers.add(site)
        self._links[site].unanswered_openings += 1
        request = pb.Open(
            product=self._pinned.product,
            noise_seeds=self._pinned.noise_seeds,
            releases=dict(list(self._releases.items())[: self._pinned.threshold]),
            parts=self._relay.parts_for(site),
        )
        self.request_bytes = request.ByteSize()
        self._links[site].send(pb.CoordinatorMessage(sum=self.id, open=request), MAX_STATE_BYTES)
