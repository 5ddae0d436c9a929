"""What the coordinator knows of each site's connection, and the bytes that cross it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rarefed_common.errors import ProtocolError
from rarefed_common.limits import MAX_CONTROL_BYTES, MAX_UNASKED_BURST, MAX_UNASKED_PER_SECOND
from rarefed_common.wire import Assembler, wire_bytes
from rarefed_proto import sum_pb2 as pb

Sender = Callable[[pb.CoordinatorMessage], None]

_MAX_OPEN_INVITATIONS = 8  # each may hold a copy of the model in the coordinator's memory


@dataclass
class Stream:
    """One connection. Within it, messages arrive whole and in order."""

    send: Sender
    heard: float
    assembler: Assembler = field(default_factory=Assembler)
    allowance: int = MAX_CONTROL_BYTES  # for one message; raised while a large one is due
    large_answers_due: int = 0
    open_invitations: int = 0
    greeted: bool = False
    job_sent: str = ""
    position: tuple[str, int] = ("", 0)  # a job, and a step of it that the site is not behind
    parts_held: set[bytes] = field(default_factory=set)
    credit: float = MAX_UNASKED_BURST  # messages that it may still send

    def hear(self, now: float) -> None:
        earned = max(0, now - self.heard) * MAX_UNASKED_PER_SECOND
        self.credit, self.heard = min(self.credit + earned, MAX_UNASKED_BURST), now

    def account_for(self, kind: str | None) -> None:
        """Note a whole message from the site, and raise if the stream has become a burden."""
        self.credit -= 1
        if kind in ("advert", "decline"):
            self.open_invitations = max(0, self.open_invitations - 1)
        if kind in ("upload", "result", "decline"):
            self.large_answers_due = max(0, self.large_answers_due - 1)
        if not self.large_answers_due:
            self.allowance = MAX_CONTROL_BYTES
        if kind == "decline":
            self.job_sent = ""  # whatever went wrong, and in whichever sum, it gets all afresh
        if self.credit < 0:
            raise ProtocolError("The site sends far more messages than it is asked for.")
        if self.open_invitations > _MAX_OPEN_INVITATIONS:
            raise ProtocolError("The site does not answer its invitations.")


@dataclass
class Link:
    stream: Stream | None = None
    declined: str = ""
    bytes_up: int = 0
    bytes_down: int = 0
    dropouts: int = 0
    benched_until: float = 0
    unanswered_openings: int = 0
    upload_seconds: float = 0

    def send(self, message: pb.CoordinatorMessage, answer_bytes: int = 0) -> None:
        if self.stream:
            self.bytes_down += wire_bytes(message)
            self.stream.allowance = max(self.stream.allowance, MAX_CONTROL_BYTES + answer_bytes)
            self.stream.large_answers_due += answer_bytes > 0
            self.stream.open_invitations += message.HasField("invite")
            self.stream.credit += 1
            self.stream.send(message)


class Links(dict[str, Link]):
    def __missing__(self, site: str) -> Link:
        return self.setdefault(site, Link())

    def responsive(self, now: float, silence_seconds: float) -> set[str]:
        return {
            site
            for site, link in self.items()
            if link.stream and link.stream.greeted and now - link.stream.heard < silence_seconds
        }

    def benched(self, now: float) -> set[str]:
        return {s for s, link in self.items() if now < link.benched_until}

    def traffic(self) -> tuple[int, int]:
        links = self.values()
        return sum(link.bytes_up for link in links), sum(link.bytes_down for link in links)
