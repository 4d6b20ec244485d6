"""The errors that become one line and an exit status at the edge of the program."""


class GaitError(Exception):
    """A problem with the data or the machine."""

    exit_status = 1


class UsageError(GaitError):
    """A wrong command line."""

    exit_status = 2


class WorkerLostError(GaitError):
    """A worker died. Unlike other errors it leaves finished work for `--update`."""


class UnusableFrameError(Exception):
    """One frame gives no silhouette. The message is the reason recorded in the file."""


# The reasons that the pipeline treats specially.
CUT = "cut by the side"
FRAGMENT = "not the whole walker"
GREY = "grey pictures, not masks"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(values: list[str], most: int = 12) -> str:
    """A list short enough for a one-line message."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(values[:most]) + more
