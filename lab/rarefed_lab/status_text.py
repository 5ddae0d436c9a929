"""The coordinator's status, for a person or for a script."""

from collections.abc import Sequence

from google.protobuf.json_format import MessageToJson

from rarefed_proto import coordinator_pb2 as api

_MEASURES = ("loss", "f1", "auc")


def status_json(status: api.FederationStatus) -> str:
    return MessageToJson(
        status, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def status_text(status: api.FederationStatus) -> str:
    jobs = [["Job", "State", "Round", "Step", "Loss", "F1", "AUC"], *map(_job_row, status.jobs)]
    sites = [["Site", "State", "Dropouts", "MB up", "MB down"], *map(_site_row, status.sites)]
    notes = [f"{job.id}: {job.message}" for job in status.jobs if job.message]
    connected = sum(site.connected for site in status.sites)
    summary = f"{connected} of {len(status.sites)} sites connected, key epoch {status.epoch}."
    blocks = [columns(jobs) if status.jobs else "No jobs yet.", "\n".join(notes), columns(sites)]
    return "\n\n".join(filter(None, [*blocks, summary]))


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _job_row(job: api.JobStatus) -> list[str]:
    return [
        job.id,
        api.JobStatus.State.Name(job.state).lower(),
        f"{job.round}/{job.rounds}",
        f"{job.step_kind}: {job.phase}" if job.phase else "-",
        *(f"{job.measures[name]:.4f}" if name in job.measures else "-" for name in _MEASURES),
    ]


def _site_row(site: api.SiteStatus) -> list[str]:
    state = f"sits out: {site.declined}" if site.declined else "connected"
    return [
        site.name,
        state if site.connected else "away",
        str(site.dropouts),
        f"{site.bytes_up / 1e6:.2f}",
        f"{site.bytes_down / 1e6:.2f}",
    ]
