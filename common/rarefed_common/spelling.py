"""When two spellings mean the same column or the same level."""

import re
import unicodedata
from decimal import Decimal

# A leading zero marks a code (ICD-9 0389 is not 389), and "1,000" may be 1000: both stay text.
_NUMBER = re.compile(
    r"[+-]?((0|[1-9]\d{0,17})(\.\d{0,18}|,(?!\d{3}$)\d{1,18})?|\.\d{1,18})(e[+-]?\d\d?)?", re.ASCII
)
_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u2014": "-", "\u2018": "'", "\u2019": "'"}
    | {"\u201c": '"', "\u201d": '"', "\u200b": None, "\ufeff": None}
)


def tidy(text: str) -> str:
    """`text` without stray spaces or typographic variants of plain characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(text.replace("\0", "").split())


def column_key(name: str) -> str:
    """Equal for `heart_rate`, `Heart Rate` and `HEART.RATE`."""
    return re.sub(r"[ _.-]", "", tidy(name).casefold())


def level_key(text: str) -> str:
    """Equal for `Male`, ` MALE` and `male.`, and for `1`, `1.0` and `1,0`."""
    key = tidy(text).casefold()
    if _NUMBER.fullmatch(key):
        return format((Decimal(key.replace(",", ".")) + 0).normalize(), "f")
    return key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key
