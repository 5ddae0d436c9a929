"""Prometheus metrics, built from the current status at each scrape. docs/metrics.md lists them."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rarefed_common.measures import PUBLISHABLE
from rarefed_proto import coordinator_pb2 as api
from rarefed_server.collection import Phase

Samples = Iterable[tuple[list[str], float]]
_JOB = ["job_id", "job_name"]  # Prometheus keeps `job` for itself

_JOB_GAUGES: dict[str, tuple[str, Callable[[api.JobStatus], float]]] = {
    "round": ("The round under way, or the last one.", lambda job: job.round),
    "rounds": ("The most rounds that the job will run.", lambda job: job.rounds),
    "steps": ("Secure sums committed.", lambda job: job.steps),
    "quorum": ("The fewest sites with which the job goes on.", lambda job: job.quorum),
    "sites_selected": ("Sites invited to the latest sum.", lambda job: len(job.selected)),
    "sites_dropped": ("Sites invited to the last sum but not in it.", lambda job: len(job.dropped)),
    "round_seconds": ("How long the last round took.", lambda job: job.round_seconds),
    "loss_tolerance": ("The loss change under which a round is calm.", lambda job: job.tolerance),
    "integrity_failure": (
        "1 if a sum or a state did not verify.",
        lambda job: job.integrity_failure,
    ),
    "progress_timestamp_seconds": (
        "When the job started or last committed a step.",
        lambda job: job.progress_time,
    ),
}
_MEASURES = {
    **{name: f"The global model's {name}, from secure sums." for name in PUBLISHABLE},
    "mid": "Multiclass imbalance degree of the pooled labels.",
    "wcs": "Weighted cosine similarity of the sites' labels to the pooled labels.",
    "loss_change": "|L_t - L_(t-1)| for the latest round.",
    "flcr": "The round from which the loss stayed calm. Absent until it has.",
    "cei": "Gain in F1 over the untrained model, per megabyte sent and received.",
}


class StatusCollector(Collector):
    def __init__(self, read_status: Callable[[], api.FederationStatus]) -> None:
        self._read_status = read_status

    def collect(self) -> Iterator[Metric]:
        status = self._read_status()
        yield from _job_metrics(list(status.jobs))
        yield from _site_metrics(list(status.sites))
        yield _family("key_epoch", "The federation key's epoch.", [], [([], status.epoch)])
        yield _family(
            "certificate_expiry_timestamp_seconds",
            "When the coordinator's or a site's certificate expires.",
            ["holder"],
            (([holder], time) for holder, time in status.certificate_expiry.items()),
        )


def _job_metrics(jobs: list[api.JobStatus]) -> Iterator[Metric]:
    def family(
        name: str, help: str, labels: list[str], samples: Callable[[api.JobStatus], Samples]
    ) -> Metric:
        rows = (([j.id, j.name, *more], value) for j in jobs for more, value in samples(j))
        return _family(f"job_{name}", help, _JOB + labels, rows)

    for name, (help, read) in _JOB_GAUGES.items():
        yield _family(f"job_{name}", help, _JOB, (([j.id, j.name], read(j)) for j in jobs))
    for name, help in _MEASURES.items():
        known = (([j.id, j.name], j.measures[name]) for j in jobs if name in j.measures)
        yield _family(f"job_{name}", help, _JOB, known)
    yield family(
        "state",
        "1 for the job's state, 0 for the others.",
        ["state"],
        lambda job: (([s.lower()], job.state == n) for s, n in api.JobStatus.State.items()),
    )
    yield family(
        "phase",
        "1 for the phase of the sum under way, or for idle between sums; 0 for the others.",
        ["phase"],
        lambda job: (([phase or "idle"], job.phase == phase) for phase in (*Phase, "")),
    )
    yield family(
        "phase_seconds",
        "How long each phase of the last sum took.",
        ["phase"],
        lambda job: (([phase], seconds) for phase, seconds in job.phase_seconds.items()),
    )
    yield family(
        "bytes_total",
        "Bytes of the job's committed steps, protocol included. Up is towards the coordinator.",
        ["direction"],
        lambda job: [(["up"], job.bytes_up), (["down"], job.bytes_down)],
    )
    yield family(
        "waiting_for",
        "1 for each site that the job waits for.",
        ["site"],
        lambda job: (([site], 1) for site in job.missing),
    )
    yield family(
        "site_score",
        "The global model's score on one site's held-out rows, if that site opted in.",
        ["site", "measure"],
        lambda job: (
            ([site, measure], value)
            for site, scores in job.site_scores.items()
            for measure, value in scores.values.items()
        ),
    )


def _site_metrics(sites: list[api.SiteStatus]) -> Iterator[Metric]:
    def family(name: str, help: str, read: Callable[[api.SiteStatus], float]) -> Metric:
        return _family(f"site_{name}", help, ["site"], (([s.name], read(s)) for s in sites))

    connected = sum(site.connected for site in sites)
    yield _family("sites_connected", "Sites with an open stream.", [], [([], connected)])
    yield _family("sites_enrolled", "Sites of the consortium.", [], [([], len(sites))])
    yield family("connected", "1 if the site has an open stream.", lambda site: site.connected)
    yield family("declining", "1 if the site sits the job out.", lambda site: bool(site.declined))
    yield family("dropouts_total", "Sums that it was invited to but not in.", lambda s: s.dropouts)
    yield family(
        "upload_seconds",
        "From its last invitation to its whole upload: training, encryption and transfer.",
        lambda site: site.upload_seconds,
    )
    yield _family(
        "site_bytes_total",
        "Bytes to and from the site, protocol included.",
        ["site", "direction"],
        (
            ([site.name, direction], size)
            for site in sites
            for direction, size in (("up", site.bytes_up), ("down", site.bytes_down))
        ),
    )


def _family(name: str, help: str, labels: list[str], samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"rarefed_{name}", help, labels=labels)
    for values, value in samples:
        family.add_metric(values, float(value))
    return family
