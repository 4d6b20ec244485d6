"""Notes, warnings and progress, all on standard error."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")
quiet = False


def warn(text: str) -> None:
    """Shown even under --quiet."""
    # File names may hold line breaks and terminal codes.
    line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    with suppress(OSError):
        print(f"gaitcli: {line}", file=sys.stderr, flush=True)


def note(text: str) -> None:
    if not quiet:
        warn(text)


def progress(items: Iterable[Item], total: int, unit: str) -> Iterable[Item]:
    if quiet or not sys.stderr or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, total=total, unit=f" {unit}", leave=False)
