"""The job's current sealed state, handed to each site only as far as it lacks it."""

import re
from collections.abc import Sequence

from rarefed_common.errors import ProtocolError, StorageError
from rarefed_common.limits import MAX_CONTROL_BYTES, MAX_STATE_BYTES, MAX_VECTOR_BITS
from rarefed_common.sealed_state import State, by_hash
from rarefed_common.signed_job import job_hash
from rarefed_proto import sum_pb2 as pb
from rarefed_server.links import Links, Stream
from rarefed_server.store import Store

_STEP_KIND = re.compile(r"[A-Za-z][A-Za-z0-9_ -]{0,39}")  # it is shown in logs and metrics


def missed_headers(store: Store, stream: Stream, job_id: str, step: int) -> list[bytes]:
    """The headers that link the site's latest state to that of `step`, so that it sees any fork."""
    known_job, known_step = stream.position
    if known_job != job_id or step - known_step < 2:
        return []
    return [record.header for record in store.steps(job_id, known_step, step - known_step - 1)]


class StateRelay:
    def __init__(self, job: pb.SignedJob, rounds: int, store: Store, links: Links) -> None:
        self._job, self._rounds, self._store, self._links = job, rounds, store, links
        stored = store.state(job.id)
        self.state = State.read(job_hash(job), stored.state)
        self._parts = by_hash(stored.parts)
        if self._parts.keys() != {ref.hash for ref in self.state.part_refs()}:
            raise StorageError("Its parts are damaged. Restore the state from a backup.")

    def invite(self, site: str, sum_id: int, epoch: int, needs: Sequence[str]) -> None:
        link, job_id = self._links[site], self._job.id
        stream = link.stream
        assert stream
        if first := stream.job_sent != job_id:
            stream.job_sent, stream.parts_held = job_id, set()
        if stream.position[0] != job_id:
            stream.position = job_id, self.state.step
        stream.parts_held &= self._parts.keys()  # the site forgets the others too
        start = pb.StateDelivery(
            state=self.state.sealed,
            parts=self.parts_for(site, needs),
            ancestors=missed_headers(self._store, stream, job_id, self.state.step),
        )
        invite = pb.Invite(job=self._job if first else None, epoch=epoch, start=start)
        link.send(pb.CoordinatorMessage(sum=sum_id, invite=invite))

    def accepted(self, site: str) -> None:
        if stream := self._links[site].stream:
            stream.position = self._job.id, self.state.step

    def parts_for(self, site: str, names: Sequence[str] | None = None) -> list[bytes]:
        """Those of the named parts, or of all, that the site lacks. They count as sent."""
        held = self._held(site)
        lacking = [ref.hash for ref in self.state.part_refs(names) if ref.hash not in held]
        held.update(lacking)
        return [self._parts[part] for part in lacking]

    def missing_bytes(self, site: str) -> int:
        return sum(len(self._parts[part]) for part in self._parts.keys() - self._held(site))

    def check(
        self, result: pb.StateDelivery, survivors: Sequence[str]
    ) -> tuple[State, dict[bytes, bytes]]:
        """The opener's next state and its new parts, if they follow from the present state."""
        state, fresh = State.read(self.state.job_hash, result.state), by_hash(result.parts)
        header, parts = state.header, self._parts | fresh
        named = {ref.hash for ref in header.parts}
        if (header.step, header.parent) != (self.state.step + 1, self.state.hash):
            raise ProtocolError("The result does not follow from the current state.")
        if list(header.survivors) != list(survivors) or not fresh.keys() <= named <= parts.keys():
            raise ProtocolError("The result names the wrong survivors or the wrong parts.")
        if (
            result.state.ByteSize() > MAX_CONTROL_BYTES
            or sum(len(parts[part]) for part in named) > MAX_STATE_BYTES
            or header.next.vector_bits > MAX_VECTOR_BITS
            or max([header.next.round, *(each.round for each in header.published)]) > self._rounds
            or (state.plan and not _STEP_KIND.fullmatch(state.plan.kind))
        ):
            raise ProtocolError("The result is past the limits on a state or a step.")
        return state, fresh

    def move_to(self, state: State, fresh: dict[bytes, bytes], opener: str) -> None:
        parts = self._parts | fresh
        self.state = state
        self._parts = {ref.hash: parts[ref.hash] for ref in state.part_refs()}
        self._held(opener).update(fresh)

    def _held(self, site: str) -> set[bytes]:
        stream = self._links[site].stream
        return stream.parts_held if stream else set()
