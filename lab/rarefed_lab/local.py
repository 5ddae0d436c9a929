"""A real federation on this machine: separate processes, TLS and Paillier, with throwaway keys."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tomlkit

from rarefed_client.hospital import SiteOptions, job_folder
from rarefed_client.network_model import check_factory
from rarefed_common.authority import create_consortium
from rarefed_common.errors import RarefedError
from rarefed_common.job import Job
from rarefed_common.steps import ROLL_CALL
from rarefed_common.wire import step_from_wire
from rarefed_lab.follow import fetch_result, wait_for_job
from rarefed_lab.operator import Operator
from rarefed_lab.processes import Daemon, Launcher, Watched
from rarefed_lab.results import Result, check_out_dir
from rarefed_proto import coordinator_pb2 as api


class LocalFederation:
    def __init__(
        self, folder: Path, coordinator: Daemon, sites: Mapping[str, Watched], operator: Operator
    ) -> None:
        self._folder, self._coordinator, self._sites = folder, coordinator, sites
        self.operator = operator

    def run(self, job: Job, out: Path | None, credit: str = "") -> Result:
        job_id = self.operator.submit(job)
        wait_for_job(self.operator, job, job_id, self._inspect)
        result = fetch_result(self.operator, job_id)
        if out:
            result.save(out, credit)
            self._copy_own_results(job_id, out)
        return result

    def _inspect(self, update: api.JobUpdate | None) -> None:
        """Nobody will mend a site or restart it here, so its problem ends the run."""
        self._coordinator.check_running()
        if update is None:
            return
        status, suspects = update.status, set(update.status.missing)
        if status.state == api.JobStatus.FAILED:
            suspects = set(self._sites)
        elif update.steps and update.steps[0].kind == ROLL_CALL.kind:
            suspects |= self._sites.keys() - set(
                step_from_wire(update.steps[0]).sites
            )  # absent from the roll call
        for site in sorted(suspects):
            if complaint := self._sites[site].complaint():
                raise RarefedError(complaint)

    def _copy_own_results(self, job_id: str, out: Path) -> None:
        for site, daemon in self._sites.items():
            if daemon.running:
                daemon.await_log(f"{job_id}: ended")
                shutil.copytree(
                    job_folder(self._folder / "state" / site, job_id),
                    out / "sites" / site,
                    ignore=shutil.ignore_patterns("job.toml", "data.sha256"),
                    dirs_exist_ok=True,
                )


@contextmanager
def local_federation(
    data: Mapping[str, Path],
    jobs: Sequence[Job],
    *,
    device: str = "auto",
    threads: int = 1,
    share_scores: bool = False,
    allow_factory: str | None = None,
) -> Iterator[LocalFederation]:
    """Daemons for these sites, ready to run these jobs."""
    for job in jobs:
        check_factory(job.model, allow_factory)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rarefed-")))
        preload = ["rarefed_client.program", "rarefed_client.site_data"]
        if any(job.imbalance.resampling != "none" and not job.on_images for job in jobs):
            preload.append("rarefed_client.resampling.sampler")
        launcher = Launcher(preload, folder / "launcher.log")
        stack.callback(launcher.kill)
        bundles, state = folder / "bundles", folder / "state"
        create_consortium(bundles, list(data), ["127.0.0.1"])
        policy = folder / "policy.toml"
        factories = [allow_factory] if allow_factory else []
        policy.write_text(tomlkit.dumps({"allowed_factories": factories}), encoding="utf-8")
        own = "--bundle", bundles / "coordinator", "--state", state / "coordinator"
        coordinator = Daemon(
            "The coordinator", ["server", *own, "--listen", "127.0.0.1:0"], folder / "server.log"
        )
        stack.callback(coordinator.kill)
        address = coordinator.await_log(r"Listening on (\S+)\n")[1]
        sites = launcher.start(
            {
                site: SiteOptions(
                    bundles / site,
                    address,
                    path,
                    state / site,
                    policy,
                    share_scores=share_scores,
                    device=device,
                    threads=threads,
                )
                for site, path in data.items()
            }
        )
        stack.callback(launcher.stop)
        operator = stack.enter_context(Operator(bundles / "operator", address))
        while not all(site.connected for site in operator.status().sites):
            for process in (launcher, *sites.values()):
                process.check_running()
            time.sleep(0.05)
        yield LocalFederation(folder, coordinator, sites, operator)


def run_job(
    job: Job,
    sites: Mapping[str, Path],
    out: Path | None,
    *,
    device: str = "auto",
    threads: int = 1,
    allow_factory: str | None = None,
) -> Result:
    if out:
        check_out_dir(out)
    with local_federation(
        sites, [job], device=device, threads=threads, allow_factory=allow_factory
    ) as federation:
        return federation.run(job, out)
