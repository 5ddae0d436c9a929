"""The model and the training script that FLARE sends to each site."""

import torch
import workload


class Weights(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.tensor(workload.first_weights()))


def main():
    from nvflare import client

    client.init()
    patients = workload.patients(int(client.get_site_name().removeprefix("site-")))
    while client.is_running():
        updated = workload.local_update(client.receive().params["weights"], *patients)
        weight = {"NUM_STEPS_CURRENT_ROUND": workload.TRAINING_ROWS}
        client.send(client.FLModel(params={"weights": torch.from_numpy(updated)}, meta=weight))


if __name__ == "__main__":
    main()
