import gzip
import json
import struct
from contextlib import suppress

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefed_common.errors import DataError
from rarefed_lab.image_sets import load_image_set
from tests.made_up_images import (
    damaged,
    femnist_writers,
    idx_bytes,
    noise,
    save_cifar,
    save_folders,
    save_hdf5,
    save_leaf,
    save_mnist,
)

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("named", ["", "MNIST/raw", f"MNIST/raw/{IMAGES}"])
def test_mnist_is_read_packed_or_not_and_from_a_folder_above(tmp_path, suffix, named):
    pixels, labels = save_mnist(tmp_path / "MNIST" / "raw", suffix=suffix)
    found = load_image_set(tmp_path / (named + suffix if IMAGES in named else named))
    assert np.array_equal(found.pixels[:, 0], pixels) and np.array_equal(found.labels, labels)
    assert (len(found.train), len(found.test), found.writers) == (40, 20, None)
    assert found.classes == tuple("0123456789") and found.schema.shape == (1, 5, 4)


def test_mnist_is_read_as_browsers_and_unpackers_name_it(tmp_path):
    pixels, _ = save_mnist(tmp_path)
    (tmp_path / IMAGES).rename(tmp_path / "train-images.idx3-ubyte")
    (tmp_path / LABELS).rename(tmp_path / f"{LABELS}.gz")
    assert np.array_equal(load_image_set(tmp_path).pixels[:, 0], pixels)


def test_real_mnist_has_its_known_digits_and_writers(public_data):
    mnist = load_image_set(public_data / "mnist")
    assert mnist.train.labels[:5].tolist() == [5, 0, 4, 1, 9] and len(mnist.test) == 10_000
    assert round(mnist.train.pixels.mean() / 255, 4) == 0.1307
    assert [len(set(mnist.writers[mnist.is_test == part])) for part in (False, True)] == [539, 297]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (LABELS, None, f"lacks {LABELS}"),
        (LABELS, idx_bytes(noise(39)), "40 images, and .* 39 labels"),
        (LABELS, idx_bytes(noise(40)) + b"\0", "damaged"),
        (IMAGES, idx_bytes(noise(40, 5, 4))[:-1], "damaged"),
        (IMAGES, idx_bytes(noise(40, 4, 5)), "different sizes"),
        (IMAGES, b"<html>Not found</html>", "not an idx file"),
        (IMAGES, gzip.compress(struct.pack(">4I", 0x803, 10**6, 28, 28)), "would unpack to"),
        ("train-writers.csv", b"label,writer\n" + b"0,a\n" * 40, "does not list these images"),
        (
            "train-writers.csv",
            b"label,writer\n" + b"".join(b"%d,\n" % (n % 10) for n in range(40)),
            "without a writer",
        ),
        ("train-writers.csv", b"who\na\n", "no column 'label'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_mnist_is_refused_with_its_cause(tmp_path, name, content, cause):
    save_mnist(tmp_path)
    (tmp_path / name).unlink() if content is None else (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=cause):
        load_image_set(tmp_path)


def test_cifar_keeps_its_planes_and_names(tmp_path):
    pixels, labels = save_cifar(tmp_path / "cifar-10-batches-bin")
    cifar = load_image_set(tmp_path)
    assert np.array_equal(cifar.pixels, pixels) and np.array_equal(cifar.labels, labels)
    assert cifar.held_out.tolist() == [False] * 10 + [True] * 2 and cifar.classes[6] == "frog"


def test_cifar_is_refused_as_pickles_or_with_a_label_out_of_range(tmp_path):
    save_cifar(tmp_path)
    (tmp_path / "test_batch.bin").write_bytes(b"\x0a" * 3073)
    with pytest.raises(DataError, match="outside its 10 classes"):
        load_image_set(tmp_path)
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_suffix(""))
    with pytest.raises(DataError, match="Get its binary version"):
        load_image_set(tmp_path)


