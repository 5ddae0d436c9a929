"""The class-imbalance paper's hard cases, by plain FedAvg and with the cure, through `simulate`.

    python benchmarks/cnn.py accuracy MNIST_FOLDER [--cifar10 FOLDER] [--results FILE]
    python benchmarks/cnn.py encrypted MNIST_FOLDER

Finished runs stay in the results file, under their whole job, so a stopped benchmark resumes and
a changed setting is run anew. Delete the file after a change to the code.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import safetensors.numpy

from rarefed_client import program
from rarefed_common.encoding import Floats, Layout
from rarefed_common.job import Job, load_job
from rarefed_common.job_fingerprint import fingerprint
from rarefed_lab.image_sets import load_image_set
from rarefed_lab.scenarios import make_sites
from rarefed_lab.simulate import simulate

EXAMPLES = Path(__file__).parents[1] / "examples"
METHODS = {"plain FedAvg": "mnist-paper.toml", "cure": "mnist.toml"}


class Case(NamedTuple):
    data: str
    ratio: int
    classes_per_site: int
    paper: float
    target: float | None


CASES = (
    Case("MNIST", 60, 10, 0.9326, 0.966),
    Case("MNIST", 60, 2, 0.8532, 0.927),
    Case("MNIST", 1, 1, 0.6416, 0.821),
    Case("MNIST", 1, 10, 0.9892, None),
    Case("CIFAR-10", 50, 2, 0.2223, 0.35),
)

_load = cache(load_image_set)


def accuracy(options: argparse.Namespace) -> None:
    folders = {"MNIST": options.mnist, "CIFAR-10": options.cifar10}
    print("| Data | Γ | S | Paper | Target | " + " | ".join(options.methods) + " |")
    print("| --- " * (5 + len(options.methods)) + "|")
    for case in (case for case in CASES if folders[case.data]):
        cells = [case.data, case.ratio, case.classes_per_site, case.paper, case.target or "-"]
        for method in options.methods:
            scores = [run["f1"] for run in _runs(case, method, folders[case.data], options)]
            cells.append(f"{mean(scores):.4f} ({min(scores):.4f} to {max(scores):.4f})")
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _runs(
    case: Case, method: str, folder: Path, options: argparse.Namespace
) -> Iterator[dict[str, Any]]:
    for seed in options.seeds:
        # Scoring only the last round saves time and leaves the model as it is.
        settings = ["evaluation.every=50", *options.set, f"training.seed={seed}"]
        job = load_job(EXAMPLES / METHODS[method], settings)
        job = job.model_copy(update={"data": _load(folder).schema})
        key = f"{case.data}/{case.ratio}/{case.classes_per_site}/{fingerprint(job)}"
        lines = options.results.read_text().splitlines() if options.results.exists() else []
        run = next((run for run in map(json.loads, lines) if run["key"] == key), None)
        if run is None:
            run = {"key": key, "method": method, "seed": seed, **_measure(job, case, folder)}
            options.results.parent.mkdir(parents=True, exist_ok=True)
            with options.results.open("a") as file:
                print(json.dumps(run), file=file)
        yield run


def _measure(job: Job, case: Case, folder: Path) -> dict[str, Any]:
    sites = make_sites(
        _load(folder),
        sites=100,
        ratio=case.ratio,
        classes_per_site=case.classes_per_site,
        seed=job.training.seed,
    )
    started = time.process_time()
    result = simulate(job, sites, device="cpu")
    return {**result.metrics, "cpu_seconds": round(time.process_time() - started, 1)}


class _Unquantised(dict[str, Floats]):
    """Stands in for the encoded integer, and adds as floats do."""

    def __add__(self, other: "_Unquantised") -> "_Unquantised":
        return _Unquantised({name: values + other[name] for name, values in self.items()})

    def __radd__(self, zero: object) -> "_Unquantised":
        return self

    @classmethod
    def encode(cls, layout: Layout, values: Mapping[str, Any]) -> "_Unquantised":
        return cls({f.name: np.asarray(values[f.name], np.float64).ravel() for f in layout})


def encrypted(options: argparse.Namespace) -> None:
    """Ten daemons, all training in every round, against the same job with float sums."""
    settings = ["training.rounds=10", "training.local_epochs=1", *options.set]
    job = load_job(EXAMPLES / "mnist.toml", settings)
    with tempfile.TemporaryDirectory() as name:
        files, out = _split(options.mnist, Path(name), 60, 10), Path(name) / "out"
        overrides = [f"--set={setting}" for setting in settings]
        _rarefed("run", EXAMPLES / "mnist.toml", *files, "--out", out, "--device=cpu", *overrides)
        real = json.loads((out / "result.json").read_text())["metrics"]["f1"]
        weights = safetensors.numpy.load_file(out / "model" / "weights.safetensors")
        sites = {path.stem: path for path in files}
        with mock.patch.multiple(program, encode=_Unquantised.encode, decode=lambda _, sums: sums):
            exact = simulate(job, sites, device="cpu")
    gap = max(abs(weights[key] - values).max() for key, values in exact.model.weights.items())
    print(f"F1 of ten daemons, encrypted: {real:.4f}")
    print(f"F1 with float sums: {exact.metrics['f1']:.4f}")
    print(f"Largest difference in a weight: {gap:.2g}")


def _split(mnist: Path, folder: Path, ratio: int, sites: int) -> list[Path]:
    scenario = f"--ratio={ratio}", "--classes-per-site=10", f"--sites={sites}"
    _rarefed("split", mnist, *scenario, "--out", folder / "sites")
    return sorted(folder.glob("sites/*.npz"))


def _rarefed(*words: object) -> None:
    command = [sys.executable, "-m", "rarefed", *map(str, words)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (accuracy, encrypted)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=tasks)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("--cifar10", type=Path)
    parser.add_argument("--results", type=Path, default=Path("build/cnn-runs.jsonl"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    tasks[arguments.task](arguments)
