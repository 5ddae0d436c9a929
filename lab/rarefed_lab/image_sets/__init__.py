"""Whole sets of images, as their makers publish them, to be dealt out to sites."""

from rarefed_lab.image_sets.image_set import ImageSet
from rarefed_lab.image_sets.loading import load_image_set

__all__ = ["ImageSet", "load_image_set"]
