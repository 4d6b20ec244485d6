"""What a source holds, folder by folder, whether on disk or inside archives."""

import marshal
import os
import posixpath
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gaitcli import limits
from gaitcli.datasets import names
from gaitcli.datasets.names import Chain, File, chain_name
from gaitcli.errors import GaitError
from gaitcli.runtime.machine import Machine


class Folder(NamedTuple):
    path: str  # From the source's own name down, with archives shown as folders.
    on_disk: str  # Empty inside an archive.
    chain: Chain
    frame_count: int
    pickled: bool
    packed: bytes  # Compressed, because a data set may hold tens of millions of names.

    def files(self) -> list[File]:
        return list(marshal.loads(zlib.decompress(self.packed)))


def _folder(path: str, on_disk: str, chain: Chain, files: list[File]) -> Folder:
    images = sum(names.is_image(file[0]) for file in files)
    pickled = not images and any(names.is_pickle(file[0]) for file in files)
    packed = zlib.compress(marshal.dumps(files), 1)
    return Folder(names.as_label(path), on_disk, chain, images or pickled, pickled, packed)


def list_source(source: Path, machine: Machine) -> list[Folder]:
    top = os.path.basename(os.path.abspath(source))
    folders: list[Folder] = []
    pending: list[tuple[str, Chain, bytes | None]] = []
    if source.is_dir():
        for folder, archives in _walk(os.path.abspath(source), top):
            folders.append(folder)
            pending += [(path, ((file, 0, 0),), None) for path, file in archives]
    else:
        pending = [(names.archive_stem(top) or top, ((os.path.abspath(source), 0, 0),), None)]
    nested: list[tuple[str, Chain]] = []
    for found, inner in machine.units(_list_archive, pending, small=len(pending) < 2):
        folders += found
        nested += inner
    for _ in range(limits.ARCHIVE_DEPTH - 1):
        level, nested = nested, []
        for found, inner in machine.units(_list_archive, _opened(level), small=len(level) < 2):
            folders += found
            nested += inner
    if nested:
        raise GaitError(
            f"{chain_name(nested[0][1])}: past the limit of {limits.ARCHIVE_DEPTH} nested archives"
        )
    return folders


def list_folder(on_disk: str, path: str) -> tuple[Folder, list[os.DirEntry[str]]]:
    """A folder's data files, and the folders and archives in it."""
    files, below = [], []
    with os.scandir(on_disk) as entries:
        for entry in entries:
            if names.is_hidden(entry.name):
                continue
            if _is_folder(entry) or names.archive_stem(entry.name):
                below.append(entry)
            elif names.may_be_data(entry.name):
                files.append((entry.name, 0, 0))
    return _folder(path, on_disk, (), files), sorted(below, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads back to itself.
        return False


def _walk(root: str, top: str) -> Iterator[tuple[Folder, list[tuple[str, str]]]]:
    """Each real folder once. Links come last, so a folder goes by its own name if it can."""
    queue, links = deque([(root, top)]), deque[tuple[str, str]]()
    seen = {_identity(above) for above in Path(root).resolve().parents}
    while queue or links:
        on_disk, path = (queue or links).popleft()
        if (identity := _identity(on_disk)) in seen:
            continue
        seen.add(identity)
        folder, below = list_folder(on_disk, path)
        archives = []
        for entry in below:
            if _is_folder(entry):
                (links if entry.is_symlink() else queue).append(
                    (entry.path, f"{path}/{entry.name}")
                )
            else:
                archives.append((f"{path}/{names.archive_stem(entry.name)}", entry.path))
        yield folder, archives


def _identity(path: str | Path) -> tuple[int, int] | str:
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _opened(nested: list[tuple[str, Chain]]) -> Iterator[tuple[str, Chain, bytes | None]]:
    if nested:
        from gaitcli.datasets.unpack import unpack

        outer = [chain[:-1] for _, chain in nested]
        for position, (content,) in unpack(outer, lambda position: [nested[position][1][-1]]):
            yield *nested[position], content


def _list_archive(
    work: tuple[str, Chain, bytes | None],
) -> tuple[list[Folder], list[tuple[str, Chain]]]:
    from gaitcli.datasets import archives

    path, chain, content = work
    above, own_name = posixpath.split(path)
    folders: dict[str, dict[str, File]] = defaultdict(dict)
    inner = []
    with archives.open_archive(chain_name(chain), content) as archive:
        for member, place, size in archives.checked_members(archive, chain_name(chain)):
            folder, _, name = member.rpartition("/")
            files = folders[folder]
            if names.is_hidden(name) or not name:
                continue
            if stem := names.archive_stem(name):
                inner.append((folder, stem, (*chain, (member, place, size))))
            elif names.may_be_data(name):
                files[name] = (name, place, size)

    shown: dict[str, str] = {}
    for folder in folders:
        steps = [step for step in folder.split("/") if step not in ("", ".")]
        if not any(map(names.is_hidden, steps)):
            # `001.tar.gz` stands for the folder 001, whether or not it holds one.
            start = above if steps[:1] == [own_name] else path
            shown[folder] = posixpath.join(start, *steps)
    return (
        [_folder(shown[f], "", chain, list(folders[f].values())) for f in shown],
        [(f"{shown[folder]}/{stem}", link) for folder, stem, link in inner if folder in shown],
    )
