"""Both models on the CPU and on the GPU of one machine, simulated and with encrypted daemons.

    python benchmarks/devices.py MNIST_FOLDER

Ten sites train in every round, the networks for one epoch of about 5,400 images. A figure is the
median seconds of a round after the first.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import torch
from large_site import SCHEMA, table

import rarefed
from rarefed_client.compute import pick_device
from rarefed_common.errors import explain_errors
from rarefed_common.job import make_job

SITES, DEVICES = 10, ("cpu", "cuda")
MNIST_JOB = Path(__file__).parents[1] / "examples" / "mnist.toml"


def tables(folder, rows):
    files = [folder / f"rows{rows}-site{site}.parquet" for site in range(SITES)]
    for site, path in enumerate(files):
        table(rows, site).to_parquet(path)
    return files


def images(folder, mnist):
    split = ["split", mnist, f"--sites={SITES}", "--ratio=1", "--out", folder / "images"]
    subprocess.run([sys.executable, "-m", "rarefed", *split], check=True, capture_output=True)
    return sorted(folder.glob("images/*.npz"))


def cases(folder, mnist):
    logistic = make_job({"data": SCHEMA}, ["training.rounds=20"])
    for rows in (1_000, 100_000):
        yield f"Logistic regression, {rows:,} rows a site", logistic, tables(folder, rows)
    files = images(folder, mnist)
    for size, rounds in (("small", 5), ("fedavg", 3)):
        settings = {"model.size": size, "training.rounds": rounds, "training.local_epochs": 1}
        yield f"`{size}` network", rarefed.load_job(MNIST_JOB, settings), files


def seconds_a_round(result):
    rounds = Counter()
    for step in result.steps:
        rounds[step.round] += step.seconds
    return median(rounds[number] for number in range(2, result.job.training.rounds + 1))


def main(mnist):
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print("| | `simulate`, CPU | GPU | `run`, CPU | GPU | F1, lowest to highest |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, job, files in cases(Path(folder), mnist):
            results = [rarefed.simulate(job, files, device=on, progress=False) for on in DEVICES]
            results += [rarefed.run(job, files, device=on) for on in DEVICES]
            times = " | ".join(f"{seconds_a_round(result):.3g}" for result in results)
            scores = [result.metrics["f1"] for result in results]
            print(f"| {name} | {times} | {min(scores):.4f} to {max(scores):.4f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's files")
    mnist = parser.parse_args().mnist
    with explain_errors():
        pick_device("cuda")
        main(mnist)
