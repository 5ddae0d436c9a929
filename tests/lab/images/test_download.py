"""Downloads, from a server on loopback that stands in for the publishers."""

import hashlib
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from rarefed_common.errors import RarefedError
from rarefed_lab.image_sets import cifar, download, load_image_set
from rarefed_lab.image_sets.download import Download, download_set
from tests.made_up_images import save_cifar, save_mnist


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Makes files of `tmp_path/served` the only set that can be downloaded."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "PUBLISHED", {})
    served = tmp_path / "served"
    served.mkdir()

    def publish(paths, members=()):
        address = f"http://127.0.0.1:{server.server_port}"
        download.PUBLISHED["set"] = [
            Download(f"{address}/{p.name}", hashlib.sha256(p.read_bytes()).hexdigest(), members)
            for p in paths
        ]

    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield publish
        server.shutdown()


def test_only_the_missing_files_are_fetched(tmp_path, publish):
    pixels, _ = save_mnist(tmp_path / "served", suffix=".gz")
    publish((tmp_path / "served").iterdir())
    told = []
    download_set("set", tmp_path / "mnist", told.append)
    (tmp_path / "mnist/t10k-labels-idx1-ubyte.gz").unlink()
    download_set("set", tmp_path / "mnist", told.append)
    assert len(told) == 5 and told[-1].endswith("t10k-labels-idx1-ubyte.gz")
    assert np.array_equal(load_image_set(tmp_path / "mnist").pixels[:, 0], pixels)


def test_an_archive_gives_up_only_the_wanted_files(tmp_path, publish):
    pixels, _ = save_cifar(tmp_path / "batches")
    (tmp_path / "batches/readme.html").touch()
    with tarfile.open(tmp_path / "served/cifar.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "batches", "../../cifar-10-batches-bin")
    publish([tmp_path / "served/cifar.tar.gz"], cifar.FILES)
    download_set("set", tmp_path / "cifar", print)
    assert sorted(path.name for path in (tmp_path / "cifar").iterdir()) == list(cifar.FILES)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["batches", "cifar", "served"]
    assert np.array_equal(load_image_set(tmp_path / "cifar").pixels, pixels)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path, patch: path.write_bytes(b"other"), "published checksum"),
        (
            lambda path, patch: patch.setattr(download, "MAX_ARCHIVE_BYTES", 10),
            "published checksum",
        ),
        (lambda path, patch: path.unlink(), "could not be downloaded"),
    ],
)
def test_a_failed_download_leaves_nothing(tmp_path, publish, monkeypatch, spoil, cause):
    (path := tmp_path / "served/file.gz").write_bytes(bytes(3 << 20))
    publish([path])
    spoil(path, monkeypatch)
    with pytest.raises(RarefedError, match=cause):
        download_set("set", tmp_path / "set", print)
    assert not list((tmp_path / "set").iterdir())
