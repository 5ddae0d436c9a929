"""Runs several hospital daemons in this one process, each with a gRPC connection of its own."""

import asyncio
import sys
from pathlib import Path

from rarefed_client.daemon import SiteDaemon
from rarefed_client.hospital import SiteOptions
from rarefed_common.daemon import run_until_signal


async def serve(folder, server, names):
    options = (
        SiteOptions(
            folder / "bundles" / name, server, folder / f"{name}.csv", folder / "state" / name
        )
        for name in names
    )
    await asyncio.gather(*(SiteDaemon(each).run() for each in options))


if __name__ == "__main__":
    run_until_signal(serve(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]), supervised=True)
