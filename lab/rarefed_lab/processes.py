"""Daemons as child processes that never outlive their parent."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from rarefed_common.errors import RarefedError

_COMPLAINT = re.compile(r"^(?:rarefed: |\S+ \S+ ERROR )(.+)$", re.MULTILINE)


class Daemon:
    def __init__(self, name: str, arguments: Sequence[str | Path], log: Path) -> None:
        self.name, self.log = name, log
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAREFED_")}
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rarefed", *arguments, "--supervised"],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends them
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def complaint(self) -> str | None:
        """The last error in its log, or that it has ended."""
        if errors := _COMPLAINT.findall(self.log.read_text(errors="replace")):
            return f"{self.name}: {errors[-1]}"
        return None if self.running else f"{self.name} ended with status {self.process.returncode}."

    def check_running(self) -> None:
        if not self.running:
            raise RarefedError(self.complaint())

    def await_log(self, pattern: str) -> re.Match[str]:
        while not (match := re.search(pattern, self.log.read_text(errors="replace"))):
            self.check_running()
            time.sleep(0.02)
        return match

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()
