"""Outputs that appear whole or not at all."""

import os
import re
import shutil
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gaitcli.runtime.scratch import writing_error

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"


def companion(output: Path, ending: str) -> Path:
    """A hidden file beside `output` that belongs to this process alone."""
    target = output.resolve()
    return target.with_name(f"{_prefix(target)}{_HOST}-{os.getpid()}.{ending}")


def _prefix(target: Path) -> str:
    return f".{os.fsencode(target.name)[:200].decode(errors='ignore')}."


def companions(output: Path, ending: str) -> list[tuple[Path, bool]]:
    """Other runs' files for `output`, each with whether its run is known to be over."""
    target = output.resolve()
    form = re.compile(rf"{re.escape(_prefix(target))}([0-9a-f]{{8}})-([0-9]+)\.{ending}")
    found = []
    for name in sorted(os.listdir(target.parent)):
        if match := form.fullmatch(name):
            over = match[1] == _HOST and _has_ended(int(match[2]))
            found.append((target.with_name(name), over))
    return found


def _has_ended(process: int) -> bool:
    if process != os.getpid() and os.name == "posix":  # On Windows, signal 0 would be Ctrl-C.
        try:
            os.kill(process, 0)
        except (OSError, OverflowError) as error:
            return not isinstance(error, PermissionError)
    return process == os.getpid()


def sweep(output: Path, ending: str) -> None:
    """Removes the work files and folders for `output` that dead runs have left."""
    for path, over in companions(output, ending):
        if over and path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif over:
            path.unlink(missing_ok=True)


@contextmanager
def whole_or_nothing(output: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes `output`'s place if all goes well."""
    partial = companion(output, "partial")
    try:
        sweep(output, "partial")
        before = output.stat() if output.exists() else None
        # Templates are biometric data, so work on a private output is private from the start.
        partial.touch(0o600 if before else 0o666, exist_ok=False)
        yield partial
        if before:
            with suppress(PermissionError, AttributeError):  # Windows has no groups.
                os.chown(partial, -1, before.st_gid)
            partial.chmod(before.st_mode)
        partial.replace(output.resolve())
    except OSError as error:
        raise writing_error(output, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()
