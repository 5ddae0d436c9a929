"""A job in one process: the same steps and integer encoding as `run`, with a plain sum."""

import importlib
import logging
import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import joblib
import torch
from threadpoolctl import threadpool_limits

from rarefed_client import resampling
from rarefed_client.compute import pick_device, use_threads
from rarefed_client.network_model import check_factory
from rarefed_client.program import SiteProgram
from rarefed_client.site_data import Source, read_data
from rarefed_client.tables import matching
from rarefed_common.errors import DataError
from rarefed_common.job import Job
from rarefed_common.measures import StepRecord
from rarefed_common.steps import Contribution, Parts, Plan
from rarefed_lab.plain_sum import Map, PlainStep, run_steps
from rarefed_lab.results import Result, check_out_dir
from rarefed_lab.sites import check_sites
from rarefed_lab.traffic import Traffic

_SPEAKER = ContextVar("speaker", default="")
_ROWS_FOR_THREADS = 10_000  # smaller sites would only take turns at the interpreter's lock


def simulate(
    job: Job,
    sites: Mapping[str, Source],
    out: Path | None = None,
    *,
    device: str = "auto",
    threads: int = 1,
    cores: int | None = None,
    allow_factory: str | None = None,
    on_step: Callable[[StepRecord], None] | None = None,
) -> Result:
    """Train on each site's data. `out` gets the result, and each site's own under `sites/`.

    Sites with images or many rows work side by side, on `cores` cores or else on all.
    """
    check_sites(job, sites)
    check_factory(job.model, allow_factory)
    on_cpu = pick_device(device).type == "cpu"
    if out:
        check_out_dir(out)
    at_once = (cores or joblib.cpu_count()) // threads if on_cpu else 1
    with limited_threads(job, threads), _workers(at_once, threads) as side_by_side:
        names = sorted(sites)
        with warnings.catch_warnings():  # readers in threads restore each other's filters
            made = side_by_side(lambda site: _Site(job, site, sites[site], device), names)
            programs = dict(zip(names, made, strict=True))
        rows = sum(program.rows for program in programs.values()) / len(programs)
        each_site = side_by_side if job.on_images or rows >= _ROWS_FOR_THREADS else map
        traffic, records, started = Traffic(job), [], time.perf_counter()
        for step in run_steps(job, programs, each_site):
            records.append(_record(step, time.perf_counter() - started, traffic))
            if on_step:
                on_step(records[-1])
            started = time.perf_counter()
        result = Result.from_run(job, step.parts, records, encrypted=False)
        if out:
            result.save(out)
            own = out / "sites"
            list(
                each_site(lambda site: programs[site].write_results(step.parts, own / site), names)
            )
    return result


@contextmanager
def _workers(count: int, threads: int) -> Iterator[Map]:
    if count < 2:
        yield map
        return
    workers = ThreadPoolExecutor(count, "site", use_threads, (threads,))
    try:
        yield workers.map
    finally:
        workers.shutdown(cancel_futures=True)


class _Site(SiteProgram):
    """Many sites share this process, so what one of them says has to name it."""

    def __init__(self, job: Job, name: str, source: Source, device: str) -> None:
        self._name = name
        try:
            with _signed(name):
                data = read_data(source, job.data)
            self.rows = len(data)
            super().__init__(job, name, data, device=device)
        except DataError as error:
            raise DataError(f"{name}: {error}") from None

    def contribute(self, plan: Plan, parts: Parts) -> Contribution:
        with _signed(self._name):
            return super().contribute(plan, parts)


@contextmanager
def _signed(site: str) -> Iterator[None]:
    token = _SPEAKER.set(f"{site}: ")
    try:
        yield
    finally:
        _SPEAKER.reset(token)


def _sign(record: logging.LogRecord) -> bool:
    record.msg = f"{_SPEAKER.get()}{record.msg}"
    return True


matching.log.addFilter(_sign)
resampling.log.addFilter(_sign)


def _record(step: PlainStep, seconds: float, traffic: Traffic) -> StepRecord:
    sites = list(step.contributions)
    bytes_up, bytes_down = traffic.count(step.plan, sites, step.outcome)
    # Whoever simulates holds every site's rows already, so each site counts as opted in.
    scores = {site: each.own_scores for site, each in step.contributions.items() if each.own_scores}
    return StepRecord(
        kind=step.plan.kind,
        round=step.plan.round,
        seconds=seconds,
        bytes_up=bytes_up,
        bytes_down=bytes_down,
        sites=sites,
        published=step.outcome.published,
        site_scores=scores,
    )


@contextmanager
def limited_threads(job: Job, count: int) -> Iterator[None]:
    """Compute as a daemon does, and then give the caller's settings back."""
    if job.imbalance.resampling != "none" and not job.on_images:
        # A library that loads under the limit would keep it for good.
        importlib.import_module("rarefed_client.resampling.sampler")
    environment, torch_threads = dict(os.environ), torch.get_num_threads()
    with threadpool_limits():
        use_threads(count)
        added = os.environ.keys() - environment.keys()
        try:
            yield
        finally:
            torch.set_num_threads(torch_threads)
            os.environ.update(environment)
            for name in added:
                del os.environ[name]
