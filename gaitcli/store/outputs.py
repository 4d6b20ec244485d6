"""Outputs that appear whole or not at all."""

import os
import re
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gaitcli.errors import GaitError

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
            import psutil

            owner = int(match[2])
            over = match[1] == _HOST and (owner == os.getpid() or not psutil.pid_exists(owner))
            found.append((target.with_name(name), over))
    return found


def sweep(output: Path, ending: str) -> None:
    for path, over in companions(output, ending):
        if over:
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


def writing_error(output: Path | str, error: OSError) -> GaitError:
    return GaitError(
        f"{output}: cannot write: {os.strerror(error.errno) if error.errno else error}"
    )
