"""NVIDIA FLARE: provisioned mutual TLS, its stock CKKS recipe, and polling every 0.1 s."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import flare_hospital
import workload
from nvflare.apis.fl_component import FLComponent
from nvflare.app_common.app_event_type import AppEventType

PORT, ADMIN = 9093, "admin@example.org"
SITES = [f"site-{number}" for number in range(workload.SITES)]
KITS = Path("workspace/bench/prod_00").absolute()


class RoundClock(FLComponent):
    def handle_event(self, event_type, fl_ctx):
        if event_type == AppEventType.ROUND_STARTED:
            workload.round_begins()


def provision():
    members = [
        {"type": "server", "name": "localhost", "fed_learn_port": PORT},
        {"type": "admin", "name": ADMIN, "role": "project_admin"},
        *({"type": "client", "name": site} for site in SITES),
    ]
    stages = {
        "workspace": "Workspace",
        "static_file": "StaticFile",
        "he": "HE",
        "cert": "Cert",
        "signature": "Signature",
    }
    project = {
        "api_version": 3,
        "name": "bench",
        "participants": [member | {"org": "bench"} for member in members],
        "builders": [{"path": f"nvflare.lighter.impl.{m}.{c}Builder"} for m, c in stages.items()],
    }
    Path("project.yml").write_text(json.dumps(project))
    subprocess.run(
        [Path(sys.executable).with_name("nvflare"), "provision", "-p", "project.yml"], check=True
    )


def start(side, kit, *settings):
    module = f"nvflare.private.fed.app.{side}.{side}_train"
    common = ["secure_train=true", "org=bench", "config_folder=config"]
    arguments = ["-m", KITS / kit, "-s", f"fed_{side}.json", "--set", *common, *settings]
    subprocess.Popen([sys.executable, "-m", module, *arguments])


def main():
    provision()
    Path("started").touch()
    start("server", "localhost")
    while socket.socket().connect_ex(("127.0.0.1", PORT)):
        time.sleep(0.05)
    for site in SITES:
        start("client", site, f"uid={site}")

    import with_flare  # the server must find RoundClock under this name, not under __main__
    from nvflare.app_opt.pt.recipes.fedavg_he import FedAvgRecipeWithHE
    from nvflare.recipe import ProdEnv

    recipe = FedAvgRecipeWithHE(
        name="bench",
        model=flare_hospital.Weights(),
        train_script=flare_hospital.__file__,
        min_clients=len(SITES),
        num_rounds=workload.rounds(),
    )
    (getattr(recipe, "_job", None) or recipe.job).to_server(with_flare.RoundClock(), id="clock")
    recipe.add_server_config({"server": {"task_request_interval": 0.1}})
    recipe.execute(ProdEnv(str(KITS / ADMIN), username=ADMIN, login_timeout=120)).get_result()


if __name__ == "__main__":
    main()
