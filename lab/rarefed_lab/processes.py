"""Daemons as processes that never outlive the one that started them, watched through their logs."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from rarefed_client.hospital import SiteOptions
from rarefed_common.errors import RarefedError

ENDED = "The process ended with status"
_COMPLAINT = re.compile(r"^(?:rarefed: |\S+ \S+ ERROR )(.+)$", re.MULTILINE)


class Watched:
    def __init__(self, name: str, log: Path, process: subprocess.Popen[bytes]) -> None:
        """`process` is the daemon, or the launcher that it was forked from."""
        self.name, self.log, self.process = name, log, process

    @property
    def running(self) -> bool:
        return self.process.poll() is None and ENDED not in self._text()

    def complaint(self) -> str | None:
        """The last error in its log, or its last words if it has ended."""
        running, text = self.running, self._text()
        if errors := _COMPLAINT.findall(text):
            return f"{self.name}: {errors[-1]}"
        return None if running else f"{self.name} has stopped. {''.join(text.splitlines()[-1:])}"

    def check_running(self) -> None:
        if not self.running:
            raise RarefedError(self.complaint())

    def await_log(self, pattern: str) -> re.Match[str]:
        while not (match := re.search(pattern, self._text())):
            self.check_running()
            time.sleep(0.02)
        return match

    def _text(self) -> str:
        return self.log.read_text(errors="replace")


class Child(Watched):
    def __init__(self, name: str, module: str, arguments: Sequence[str | Path], log: Path) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAREFED_")}
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends it
            )
        super().__init__(name, log, process)

    def kill(self) -> None:
        """End it, and all that it forked."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


class Daemon(Child):
    def __init__(self, name: str, arguments: Sequence[str | Path], log: Path) -> None:
        super().__init__(name, "rarefed", [*arguments, "--supervised"], log)


class Launcher(Child):
    def __init__(self, preload: Sequence[str], log: Path) -> None:
        super().__init__("The sites' launcher", "rarefed_lab.launcher", preload, log)

    def start(self, sites: Mapping[str, SiteOptions]) -> dict[str, Watched]:
        """One process for each site. Their logs are beside the launcher's."""
        logs = {site: self.log.with_name(f"site-{site}.log") for site in sites}
        for log in logs.values():
            log.touch()
        order = {str(logs[site]): options for site, options in sites.items()}
        assert self.process.stdin
        self.process.stdin.write(TypeAdapter(dict[str, SiteOptions]).dump_json(order) + b"\n")
        self.process.stdin.flush()
        return {site: Watched(site, log, self.process) for site, log in logs.items()}

    def stop(self) -> None:
        """Let the sites stop and be collected; a launcher that was killed would orphan them."""
        try:
            self.process.communicate(timeout=3)
        except subprocess.TimeoutExpired:
            self.kill()
