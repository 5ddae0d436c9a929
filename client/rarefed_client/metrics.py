"""A daemon's own Prometheus metrics: its connection and timings, and nothing about patients."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, Summary


class SiteMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.connected = Gauge(
            "rarefed_client_connected", "1 while the coordinator answers.", registry=registry
        )
        self.bytes = Counter(
            "rarefed_client_bytes", "Bytes, protocol included.", ["direction"], registry=registry
        )
        self.handling = Summary(
            "rarefed_client_message_seconds",
            "Time spent on each kind of message from the coordinator.",
            ["message"],
            registry=registry,
        )
        self.compute = Summary(
            "rarefed_client_compute_seconds",
            "Time spent reading data, training, evaluating and applying sums.",
            registry=registry,
        )


class TimedThread(ThreadPoolExecutor):
    def __init__(self, name: str, seconds: Summary) -> None:
        super().__init__(1, name)
        self._seconds = seconds

    def submit[**P, T](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        def timed() -> T:
            with self._seconds.time():
                return function(*args, **kwargs)

        return super().submit(timed)
