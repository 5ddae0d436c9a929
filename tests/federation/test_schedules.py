"""Seeded schedules of lost, late and repeated messages, hangs and restarts."""

import random
from collections import defaultdict
from unittest import mock

import pytest

from rarefed_client.protocol.member import Member
from rarefed_common.encoding import decode
from rarefed_proto.coordinator_pb2 import JobStatus
from tests.memory_federation import LAYOUT, MemoryFederation, toy_job, toy_values


def disturb(federation, rng):
    name = rng.choice(federation.names)
    match rng.randrange(8):
        case 0:
            federation.disconnect(name)
        case 1:
            federation.restart_site(name)
        case 2:
            federation.hung ^= {name}
        case 3:
            federation.disconnect(name)
            federation.connect(name)
        case 4:
            federation.restart_coordinator()
        case 5:
            federation.wait(rng.choice([1, 10, 40, 100]))
        case 6 if queue := federation.up.get(name):
            queue.popleft() if rng.random() < 0.5 else queue.append(queue[0])
        case 7 if queue := federation.down.get(name):
            queue.popleft()


def run_schedule(key, seed):
    """Returns how many sums were opened over fewer than all sites."""
    rng = random.Random(seed)
    federation, opened = MemoryFederation(key, sites=rng.randint(3, 6)), defaultdict(set)
    honest_open = Member.open

    def watched_open(member, request):
        total = honest_open(member, request)
        current = federation.sites[member._site]._sum
        opened[current.state.step].add(tuple(member.survivors))
        if round := current.plan.round:
            plain = sum(toy_values(site, round) for site in member.survivors)
            wrong.append(list(decode(LAYOUT, total)["values"]) != list(plain))
        return total

    wrong, fault_rate = [], rng.choice([0.02, 0.08, 0.25])
    sampled = [f"training.sites_per_round={rng.randint(3, 6)}"] if rng.random() < 0.3 else []
    with mock.patch.object(Member, "open", watched_open):
        federation.submit(toy_job("training.rounds=2", "federation.deadline_seconds=60", *sampled))
        for _ in range(rng.randrange(250)):
            if rng.random() < fault_rate or not federation.pending():
                disturb(federation, rng)
            else:
                deliver, name = rng.choice(federation.pending())
                deliver(name)
        federation.hung.clear()
        for _ in range(40):  # as daemons do, whoever lost its stream dials again
            for name in set(federation.names) - federation.up.keys():
                federation.connect(name)
            if (status := federation.run(seconds=10, pace=10)).state == JobStatus.FINISHED:
                break

    assert status.state == JobStatus.FINISHED, (seed, status.message)
    assert wrong and not any(wrong), seed
    assert opened == {i: {tuple(step.sites)} for i, step in enumerate(federation.steps)}, seed
    return sum(len(step.sites) < len(federation.names) for step in federation.steps)


@pytest.mark.timeout(3000)
@pytest.mark.parametrize(
    "seeds", [range(200), pytest.param(range(200, 3000), marks=pytest.mark.long)]
)
def test_every_opened_sum_is_right_and_unique_and_the_job_ends(small_key, seeds):
    short_handed = sum(run_schedule(small_key, seed) for seed in seeds)
    assert short_handed > len(seeds) / 10
