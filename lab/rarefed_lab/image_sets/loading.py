"""Which set a path holds: a published one, or a user's own folder or .npz file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from rarefed_client.images import holds_images
from rarefed_client.images.collection import Found
from rarefed_client.images.pictures import Arrays
from rarefed_client.images.reading import explaining_failure, find_images, match_images
from rarefed_client.images.sizing import common_shape, schema_for
from rarefed_client.tables.table import quoted
from rarefed_common.errors import DataError
from rarefed_lab.image_sets import cifar, femnist, mnist
from rarefed_lab.image_sets.image_set import ImageSet

_MARKS = (mnist.MARK, cifar.MARK, femnist.HDF5_MARK, femnist.LEAF_MARK)


def holds_image_set(source: Path) -> bool:
    return holds_images(source) or any(map(source.match, _MARKS))


def load_image_set(source: Path) -> ImageSet:
    """`source` is a published set's folder or first training file, or what a site may hold."""
    with explaining_failure(source):
        published = published_sets(source)
        if len(published) > 1:
            places = quoted(str(place.relative_to(source)) for place in published)
            raise DataError(f"{source} holds several sets of images: {places}. Name one of them.")
        return published.popitem()[1]() if published else _own_images(source)


def find_image_set(source: Path) -> Found:
    """As `find_images`, for a published set too."""
    if not published_sets(source):
        return find_images(source)
    whole = load_image_set(source)
    return Found(source, Arrays(source, whole.pixels), whole.classes, whole.labels, whole.held_out)


def published_sets(source: Path) -> dict[Path, Callable[[], ImageSet]]:
    """A reader for each place. Archives and other tools add folders, as in `MNIST/raw`."""
    return _published(source, "") or _published(source, "*/") or _published(source, "*/*/")


def _published(source: Path, depth: str) -> dict[Path, Callable[[], ImageSet]]:
    def marks(pattern: str) -> list[Path]:
        if source.is_dir():
            found = sorted(source.glob(depth + pattern))
            return [path for path in found if not path.name.startswith(".") and path.is_file()]
        return [source] if source.match(pattern) and source.is_file() else []

    leaf = [path.parent for path in marks(femnist.LEAF_MARK)]
    # LEAF keeps its unsplit files in folders beside `train` and `test`.
    leaf = [folder.parent for folder in leaf if folder.name == "train"] or leaf
    places = {
        mnist.read_mnist: [path.parent for path in marks(mnist.MARK)],
        cifar.read_cifar: [path.parent for path in marks(cifar.MARK)],
        femnist.read_hdf5: marks(femnist.HDF5_MARK),
        femnist.read_leaf: leaf,
    }
    return {place: partial(read, place) for read, own in places.items() for place in own}


def _own_images(source: Path) -> ImageSet:
    found = find_images(source)
    schema = schema_for(source, found.classes, common_shape(found.pictures.shapes()))
    images = match_images(found, schema)
    assert images.labels is not None
    return ImageSet(schema, images.pixels, images.labels, images.held_out, notes=found.notes)
