"""`simulate` beside Flower's simulation engine, and local training beside a bare torch loop."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import plain_torch
import torch
from systems import HERE, isolated, python_for

from rarefed_client.compute import use_threads
from rarefed_client.learning.local_training import Descent, TrainingSet, descend
from rarefed_client.learning.logistic import Logistic
from rarefed_client.learning.networks import build_network, take_pixels
from rarefed_client.learning.pixels import PixelScale
from rarefed_common.job import load_job

JOB = HERE.parents[1] / "examples" / "mnist-paper.toml"
RAREFED = [sys.executable, "-m", "rarefed"]


def timed(call, *arguments, **named):
    start = time.perf_counter()
    result = call(*arguments, **named)
    return time.perf_counter() - start, result


def whole_job(mnist, folder):
    sites, out, flower = folder / "sites", folder / "out", python_for("flower")
    scenario = ["--ratio=1", "--classes-per-site=10", "--sites=100"]
    subprocess.run(
        [*RAREFED, "split", mnist, *scenario, "--out", sites], check=True, capture_output=True
    )
    files = sorted(sites.glob("*.npz"))
    ours, _ = timed(isolated, *RAREFED, "simulate", JOB, *files, "--out", out, "--device=cpu")
    accuracy = json.loads((out / "result.json").read_text())["metrics_at_half"]["accuracy"]
    theirs, output = timed(isolated, flower, "-m", "with_flower_simulation", folder=sites)
    print(f"rarefed simulate: {ours:.1f} s, accuracy {accuracy:.4f}")
    print(f"Flower: {theirs:.1f} s, {output.splitlines()[-1][:15]}; {theirs / ours:.2f} times ours")


def local_training(name, ours, rows, bare, inputs, batch):
    """The best of several turns, as the first pays for torch's start."""
    epochs = plain_torch.EPOCHS
    descent = Descent(epochs, batch, plain_torch.RATE, {}, 0, 0, short_last_step=False)
    turns = [
        (
            timed(descend, ours, rows, descent, seed=0)[0],
            timed(plain_torch.train, bare, inputs, rows.labels, epochs, batch)[0],
        )
        for _ in range(7)
    ]
    best = np.min(turns, axis=0)
    print(f"{name}: {best[0]:.3f} s, bare loop {best[1]:.3f} s; ours takes {best[0] / best[1]:.2f}")


def both_models():
    use_threads(1)
    random, job = np.random.default_rng(0), load_job(JOB)
    pixels = random.integers(256, size=(3000, 1, 28, 28), dtype=np.uint8)
    images, labels = plain_torch.as_tensors(pixels, random.integers(10, size=len(pixels)))
    network = build_network(job.model, job.images, seed=0)
    take_pixels(network, job.model, PixelScale(mean=[33], spread=[79]), torch.device("cpu"))
    rows = TrainingSet(torch.from_numpy(pixels), labels, torch.ones(10))
    local_training("CNN", network, rows, plain_torch.network(), images, plain_torch.BATCH)
    table = torch.randn(100_000, 100)
    rows = TrainingSet(table, torch.randint(3, (len(table),)), torch.ones(3))
    local_training("Logistic", Logistic(100, 3), rows, torch.nn.Linear(100, 3), table, 1024)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's files")
    mnist = parser.parse_args().mnist.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        whole_job(mnist, Path(scratch))
    both_models()
