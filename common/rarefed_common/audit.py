"""A daemon's audit log: one JSON object a line, only ever appended to."""

import json
from datetime import UTC, datetime
from pathlib import Path

from rarefed_common.errors import StorageError

FILE_NAME = "audit.log"
FORMAT = 1


class AuditLog:
    def __init__(self, state_folder: Path) -> None:
        self._path = state_folder / FILE_NAME

    def record(self, event: str, **facts: object) -> None:
        """Call it before the deed, which must not happen if this raises."""
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        line = json.dumps({"format": FORMAT, "time": time, "event": event, **facts}) + "\n"
        try:
            with self._path.open("a+b") as file:
                if file.tell():  # a full disk may have cut the last line short
                    file.seek(-1, 2)
                    line = line if file.read(1) == b"\n" else "\n" + line
                file.write(line.encode())
        except OSError as error:
            raise StorageError(f"{self._path}: {error.strerror}. Check the disk's space.") from None
