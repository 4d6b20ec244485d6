"""Notes, warnings and progress, all on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from gaitcli.core.labels import printable

Item = TypeVar("Item")
FIRST_LINE_SECONDS = 30
_BAR_SECONDS = 1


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

    def progress(
        self, items: Iterable[Item], total: int, unit: str, at_once: bool = False
    ) -> Iterable[Item]:
        """The same items. If they take long, it says how far they are and how much time is left.

        A terminal gets a bar, `at_once` or after a second, and a log gets a line now and then.
        """
        if self.quiet or not sys.stderr or total < 2:
            return items
        if not sys.stderr.isatty():
            return self._logged(items, total, unit)
        return _with_bar(items, total, unit, 0 if at_once else _BAR_SECONDS)

    def _logged(self, items: Iterable[Item], total: int, unit: str) -> Iterator[Item]:
        start = time.monotonic()
        due = start + FIRST_LINE_SECONDS
        for done, item in enumerate(items, 1):
            yield item
            if (now := time.monotonic()) >= due and done < total:
                left = (now - start) / done * (total - done)
                words = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
                self.note(f"{done:,} of {total:,} {unit} done; about {words} left")
                # At most ten more lines, however long the job takes.
                due = now + max(2 * FIRST_LINE_SECONDS, (now - start + left) / 10)


def _with_bar(items: Iterable[Item], total: int, unit: str, delay: float) -> Iterator[Item]:
    remaining, due = iter(items), time.monotonic() + delay
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() >= due:
            from tqdm import tqdm

            yield from tqdm(remaining, total=total, initial=done, unit=f" {unit}", leave=False)
