"""An ICU mortality table from MIMIC-III's own files (Johnson et al., Sci Data 3:160035, 2016)."""

from rarefed_lab.mimic.build import write_table
from rarefed_lab.mimic.queries import LABEL

__all__ = ["LABEL", "write_table"]
