"""Names that are safe for a site, a job and a file."""

import re
import unicodedata
from pathlib import Path

MAX_NAME_LENGTH = 64
_SUFFIXES = re.compile(r"(\.(csv|tsv|tab|txt|data?|parquet|pq|xlsx|xlsm|npz))?(\.gz)?$", re.I)


def site_name(path: Path) -> str:
    """The name of the site whose data is in `path`: `St Mary.csv.gz` gives `St-Mary`."""
    if path.name in ("", ".."):
        path = path.resolve()
    return safe_name(_SUFFIXES.sub("", path.name, count=1)) or "site"


def safe_name(text: str) -> str:
    """`text` in ASCII letters, digits and inner `._-`. Empty if nothing of it is left."""
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", "".join(letters))
    return name.lstrip("._-")[:MAX_NAME_LENGTH].rstrip("._-")
