"""When two labels are the same. Everything that compares labels asks here."""

import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from typing import Any

_DECIMAL = re.compile(r"([0-9]+)\.([0-9]+)")
_LEADING_ZEROS = re.compile(r"(?<![0-9.])0+(?=[0-9])")


@lru_cache(maxsize=1 << 16)
def canonical(label: str) -> str:
    """The label without what people and spreadsheets change in passing.

    That is letter case, padding spaces, leading zeros, a final full stop and zeros after a decimal
    point. `090`, ` 90` and `90.0` are one label, and so are `NM-01` and `nm-1`.
    """
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if decimal := _DECIMAL.fullmatch(text):
        text = f"{decimal[1]}.{decimal[2].rstrip('0')}"
    return _LEADING_ZEROS.sub("", text.rstrip(".") or text)


def spellings(labels: set[str]) -> list[list[str]]:
    """The labels that are spelled in several ways, each with the spelling to show first.

    The choice depends on the spellings alone, so that shards agree with one whole run.
    """
    found = defaultdict(list)
    for label in labels:
        found[canonical(label)].append(label)

    def preference(label: str) -> tuple[bool, int, str]:
        padded = label != label.strip().rstrip(".")
        return padded, -len(label), label.swapcase()

    return sorted(sorted(own, key=preference) for own in found.values() if len(own) > 1)


def as_label(name: str) -> str:
    """The same text on every system: macOS decomposes accents, and Linux allows any bytes."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name.encode("utf-8", "backslashreplace").decode())


def printable(text: str) -> str:
    """With line breaks and terminal codes written out, since file names may hold them."""
    if text.isprintable():
        return text
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


def csv_cell(value: Any) -> Any:
    """With an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
