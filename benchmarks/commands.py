"""Seconds and peak memory of each command and Python call on tables, small and large.

    python benchmarks/commands.py [--rows 1000 1000000]

The table is large_site.py's, with 50 columns, dealt to four sites. Each command is a new process.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from large_site import table

import rarefed
from rarefed_client.resampling import training_rows
from rarefed_common.authority import create_consortium
from rarefed_common.job import Imbalance, Resampling
from rarefed_lab.processes import Daemon

SITES = " ".join(f"sites/site-0{number}.csv" for number in range(1, 5))
COMMANDS = {
    "split": "split all.csv --label died --dirichlet 5 --sites 4 --out sites",
    "job": f"job {SITES} --label died",
    "check": "check job.out all.csv",
    "simulate": f"simulate job.out {SITES} --out simulated",
    "run": f"run job.out {SITES} --out encrypted",
    "predict": "predict encrypted/model all.csv",
    "onnx": "onnx encrypted/model --out model.onnx",
}


def command(name, words, folder, repeats=1):
    runs = [_timed(name, words, folder) for _ in range(repeats)]
    seconds, peak = np.median(runs, axis=0)
    return f"`{name}`", f"{seconds:.2f} s, {peak:.2f} GB"


def _timed(name, words, folder):
    """By way of a small process, as our own child would inherit this one's peak memory."""
    timing = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[2:], check=True); "
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss, file=open(sys.argv[1], 'w'))"
    )
    line = [sys.executable, "-c", timing, "peak", sys.executable, "-m", "rarefed", *words.split()]
    with (folder / f"{name}.out").open("w") as out, (folder / "errors").open("w") as errors:
        start = time.perf_counter()
        if subprocess.run(line, cwd=folder, stdout=out, stderr=errors).returncode:
            sys.exit((folder / "errors").read_text())
    return time.perf_counter() - start, int((folder / "peak").read_text()) * 1024 / 1e9


def call(name, function, *arguments, **named):
    start = time.perf_counter()
    function(*arguments, **named)
    return name, f"{time.perf_counter() - start:.2f} s"


def of_commands(frame, folder):
    frame.to_csv(folder / "all.csv", index=False)
    for name, words in COMMANDS.items():
        yield command(name, words, folder)


def of_python(frame, folder):
    job, sites = rarefed.load_job(folder / "job.out"), [frame[first::4] for first in range(4)]
    model, results = rarefed.load_model(folder / "encrypted" / "model"), []
    yield call("`rarefed.draft_job`", rarefed.draft_job, sites, "died")
    yield call(
        "`rarefed.simulate`", lambda: results.append(rarefed.simulate(job, sites, progress=False))
    )
    yield call("`Result.save`, with the report", results[0].save, folder / "saved")
    yield call("`Model.predict_proba`", model.predict_proba, frame)


def of_resamplers(frame):
    design = pd.get_dummies(frame.drop(columns="died")).fillna(1).to_numpy(np.float32)
    one_hot = [slice(start, start + 5) for start in range(40, design.shape[1], 5)]
    labels = (frame["died"] == "yes").to_numpy(np.int64)
    import rarefed_client.resampling.sampler  # noqa: F401  (its second is in no method's time)

    for method in sorted(set(get_args(Resampling)) - {"none", "adaptive"}):
        settings = Imbalance(resampling=method)
        yield call(
            f"resampling by `{method}`", training_rows, design, labels, one_hot, settings, int
        )


def of_start_up(folder):
    yield command("--help", "--help", folder, repeats=15)
    create_consortium(folder / "bundles", ["a", "b", "c"], ["127.0.0.1"])
    own = "--bundle", folder / "bundles" / "coordinator", "--state", folder / "state"
    server = Daemon("server", ["server", *own, "--listen", "127.0.0.1:0"], folder / "server.log")
    try:
        address = server.await_log(r"Listening on (\S+)\n")[1]
        words = f"status --bundle bundles/operator --server {address}"
        yield command("status", words, folder, repeats=15)
    finally:
        server.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    logging.disable(logging.WARNING)
    sizes = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        for what, figures in of_start_up(Path(name)):
            print(f"| {what} | | {figures} |")
    for rows in sizes:
        with tempfile.TemporaryDirectory() as name:
            frame, folder = table(rows, seed=3), Path(name)
            for timings in (
                of_commands(frame, folder),
                of_python(frame, folder),
                of_resamplers(frame),
            ):
                for what, figures in timings:
                    print(f"| {what} | {rows:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
