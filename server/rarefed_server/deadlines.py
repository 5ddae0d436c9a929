"""How long the sites have to answer."""

from rarefed_common.job import Federation
from rarefed_server.collection import Phase
from rarefed_server.links import Links

_SLOWEST_BYTES_PER_SECOND = 100_000


class Deadline:
    """Only training can honestly take long. Other phases get time for the bytes that they move."""

    def __init__(self, settings: Federation, links: Links) -> None:
        self._settings, self._links = settings, links
        self.restart(0)

    def restart(self, now: float, already_sent: int = 0) -> None:
        """`already_sent` bytes, and all that are sent from now on, extend the time."""
        self._start, self._sent_before = now, self._links.traffic()[1] - already_sent

    def seconds(self, phase: Phase) -> float:
        if phase is Phase.UPLOAD:
            return self._settings.deadline_seconds
        transfer = (self._links.traffic()[1] - self._sent_before) / _SLOWEST_BYTES_PER_SECOND
        return min(self._settings.silence_seconds + transfer, self._settings.deadline_seconds)

    def passed(self, phase: Phase, now: float) -> bool:
        waited, settings = now - self._start, self._settings
        shortest = min(settings.silence_seconds, settings.deadline_seconds)
        return waited > shortest and waited > self.seconds(phase)
