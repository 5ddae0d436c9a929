"""The small JSON files of the trust layer. Each carries a version, and is checked as it is read."""

import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, StringConstraints

from rarefed_common.errors import RarefedError

FORMAT = 1
MAX_DOCUMENT_BYTES = 8 << 20

Hex = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{2})*$")]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def canonical(self) -> bytes:
        """The same bytes however a mail program or an editor re-spaced the file."""
        return json.dumps(self.model_dump(mode="json"), sort_keys=True).encode()


class Document(Part):
    format: int = FORMAT

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"

    @classmethod
    def parse(cls, content: bytes, source: object, kind: str) -> Self:
        """`source` and `kind` name the file and what it should be, for the error."""
        try:
            fields = json.loads(content)
            if fields["format"] != FORMAT:
                raise RarefedError(
                    f"{source} has format {fields['format']!r:.20}, and this rarefed reads "
                    f"format {FORMAT}. Upgrade rarefed."
                )
            return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise damaged(source, kind) from None

    @classmethod
    def read(cls, path: Path, kind: str) -> Self:
        return cls.parse(read_small(path), path, kind)


def read_small(path: Path) -> bytes:
    """Read a file that is never large, so that a wrong path cannot fill the memory."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
    except FileNotFoundError:
        raise RarefedError(f"{path} is missing. Check the path, or copy the file again.") from None
    except OSError as error:
        raise RarefedError(
            f"{path} cannot be read ({error.strerror}). Check the path, and that the file "
            "belongs to the user who runs rarefed."
        ) from None
    if len(content) > MAX_DOCUMENT_BYTES:
        raise RarefedError(f"{path} is over {MAX_DOCUMENT_BYTES} bytes. Is it the right file?")
    return content


def damaged(source: object, kind: str) -> RarefedError:
    return RarefedError(f"{source} is damaged, or is not {kind}. Get a fresh copy.")
