"""Rounds of ten sites, in rarefed and its peers one after the other. Run it on a quiet machine.

It needs Linux, root, iproute2 and openssl; FLARE's big job needs 15 GB of memory. Each peer is
installed in a virtual environment of its own, and its telemetry is switched off.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rarefed_lab.status_text import columns

HERE = Path(__file__).parent.absolute()
PEERS = {"flower": ["flwr==1.42.0"], "flare": ["nvflare[HE]==2.9.0", "torch==2.13.0"]}


@dataclass(frozen=True)
class System:
    peer: str | None
    arguments: str
    coordinator: str  # a word in the command line of its coordinator's processes
    rounds: dict[str, int]


SYSTEMS = {
    "rarefed": System(None, "with_rarefed", "rarefed server", {"small": 250, "big": 7}),
    "flare-ckks": System("flare", "with_flare", "app.server.", {"small": 22, "big": 5}),
    "flower-secagg": System("flower", "with_flower secagg", "(none)", {"small": 50, "big": 7}),
    "flower-plain": System("flower", "with_flower plain", "with_flower", {"small": 250, "big": 9}),
}


def python_for(peer, folder):
    if peer is None:
        return sys.executable
    python = folder / peer / "bin" / "python"
    if not (folder / peer / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder / peer], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[peer]], check=True)
        (folder / peer / "installed").touch()
    return python


def measure(system, job, peers):
    python, work = python_for(system.peer, peers), Path(tempfile.mkdtemp(prefix="rarefed-bench-"))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": work,
        "TMPDIR": work,
        "PYTHONPATH": HERE,
        "BENCH_JOB": job,
        "BENCH_ROUNDS": str(system.rounds[job]),
        "BENCH_CLOCK": work / "clock",
        "OMP_NUM_THREADS": "1",
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
    }
    isolated = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", sys.executable]
    command = [HERE / "measure.py", system.coordinator, python, "-m", *system.arguments.split()]
    output = subprocess.check_output([*isolated, *command], cwd=work, env=environment)
    shutil.rmtree(work)
    return json.loads(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=["small", "big"], default=["small", "big"])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--peers", type=Path, default=Path("build/peers"), help="their installs")
    options = parser.parse_args()
    for job in options.jobs:
        results = {
            name: measure(SYSTEMS[name], job, options.peers.absolute()) for name in options.systems
        }
        first = results[options.systems[0]]
        rows = [[job, *first, f"times {options.systems[0]}'s seconds", "and CPU"]]
        for name, figures in results.items():
            ratios = (figures[key] / first[key] for key in ("seconds", "cpu_seconds"))
            rows.append([name, *(f"{value:.4g}" for value in (*figures.values(), *ratios))])
        print(columns(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
