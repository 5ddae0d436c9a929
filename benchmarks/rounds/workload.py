"""The two jobs, as every system gets them. It needs only NumPy, so the peers can import it."""

import os
import time

import numpy as np

SITES, TRAINING_ROWS, COLUMNS = int(os.environ.get("BENCH_SITES", 10)), 700, 100
PARAMETERS = {"small": COLUMNS + 1, "big": 1_663_370}


def job() -> str:
    return os.environ["BENCH_JOB"]


def rounds() -> int:
    return int(os.environ["BENCH_ROUNDS"])


def parameters() -> int:
    return int(os.environ.get("BENCH_PARAMETERS", PARAMETERS[job()]))


def patients(site, rows=TRAINING_ROWS):
    """Made-up features, and an outcome in about one row of twelve."""
    effects = np.random.default_rng(0).normal(scale=0.15, size=COLUMNS)
    rng = np.random.default_rng([1, site])
    features = rng.normal(size=(rows, COLUMNS))
    return features, (rng.logistic(size=rows) < features @ effects - 3.2).astype(int)


def first_weights():
    return np.random.default_rng(2).normal(scale=0.01, size=parameters()).astype(np.float32)


def local_update(weights, features, outcome):
    """Five steps of gradient descent on the small job, and no training on the big one."""
    weights = np.array(weights, dtype=np.float32)
    for _ in range(5 if job() == "small" else 0):
        residual = 1 / (1 + np.exp(-(features @ weights[1:] + weights[0]))) - outcome
        weights -= 0.5 * np.append(residual.mean(), residual @ features / len(outcome))
    return weights


def round_begins():
    with open(os.environ["BENCH_CLOCK"], "a") as clock:  # noqa: PTH123
        print(time.time(), file=clock)
