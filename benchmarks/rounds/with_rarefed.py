"""rarefed as `rarefed run` starts it: real daemons, TLS, 3072-bit Paillier.

The big job is the FedAvg network on a handful of images, since rarefed has no job that does not
train. Both jobs also evaluate the model in every round, which the peers do not.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import workload

from rarefed_common.job import make_job
from rarefed_lab.local import local_federation

PLAIN_FEDAVG = {"server_momentum": 0, "average_decay": 0}  # as the peers run it
FACTORY = "sized_network:SizedNetwork"


def small(site):
    features, outcome = workload.patients(site, rows=workload.TRAINING_ROWS * 5 // 4)
    table = pd.DataFrame(features).add_prefix("x")
    table.assign(outcome=outcome).to_csv(path := Path(f"site-{site}.csv"), index=False)
    return path, {"data": {"label": "outcome", "classes": ["0", "1"], "numeric": list(table)}}


def big(site):
    pixels = np.random.default_rng(site).integers(0, 256, (10, 28, 28), dtype=np.uint8)
    labels, path = np.arange(10), Path(f"site-{site}.npz")
    np.savez(path, x_train=pixels, y_train=labels, x_test=pixels[:2], y_test=labels[:2])
    usual = workload.parameters() == workload.PARAMETERS["big"]
    shape = {"height": 28, "width": 28, "channels": 1}
    return path, {
        "data": {"kind": "images", "classes": list("0123456789"), **shape},
        "model": {"size": "fedavg"} if usual else {"kind": "custom", "factory": FACTORY},
        "training": {"local_epochs": 1, "learning_rate": 0.01 if usual else 1e-4, **PLAIN_FEDAVG},
    }


def main():
    sites = [{"small": small, "big": big}[workload.job()](site) for site in range(workload.SITES)]
    job = make_job(sites[0][1], [f"training.rounds={workload.rounds()}"])
    Path("started").touch()
    with local_federation(
        {path.stem: path for path, _ in sites}, [job], device="cpu", allow_factory=FACTORY
    ) as federation:
        begun = 0
        for update in federation.operator.watch(federation.operator.submit(job)):
            if update.status.dropped:
                raise SystemExit(f"{update.status.dropped} dropped out.")
            for _ in range(begun, begun := update.status.round):
                workload.round_begins()


if __name__ == "__main__":
    main()
