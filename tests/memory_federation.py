"""Both sides of the protocol wired together in memory, with a clock that the test moves."""

from collections import deque
from concurrent.futures import Executor, Future

import numpy as np

from rarefed_client.protocol.ledger import Ledger
from rarefed_client.protocol.site import Site
from rarefed_common.encoding import Wide, decode, encode, vector_bits
from rarefed_common.errors import ProtocolError
from rarefed_common.federation_key import Keyring
from rarefed_common.job import make_job
from rarefed_common.signed_job import sign_job
from rarefed_common.steps import ROLL_CALL_LAYOUT, Cohort, Contribution, Measures, Outcome, Plan
from rarefed_common.wire import has_ended, step_from_wire, to_frames
from rarefed_proto import sum_pb2 as pb
from rarefed_server.coordinator import Coordinator
from rarefed_server.job_run import Consortium
from rarefed_server.store import Store

LAYOUT = (Wide("values", 8),)


def toy_job(*overrides):
    data = {"label": "y", "classes": ["0", "1"], "numeric": ["x"]}
    return make_job({"data": data, "training": {"rounds": 3}}, overrides)


def toy_values(site, round):
    return np.random.default_rng([round, *site.encode()]).integers(-(10**6), 10**6, 8)


class ToyProgram:
    """Sums a known vector each round, and appends the sums to the state."""

    def __init__(self, job, host):
        self.job, self.host = job, host

    def contribute(self, plan, parts):
        if error := self.host.error:
            raise error
        if not plan.round:
            return Contribution(encode(ROLL_CALL_LAYOUT, {"rows": 1}))
        vector = encode(LAYOUT, {"values": toy_values(self.host.name, plan.round)})
        return Contribution(vector, Measures(plan.round, {"f1": 0.123456, "deaths": 7}))

    def apply(self, plan, parts, total, sites):
        if error := self.host.apply_error:
            raise error
        sums = decode(LAYOUT, total)["values"].tobytes() if plan.round else b""
        following = Plan("train", vector_bits(LAYOUT), plan.round + 1, self.host.cohort, ("sums",))
        return Outcome(
            {"sums": parts.get("sums", b"") + sums},
            following if plan.round < self.job.training.rounds else None,
            [Measures(plan.round, {"loss": 1 / (1 + plan.round), "patients": 412})],
        )

    def finish(self, parts):
        self.host.finished = np.frombuffer(parts["sums"]).reshape(-1, 8)


class ToyHost:
    def __init__(self, name):
        self.name, self.audit = name, []
        self.share_scores, self.min_cohort, self.cohort = False, 3, Cohort.SAMPLE
        self.error = self.apply_error = self.objection = self.finished = None

    def admit(self, job_id, job):
        if self.objection:
            raise self.objection
        return self.min_cohort

    def tidy(self, job_ids):
        pass

    def record(self, event, **facts):
        self.audit.append((event, facts))

    def program(self, job_id, job):
        return ToyProgram(job, self)


class Inline(Executor):
    def submit(self, function, /, *args, **kwargs):
        future = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class MemoryFederation:
    """`on_up` and `on_down` see each message and may change it, or return None to lose it."""

    def __init__(self, key, sites=5, hosts=None, store_file=None):
        self.key, self.now = key, 1000.0
        self.hosts = hosts or {name: ToyHost(name) for name in (f"s{i}" for i in range(sites))}
        self.names = list(self.hosts)
        self.store = Store(store_file)
        self.ledgers = {name: Ledger(None) for name in self.names}
        self.keyrings = {name: Keyring([key]) for name in self.names}
        self.sites, self.up, self.down, self.hung = {}, {}, {}, set()
        self.on_up = self.on_down = lambda site, message: message
        self.refused = []
        self._start_coordinator()
        for name in self.names:
            self.restart_site(name)

    def submit(self, job):
        self.signed = sign_job(job, self.key)
        self.coordinator.submit(self.signed, self.now)
        return self.signed.id

    @property
    def status(self):
        return self.coordinator.job_status(self.signed.id)

    @property
    def steps(self):
        return [step_from_wire(step) for step in self.store.steps(self.signed.id)]

    def connect(self, name):
        self.up[name], self.down[name] = deque([self.sites[name].hello()]), deque()
        self.coordinator.connect(name, self.down[name].append, self.now)

    def disconnect(self, name):
        if self.up.pop(name, None) is not None:
            del self.down[name]
            self.coordinator.disconnect(name, self.now)

    def restart_site(self, name):
        self.disconnect(name)
        self.hung.discard(name)
        self.sites[name] = Site(
            name, self.keyrings[name], self.ledgers[name], self.hosts[name], Inline()
        )
        self.connect(name)

    def restart_coordinator(self):
        connected = list(self.up)
        self._start_coordinator()
        for name in connected:
            self.connect(name)

    def deliver_up(self, name):
        if message := self.on_up(name, self.up[name].popleft()):
            self.send_up(name, message)

    def send_up(self, name, message):
        try:
            for frame in to_frames(message):
                if name in self.up:
                    self.coordinator.receive(name, frame, self.now)
        except ProtocolError as error:
            self.refused.append((name, str(error)))
            self.disconnect(name)

    def deliver_down(self, name):
        queue = self.up[name]
        if message := self.on_down(name, self.down[name].popleft()):
            queue.extend(self.sites[name].handle(message))

    def settle(self, until=lambda: False):
        """Deliver messages until there are none, or `until` holds."""
        while pending := self.pending():
            for deliver, name in pending:
                if until():
                    return
                if (deliver, name) in self.pending(name):
                    deliver(name)

    def pending(self, only=None):
        return [
            (deliver, name)
            for deliver, queues in ((self.deliver_up, self.up), (self.deliver_down, self.down))
            for name, queue in queues.items()
            if queue and name not in self.hung and only in (None, name)
        ]

    def wait(self, seconds):
        self.now += seconds
        for name in self.up.keys() - self.hung:
            if not self.up[name]:
                self.send_up(name, pb.SiteMessage(heartbeat=pb.Heartbeat()))
        self.coordinator.tick(self.now)

    def run(self, seconds=120, pace=3):
        """Until the job ends, or for this long."""
        self.settle()
        for _ in range(seconds // pace):
            if has_ended(self.status):
                break
            self.wait(pace)
            self.settle()
        return self.status

    def check_sums(self):
        """Every site that heard the end holds exactly the plain sums over the survivors."""
        expected = [sum(toy_values(site, s.round) for site in s.sites) for s in self.steps[1:]]
        results = [host.finished for host in self.hosts.values() if host.finished is not None]
        assert results
        for result in results:
            assert np.array_equal(result, expected)

    def _start_coordinator(self):
        consortium = Consortium(self.key.epoch, self.key.paillier.n, frozenset(self.names))
        self.coordinator = Coordinator(self.store, consortium)
        self.up, self.down = {}, {}
