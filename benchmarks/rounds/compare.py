"""Rounds of ten sites, in rarefed and its peers one after the other. Run it on a quiet machine.

It needs Linux, root, iproute2 and openssl; FLARE's big job needs 15 GB of memory. It fails if
rarefed misses a target.
"""

import argparse
import sys
from statistics import median

from systems import SYSTEMS, measure

from rarefed_lab.status_text import columns

ROUNDS = {
    "small": {"rarefed": 160, "flare-ckks": 20, "flower-secagg": 50, "flower-plain": 250},
    "big": {"rarefed": 7, "flare-ckks": 5, "flower-secagg": 7, "flower-plain": 9},
    "big-100mbit": {"rarefed": 5, "flare-ckks": 4, "flower-plain": 6},
}
TURNS = {"small": 3}  # short runs feel the machine's moods, so the systems take turns
LEAST_RATIOS = [  # of a peer's figure to rarefed's
    ("small", "flare-ckks", "seconds", 10),
    ("small", "flower-secagg", "seconds", 3),
    ("big", "flare-ckks", "seconds", 2),
    ("big", "flare-ckks", "cpu_seconds", 2),
    ("big", "flower-plain", "megabytes", 1 / 1.15),
]
MOST_COORDINATOR_MEGABYTES = 300


def run(job, systems):
    """Each system's median figures."""
    workload, _, megabits = job.removesuffix("mbit").partition("-")
    runs = {name: [] for name in systems if name in ROUNDS[job]}
    for _ in range(TURNS.get(job, 1)):
        for name, own in runs.items():
            own.append(measure(name, workload, ROUNDS[job][name], megabits=megabits))
    return {
        name: {key: median(figures[key] for figures in own) for key in own[0]}
        for name, own in runs.items()
    }


def table(job, results):
    leader, first = next(iter(results.items()))
    rows = [[job, *first, f"times {leader}'s seconds", "and CPU"]]
    for name, figures in results.items():
        ratios = (figures[key] / first[key] for key in ("seconds", "cpu_seconds"))
        rows.append([name, *(f"{value:.4g}" for value in (*figures.values(), *ratios))])
    return columns(rows)


def verdicts(results):
    for job, peer, key, least in LEAST_RATIOS:
        if {"rarefed", peer} <= results.get(job, {}).keys():
            ratio = results[job][peer][key] / results[job]["rarefed"][key]
            yield (
                ratio >= least,
                f"{job}: {peer}'s {key} are {ratio:.3g} times ours; {least:.3g} due",
            )
    if ours := results.get("big", {}).get("rarefed"):
        peak, most = ours["coordinator_megabytes"], MOST_COORDINATOR_MEGABYTES
        yield peak < most, f"big: the coordinator takes {peak:.0f} MB; {most} allowed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=ROUNDS, default=["small", "big"])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    options, results = parser.parse_args(), {}
    for job in options.jobs:
        results[job] = run(job, options.systems)
        print(table(job, results[job]), end="\n\n", flush=True)
    for met, text in (judged := list(verdicts(results))):
        print("met   " if met else "MISSED", text)
    sys.exit(not all(met for met, _ in judged))


if __name__ == "__main__":
    main()
