"""Runs rarefed or a peer in namespaces of its own, with telemetry off. It needs Linux and root."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).parent.absolute()
PEER_FOLDER = HERE.parents[1] / "build" / "peers"
TORCH = f"torch=={version('torch').partition('+')[0]}"
PEERS = {  # the Python that each runs on, and what it installs
    "flower": (sys.executable, "flwr[simulation]==1.47.0", TORCH),
    # Its extra HE installs no TenSEAL on Python 3.14.
    "flare": (sys.executable, "nvflare==2.9.0", "tenseal==0.3.18", TORCH),
    "heu": ("python3.11", "sf-heu==0.5.2b0"),
}


@dataclass(frozen=True)
class System:
    peer: str | None
    arguments: str
    coordinator: str  # a word in the command line of its coordinator's processes


SYSTEMS = {
    "rarefed": System(None, "with_rarefed", "rarefed server"),
    "flare-ckks": System("flare", "with_flare", "app.server."),
    "flower-secagg": System("flower", "with_flower secagg", "(none)"),
    "flower-plain": System("flower", "with_flower plain", "with_flower"),
}


def python_for(peer):
    """Each peer is installed in a virtual environment of its own."""
    if peer is None:
        return sys.executable
    python, installed = PEER_FOLDER / peer / "bin" / "python", PEER_FOLDER / peer / "installed"
    base, *requirements = PEERS[peer]
    wanted = " ".join([sys.version, *requirements])
    if not installed.exists() or installed.read_text() != wanted:
        if not shutil.which(base):
            sys.exit(f"{requirements[0]} runs only on {base}. Install that, with its venv module.")
        subprocess.run([base, "-m", "venv", "--clear", PEER_FOLDER / peer], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        installed.write_text(wanted)
    return python


def isolated(*command, **settings):
    """The command's output. It has nothing but loopback, and all that it starts ends with it."""
    work = Path(tempfile.mkdtemp(prefix="bench-"))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": work,
        "TMPDIR": work,
        "PYTHONPATH": HERE,
        "BENCH_CLOCK": work / "clock",
        "OMP_NUM_THREADS": "1",
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        **{f"BENCH_{name.upper()}": str(value) for name, value in settings.items()},
        **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
    }
    namespaces = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    output = subprocess.check_output(
        [*namespaces, *with_loopback, *command], cwd=work, env=environment, text=True
    )
    shutil.rmtree(work)  # after a failure it stays, with the logs
    return output


def measure(name, job, rounds, **settings):
    """Figures per round. `settings` are those of workload.py, and `megabits` for slow links."""
    system = SYSTEMS[name]
    command = [python_for(system.peer), "-m", *system.arguments.split()]
    watcher = [sys.executable, HERE / "measure.py", system.coordinator]
    return json.loads(isolated(*watcher, *command, job=job, rounds=rounds, **settings))
