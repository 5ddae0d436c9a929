"""Writes that a crash or a full disk cannot leave half done."""

import os
import secrets
from pathlib import Path


def write_atomically(path: Path, content: bytes, *, secret: bool = False) -> None:
    """Replace `path` with `content` durably. A secret file is never readable by others."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    mode = 0o600 if secret else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
