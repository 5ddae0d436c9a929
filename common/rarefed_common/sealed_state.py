"""A job's state between steps: a readable, authenticated header, and parts sealed one by one."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from rarefed_common.errors import IntegrityError
from rarefed_common.federation_key import FederationKey, Keyring, digest
from rarefed_common.measures import StepRecord
from rarefed_common.signed_job import job_hash
from rarefed_common.steps import ROLL_CALL, Outcome, Plan
from rarefed_common.wire import (
    measures_to_wire,
    parse,
    plan_from_wire,
    plan_to_wire,
    step_from_wire,
)
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb


def part_hash(sealed_part: bytes) -> bytes:
    return hashlib.sha256(sealed_part).digest()


def by_hash(sealed_parts: Iterable[bytes]) -> dict[bytes, bytes]:
    return {part_hash(part): part for part in sealed_parts}


@dataclass(frozen=True)
class State:
    job_hash: bytes
    sealed: pb.SealedState
    header: pb.StateHeader
    plan: Plan | None  # None once the job is complete

    @classmethod
    def read(cls, job: bytes, sealed: pb.SealedState) -> Self:
        """The state of the job with this hash, unverified: all that the coordinator can do."""
        header = parse(pb.StateHeader, sealed.header)
        plan = plan_from_wire(header.next) if header.HasField("next") else None
        # A copy, because a field keeps its whole enclosing message in memory.
        copy = pb.SealedState(header=sealed.header, seal=sealed.seal)
        return cls(job, copy, header, plan if sealed.header else ROLL_CALL)

    @classmethod
    def verify(cls, job: pb.SignedJob, sealed: pb.SealedState, keyring: Keyring) -> Self:
        state = cls.read(job_hash(job), sealed)
        if sealed.header:
            keyring.at(state.header.epoch).unseal(state.hash, sealed.seal)
            if state.header.epoch < job.epoch:  # a revoked site still has the older key
                raise IntegrityError("The state is sealed with a key that is older than its job.")
        return state

    def lineage(self, ancestors: Sequence[bytes]) -> list["State"]:
        """These headers' states and then this one. Each hash vouches for the state before."""
        states = [*(State.read(self.job_hash, pb.SealedState(header=h)) for h in ancestors), self]
        if any(child.header.parent != parent.hash for parent, child in pairwise(states)):
            raise IntegrityError("The job's history does not lead to its state: it was altered.")
        return states

    @property
    def hash(self) -> bytes:
        return digest("state", self.job_hash, self.sealed.header)

    @property
    def step(self) -> int:
        return self.header.step

    def part_refs(self, names: Sequence[str] | None = None) -> list[pb.PartRef]:
        """The parts with these names, or all."""
        return [ref for ref in self.header.parts if names is None or ref.name in names]

    def unseal_parts(
        self, keyring: Keyring, held: Mapping[bytes, bytes], names: Sequence[str] | None = None
    ) -> dict[str, bytes]:
        """The content of the named parts, or all, from sealed parts keyed by their hash."""
        parts = {}
        for ref in self.part_refs(names):
            if ref.hash not in held:
                raise IntegrityError(f"The state's part '{ref.name}' is missing or was altered.")
            context = self._part_context(ref.name)
            parts[ref.name] = keyring.at(ref.epoch).unseal(context, held[ref.hash])
        return parts

    def seal_next(
        self, key: FederationKey, outcome: Outcome, survivors: Sequence[str]
    ) -> pb.StateDelivery:
        """The state after this one, with the parts that changed."""
        changed = {
            name: key.seal(self._part_context(name), content)
            for name, content in outcome.changed.items()
        }
        refs = {ref.name: ref for ref in self.header.parts}
        for name, part in changed.items():
            refs[name] = pb.PartRef(name=name, hash=part_hash(part), epoch=key.epoch)
        header = pb.StateHeader(
            epoch=key.epoch,
            step=self.step + 1,
            parent=self.hash,
            survivors=survivors,
            next=plan_to_wire(outcome.next) if outcome.next else None,
            parts=refs.values(),
            published=map(measures_to_wire, outcome.published),
        )
        sealed = pb.SealedState(header=header.SerializeToString())
        sealed.seal = key.seal(State.read(self.job_hash, sealed).hash, b"")
        return pb.StateDelivery(state=sealed, parts=changed.values())

    def _part_context(self, name: str) -> bytes:
        return digest("part", self.job_hash, name)


def unseal_final(
    job: pb.SignedJob, final: pb.StateDelivery, keyring: Keyring
) -> tuple[State, dict[str, bytes]]:
    """A job's last state, and every part of it."""
    state = State.verify(job, final.state, keyring)
    if state.plan is not None:
        raise IntegrityError("The coordinator passed an unfinished model off as the final one.")
    return state, state.unseal_parts(keyring, by_hash(final.parts))


def verify_steps(final: State, steps: Sequence[api.StepRecord]) -> list[StepRecord]:
    """The coordinator's records, if their sites, rounds and measures are those that were sealed."""
    states = final.lineage([b"", *(step.header for step in steps[:-1])])
    planned = [(state.plan.kind, state.plan.round) for state in states if state.plan]
    if (
        planned != [(step.kind, step.round) for step in steps]
        or steps[-1].header != final.sealed.header
    ):
        raise IntegrityError("The coordinator's records of the steps were altered.")
    return [step_from_wire(step) for step in steps]
