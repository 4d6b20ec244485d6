"""Labels as text: when two spellings mean the same label, and how to print a label safely."""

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
    """Groups of spellings of one label, such as ["090", "90"], with the one to show first.

    The choice depends on the spellings alone, so that shards agree with one whole run.
    """
    groups = defaultdict(list)
    for label in labels:
        groups[canonical(label)].append(label)

    def preference(label: str) -> tuple[bool, int, str]:
        padded = label != label.strip().rstrip(".")
        return padded, -len(label), label.swapcase()

    return sorted(sorted(group, key=preference) for group in groups.values() if len(group) > 1)


def as_label(name: str) -> str:
    """A file name as the same text on every system.

    macOS decomposes accents, and Linux allows bytes that are not UTF-8.
    """
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name.encode("utf-8", "backslashreplace").decode())


def printable(text: str) -> str:
    """`text` with line breaks and terminal codes escaped, since file names may hold them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def csv_cell(value: Any) -> Any:
    """`value`, with an apostrophe in front if a spreadsheet would run it as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
