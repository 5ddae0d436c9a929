"""A large update between its two sums. The second must carry the very values that were bounded."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from rarefed_client.learning.coordinates import Weights
from rarefed_common.files import write_atomically

_KEY = "/key"  # no parameter has a slash in its name


class KeptUpdate:
    """The latest update: in the site's folder, which outlasts a restart, or else in memory."""

    def __init__(self, workdir: Path | None) -> None:
        self._path = workdir / "update.safetensors" if workdir else None
        self._content: bytes | None = None

    def put(self, key: bytes, tensors: Weights) -> None:
        content = safetensors.numpy.save({**tensors, _KEY: np.frombuffer(key, np.uint8)})
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, content, secret=True)
        else:
            self._content = content

    def get(self, key: bytes) -> Weights | None:
        content = self._path.read_bytes() if self._path and self._path.exists() else self._content
        if content is None:
            return None
        tensors = safetensors.numpy.load(content)
        return tensors if tensors.pop(_KEY).tobytes() == key else None

    def discard(self) -> None:
        self._content = None
        if self._path:
            self._path.unlink(missing_ok=True)
