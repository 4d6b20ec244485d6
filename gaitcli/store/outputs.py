"""Safe writing: an output appears whole or not at all, and replaces nothing that it should not.

Work is done in a companion, a hidden file or folder beside the output that is named
`.OUTPUT.HOST-PROCESS.ENDING`. The checks of what may be replaced are made before any work.
"""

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
from gaitcli.datasets.files import archive_stem, is_image, may_be_data, reader_for
from gaitcli.datasets.sequences import SourceSequence

KINDS = ("templates", "model", "features", "results")  # Of the HDF5 files that gaitcli writes.
FOREIGN = "another program's data"  # The kind of any other HDF5 file.
PARTIAL = "partial"  # The ending of a companion that is still being written.
# h5py has no error class for a damaged file.
HDF5_ERRORS = (OSError, KeyError, ValueError, TypeError, IndexError, AttributeError, RuntimeError)

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"  # Machines may share a folder.
_MAX_NAME_BYTES = 200  # Of the output's name in a companion's, which may have 255 in all.
_MAX_LINKS = 40  # As many as Linux follows.
_KIND_IN_WORDS = {"model": "a model", "picture": "a picture"}


@contextmanager
def whole_or_nothing(output: Path) -> Iterator[Path]:
    """Yields a file to write to, which replaces `output` if all goes well."""
    with partial_beside(output) as partial:
        previous = output.stat() if output.exists() else None
        # Templates are biometric data, so work on a private output is private from the start.
        partial.touch(0o600 if previous else 0o666, exist_ok=False)
        yield partial
        if previous:
            with suppress(PermissionError, AttributeError):  # Windows has no groups.
                os.chown(partial, -1, previous.st_gid)
            partial.chmod(previous.st_mode)
        partial.replace(output.resolve())


@contextmanager
def partial_beside(output: Path) -> Iterator[Path]:
    """Yields a free path to build a file or folder at. Whatever is left there is removed."""
    partial = companion(output, PARTIAL)
    try:
        remove_abandoned(output, PARTIAL)
        yield partial
    except OSError as error:
        raise writing_error(output, error) from error
    finally:
        _remove(partial)


def companion(output: Path, ending: str) -> Path:
    """The path of this process's companion of `output`."""
    target = output.resolve()
    return target.with_name(f"{_prefix(target)}{_HOST}-{os.getpid()}.{ending}")


def companions(output: Path, ending: str) -> dict[Path, bool]:
    """The existing companions of `output`, each with whether its run is known to be over."""
    target = output.resolve()
    pattern = re.compile(rf"{re.escape(_prefix(target))}([0-9a-f]{{8}})-([0-9]+)\.{ending}")
    matches = filter(None, map(pattern.fullmatch, sorted(os.listdir(target.parent))))
    return {
        target.with_name(match[0]): match[1] == _HOST and _has_ended(int(match[2]))
        for match in matches
    }


def remove_abandoned(output: Path, ending: str) -> None:
    """Removes the companions of `output` whose runs are over."""
    for path, is_over in companions(output, ending).items():
        if is_over:
            _remove(path)


def _prefix(target: Path) -> str:
    return f".{os.fsencode(target.name)[:_MAX_NAME_BYTES].decode(errors='ignore')}."


