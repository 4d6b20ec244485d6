"""Notes, warnings and progress, all on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from gaitcli.core.labels import printable

Item = TypeVar("Item")
# Work that ends sooner shows no progress: in a log, and on a terminal.
FIRST_LINE_SECONDS = 30
_BAR_SECONDS = 1


@dataclass(frozen=True)
class Console:
    """Where one job's messages go. A quiet console shows only warnings."""

    quiet: bool = False

    def warn(self, text: str) -> None:
        """Prints a warning, even if the console is quiet."""
        if sys.stderr is None:  # Closed; `print` would write to standard output instead.
            return
        with suppress(OSError):
            print(f"gaitcli: {printable(text)}", file=sys.stderr, flush=True)

    def note(self, text: str) -> None:
        """Prints a routine note, unless the console is quiet."""
        if not self.quiet:
            self.warn(text)

    def progress(
        self, items: Iterable[Item], total: int, unit: str, at_once: bool = False
    ) -> Iterable[Item]:
        """Passes `items` through, and shows the progress and the time left if they take long.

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
            now = time.monotonic()
            if now >= due and done < total:
                left = (now - start) / done * (total - done)
                duration = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
                self.note(f"{done:,} of {total:,} {unit} done; about {duration} left")
                # At most ten more lines, however long the job takes.
                due = now + max(2 * FIRST_LINE_SECONDS, (now - start + left) / 10)


def _with_bar(items: Iterable[Item], total: int, unit: str, delay: float) -> Iterator[Item]:
    """Hands the remaining items to tqdm after `delay` seconds, so short work never imports it."""
    remaining, due = iter(items), time.monotonic() + delay
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() >= due:
            from tqdm import tqdm

            yield from tqdm(remaining, total=total, initial=done, unit=f" {unit}", leave=False)
