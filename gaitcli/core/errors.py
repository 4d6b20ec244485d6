"""The errors that become one line and an exit status at the edge of the program."""


class GaitError(Exception):
    """A problem with the data or the machine.

    Its text refers to an option as Python does, in backticks: `shrinkage`, or `kind='image'`. The
    command line rewrites that as it is typed there.
    """

    exit_status = 1


class UsageError(GaitError, ValueError):
    """A wrong option or argument."""

    exit_status = 2


class UserCodeError(GaitError):
    """A user's own method or template failed. Its arguments are a message and the traceback."""

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.args[1]}"


class RefitNeededError(GaitError):
    """A saved model met a protocol that refits.

    Its arguments are a message, and the sources and options of the call that would work.
    """

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.args[2].items())
        return f"{self.args[0]}, with {options}"


class WorkerLostError(GaitError):
    """A worker died. Unlike other errors it leaves finished work for an update."""


class UnusableFrameError(Exception):
    """One frame gives no silhouette. The message is the reason recorded in the file."""


# The reasons that the pipeline treats specially.
CUT = "cut by the side"
FRAGMENT = "not the whole walker"
NOT_CROSSING = "no progress across the picture, as on a treadmill"
TRUNCATED = "missing from a truncated or damaged video"
GREY = "grey pictures, not masks"
ROUTINE = (CUT, FRAGMENT)  # Dropping these frames is cleaning, not damage.


def plural(count: int, noun: str) -> str:
    """Such as `1 frame` or `1,200 frames`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(values: list[str], most: int = 12) -> str:
    """A list short enough for a one-line message."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(values[:most]) + more
