"""The bytes that a step would move if it were encrypted, so that a simulation has a CEI too."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rarefed_common import sum_rules as rules
from rarefed_common.federation_key import SEAL_OVERHEAD
from rarefed_common.job import Job
from rarefed_common.paillier import ciphertext_bytes
from rarefed_common.paillier_keys import DEFAULT_KEY_BITS
from rarefed_common.steps import Outcome, Plan
from rarefed_common.wire import measures_to_wire, plan_to_wire, wire_bytes
from rarefed_proto import sum_pb2 as pb

_HASH, _KEY, _SEAL = bytes(32), bytes(rules.PUBLIC_KEY_BYTES), bytes(SEAL_OVERHEAD)


class Traffic:
    """Builds each message of an undisturbed sum with zeros for secrets, and measures it."""

    def __init__(self, job: Job) -> None:
        spec = job.model_dump_json().encode()
        self._job = pb.SignedJob(id=f"{job.name}-00000000", spec=spec, epoch=1, seal=_SEAL)
        self._state = pb.SealedState()
        self._headers: list[bytes] = []
        self._steps: dict[str, int] = {}
        self._part_bytes: dict[str, int] = {}
        self._held: dict[str, set[str]] = defaultdict(set)

    def count(self, plan: Plan, cohort: Sequence[str], outcome: Outcome) -> tuple[int, int]:
        """Bytes up and bytes down. Call it for every step, in order."""
        sites, first = len(cohort), cohort[len(cohort) // 2]
        adverts = [
            pb.Advert(site=site, mask_key=_KEY, share_key=_KEY, min_cohort=3, seal=_SEAL)
            for site in cohort
        ]
        pair, seed = bytes(rules.SHARE_PAIR_BYTES), bytes(rules.SEALED_SEED_BYTES)
        shares = pb.Shares(by_peer={site: pair for site in cohort if site != first})
        count = rules.Packing(plan.vector_bits, DEFAULT_KEY_BITS, sites).count
        ciphertexts = bytes(count * ciphertext_bytes(DEFAULT_KEY_BITS))
        release = bytes(rules.release_bytes(sites))

        down = sum(self._invitation(site, plan) for site in cohort) + sites * (
            _down(roster=pb.Roster(adverts=adverts))
            + _down(shares=shares)
            + _down(survivors=pb.Survivors(sites=cohort))
        )
        opener = min(cohort, key=self._missing_bytes)
        request = pb.Open(
            product=ciphertexts,
            noise_seeds=dict.fromkeys(cohort, seed),
            releases=dict.fromkeys(cohort[: rules.majority(sites)], release),
            parts=self._fetch(opener, list(self._part_bytes)),
        )
        up = sites * (
            _up(advert=adverts[sites // 2])
            + _up(shares=shares)
            + _up(upload=pb.Upload(ciphertexts=ciphertexts, noise_seed=seed))
            + _up(release=pb.Release(sealed=release))
        )
        return up + self._result(opener, cohort, outcome), down + _down(open=request)

    def _invitation(self, site: str, plan: Plan) -> int:
        job = None if site in self._held else self._job
        step = len(self._headers)
        missed = self._headers[self._steps.get(site, step) : -1]
        self._steps[site] = step
        start = pb.StateDelivery(
            state=self._state, parts=self._fetch(site, plan.needs), ancestors=missed
        )
        return _down(invite=pb.Invite(job=job, epoch=1, start=start))

    def _result(self, opener: str, cohort: Sequence[str], outcome: Outcome) -> int:
        for name, content in outcome.changed.items():
            self._part_bytes[name] = len(content) + SEAL_OVERHEAD
        for held in self._held.values():
            held.difference_update(outcome.changed)
        header = pb.StateHeader(
            epoch=1,
            step=1,
            parent=_HASH,
            survivors=cohort,
            next=plan_to_wire(outcome.next) if outcome.next else None,
            parts=[pb.PartRef(name=name, hash=_HASH, epoch=1) for name in self._part_bytes],
            published=map(measures_to_wire, outcome.published),
        )
        self._state = pb.SealedState(header=header.SerializeToString(), seal=_SEAL)
        self._headers.append(self._state.header)
        parts = self._fetch(opener, list(outcome.changed))
        return _up(result=pb.StateDelivery(state=self._state, parts=parts))

    def _missing_bytes(self, site: str) -> int:
        return sum(size for name, size in self._part_bytes.items() if name not in self._held[site])

    def _fetch(self, site: str, names: Sequence[str]) -> list[bytes]:
        lacking = self._part_bytes.keys() & set(names) - self._held[site]
        self._held[site] |= lacking
        return [bytes(self._part_bytes[name]) for name in lacking]


def _up(**body: Any) -> int:
    return wire_bytes(pb.SiteMessage(sum=1, **body))


def _down(**body: Any) -> int:
    return wire_bytes(pb.CoordinatorMessage(sum=1, **body))
