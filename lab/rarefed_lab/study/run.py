"""One run, from bytes to bytes. Local workers and Ray's call the same function."""

import logging
import time
from collections.abc import Mapping

from rarefed_client.site_data import SiteData
from rarefed_common.errors import RarefedError
from rarefed_common.job import Job
from rarefed_lab.simulate import limited_threads, simulate
from rarefed_lab.study import baselines
from rarefed_lab.study.orders import RELEASE, Federated, Order, Outcome
from rarefed_lab.study.parcel import Parcel


def perform(order: bytes, parcel: bytes, device: str) -> bytes:
    """Never raises: whatever goes wrong is the outcome of this run alone."""
    logging.disable(logging.WARNING)  # each site's fallbacks, hundreds of times over
    started = time.process_time()
    try:
        outcome = _perform(Order.parse(order, "The order", "a run"), Parcel(parcel), device)
    except RarefedError as error:
        outcome = Outcome(error=str(error))
    except Exception as error:
        outcome = Outcome(error=f"{type(error).__name__}: {error}")
    finally:
        logging.disable(logging.NOTSET)
    return outcome.model_copy(update={"cpu_seconds": time.process_time() - started}).to_bytes()


def _perform(order: Order, parcel: Parcel, device: str) -> Outcome:
    if order.release != RELEASE:
        raise RarefedError(
            f"The worker has rarefed {RELEASE}, and the study {order.release}. "
            "Install the same release everywhere."
        )
    sites = parcel.deal(order.job, order.split)
    if order.mode == "federated":
        return _federated(order.job, sites, device)
    with limited_threads(order.job, 1):
        train = baselines.pooled if order.mode == "pooled" else baselines.alone
        return train(order.job, sites, device)


def _federated(job: Job, sites: Mapping[str, SiteData], device: str) -> Outcome:
    result = simulate(job, sites, device=device, cores=1)
    history, fitted = result.history, result.fitted
    scores = {site: each.values for site, each in result.site_scores.items()}
    federated = Federated(
        # Newton's method stops at the exact fit, before its loss can be calm for long.
        flcr=result.flcr or (fitted.rounds if fitted.converged else None),
        cei=result.cei,
        rounds=fitted.rounds,
        bytes=history.bytes_up + history.bytes_down,
        curve=history.curve,
        site_f1={site: values["f1"] for site, values in scores.items() if "f1" in values},
        mid=result.mid,
        wcs=result.wcs,
    )
    return Outcome(at_half=result.metrics_at_half, tuned=result.metrics, federated=federated)
