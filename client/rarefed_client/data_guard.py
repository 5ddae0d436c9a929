"""A job sees one version of a site's data. Another would mix test rows into training."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rarefed_common.errors import DataError
from rarefed_common.files import write_atomically


class DataGuard[Data]:
    def __init__(self, source: Path, job_folder: Path, read: Callable[[], Data]) -> None:
        """`read` gives the data as an object whose attributes are arrays."""
        self._source, self._read = source, read
        self._digest_file = job_folder / "data.sha256"
        self._checked: tuple[int, int, int] | None = None

    def read_if_touched(self) -> Data | None:
        """The data the first time, and again only if its file was touched but is the same."""
        try:
            status = self._source.stat()
        except OSError as error:
            raise DataError(f"{self._source}: {error.strerror}.") from None
        signature = status.st_ino, status.st_size, status.st_mtime_ns
        if signature == self._checked:
            return None
        data = self._read()
        digest = _digest(data)
        if not self._digest_file.exists():
            write_atomically(self._digest_file, digest)
        elif self._digest_file.read_bytes() != digest:
            raise DataError(
                f"{self._source} has changed since this job began, so this site sits out. "
                "Put the earlier data back, or wait for the next job."
            )
        self._checked = signature
        return data


def _digest(data: object) -> bytes:
    digest = hashlib.sha256()
    for array in vars(data).values():
        if isinstance(array, np.ndarray):
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest().encode()
