"""What a source holds, folder by folder, whether on disk or inside archives."""

import errno
import os
import posixpath
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gaitcli.compute.machine import Machine
from gaitcli.core import limits
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError
from gaitcli.datasets import files as names
from gaitcli.datasets.files import (
    BROKEN_LINK,
    FOREIGN_ARCHIVES,
    SECOND_LINK,
    Chain,
    File,
    Folder,
    chain_name,
    folder_of,
    is_hdf5,
    reader_for,
    skip_at,
    why_not_read,
)

EMPTY_FOLDER = "empty folder"
# gaitcli's own HDF5 files may lie beside the data. They begin with an attribute of this name.
_OUTPUT_MARK, _OUTPUT_MARK_BYTES = b"gaitcli_version", 1 << 16


@dataclass
class Listing:
    """The folders of a source, or of a part of it."""

    folders: list[Folder] = field(default_factory=list)
    unread: list[Skip] = field(default_factory=list)  # What is there, but could not be listed.
    empty: list[str] = field(default_factory=list)  # Folders with nothing in them, by path.
    archives: list[tuple[str, Chain]] = field(default_factory=list)  # Still to list, by path.
    records: dict[str, bytes] = field(default_factory=dict)  # Of archived exports, by folder.

    @property
    def is_empty(self) -> bool:
        """Whether nothing was found that could be data."""
        return not self.unread and not any(folder.file_count for folder in self.folders)


def list_source(source: Path, machine: Machine) -> Listing:
    """Lists a folder or an archive, and the archives within it."""
    on_disk = os.path.abspath(source)
    top = os.path.basename(on_disk)
    if source.is_dir():
        listing = _walk(on_disk, top)
    else:
        listing = Listing(archives=[(names.archive_stem(top) or top, ((on_disk, 0, 0),))])
    for _ in range(limits.ARCHIVE_DEPTH):
        level, listing.archives = listing.archives, []
        listed = machine.units(_list_archive, _with_contents(level), small=len(level) < 2)
        for inner in machine.console.progress(listed, len(level), "archives"):
            listing.folders += inner.folders
            listing.unread += inner.unread
            listing.empty += inner.empty
            listing.archives += inner.archives
            listing.records |= inner.records
    if listing.archives:
        deepest = chain_name(listing.archives[0][1])
        raise GaitError(f"{deepest}: past the limit of {limits.ARCHIVE_DEPTH} nested archives")
    return listing


def list_folder(on_disk: str, path: str, listing: Listing) -> list[os.DirEntry[str]]:
    """Adds one folder on disk to `listing`, and returns the folders in it."""
    files, below, archives, is_empty = [], [], [], True
    with os.scandir(on_disk) as entries:
        for entry in entries:
            name = entry.name
            if names.is_hidden(name):
                continue
            is_empty = False
            try:
                if entry.is_dir():
                    below.append(entry)
                    continue
                if entry.is_symlink():
                    entry.stat()  # Kept from `is_dir`, unless the link is broken.
            except OSError as error:
                # A frame stays in its sequence, where it is counted when it cannot be read.
                if not reader_for(name):
                    if error.errno != errno.ELOOP and (names.may_be_data(name) or is_hdf5(name)):
                        listing.unread.append(_skip_for(path, name, BROKEN_LINK))
                    continue
            if names.is_image(name):  # Nearly every file is one, so ask this first.
                files.append((name, 0, 0))
            elif stem := names.archive_stem(name):
                archives.append((f"{path}/{stem}", ((entry.path, 0, 0),)))
            elif name.lower().endswith(FOREIGN_ARCHIVES):
                listing.unread.append(_skip_for(path, name, why_not_read(name)))
            elif names.may_be_data(name) or (is_hdf5(name) and not _is_output_on_disk(entry)):
                files.append((name, 0, 0))
    if is_empty:
        listing.empty.append(path)
    listing.folders.append(folder_of(path, on_disk, (), files))
    listing.archives += sorted(archives)
    return sorted(below, key=lambda entry: entry.name)


