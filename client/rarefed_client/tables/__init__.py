"""A site's table, from the file as it was saved to records that fit the job."""

from rarefed_client.tables.matching import read_records
from rarefed_client.tables.names import site_name
from rarefed_client.tables.settings import ReadSettings

__all__ = ["ReadSettings", "read_records", "site_name"]