@pytest.mark.parametrize("classes", [10, 62])
def test_femnist_is_the_same_from_both_publishers(tmp_path, classes):
    parts = {"train": femnist_writers(2, classes), "test": femnist_writers(1, classes, seed=9)}
    for part, writers in parts.items():
        save_leaf(tmp_path / "leaf/data" / part / f"all_data_0_niid_{part}_9.json", writers)
        save_hdf5(tmp_path / f"fed_emnist_{part}.h5", writers)
    save_leaf(tmp_path / "leaf/data/all_data/all_data_0.json", parts["train"])
    for source in (tmp_path / "fed_emnist_train.h5", tmp_path / "leaf"):
        found = load_image_set(source)
        assert np.array_equal(found.test.pixels[:, 0], noise(classes, 28, 28, seed=9))
        assert found.labels.tolist() == list(range(classes)) * 3 and len(found.classes) == classes
        assert found.writers[::classes].tolist() == ["f0000_14", "f0001_14", "f0000_14"]
    assert load_image_set(tmp_path / "leaf/data/all_data").held_out is None


def linked_elsewhere(group):
    group["pixels"] = h5py.ExternalLink("a_test.h5", "examples/f0000_14/pixels")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda group: None, "not FEMNIST"),
        (lambda group: group.create_dataset("pixels", data=noise(10, 28, 28)), "not FEMNIST"),
        (lambda group: group.create_dataset("pixels", (10**6, 28, 28), "f4"), "would unpack"),
        (linked_elsewhere, "not FEMNIST"),
    ],
)
def test_broken_hdf5_is_refused(tmp_path, write, cause):
    for part in ("train", "test"):
        save_hdf5(tmp_path / f"a_{part}.h5", femnist_writers(1))
    with h5py.File(tmp_path / "a_train.h5", "a") as file:
        del file["examples/f0000_14/pixels"]
        write(file["examples/f0000_14"])
    with pytest.raises(DataError, match=cause):
        load_image_set(tmp_path)


def test_a_users_own_folders_are_a_set_in_their_commonest_size(tmp_path):
    save_folders(tmp_path, {"train/grade 10": 2, "train/grade 2": 1})
    save_folders(tmp_path, {"test/Grade 2": 1}, shape=(9, 9))
    found = load_image_set(tmp_path)
    assert found.classes == ("Grade 2", "grade 10") and found.schema.shape == (1, 6, 8)
    assert found.train.labels.tolist() == [1, 1, 0] and found.test.labels.tolist() == [0]


def test_a_folder_of_several_sets_or_of_one_class_is_refused(tmp_path):
    save_mnist(tmp_path / "sets/a")
    save_cifar(tmp_path / "sets/b")
    with pytest.raises(DataError, match="several sets of images: 'a', 'b'"):
        load_image_set(tmp_path / "sets")
    with pytest.raises(DataError, match="1 class name: 'ill'"):
        load_image_set(save_folders(tmp_path / "own", {"ill": 2}))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed")
    save_mnist(folder / "plain")
    save_mnist(folder / "packed", suffix=".gz")
    save_cifar(folder / "cifar")
    writers = "".join(f"{row % 10},{row // 10}\n" for row in range(40))
    (folder / "plain/train-writers.csv").write_text(f"label,writer\n{writers}")
    return {path: path.read_bytes() for path in sorted(folder.glob("*/*"))}


def assert_read_or_refused(folder):
    with suppress(DataError):
        found = load_image_set(folder)
        assert found.pixels.shape == (len(found.labels), *found.schema.shape)
        assert 0 <= found.labels.min() <= found.labels.max() < len(found.classes)


@settings(max_examples=400)
@given(st.data())
def test_damaged_idx_and_cifar_files_are_read_or_refused_clearly(originals, data):
    path = data.draw(st.sampled_from(list(originals)))
    path.write_bytes(data.draw(damaged(originals[path])))
    try:
        assert_read_or_refused(path.parent)
    finally:
        path.write_bytes(originals[path])


ANY_JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)


@given(st.just([[0.5] * 784]) | ANY_JSON, st.just([3]) | ANY_JSON, st.integers(0, 3), ANY_JSON)
def test_any_json_is_read_as_leaf_or_refused_clearly(tmp_path_factory, x, y, depth, other):
    levels = [other, {"user_data": other}, {"user_data": {"w": other}}]
    content = [*levels, {"user_data": {"w": {"x": x, "y": y}}}][3 - depth]
    folder = tmp_path_factory.getbasetemp() / "leaf"
    folder.mkdir(exist_ok=True)
    (folder / "all_data_0.json").write_text(json.dumps(content))
    assert_read_or_refused(folder)
