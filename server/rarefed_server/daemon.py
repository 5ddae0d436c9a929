"""The coordinator's process."""

import asyncio
import logging
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from prometheus_client import CollectorRegistry, ProcessCollector

from rarefed_common.audit import AuditLog
from rarefed_common.bundle import Role, load_bundle
from rarefed_common.channel import SERVER_OPTIONS, check_address, join_address, server_credentials
from rarefed_common.daemon import serve_metrics
from rarefed_common.errors import RarefedError
from rarefed_proto import coordinator_pb2, coordinator_pb2_grpc
from rarefed_server.coordinator import Coordinator
from rarefed_server.hub import Hub
from rarefed_server.metrics import StatusCollector
from rarefed_server.registry import Registry
from rarefed_server.service import Service
from rarefed_server.store import Store

log = logging.getLogger(__name__)
_SERVICE = coordinator_pb2.DESCRIPTOR.services_by_name["Coordinator"].full_name


async def serve(bundle_folder: Path, listen: str, state: Path, metrics: str | None = None) -> None:
    """Coordinate until cancelled. Everything is stored as it happens, so any stop is safe."""
    bundle = load_bundle(bundle_folder, Role.COORDINATOR)
    host, port = check_address(listen)
    server = grpc.aio.server(options=SERVER_OPTIONS)
    try:
        port = server.add_secure_port(join_address(host, port), server_credentials(bundle))
    except RuntimeError:
        raise RarefedError(
            f"Cannot listen on {listen}: the port is taken, or the address is not this machine's."
        ) from None
    store = Store(state / "coordinator.sqlite")
    registry = Registry(bundle, store)
    hub = Hub(Coordinator(store, registry.consortium), registry)
    if metrics:
        collectors = CollectorRegistry()
        collectors.register(StatusCollector(hub.status))
        ProcessCollector(registry=collectors)
        log.info("Metrics on http://%s/metrics", serve_metrics(metrics, collectors))

    checks = health.aio.HealthServicer()
    await checks.set(_SERVICE, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    coordinator_pb2_grpc.add_CoordinatorServicer_to_server(Service(hub, AuditLog(state)), server)
    await server.start()
    log.info("Listening on %s", join_address(host, port))
    try:
        await hub.keep_time()
    finally:
        await checks.enter_graceful_shutdown()
        # gRPC itself would wait until a slow link has taken all that was sent on it.
        await asyncio.wait([asyncio.create_task(server.stop(grace=0.2))], timeout=2)
        hub.stop()
        store.close()
        log.info("Stopped")
