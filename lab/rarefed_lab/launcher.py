"""Starts many hospital daemons on one machine, paying for the slow imports once.

It reads one line of JSON, the options of each daemon by its log file, and forks a process for each.
gRPC has not started at that point, and no key or data has been read.
"""

import gc
import importlib
import json
import os
import sys
from typing import NoReturn

from pydantic import TypeAdapter

from rarefed_client.daemon import run_site
from rarefed_client.hospital import SiteOptions
from rarefed_common.errors import explain_errors
from rarefed_lab.processes import ENDED


def main(modules: list[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # or each child's collector would copy every page of the libraries
    sites = TypeAdapter(dict[str, SiteOptions]).validate_python(json.loads(input()))
    logs = {os.fork() or _become_site(log, options): log for log, options in sites.items()}
    while logs:
        child, status = os.wait()
        with open(logs.pop(child), "a") as log:  # noqa: PTH123
            print(ENDED, os.waitstatus_to_exitcode(status), file=log)


def _become_site(log: str, options: SiteOptions) -> NoReturn:
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    with explain_errors():
        run_site(options, supervised=True)


if __name__ == "__main__":
    main(sys.argv[1:])
