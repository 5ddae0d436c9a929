import io
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rarefed_client.images import Images, read_images
from rarefed_client.images.arrays import site_file
from rarefed_common.errors import DataError
from rarefed_common.image_schema import ImageSchema
from tests.made_up_images import damaged, noise

SCHEMA = ImageSchema(classes=("0", "1"), height=5, width=6, channels=3)
X, Y = noise(4, 5, 6, 3), np.array([0, 1, 1, 0])
PLANES = X.transpose(0, 3, 1, 2)


def read(folder, schema=SCHEMA, **content):
    np.savez_compressed(folder / "a.npz", **content)
    return read_images(folder / "a.npz", schema)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for key, content in members.items():
            file.writestr(f"{key}.npy", content)
    return path


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"images": PLANES},
        {"images": np.asfortranarray(X)},
        *({"images": X.astype(kind)} for kind in ("int64", ">u2", "float32")),
        *({"images": (X / 255).astype(kind)} for kind in ("float16", "float32", "float64")),
        *({"labels": Y.astype(kind)} for kind in ("bool", "uint8", "float32", "U", "S")),
        {"labels": Y[:, None]},
        {"labels": np.eye(2)[Y]},
        {"labels": 1 - Y, "classes": ["1", "0"]},
        {"patients": np.array([{}], object)},
    ],
)
def test_every_usual_way_to_store_arrays_gives_the_same_images(tmp_path, changes):
    images = read(tmp_path, **{"images": X, "labels": Y} | changes)
    assert images.pixels.dtype == np.uint8 and np.array_equal(images.pixels, PLANES)
    assert images.labels.dtype == np.int64 and images.labels.tolist() == Y.tolist()
    assert images.held_out is None and images.names is None


def test_keras_and_medmnist_layouts_hold_out_their_test_part(tmp_path):
    keras = read(tmp_path, x_test=X[3:], y_test=Y[3:], X_train=X[:3], y_train=Y[:3])
    parts = {"train": slice(2), "val": slice(2, 3), "test": slice(3, 4)}
    medmnist = read(
        tmp_path,
        **{f"{part}_images": X[rows] for part, rows in parts.items()},
        **{f"{part}_labels": Y[rows, None] for part, rows in parts.items()},
    )
    for images in (keras, medmnist):
        assert np.array_equal(images.pixels, PLANES) and images.labels.tolist() == Y.tolist()
        assert images.held_out.tolist() == [False, False, False, True]


def test_breastmnist_is_read_with_its_malignant_class_as_the_outcome(public_data):
    schema = ImageSchema(classes=("1", "0"), height=28, width=28, channels=1)
    images = read_images(public_data / "medmnist" / "breastmnist.npz", schema)
    assert (len(images), images.held_out.sum(), images.labels.sum()) == (780, 156, 210)


