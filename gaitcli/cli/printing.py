"""Results on standard output, and errors on standard error in the command line's own words."""

import os
import shlex
import sys
from typing import TextIO

from gaitcli.cli.options import as_typed
from gaitcli.core.errors import GaitError, RefitNeededError, UserCodeError
from gaitcli.core.usercode import stdout_to_stderr

_reserved_stdout: TextIO | None = None


def reserve_stdout() -> None:
    """Keeps standard output for results, also from threads that a user's code leaves running."""
    global _reserved_stdout
    if sys.stdout:
        _reserved_stdout = os.fdopen(os.dup(1), "w")
        stdout_to_stderr.permanent = True


def print_result(text: str) -> None:
    """A reader that has had enough, such as `head`, is no error."""
    stdout = _reserved_stdout or sys.stdout
    if stdout is None:
        raise GaitError("standard output: cannot write, because it is closed")
    try:
        stdout.buffer.write(text.encode())
        stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
    except OSError as error:
        raise GaitError(f"standard output: cannot write: {error.strerror}") from error


def print_error(error: BaseException | str) -> None:
    """One line, or the traceback of a user's own code and then one line."""
    from gaitcli.compute.console import Console  # `gaitcli --help` does without these.
    from gaitcli.core.settings import as_words

    text = str(error.args[0] if isinstance(error, GaitError) else error)
    if isinstance(error, GaitError):
        text = as_typed(text)
    if isinstance(error, RefitNeededError):
        _, sources, settings = error.args
        text += f"; run: gaitcli evaluate {shlex.join([*sources, *as_words(settings)])}"
    if isinstance(error, UserCodeError) and sys.stderr:
        sys.stderr.write(error.args[1])
    Console().warn(text)
