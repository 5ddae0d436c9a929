"""A site's images, from a folder or an .npz file to pixels that fit the job."""

from rarefed_client.images.collection import Images
from rarefed_client.images.reading import holds_images, read_images

__all__ = ["Images", "holds_images", "read_images"]
