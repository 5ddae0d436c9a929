"""Small sets of images in every layout that rarefed reads, and ways to damage their bytes."""

import gzip
import json
import struct

import numpy as np
from hypothesis import strategies as st
from PIL import Image


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def save_folders(root, counts, shape=(6, 8)):
    """`counts` images in each of its folders."""
    for folder, count in counts.items():
        for number in range(count):
            save_image(root / folder / f"{number}.png", noise(*shape, seed=number))
    return root


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def save_mnist(folder, train=40, test=20, suffix=""):
    folder.mkdir(parents=True, exist_ok=True)
    pixels, labels = noise(train + test, 5, 4), np.arange(train + test, dtype=np.uint8) % 10
    pack = gzip.compress if suffix else bytes
    for part, rows in (("train", slice(train)), ("t10k", slice(train, None))):
        for kind, array in (("images-idx3", pixels), ("labels-idx1", labels)):
            (folder / f"{part}-{kind}-ubyte{suffix}").write_bytes(pack(idx_bytes(array[rows])))
    return pixels, labels


def save_cifar(folder):
    folder.mkdir(parents=True, exist_ok=True)
    pixels, labels = noise(12, 3, 32, 32), np.arange(12, dtype=np.uint8) % 10
    records = np.column_stack([labels, pixels.reshape(12, -1)])
    names = [f"data_batch_{number}" for number in range(1, 6)] + ["test_batch"]
    for name, batch in zip(names, np.split(records, 6), strict=True):
        (folder / f"{name}.bin").write_bytes(batch.tobytes())
    return pixels, labels


def femnist_writers(count, classes=10, seed=0):
    """Each writer's dark-on-white images and labels."""
    return {
        f"f{n:04}_14": (1 - noise(classes, 28, 28, seed=seed + n) / 255, np.arange(classes))
        for n in range(count)
    }


def save_hdf5(path, writers):
    import h5py

    with h5py.File(path, "w") as file:
        for writer, (pixels, labels) in writers.items():
            file[f"examples/{writer}/pixels"] = pixels.astype(np.float32)
            file[f"examples/{writer}/label"] = labels.astype(np.int32)


def save_leaf(path, writers):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = {
        writer: {"x": pixels.reshape(len(pixels), -1).tolist(), "y": labels.tolist()}
        for writer, (pixels, labels) in writers.items()
    }
    sizes = [len(own["y"]) for own in data.values()]
    path.write_text(json.dumps({"users": list(data), "num_samples": sizes, "user_data": data}))


@st.composite
def damaged(draw, content):
    """`content` with a few runs of bytes replaced, inserted or cut out."""
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, min(len(content), 130)) | st.integers(0, len(content)))
        new = draw(
            st.binary(max_size=6) | st.text("0123456789-(),<>|fiuUSOV'", max_size=3).map(str.encode)
        )
        end = start + draw(st.sampled_from([len(new), len(new), len(new), 0, 1, len(content)]))
        content[start:end] = new
    return bytes(content)