@given(st.tuples(*[st.integers(1, 5)] * 4), st.booleans())
def test_our_own_layout_keeps_everything_in_any_shape(tmp_path_factory, shape, split):
    count, channels, height, width = shape
    classes = ("é", "absent", "b")
    schema = ImageSchema(classes=classes, height=height, width=width, channels=channels)
    written = Images(
        noise(*shape), np.arange(count) % 2 * 2, np.zeros(count, bool) if split else None
    )
    path = tmp_path_factory.getbasetemp() / "own.npz"
    path.write_bytes(site_file(written, classes))
    images = read_images(path, schema)
    for field in ("pixels", "labels", "held_out"):
        assert np.array_equal(getattr(images, field), getattr(written, field))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "has format 2, and this rarefed reads format 1"),
        ({"images": None}, "no array 'images'.* but 'labels'"),
        ({"labels": None}, "no array 'labels'"),
        ({"x_train": X}, "both 'images' and 'x_train'"),
        ({"images": X[:0], "labels": Y[:0]}, "holds no images"),
        ({"images": X.reshape(4, -1)}, r"shape \(4, 90\)"),
        ({"images": noise(4, 28, 28, 28)}, "Save flat images"),
        ({"images": noise(4, 5, 6, 2)}, "2-channel images, and the job needs 6x5 colour"),
        ({"images": X / 127.5 - 1}, "values from -"),
        ({"images": X / 100}, "fractions up to 2.5"),
        ({"images": X * np.uint16(16)}, "whole numbers from 0 to 255"),
        ({"images": X * np.nan}, "values from nan"),
        ({"labels": Y[:3]}, "one class for each of the 4 images"),
        ({"labels": [0, 1, np.nan, 0]}, "missing or fractional"),
        ({"labels": ["0", "1", " ", "0"]}, "blank entry"),
        ({"labels": np.ones((4, 14))}, "several labels"),
        ({"labels": Y + 1}, "images of '2'"),
        ({"classes": ["0"]}, "a name for each label"),
        ({"held_out": [0, 1]}, "true or false for each image"),
        ({"test_images": X[:, :4], "test_labels": Y}, "different sizes"),
    ],
)
def test_a_wrong_layout_is_refused_with_its_cause(tmp_path, changes, cause):
    content = {"images": X, "labels": Y} | changes
    with pytest.raises(DataError, match=cause):
        read(tmp_path, **{key: value for key, value in content.items() if value is not None})


def test_numbered_labels_are_never_matched_to_named_classes_by_position(tmp_path):
    named = SCHEMA.model_copy(update={"classes": ("benign", "malignant")})
    with pytest.raises(DataError, match="same names in both"):
        read(tmp_path, named, images=X, labels=Y)


def test_nothing_is_unpickled(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    with pytest.raises(DataError, match="pickled"):
        read(tmp_path, images=X, labels=np.array([Touching()] * 4))
    assert not (tmp_path / "unpickled").exists()


def test_files_that_would_fill_the_memory_are_refused_before_they_are_unpacked(tmp_path):
    with pytest.raises(DataError, match="would unpack to 70 MiB"):
        read(tmp_path, images=np.zeros((70, 1024, 1024), np.uint8), labels=np.zeros(70))
    boast = npy(X).replace(b"(4, 5, 6, 3), }" + b" " * 11, b"(400000000000, 5, 6, 3), }")
    for members, method in (({"images": boast}, 8), ({"images": npy(X)}, zipfile.ZIP_BZIP2)):
        with pytest.raises(DataError, match="is damaged"):
            read_images(zipped(tmp_path / "b.npz", members, method), SCHEMA, labelled=False)
    large = SCHEMA.model_copy(update={"height": 1024, "width": 1024})
    with pytest.raises(DataError, match="would take 29 GiB"):
        read(tmp_path, large, images=noise(10_000, 1, 1), labels=np.zeros(10_000))


MEMBERS = {"format": 1, "images": X, "labels": Y, "classes": ["0", "1"], "held_out": Y == 0}
ANY_ARRAY = arrays.arrays(
    arrays.scalar_dtypes()
    | arrays.unicode_string_dtypes()
    | arrays.byte_string_dtypes()
    | arrays.array_dtypes(),
    st.sampled_from([(), (0,), (2,), (4,), (4, 0), (4, 1), (4, 2), (4, 2, 2), (4, 2, 2, 3)]),
)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@settings(max_examples=500)
@given(st.sampled_from(["zip", "member", "array"]), st.sampled_from(list(MEMBERS)), st.data())
def test_a_damaged_file_is_read_or_refused_clearly(tmp_path_factory, layer, key, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.npz"
    members = {name: npy(array) for name, array in MEMBERS.items()}
    if layer == "zip":
        path.write_bytes(data.draw(damaged(zipped(path, members).read_bytes())))
    else:
        changed = damaged(members[key]) if layer == "member" else ANY_ARRAY.map(npy)
        zipped(path, members | {key: data.draw(changed)})
    with suppress(DataError):
        images = read_images(path, SCHEMA)
        assert images.pixels.shape == (len(images.labels), *SCHEMA.shape)
        assert set(images.labels) <= {0, 1}
