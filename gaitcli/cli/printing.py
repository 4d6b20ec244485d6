"""Results on standard output, and errors on standard error in the command line's own words."""

import os
import re
import shlex
import sys

from gaitcli.core.errors import GaitError, RefitNeededError, UserCodeError

_MENTION = re.compile(r"""`(\w+)(?:=('[^`]*'|"[^`]*"|[\w.]+))?`""")


def print_result(text: str) -> None:
    """A reader that has had enough, such as `head`, is no error."""
    if sys.stdout is None:
        raise GaitError("standard output: cannot write, because it is closed")
    try:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise GaitError(f"standard output: cannot write: {error.strerror}") from error


def print_error(error: BaseException | str) -> None:
    """One line, or the traceback of a user's own code and then one line."""
    from gaitcli.core.settings import as_words
    from gaitcli.runtime.console import Console

    text = str(error.args[0] if isinstance(error, GaitError) else error)
    if isinstance(error, GaitError):
        text = _MENTION.sub(_as_typed, text)
    if isinstance(error, RefitNeededError):
        _, sources, settings = error.args
        text += f"; run: gaitcli evaluate {shlex.join([*sources, *as_words(settings)])}"
    if isinstance(error, UserCodeError) and sys.stderr:
        sys.stderr.write(error.args[1])
    Console().warn(text)


def _as_typed(mention: re.Match[str]) -> str:
    """From `kind='image'` to --kind image."""
    option, value = mention[1].replace("_", "-"), mention[2]
    if value is None or value == "False":
        return f"--{'no-' if value else ''}{option}"
    plain = re.fullmatch(r"['\"]([\w./:,-]+)['\"]", value)
    return f"--{option} {plain[1] if plain else value}"
