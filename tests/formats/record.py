"""Stores one small example of every format, for later releases to open.

Run it once for a release that changes a format, and keep every earlier folder:

    python -m tests.formats.record tests/formats/VERSION

The keys in these folders protect nothing.
"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from rarefed_common.job import load_job
from tests.process_federation import ProcessFederation, rarefed, wait_until, write_site

IMAGE_JOB = """
training = { rounds = 1, local_epochs = 1 }
data = { kind = "images", classes = ["0", "1"], height = 8, width = 8, channels = 1 }
"""


def record(work, target):
    with ProcessFederation(work, sites=["a", "b", "c"]) as federation:
        for seed, path in enumerate(federation.data.values()):
            write_site(path, seed, rows=100)
        federation.start_all()
        federation.command(
            "submit",
            federation.job_file,
            "--set",
            "name=finished",
            "--set",
            "training.rounds=2",
            "--out",
            work / "table",
        )
        settings = ["name=unfinished", "training.rounds=3", "federation.pause_seconds=2"]
        job_id = federation.operator.submit(load_job(federation.job_file, settings))
        wait_until(lambda: federation.job(job_id).round_seconds)
    for state in (work / "state").glob("*/*.sqlite"):
        with closing(sqlite3.connect(state)) as connection:
            connection.execute("VACUUM")  # takes the write-ahead log in
    for seed, site in enumerate("abc"):
        pixels = np.random.default_rng(seed).integers(0, 256, (30, 8, 8), dtype=np.uint8)
        np.savez(work / f"{site}.npz", x_train=pixels, y_train=np.arange(30) % 2)
    (work / "images.toml").write_text(IMAGE_JOB)
    rarefed(
        "simulate", work / "images.toml", *work.glob("*.npz"), "--out", work / "images", check=True
    )

    for name in ("bundles", "state", "table/model", "images/model"):
        shutil.copytree(work / name, target / name)
    for name in ("a.csv", "b.csv", "c.csv", "a.npz"):
        shutil.copy(work / name, target)
    for model, data in (("table", "a.csv"), ("images", "a.npz")):
        predicted = rarefed("predict", target / model / "model", target / data, check=True)
        (target / model / "predictions.csv").write_text(predicted.stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder), Path(sys.argv[1]))
