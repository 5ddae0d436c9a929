"""A real federation on this machine: separate processes, TLS and Paillier, with throwaway keys."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rarefed_client.hospital import job_folder
from rarefed_common.authority import create_consortium
from rarefed_common.errors import RarefedError
from rarefed_common.job import Job
from rarefed_common.steps import ROLL_CALL
from rarefed_common.wire import step_from_wire
from rarefed_lab.follow import fetch_result, wait_for_job
from rarefed_lab.operator import Operator
from rarefed_lab.processes import Daemon
from rarefed_lab.results import Result, check_out_dir
from rarefed_lab.sites import name_sites
from rarefed_proto import coordinator_pb2 as api


class LocalFederation:
    def __init__(
        self, folder: Path, coordinator: Daemon, sites: Mapping[str, Daemon], operator: Operator
    ) -> None:
        self._folder, self._coordinator, self._sites = folder, coordinator, sites
        self.operator = operator

    def wait_for_sites(self) -> None:
        while not all(site.connected for site in self.operator.status().sites):
            for daemon in self._sites.values():
                daemon.check_running()
            time.sleep(0.05)

    def run(self, job: Job, out: Path | None) -> Result:
        job_id = self.operator.submit(job)
        wait_for_job(self.operator, job, job_id, self._inspect)
        result = fetch_result(self.operator, job_id)
        if out:
            result.save(out)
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
                    dirs_exist_ok=True,
                )


@contextmanager
def local_federation(
    data: Mapping[str, Path], site_options: Sequence[str] = ()
) -> Iterator[LocalFederation]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rarefed-")))
        bundles = folder / "bundles"
        create_consortium(bundles, list(data), ["127.0.0.1"])

        def start(name: str, command: str, *arguments: str | Path) -> Daemon:
            own = "--bundle", bundles / name, "--state", folder / "state" / name
            daemon = Daemon(name, [command, *own, *arguments], folder / f"{name}.log")
            stack.callback(daemon.kill)
            return daemon

        coordinator = start("coordinator", "server", "--listen", "127.0.0.1:0")
        address = coordinator.await_log(r"Listening on (\S+)\n")[1]
        sites = {
            site: start(site, "client", "--server", address, "--data", path, *site_options)
            for site, path in data.items()
        }
        operator = stack.enter_context(Operator(bundles / "operator", address))
        federation = LocalFederation(folder, coordinator, sites, operator)
        federation.wait_for_sites()
        yield federation


def run_job(
    job: Job,
    site_files: Sequence[Path],
    out: Path | None,
    *,
    device: str = "auto",
    threads: int = 1,
) -> Result:
    data = name_sites(job, site_files)
    if out:
        check_out_dir(out)
    with local_federation(data, ["--device", device, "--threads", str(threads)]) as federation:
        return federation.run(job, out)
