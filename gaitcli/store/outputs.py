"""Outputs that appear whole or not at all."""

import os
import re
import socket
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gaitcli.datasets import names
from gaitcli.errors import GaitError, UsageError

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Before any work, so that a mistake costs no time."""
    existing = [path for path in inputs if path and path.exists()]
    seen = set()
    for output in filter(None, outputs):
        target = output.resolve()
        if target in seen:
            raise UsageError(f"{output} is named as two outputs")
        seen.add(target)
        if not target.parent.is_dir():
            raise GaitError(f"{output}: the folder {output.parent} does not exist")
        if not target.exists():
            continue
        if not target.is_file():
            raise GaitError(f"{output}: not a regular file, so it cannot be replaced")
        name = target.name
        is_data = names.is_image(name) or names.is_pickle(name) or names.archive_stem(name)
        for source in existing:
            if target.samefile(source) or (is_data and source.resolve() in target.parents):
                raise UsageError(f"{output}: the output would overwrite an input")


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
        partial.touch()
        yield partial
        with suppress(FileNotFoundError):
            partial.chmod(output.stat().st_mode)  # Templates are biometric data; keep them private.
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