def _is_output_on_disk(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        if entry.is_file():
            with open(entry, "rb") as file:
                return _OUTPUT_MARK in file.read(_OUTPUT_MARK_BYTES)
    return False


def _skip_for(folder: str, name: str, reason: str) -> Skip:
    """An archive goes by the folder that it stands for, as its sequences would."""
    if name.lower().endswith(FOREIGN_ARCHIVES) and not names.archive_stem(name):
        name = name.rpartition(".")[0]
    return skip_at(f"{folder}/{names.archive_stem(name) or name}", reason)


def _walk(root: str, top: str) -> Listing:
    """Each real folder once. Links come last, so a folder goes by its own name if it can."""
    listing = Listing()
    queue, links = deque([(root, top)]), deque[tuple[str, str]]()
    listed_as = {_identity(above): top for above in Path(root).resolve().parents}
    while queue or links:
        on_disk, path = (queue or links).popleft()
        try:
            first_path = listed_as.setdefault(_identity(on_disk), path)
            if first_path == path:
                for entry in list_folder(on_disk, path, listing):
                    waiting = links if entry.is_symlink() else queue
                    waiting.append((entry.path, f"{path}/{entry.name}"))
            elif not path.startswith(f"{first_path}/"):  # A loop hides nothing.
                listing.unread.append(skip_at(path, SECOND_LINK))
        except OSError as error:
            if on_disk == root:
                raise
            listing.unread.append(skip_at(path, f"unreadable folder ({error.strerror})"))
    return listing


def _identity(path: str | Path) -> tuple[int, int] | str:
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _with_contents(level: list[tuple[str, Chain]]) -> Iterator[tuple[str, Chain, bytes | None]]:
    """Archives of one depth, with their bytes if they lie inside other archives."""
    if all(len(chain) == 1 for _, chain in level):
        yield from ((path, chain, None) for path, chain in level)
        return
    from gaitcli.datasets.archives import unpack

    outer = [chain[:-1] for _, chain in level]
    for position, (content,) in unpack(outer, lambda position: [level[position][1][-1]]):
        yield *level[position], content


def _list_archive(work: tuple[str, Chain, bytes | None]) -> Listing:
    from gaitcli.datasets.archives import members_of, open_archive

    path, chain, content = work
    with open_archive(chain, content) as archive:
        if archive.obstacle:
            return Listing(unread=[skip_at(path, f"unreadable archive ({archive.obstacle})")])
        members = members_of(archive, chain)
        outputs = {
            member
            for member, (place, size) in members.files.items()
            if is_hdf5(member)
            and _OUTPUT_MARK in archive.read(place, min(size, _OUTPUT_MARK_BYTES))
        }
        records = {}
        for member, (place, size) in members.files.items():
            if member.rpartition("/")[2] == names.EXPORT_RECORD:
                if size > limits.NESTED_ARCHIVE_BYTES:
                    raise GaitError(f"{chain_name(chain)}: {member} is too large; unpack it first")
                records[_shown(path, member.rpartition("/")[0])] = archive.read(place, size)

    listing = Listing(records=records)
    shown = {folder: _shown(path, folder) for folder in members.folders}
    files: dict[str, list[File]] = defaultdict(list)
    for member, (place, size) in members.files.items():
        folder, _, name = member.rpartition("/")
        if not shown[folder] or names.is_hidden(name):
            continue
        if names.is_image(name):
            files[folder].append((name, place, size))
        elif stem := names.archive_stem(name):
            listing.archives.append((f"{shown[folder]}/{stem}", (*chain, (member, place, size))))
        elif name.lower().endswith(FOREIGN_ARCHIVES):
            listing.unread.append(_skip_for(shown[folder], name, why_not_read(name)))
        elif names.may_be_data(name) or (is_hdf5(name) and member not in outputs):
            files[folder].append((name, place, size))
    for member, reason in members.unread_links.items():
        folder, _, name = member.rpartition("/")
        if shown[folder] and not names.is_hidden(name) and names.may_be_data(name):
            listing.unread.append(_skip_for(shown[folder], name, reason))
    listing.folders = [folder_of(shown[f], "", chain, files[f]) for f in shown if shown[f]]
    entries = (*members.folders, *members.files, *members.unread_links)
    parents = {
        parent
        for parent, _, name in (entry.rpartition("/") for entry in entries)
        if name and not names.is_hidden(name)
    }
    listing.empty = [shown[folder] for folder in shown if shown[folder] and folder not in parents]
    listing.empty += [] if members.folders else [path]
    return listing


def _shown(archive_path: str, folder: str) -> str:
    """The path in the source of a folder in an archive; empty for a hidden one."""
    steps = [step for step in folder.split("/") if step not in ("", "..")]
    if any(map(names.is_hidden, steps)):
        return ""
    # `001.tar.gz` stands for the folder 001, whether or not it holds one.
    above, own_name = posixpath.split(archive_path)
    return posixpath.join(above if steps[:1] == [own_name] else archive_path, *steps)
