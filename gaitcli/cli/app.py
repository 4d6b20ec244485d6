"""The edge of the process: signals and errors become one line and an exit status."""

import os
import signal
import sys
import time
from contextlib import suppress
from types import FrameType

import click

from gaitcli.cli.commands import gaitcli
from gaitcli.cli.printing import print_error, reserve_stdout
from gaitcli.core.errors import GaitError


class _Stopped(BaseException):
    """A signal, as an exception that unwinds like Ctrl-C but that click leaves alone."""

    last = float("-inf")


def _stop(number: int, frame: FrameType | None) -> None:
    # A signal often comes twice, and the second must not cut the clean-up short.
    if time.monotonic() > _Stopped.last + 1:
        _Stopped.last = time.monotonic()
        raise _Stopped(number)


def run() -> None:
    """Runs the command that was typed, and ends the process with its status."""
    # The first file opened would take the place of a closed stream, and get what is printed there.
    while (placeholder := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(placeholder, True)
    os.close(placeholder)
    reserve_stdout()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    status = exit_status(sys.argv[1:])
    with suppress(OSError, AttributeError):
        sys.stdout.flush()
    # Outputs are closed and workers gone. Waiting for threads could only delay a failure.
    os._exit(status)


def exit_status(arguments: list[str]) -> int:
    """Runs a command, and turns any error into one line."""
    try:
        gaitcli.main(arguments, prog_name="gaitcli", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        print_error(" ".join(error.format_message().split()))
        return error.exit_code
    except GaitError as error:
        print_error(error)
        return error.exit_status
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except MemoryError:
        print_error("out of memory; give a lower --memory or fewer --jobs")
        return 1
    except SystemExit:  # How click ends when its own help meets a closed pipe.
        pass
    except _Stopped as stopped:
        print_error("interrupted")
        return 128 + int(stopped.args[0])
    return 0
