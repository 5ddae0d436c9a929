"""Runs one system on one job, and prints its figures as JSON."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from slow_links import limit_links

WARM_ROUNDS = 2  # key tables, caches and connections are ready after these
LIMIT_SECONDS = 900


def counters():
    """CPU seconds of every process here but this one, ended ones included, and bytes sent."""
    seconds = sum(os.times()[2:4])
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds, psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def peak_megabytes(word):
    """The peak resident memory of the processes with this word in their command line."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError, IndexError):
            if word in " ".join(process.cmdline()):
                status = Path(f"/proc/{process.pid}/status").read_text()
                total += int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return total


def main(coordinator_word, *command):
    clock, rounds = Path(os.environ["BENCH_CLOCK"]), int(os.environ["BENCH_ROUNDS"])
    clock.touch()
    with Path("system.log").open("w") as log:
        launched, system = time.time(), subprocess.Popen(command, stdout=log, stderr=log)

    def await_round(number):
        while len(times := clock.read_text().split("\n")[:-1]) < number:
            if system.poll() is not None or time.time() - launched > LIMIT_SECONDS:
                sys.exit(f"It stopped before round {number}: see {Path.cwd()}/system.log")
            time.sleep(0.01)
        return len(times), float(times[-1]), *counters()

    if megabits := os.environ.get("BENCH_MEGABITS"):
        await_round(WARM_ROUNDS)
        limit_links(megabits)
    first, last = await_round(WARM_ROUNDS + 1), await_round(rounds - (rounds > 20) * 10)
    count, seconds, cpu, sent = (after - before for before, after in zip(first, last, strict=True))
    started = Path("started").stat().st_mtime if Path("started").exists() else launched
    figures = {
        "rounds": count,
        "seconds": seconds / count,
        "cpu_seconds": cpu / count,
        "megabytes": sent / count / 1e6,
        "coordinator_megabytes": peak_megabytes(coordinator_word),
        "start_seconds": float(clock.read_text().split()[0]) - started,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
