"""Notes, warnings and progress, all on standard error."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")
quiet = False


def printable(text: str) -> str:
    """Labels come from file names, which may hold line breaks and terminal codes."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def warn(text: str) -> None:
    """Shown even under --quiet."""
    if sys.stderr is None:  # Closed; `print` would write to standard output instead.
        return
    with suppress(OSError):
        print(f"gaitcli: {printable(text)}", file=sys.stderr, flush=True)


def note(text: str) -> None:
    if not quiet:
        warn(text)


def progress(items: Iterable[Item], total: int, unit: str) -> Iterable[Item]:
    if quiet or not sys.stderr or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, total=total, unit=f" {unit}", leave=False)
