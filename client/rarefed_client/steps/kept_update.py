"""A large update between its two sums. The second must carry the very values that were bounded."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from rarefed_client.learning.coordinates import Weights
from rarefed_common.files import write_atomically

_FILE = "update.safetensors"
_KEY = "/key"  # no parameter has a slash in its name


class KeptUpdate:
    """The latest update: in memory, and in the site's folder, which outlasts a restart."""

    def __init__(self, workdir: Path | None) -> None:
        self._path = workdir / _FILE if workdir else None
        self._tensors: Weights = {}

    def put(self, key: bytes, tensors: Weights) -> None:
        keyed = {**tensors, _KEY: np.frombuffer(key, np.uint8)}
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, safetensors.numpy.save(keyed), secret=True)
        self._tensors = keyed

    def get(self, key: bytes) -> Weights | None:
        if not self._tensors and self._path and self._path.exists():
            self._tensors = safetensors.numpy.load(self._path.read_bytes())
        tensors = dict(self._tensors)
        return tensors if tensors and tensors.pop(_KEY).tobytes() == key else None


def discard_update(workdir: Path) -> None:
    """With any draft of it that a killed process left."""
    for path in workdir.glob(f"*{_FILE}*"):
        path.unlink()
