"""The errors that a command prints as one line, and helpers for wording messages."""

# Reasons for dropping a frame that later steps test for. Files store these texts.
CUT = "cut by the side"
FRAGMENT = "not the whole walker"
NOT_CROSSING = "no progress across the picture, as on a treadmill"
TRUNCATED = "missing from a truncated or damaged video"
GREY = "grey pictures, not masks"
ROUTINE = (CUT, FRAGMENT)  # Dropping these frames is cleaning, not damage.


class GaitError(Exception):
    """A problem with the data or the machine.

    A message names an option by its Python keyword, in backticks: `shrinkage`, or `kind='image'`.
    The command line prints these as --shrinkage and --kind image.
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
    """A saved model was given to a protocol that fits a new model in every fold.

    Its arguments are a message, and the sources and options of the call that would work.
    """

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.args[2].items())
        return f"{self.args[0]}, with {options}"


class WorkerLostError(GaitError):
    """A worker died. After this error, unlike others, finished work is kept for `update`."""


class UnusableFrameError(Exception):
    """One frame gives no silhouette. The message is the reason recorded in the file."""


def plural(count: int, noun: str) -> str:
    """Such as `1 frame` or `1,200 frames`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(values: list[str], most: int = 12) -> str:
    """At most `most` of the values, for a one-line message: `a, b, c and 7 more`."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(values[:most]) + more
