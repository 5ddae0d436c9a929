"""A site's table after it was matched against the job's schema."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MISSING = -1


@dataclass(frozen=True)
class Records:
    numeric: NDArray[np.float64]
    """Rows by the schema's numeric columns; NaN where missing, and finite elsewhere."""

    categorical: NDArray[np.int16]
    """Rows by the schema's categorical columns: the level's position, `MISSING`, or the number
    of levels for a level that the job does not list."""

    labels: NDArray[np.int64] | None = None
    """Each row's position in the schema's classes; None for rows that are only to be predicted."""

    patients: NDArray[np.int64] | None = None
    """A number for each row's patient, if the schema names a patient id."""

    def __len__(self) -> int:
        return len(self.numeric)
