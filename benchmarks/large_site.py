"""Time and peak memory of one large site, from its CSV file to its own results.

    python benchmarks/large_site.py [--rows 100000 300000 1000000] [--set KEY=VALUE]

The site has 40 numeric and 10 categorical columns and 10 % cases, and trains with hybrid
resampling on one thread beside two small sites. Each size runs in a fresh process. The sums are
plain: encryption costs the same at any number of rows.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from rarefed_client.compute import use_threads
from rarefed_client.fitted import Fitted
from rarefed_client.program import SiteProgram
from rarefed_client.tables import read_records
from rarefed_common.job import make_job
from rarefed_lab.plain_sum import run_steps

NUMERIC = [f"lab_{index}" for index in range(40)]
LEVELS = ["a", "b", "c", "d", "e"]
CATEGORICAL = {f"code_{index}": LEVELS for index in range(10)}
SCHEMA = {"label": "died", "classes": ["no", "yes"], "numeric": NUMERIC, "categorical": CATEGORICAL}


def table(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    numbers = random.standard_normal((rows, len(NUMERIC)))
    codes = random.integers(len(LEVELS), size=(rows, len(CATEGORICAL)))
    odds = -2.9 + 0.4 * numbers[:, :8].sum(axis=1) + 0.5 * (codes[:, 0] == 0)
    numbers[random.random(numbers.shape) < 0.05] = np.nan
    frame = pd.DataFrame(np.exp(numbers / 4).round(3), columns=NUMERIC)
    for name, column in zip(CATEGORICAL, codes.T, strict=True):
        frame[name] = pd.Categorical.from_codes(column, pd.Index(LEVELS))
    return frame.assign(died=np.where(random.logistic(size=rows) < odds, "yes", "no"))


def write_site(path: Path, rows: int) -> None:
    table(rows, seed=0).to_csv(path, index=False)


def measure(path: Path, overrides: list[str]) -> str:
    use_threads(1)
    job = make_job({"data": SCHEMA}, ["imbalance.resampling=hybrid", *overrides])
    sources = {"large": path, "small-1": table(1000, 1), "small-2": table(1000, 2)}
    start = time.perf_counter()
    records = {site: read_records(source, job.data) for site, source in sources.items()}
    read = time.perf_counter()
    programs = {site: SiteProgram(job, site, records[site], device="cpu") for site in records}
    for step in run_steps(job, programs):
        parts = step.parts
    trained = time.perf_counter()
    programs["large"].own_results(parts)
    end = time.perf_counter()
    rows, auc = len(records["large"]), Fitted.from_parts(job, parts).metrics["auc"]
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return (
        f"| {rows:,} | {read - start:.2f} | {trained - read:.2f} | {end - trained:.2f} "
        f"| {(end - start) / rows * 1e6:.0f} | {gigabytes:.2f} | {auc:.3f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 300_000, 1_000_000])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    print("| rows | read, s | job, s | own results, s | µs per row | peak GB | AUC |")
    print("| --- " * 7 + "|")
    processes = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with processes, tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.csv"
        for rows in arguments.rows:
            processes.apply(write_site, (path, rows))
            print(processes.apply(measure, (path, arguments.set)), flush=True)


if __name__ == "__main__":
    main()
