import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from rarefed_client.images import read_images
from rarefed_client.images.reading import find_images
from rarefed_common.errors import DataError
from rarefed_common.image_schema import ImageSchema
from tests.made_up_images import damaged, noise, save_folders, save_image

GREY = ImageSchema(classes=("well", "ill"), height=6, width=8, channels=1)
COLOUR = GREY.model_copy(update={"channels": 3})
PICTURE = noise(6, 8)
CLEAN = Image.fromarray(PICTURE)


def one(path, schema=GREY):
    return read_images(path, schema, labelled=False).pixels[0]


def test_folders_are_matched_to_classes_by_name_and_stray_files_are_skipped(tmp_path):
    save_folders(tmp_path, {"ILL": 1, "ILL/patient 7": 1, "well": 2, ".cache": 1, "__MACOSX": 1})
    for stray in (".DS_Store", "well/._0.png", "well/Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_bytes(b"\0")
    images = read_images(tmp_path, GREY)
    assert images.names == ("ILL/0.png", "ILL/patient 7/0.png", "well/0.png", "well/1.png")
    assert images.labels.tolist() == [1, 1, 0, 0] and images.held_out is None
    assert images.pixels.dtype == np.uint8 and (images.pixels[0] == PICTURE[None]).all()
    (note,) = find_images(tmp_path).notes
    assert "skipped 1 file of another kind: 'notes.txt'" in note


@pytest.mark.parametrize(
    ("parts", "held_out"),
    [
        (["Test", "train", "val"], [True, False, False]),
        (["train", "valid"], [False, True]),
        (["train"], None),
    ],
)
def test_the_test_folder_is_held_out_or_else_the_validation_folder(tmp_path, parts, held_out):
    images = read_images(save_folders(tmp_path, {f"{part}/ill": 1 for part in parts}), GREY)
    assert (images.held_out if held_out is None else images.held_out.tolist()) == held_out
    assert images.labels.tolist() == [1] * len(parts)


def test_a_flat_folder_can_be_predicted_but_not_trained_on(tmp_path):
    save_folders(tmp_path, {".": 2})
    images = read_images(tmp_path, GREY, labelled=False)
    assert (len(images), images.labels, images.names) == (2, None, ("0.png", "1.png"))
    with pytest.raises(DataError, match=r"0\.png has no class"):
        read_images(tmp_path, GREY)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *((f"a.{suffix}", CLEAN) for suffix in ("PNG", "bmp", "tif", "gif", "pgm")),
        *(("a.png", CLEAN.convert(mode)) for mode in ("RGB", "RGBA", "LA", "P")),
        *((f"a.{s}", Image.fromarray(PICTURE * np.uint16(257))) for s in ("png", "tif", "pgm")),
        ("a.tif", CLEAN.convert("CMYK")),
    ],
)
def test_every_lossless_way_to_save_a_picture_gives_the_same_pixels(tmp_path, name, image):
    path = save_image(tmp_path / name, image)
    assert (one(path) == PICTURE).all()
    assert one(path, COLOUR).shape == (3, 6, 8) and (one(path, COLOUR) == PICTURE).all()


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
def test_a_picture_stored_sideways_is_turned_upright(tmp_path, suffix):
    upright = np.add.outer(np.arange(6) * 5, np.arange(8) * 25).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    options = {} if suffix == "tif" else {"quality": 100}
    path = save_image(tmp_path / f"a.{suffix}", np.rot90(upright), exif=exif, **options)
    assert np.abs(one(path).astype(int) - upright).max() <= 3
    (shape,) = find_images(path, labelled=False).pictures.shapes()
    assert shape[1:] == (6, 8)


def test_colour_planes_keep_their_order_and_transparency_is_black(tmp_path):
    pixels = np.full((6, 8, 4), [200, 100, 50, 255], np.uint8)
    pixels[0, :, 3] = 0
    read = one(save_image(tmp_path / "a.png", pixels), COLOUR)
    assert read[:, 0, 0].tolist() == [0, 0, 0] and read[:, 1, 0].tolist() == [200, 100, 50]


def test_a_larger_picture_is_averaged_down_and_the_same_from_a_file_or_an_array(tmp_path):
    stripes = np.tile(np.array([0, 200], np.uint8), (60, 40))
    assert np.abs(one(save_image(tmp_path / "a.png", stripes)).astype(int) - 100).max() <= 3
    for pixels in (noise(20, 30), noise(20, 30, 3), noise(20, 30, 4)):
        np.savez(tmp_path / "a.npz", images=pixels[None])
        for schema in (GREY, COLOUR):
            from_file = one(save_image(tmp_path / "a.png", pixels), schema)
            assert (one(tmp_path / "a.npz", schema) == from_file).all()


def png_that_claims(side):
    buffer = io.BytesIO()
    CLEAN.save(buffer, "PNG")
    content = buffer.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("ill/a.png", lambda path: path.write_text("text"), "a.png is damaged"),
        ("ill/a.png", lambda path: CLEAN.save(path, "EPS"), "a.png is damaged"),
        ("ill/a.png", lambda path: path.write_bytes(png_that_claims(9_000)), "pixels, the limit"),
        ("ill/a.png", lambda path: path.write_bytes(png_that_claims(99_000)), "pixels, the limit"),
        ("ill/a.png", lambda path: path.symlink_to("gone.png"), "broken link"),
        ("ill/loop", lambda path: path.symlink_to(".."), "links back"),
        ("ill/a.dcm", lambda path: path.touch(), r"\.dcm files cannot be read"),
        ("ill/a.nii.gz", lambda path: path.touch(), r"\.nii files cannot be read"),
        ("ill/a.png", lambda path: save_image(path, PICTURE * np.uint16(16)), "what white is"),
        ("ill/a.tif", lambda path: save_image(path, PICTURE / np.float32(255)), "what white is"),
        ("ill/a.tif", lambda path: CLEAN.save(path, append_images=[CLEAN]), "several frames"),
        ("sick/a.png", lambda path: save_image(path, CLEAN), "images of 'sick'"),
        ("train/ill/a.png", lambda path: save_image(path, CLEAN), "'ill' beside its training"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, name, write, cause):
    write(save_folders(tmp_path, {"ill": 1}) / name)
    with pytest.raises(DataError, match=cause):
        read_images(tmp_path, GREY)


def test_a_path_without_images_is_refused(tmp_path):
    (tmp_path / "a.csv").touch()
    for name, cause in (("", "holds no PNG"), ("b.npz", "not exist"), ("a.csv", "not a set of")):
        with pytest.raises(DataError, match=cause):
            read_images(tmp_path / name, GREY)


@settings(max_examples=200)
@given(st.sampled_from(["PNG", "JPEG", "BMP", "TIFF", "GIF", "PPM"]), st.data())
def test_a_damaged_picture_is_read_or_refused_clearly(tmp_path_factory, kind, data):
    buffer = io.BytesIO()
    CLEAN.save(buffer, kind)
    path = tmp_path_factory.getbasetemp() / "fuzzed.png"
    path.write_bytes(data.draw(damaged(buffer.getvalue())))
    with suppress(DataError):
        assert one(path).shape == (1, 6, 8)
