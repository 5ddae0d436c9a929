"""The two long-running commands. Every option can also be a RAREFED_* variable."""

from pathlib import Path
from typing import Annotated

import typer

from rarefed.cli.options import BundleDir, Device, ServerAddress, Threads

app = typer.Typer()

StateDir = Annotated[
    Path,
    typer.Option(metavar="DIR", envvar="RAREFED_STATE", help="Where it keeps its own state."),
]
MetricsAddress = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", envvar="RAREFED_METRICS", help="Serve Prometheus metrics."),
]
Supervised = Annotated[bool, typer.Option(hidden=True)]


@app.command()
def server(
    bundle: BundleDir,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", envvar="RAREFED_LISTEN", help="Where sites dial in.")
    ],
    state: StateDir,
    metrics: MetricsAddress = None,
    supervised: Supervised = False,
) -> None:
    """Run the coordinator."""
    from rarefed_common.daemon import run_until_signal
    from rarefed_server.daemon import serve

    run_until_signal(serve(bundle, listen, state, metrics), supervised=supervised)


@app.command()
def client(
    bundle: BundleDir,
    server: ServerAddress,
    data: Annotated[
        Path, typer.Option(metavar="PATH", envvar="RAREFED_DATA", help="This hospital's data.")
    ],
    state: StateDir,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar="RAREFED_POLICY", help="Which jobs it takes part in."),
    ] = None,
    share_scores: Annotated[
        bool,
        typer.Option(
            "--share-scores",
            envvar="RAREFED_SHARE_SCORES",
            help="Let the coordinator see the model's scores on this hospital's patients.",
        ),
    ] = False,
    metrics: MetricsAddress = None,
    device: Device = "auto",
    threads: Threads = 1,
    supervised: Supervised = False,
) -> None:
    """Run a hospital's daemon."""
    from rarefed_client.daemon import run_site
    from rarefed_client.hospital import SiteOptions

    options = SiteOptions(
        bundle, server, data, state, policy, share_scores, metrics, device, threads
    )
    run_site(options, supervised=supervised)
