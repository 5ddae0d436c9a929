"""A site's data, of whichever kind the job's schema describes."""

from pathlib import Path
from typing import TYPE_CHECKING

from rarefed_client.images import Images, holds_images, read_images
from rarefed_client.records import Records
from rarefed_client.tables import read_records
from rarefed_common.errors import DataError
from rarefed_common.image_schema import ImageSchema
from rarefed_common.schema import TableSchema

if TYPE_CHECKING:
    import pandas as pd

type Source = Path | pd.DataFrame | Records | Images
SiteData = Records | Images


def read_data(source: Source, schema: TableSchema | ImageSchema) -> SiteData:
    """Labelled rows or images. `Records` and `Images` were read already, and pass."""
    if isinstance(schema, ImageSchema):
        if isinstance(source, Path):
            return read_images(source, schema)
        if isinstance(source, Images):
            return source
        raise DataError("The job is for images, and this is a table. Name a folder or an .npz.")
    if isinstance(source, Images) or (isinstance(source, Path) and holds_images(source)):
        what = source if isinstance(source, Path) else "a set of images"
        raise DataError(f"The job is for a table, which {what} is not. Name a table's file.")
    return source if isinstance(source, Records) else read_records(source, schema)
