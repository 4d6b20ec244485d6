"""Outputs that appear whole or not at all."""

import os
import re
import shutil
import socket
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from gaitcli.compute.rows import writing_error
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.datasets import files as names
from gaitcli.datasets.files import reader_for
from gaitcli.datasets.sequences import SourceSequence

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


# What an output may not replace. All of it is checked before any work, so it costs no time.

_MOST_LINKS = 40


def check_outputs(outputs: list[tuple[Path, str]], inputs: Iterable[Path]) -> None:
    """Each output comes with its kind: that of one of gaitcli's files, `picture` or `text`."""
    existing = [path for path in inputs if path.exists()]
    seen = set()
    for output, kind in outputs:
        if _is_stream(output):
            raise UsageError(
                f"{output} is an open stream, such as standard output, which replacing the file "
                "would empty; name a file of its own"
            )
        target = Path(os.path.realpath(output))
        if target in seen:
            raise UsageError(f"{output} is named as two outputs")
        seen.add(target)
        if not target.parent.is_dir():
            raise GaitError(f"{output}: the folder {output.parent} does not exist")
        if not target.exists():
            continue
        if not target.is_file():
            raise GaitError(f"{output}: not a regular file, so it cannot be replaced")
        if any(target.samefile(source) for source in existing):
            raise _overwrites_input(output)
        held = _kind_held(target)
        if held not in (None, kind):
            raise UsageError(
                f"{output} holds {_IN_WORDS.get(held, held)}, and only "
                f"{_IN_WORDS.get(kind, kind)} would be replaced; delete it or choose another name"
            )


_IN_WORDS = {"model": "a model", "picture": "a picture"}


def _is_stream(output: Path) -> bool:
    """Whether `output` leads through /dev/stdout or the like, or is where this run prints."""
    path = os.path.abspath(output)
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(path))
        if folder == "/dev/fd" or (folder.startswith("/proc/") and folder.endswith("/fd")):
            return True
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    for stream in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(stream), os.stat(output)):
                return True
    return False


def _kind_held(path: Path) -> str | None:
    """What a file holds, if that is worth protecting from an output of another kind."""
    if names.is_image(path.name):
        return "picture"
    if reader_for(path.name) or names.archive_stem(path.name):
        return "recordings"
    with suppress(OSError), path.open("rb") as file:
        if file.read(4) == b"\x89HDF":
            from gaitcli.store.hdf5 import stated_kind

            return stated_kind(path)
    return None


def protect_frames(outputs: Iterable[Path], folders: Iterable[str], suffixless: bool) -> None:
    """Refuses an output that is a frame in one of `folders`, under any name or link.

    With `suffixless`, as among the Yale faces, a frame need not be named like a picture.
    """
    exposed = {
        path: path.stat()
        for path in outputs
        if path.is_file() and (suffixless or names.is_image(path.resolve().name))
    }
    for folder in set(folders) - {""} if exposed else ():
        with os.scandir(folder) as entries:
            for entry in entries:
                for output, status in exposed.items():
                    may_be_it = entry.is_symlink() or entry.inode() == status.st_ino
                    if may_be_it and names.may_be_data(entry.name) and _is_same(entry, status):
                        raise _overwrites_input(output)


def protect_inputs(
    folder: Path, files: Iterable[Path], sequences: Iterable[SourceSequence] = ()
) -> None:
    """Refuses to replace `folder` if any of the files or sequences lies in it, by any link."""
    inside = os.path.join(os.path.realpath(folder), "")
    for path in chain(files, chain.from_iterable(map(_places_of, sequences))):
        if os.path.join(os.path.realpath(path), "").startswith(inside):
            raise UsageError(
                f"{folder}: the output would overwrite an input, {path}; choose another name"
            )


def _places_of(sequence: SourceSequence) -> Iterator[Path]:
    """Its folder, and those of its files that are links and so may lead elsewhere."""
    if folder := sequence.folder.on_disk:
        yield Path(folder)
        files = (os.path.join(folder, name) for name, _, _ in sequence.folder.files())
        yield from map(Path, filter(os.path.islink, files))


def _is_same(entry: os.DirEntry[str], status: os.stat_result) -> bool:
    with suppress(OSError):  # A broken link.
        return os.path.samestat(os.stat(entry), status)
    return False


def _overwrites_input(output: Path) -> UsageError:
    return UsageError(f"{output}: the output would overwrite an input")
