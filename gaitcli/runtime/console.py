"""Notes, warnings and progress, all on standard error."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from gaitcli.core.labels import printable

Item = TypeVar("Item")


@dataclass(frozen=True)
class Console:
    """Where one job's messages go. A quiet console shows only warnings."""

    quiet: bool = False

    def warn(self, text: str) -> None:
        """Says what a person should hear of, even from a nightly job."""
        if sys.stderr is None:  # Closed; `print` would write to standard output instead.
            return
        with suppress(OSError):
            print(f"gaitcli: {printable(text)}", file=sys.stderr, flush=True)

    def note(self, text: str) -> None:
        """Says what is routine."""
        if not self.quiet:
            self.warn(text)

    def progress(self, items: Iterable[Item], total: int, unit: str) -> Iterable[Item]:
        """The same items, with a progress bar if standard error is a terminal."""
        if self.quiet or not sys.stderr or not sys.stderr.isatty():
            return items
        from tqdm import tqdm

        return tqdm(items, total=total, unit=f" {unit}", leave=False)
