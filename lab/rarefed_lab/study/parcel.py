"""A data set as bytes, which is all that a worker needs of it: no file, and no code."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from rarefed_client.records import Records
from rarefed_client.site_data import SiteData
from rarefed_common.image_schema import ImageSchema
from rarefed_common.job import Job
from rarefed_lab.image_sets import ImageSet
from rarefed_lab.partition import Indexes
from rarefed_lab.split import ByColumn, ByDirichlet, ByRatio, choose_scheme, deal_rows
from rarefed_lab.split_images import ByWriter, choose_image_scheme, deal_images
from rarefed_lab.study.file import Split

_SITE = "site/"

Arrays = Mapping[str, NDArray[Any] | None]


@dataclass(frozen=True, eq=False)
class Parcel:
    content: bytes

    @classmethod
    def of_table(cls, records: Records, sites: Mapping[str, Indexes]) -> Self:
        """`sites` has each site's rows, or is empty if each seed deals them anew."""
        return cls._of(vars(records) | {_SITE + name: rows for name, rows in sites.items()})

    @classmethod
    def of_images(cls, images: ImageSet) -> Self:
        arrays = {name: getattr(images, name) for name in ("pixels", "labels", "held_out")}
        if images.writers is not None:
            arrays["writers"] = np.unique(images.writers, return_inverse=True)[1]
        return cls._of(arrays)

    @classmethod
    def _of(cls, arrays: Arrays) -> Self:
        given = {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}
        return cls(safetensors.numpy.save(given))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def deal(self, job: Job, split: Split | None) -> Mapping[str, SiteData]:
        """Each site's data. It depends on the job's seed, and on no other setting."""
        arrays, seed = safetensors.numpy.load(self.content), job.training.seed
        if isinstance(job.data, ImageSchema):
            assert split
            return deal_images(_image_set(job.data, arrays), image_scheme(split), seed)
        if split is None:
            named = (name for name in sorted(arrays) if name.startswith(_SITE))
            sites = {name.removeprefix(_SITE): arrays[name] for name in named}
        else:
            scheme, labels, patients = table_scheme(split), arrays["labels"], arrays.get("patients")
            assert not isinstance(scheme, ByColumn)
            sites = deal_rows(job.data.classes, labels, patients, scheme, seed)
        names = [field.name for field in fields(Records) if field.name in arrays]
        return {
            site: Records(**{name: arrays[name][rows] for name in names})
            for site, rows in sites.items()
        }


def table_scheme(split: Split) -> ByColumn | ByDirichlet | ByRatio:
    return choose_scheme(**split.model_dump())


def image_scheme(split: Split) -> ByWriter | ByDirichlet | ByRatio:
    return choose_image_scheme(**split.model_dump())


def _image_set(schema: ImageSchema, arrays: Mapping[str, NDArray[Any]]) -> ImageSet:
    # Padded numbers sort as the writers' names did, so a seed deals as `rarefed split` does.
    writers = np.char.zfill(arrays["writers"].astype(str), 10) if "writers" in arrays else None
    return ImageSet(schema, arrays["pixels"], arrays["labels"], arrays.get("held_out"), writers)
