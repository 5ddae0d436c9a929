"""Flower: unencrypted updates over gRPC and TLS, or its SecAgg+ code with no runtime at all."""

import multiprocessing
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import flwr
import workload
from flwr.app import Context, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.server import LegacyContext, ServerConfig
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.supercore.task_identity import TaskIdentity

ADDRESS = "127.0.0.1:9092"
NODES = range(100, 100 + workload.SITES)


class Hospital(flwr.client.NumPyClient):
    def __init__(self, node):
        self.patients = workload.patients(NODES.index(node))

    def fit(self, parameters, config):
        return [workload.local_update(*parameters, *self.patients)], workload.TRAINING_ROWS, {}


class TimedFedAvg(flwr.server.strategy.FedAvg):
    def __init__(self):
        start = flwr.common.ndarrays_to_parameters([workload.first_weights()])
        everyone = {"min_fit_clients": len(NODES), "min_available_clients": len(NODES)}
        super().__init__(
            initial_parameters=start, fraction_evaluate=0, accept_failures=False, **everyone
        )

    def configure_fit(self, *arguments, **named):
        instructions = super().configure_fit(*arguments, **named)
        workload.round_begins()
        return instructions

    def aggregate_fit(self, server_round, results, failures):
        if len(results) != len(NODES):
            sys.exit(f"Only {len(results)} sites answered: {failures}")
        return super().aggregate_fit(server_round, results, failures)


def plain_site(node):
    client = Hospital(node).to_client()
    trusted = Path("tls.pem").read_bytes()
    flwr.client.start_client(server_address=ADDRESS, client=client, root_certificates=trusted)


def plain():
    openssl = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.pem -subj /CN=bench"
    )
    subprocess.run([*openssl.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    certificate, key = Path("tls.pem").read_bytes(), Path("tls.key").read_bytes()
    for node in NODES:
        multiprocessing.get_context("spawn").Process(target=plain_site, args=(node,)).start()
    flwr.server.start_server(
        server_address=ADDRESS,
        config=ServerConfig(num_rounds=workload.rounds()),
        strategy=TimedFedAvg(),
        certificates=(certificate, certificate, key),
    )


def secagg_site(node, pipe):
    client = Hospital(node).to_client()
    app = ClientApp(client_fn=lambda context: client, mods=[secaggplus_mod])
    context = Context(1, node, {}, RecordDict(), {})
    for message in iter(pipe.recv, None):
        pipe.send(app(message, context))


class Pipes:
    """The least that Flower's workflows need of a grid."""

    run = SimpleNamespace(run_id=1)

    def __init__(self):
        self.ends = {}
        for node in NODES:
            self.ends[node], theirs = multiprocessing.Pipe()
            multiprocessing.get_context("fork").Process(
                target=secagg_site, args=(node, theirs)
            ).start()

    def get_node_ids(self):
        return list(NODES)

    def send_and_receive(self, messages, timeout=None):
        addressed = {message.metadata.dst_node_id: message for message in messages}
        for node, message in addressed.items():
            self.ends[node].send(message)
        return [self.ends[node].recv() for node in addressed]


def secagg():
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    config = ServerConfig(num_rounds=workload.rounds())
    context = LegacyContext(Context(1, 1, {}, RecordDict(), {}), config, TimedFedAvg())
    DefaultWorkflow(SecAggPlusWorkflow(num_shares=10, reconstruction_threshold=7))(Pipes(), context)


if __name__ == "__main__":
    {"plain": plain, "secagg": secagg}[sys.argv[1]]()
