"""What the coordinator knows of each site's connection, and the bytes that cross it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rarefed_common.errors import ProtocolError
from rarefed_common.limits import MAX_CONTROL_BYTES, MAX_UNASKED_BURST, MAX_UNASKED_PER_SECOND
from rarefed_common.wire import Assembler, wire_bytes
from rarefed_proto import sum_pb2 as pb

Sender = Callable[[pb.CoordinatorMessage], None]


@dataclass
class Stream:
    """One connection. Within it, messages arrive whole and in order."""

    send: Sender
    heard: float
    assembler: Assembler = field(default_factory=Assembler)
    allowance: int = MAX_CONTROL_BYTES  # for one message; raised while a large one is due
    greeted: bool = False
    job_sent: str = ""
    position: tuple[str, int] = ("", 0)  # a job, and a step of it that the site is not behind
    parts_held: set[bytes] = field(default_factory=set)
    benched_until: float = 0
    credit: float = MAX_UNASKED_BURST  # messages that it may still send

    def hear(self, now: float) -> None:
        earned = max(0, now - self.heard) * MAX_UNASKED_PER_SECOND
        self.credit, self.heard = min(self.credit + earned, MAX_UNASKED_BURST), now

    def spend_credit(self) -> None:
        self.credit -= 1
        if self.credit < 0:
            raise ProtocolError("The site sends far more messages than it is asked for.")


@dataclass
class Link:
    stream: Stream | None = None
    declined: str = ""
    bytes_up: int = 0
    bytes_down: int = 0
    dropouts: int = 0
    unanswered_openings: int = 0
    upload_seconds: float = 0

    def send(self, message: pb.CoordinatorMessage, answer_bytes: int = 0) -> None:
        if self.stream:
            self.bytes_down += wire_bytes(message)
            self.stream.allowance = max(self.stream.allowance, MAX_CONTROL_BYTES + answer_bytes)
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
        return {s for s, link in self.items() if link.stream and now < link.stream.benched_until}

    def traffic(self) -> tuple[int, int]:
        links = self.values()
        return sum(link.bytes_up for link in links), sum(link.bytes_down for link in links)