def _has_ended(process_id: int) -> bool:
    if process_id == os.getpid():  # It is ours to remove, or a dead process had the same id.
        return True
    if os.name != "posix":  # On Windows, signal 0 would be Ctrl-C.
        return False
    try:
        os.kill(process_id, 0)
    except (OSError, OverflowError) as error:
        return not isinstance(error, PermissionError)  # Another user's process is alive.
    return False


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def check_outputs(outputs: list[tuple[Path, str]], inputs: Iterable[Path]) -> None:
    """Refuses an output that would replace an input, another output or a file of another kind.

    Each output comes with its kind: one of `KINDS`, `picture` or `text`.
    """
    existing_inputs = [path for path in inputs if path.exists()]
    targets = set()
    for output, kind in outputs:
        if _is_stream(output):
            raise UsageError(
                f"{output} is an open stream, such as standard output, which replacing the file "
                "would empty; name a separate file"
            )
        target = Path(os.path.realpath(output))
        if target in targets:
            raise UsageError(f"{output} is named as two outputs")
        targets.add(target)
        if not target.parent.is_dir():
            raise GaitError(f"{output}: the folder {output.parent} does not exist")
        if not target.exists():
            continue
        if not target.is_file():
            raise GaitError(f"{output}: not a regular file, so it cannot be replaced")
        if any(map(target.samefile, existing_inputs)):
            raise UsageError(f"{output}: the output would overwrite an input")
        old_kind = _protected_kind(target)
        if old_kind not in (None, kind):
            raise UsageError(
                f"{output} holds {_KIND_IN_WORDS.get(old_kind, old_kind)}, and only "
                f"{_KIND_IN_WORDS.get(kind, kind)} would be replaced; delete it or choose another "
                "name"
            )


def _is_stream(output: Path) -> bool:
    """Whether `output` leads through /dev/stdout or the like, or is where this run prints."""
    path = os.path.abspath(output)
    for _ in range(_MAX_LINKS):
        folder = os.path.realpath(os.path.dirname(path))
        if folder == "/dev/fd" or (folder.startswith("/proc/") and folder.endswith("/fd")):
            return True
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return _is_same_file(1, output) or _is_same_file(2, output)


def _is_same_file(path_or_descriptor: str | int, other: Path) -> bool:
    with suppress(OSError):  # A broken link or a closed stream.
        return os.path.samestat(os.stat(path_or_descriptor), os.stat(other))
    return False


def _protected_kind(path: Path) -> str | None:
    """What a file holds, if that is worth protecting from an output of another kind."""
    if is_image(path.name):
        return "picture"
    if reader_for(path.name) or archive_stem(path.name):
        return "recordings"
    with suppress(OSError), path.open("rb") as file:
        if file.read(4) == b"\x89HDF":
            return hdf5_kind(path)
    return None


def hdf5_kind(path: Path) -> str | None:
    """One of `KINDS` or `FOREIGN`. None if the file cannot be opened as HDF5."""
    import h5py

    with suppress(*HDF5_ERRORS), h5py.File(path, "r") as file:
        kind = file.attrs.get("kind") if "format_version" in file.attrs else None
        return kind if isinstance(kind, str) and kind in KINDS else FOREIGN
    return None


def protect_frames(outputs: Iterable[Path], folders: Iterable[str], suffixless: bool) -> None:
    """Refuses an output that is a frame in one of `folders`, under any name or link.

    With `suffixless`, as among the Yale faces, a frame need not be named like a picture.
    """
    inodes = {
        path: path.stat().st_ino
        for path in outputs
        if path.is_file() and (suffixless or is_image(path.resolve().name))
    }
    if not inodes:
        return
    for folder in set(folders) - {""}:
        for entry in list(os.scandir(folder)):
            for output, inode in inodes.items():
                may_match = entry.is_symlink() or entry.inode() == inode  # Needs no system call.
                if may_match and may_be_data(entry.name) and _is_same_file(entry.path, output):
                    raise UsageError(f"{output}: the output would overwrite an input")


def protect_inputs(
    folder: Path, files: Iterable[Path], sequences: Iterable[SourceSequence] = ()
) -> None:
    """Refuses to replace `folder` if any of the files or sequences lies in it, by any link."""
    prefix = os.path.join(os.path.realpath(folder), "")
    for path in chain(files, _folders_and_links(sequences)):
        if os.path.join(os.path.realpath(path), "").startswith(prefix):
            raise UsageError(
                f"{folder}: the output would overwrite an input, {path}; choose another name"
            )


def _folders_and_links(sequences: Iterable[SourceSequence]) -> Iterator[Path]:
    """Each sequence's folder, and any of its files that is a link and so may lead elsewhere."""
    for sequence in sequences:
        if folder := sequence.folder.on_disk:
            yield Path(folder)
            files = (os.path.join(folder, name) for name, _, _ in sequence.folder.files())
            yield from map(Path, filter(os.path.islink, files))
