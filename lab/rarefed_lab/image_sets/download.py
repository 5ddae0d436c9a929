"""A published set fetched into a folder. Nothing is kept or unpacked unless its checksum fits."""

import hashlib
import http.client
import shutil
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rarefed_common.errors import RarefedError
from rarefed_lab.image_sets import cifar

MAX_ARCHIVE_BYTES = 1 << 30
SILENCE_SECONDS = 60


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str
    members: tuple[str, ...] = ()
    """The files to take from it, if it is a tar archive."""

    @property
    def files(self) -> tuple[str, ...]:
        return self.members or (self.url.rpartition("/")[2],)


def _mnist(name: str, sha256: str) -> Download:
    return Download(f"https://storage.googleapis.com/cvdf-datasets/mnist/{name}-ubyte.gz", sha256)


def _femnist(name: str, sha256: str) -> Download:
    url = f"https://storage.googleapis.com/tff-datasets-public/{name}.tar.bz2"
    return Download(url, sha256, (f"{name}_train.h5", f"{name}_test.h5"))


PUBLISHED = {
    "mnist": [
        _mnist(
            "train-images-idx3", "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
        ),
        _mnist(
            "train-labels-idx1", "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
        ),
        _mnist(
            "t10k-images-idx3", "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
        ),
        _mnist(
            "t10k-labels-idx1", "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
        ),
    ],
    "cifar10": [
        Download(
            "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
            "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
            cifar.FILES,
        )
    ],
    "femnist": [
        _femnist(
            "fed_emnist_digitsonly",
            "55333deb8546765427c385710ca5e7301e16f4ed8b60c1dc5ae224b42bd5b14b",
        )
    ],
    "femnist62": [
        _femnist("fed_emnist", "fe1ed5a502cea3a952eb105920bff8cffb32836b5173cb18a57a32c3606f3ea0")
    ],
}


def download_set(name: str, folder: Path, tell: Callable[[str], None]) -> None:
    """Fetch the files that `folder` lacks. Those that it has are left as they are."""
    if name not in PUBLISHED:
        raise RarefedError(f"--download takes one of {', '.join(PUBLISHED)}, not {name!r}.")
    folder.mkdir(parents=True, exist_ok=True)
    for download in PUBLISHED[name]:
        if missing := [file for file in download.files if not (folder / file).exists()]:
            tell(f"Downloading {download.url}")
            _fetch(download, missing, folder)


def _fetch(download: Download, wanted: Sequence[str], folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as temporary:
        drafts = Path(temporary)
        fetched = drafts / download.url.rpartition("/")[2]
        if _save(download.url, fetched) != download.sha256:
            raise RarefedError(
                f"{download.url} does not have the published checksum, so it was not kept.\n"
                "Try again, or get the files in another way and leave out --download."
            )
        if download.members:
            _unpack(fetched, wanted)
        for name in wanted:
            (drafts / name).replace(folder / name)


def _save(url: str, path: Path) -> str:
    """The SHA-256 of what was saved. It stops past the limit, where no checksum can fit."""
    digest = hashlib.sha256()
    try:
        with (
            urllib.request.urlopen(url, timeout=SILENCE_SECONDS) as answer,
            path.open("wb") as file,
        ):
            while file.tell() <= MAX_ARCHIVE_BYTES and (chunk := answer.read(1 << 20)):
                digest.update(chunk)
                file.write(chunk)
    except (OSError, http.client.HTTPException) as error:
        raise RarefedError(
            f"{url} could not be downloaded ({getattr(error, 'reason', error)!s:.100}).\n"
            "Check the network and https_proxy, or get the files in another way and leave out "
            "--download."
        ) from None
    return digest.hexdigest()


def _unpack(path: Path, wanted: Sequence[str]) -> None:
    """Under our own names, so that no path inside the archive matters."""
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if name in wanted and (content := archive.extractfile(member)):
                with path.with_name(name).open("wb") as file:
                    shutil.copyfileobj(content, file)
