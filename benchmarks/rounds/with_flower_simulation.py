"""examples/mnist-paper.toml in Flower's simulation engine, with an actor on each core."""

import os
import sys
from pathlib import Path

import numpy as np
import plain_torch
import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

FILES = sorted(Path(os.environ["BENCH_FOLDER"]).glob("*.npz"))
client, server = ClientApp(), ServerApp()


def load(files, held_out):
    arrays = [np.load(path) for path in files]
    images, labels, held = (
        np.concatenate([each[name] for each in arrays]) for name in ("images", "labels", "held_out")
    )
    return plain_torch.as_tensors(images[held == held_out], labels[held == held_out])


def model_of(arrays):
    model = plain_torch.network()
    model.load_state_dict(arrays.to_torch_state_dict())
    return model


@client.train()
def train(message, context):
    images, labels = load([FILES[context.node_config["partition-id"]]], held_out=False)
    plain_torch.train(model := model_of(message.content["arrays"]), images, labels)
    weight = MetricRecord({"num-examples": len(labels)})
    reply = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": weight})
    return Message(reply, reply_to=message)


@server.main()
def serve(grid, context):
    images, labels = load(FILES, held_out=True)

    def evaluate(round, arrays):
        with torch.no_grad():
            model = model_of(arrays)
            predicted = torch.cat([model(some).argmax(1) for some in images.split(512)])
        return MetricRecord({"accuracy": (predicted == labels).float().mean().item()})

    strategy = FedAvg(fraction_train=0.1, fraction_evaluate=0, min_available_nodes=len(FILES))
    start = ArrayRecord(plain_torch.network().state_dict())
    result = strategy.start(grid, start, num_rounds=50, evaluate_fn=evaluate)
    print("accuracy", result.evaluate_metrics_serverapp[50]["accuracy"], file=sys.__stdout__)


if __name__ == "__main__":
    run_simulation(server, client, len(FILES), backend_config={"client_resources": {"num_cpus": 1}})
