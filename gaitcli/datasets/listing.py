"""Listing what a source holds, folder by folder, on disk and inside archives."""

import errno
import os
import posixpath
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gaitcli.compute.machine import Machine
from gaitcli.core import limits
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError
from gaitcli.datasets.files import (
    BROKEN_LINK,
    EXPORT_RECORD,
    FOREIGN_ARCHIVES,
    SECOND_LINK,
    Chain,
    File,
    Folder,
    archive_stem,
    chain_name,
    folder_of,
    is_hdf5,
    is_hidden,
    is_image,
    may_be_data,
    reader_for,
    skip_at,
    why_not_read,
)

# HDF5 files that gaitcli wrote may lie beside the data. They begin with this attribute.
_OUTPUT_MARK, _OUTPUT_MARK_BYTES = b"gaitcli_version", 1 << 16


@dataclass
class Listing:
    """The folders of a source, or of a part of it. Paths start with the source's name."""

    folders: list[Folder] = field(default_factory=list)
    unread: list[Skip] = field(default_factory=list)  # What is there, but could not be listed.
    empty: list[str] = field(default_factory=list)  # The paths of folders with nothing in them.
    archives: list[tuple[str, Chain]] = field(default_factory=list)  # Still to list, with paths.
    records: dict[str, bytes] = field(default_factory=dict)  # Of archived exports, by folder.

    @property
    def is_empty(self) -> bool:
        """Whether nothing was found that could be data."""
        return not self.unread and not any(folder.file_count for folder in self.folders)

    def add_folder(self, path: str, location: str, chain: Chain, files: list[File]) -> None:
        """Sorts a folder's files into data, archives to list later, and documents to ignore.

        `location` is the folder's path on disk or, with a `chain`, inside that archive.
        """
        data, archives = [], []
        for file in files:
            name, offset, size = file
            if is_image(name):  # Nearly every file is one, so ask this first.
                data.append(file)
            elif stem := archive_stem(name):
                archive = (os.path.join(location, name), offset, size)
                archives.append((f"{path}/{stem}", (*chain, archive)))
            elif name.lower().endswith(FOREIGN_ARCHIVES):
                self.add_unread(path, name, why_not_read(name))
            elif may_be_data(name) or is_hdf5(name):
                data.append(file)
        self.folders.append(folder_of(path, "" if chain else location, chain, data))
        self.archives += sorted(archives)

    def add_unread(self, folder_path: str, name: str, reason: str) -> None:
        """Records a skip. An archive is shown as the folder that it stands for."""
        if stem := archive_stem(name):
            name = stem
        elif name.lower().endswith(FOREIGN_ARCHIVES):
            name = name.rpartition(".")[0]
        self.unread.append(skip_at(f"{folder_path}/{name}", reason))


def list_source(source: Path, machine: Machine) -> Listing:
    """Lists a folder or an archive, and then the archives within it, level by level."""
    on_disk = os.path.abspath(source)
    name = os.path.basename(on_disk)
    if source.is_dir():
        listing = _list_tree(on_disk, name)
    else:
        listing = Listing(archives=[(archive_stem(name) or name, ((on_disk, 0, 0),))])
    for _ in range(limits.ARCHIVE_DEPTH):
        level, listing.archives = listing.archives, []
        listed = machine.map_in_workers(_list_archive, _with_contents(level), small=len(level) < 2)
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


def _list_tree(root: str, source_name: str) -> Listing:
    """Lists each real folder once. Links come last, so a folder keeps its real name if it can."""
    listing = Listing()
    folders, links = deque([(root, source_name)]), deque[tuple[str, str]]()
    listed_as = {_identity(above): source_name for above in Path(root).resolve().parents}
    while folders or links:
        on_disk, path = (folders or links).popleft()
        try:
            first_path = listed_as.setdefault(_identity(on_disk), path)
            if first_path == path:
                for entry in list_folder(on_disk, path, listing):
                    queue = links if entry.is_symlink() else folders
                    queue.append((entry.path, f"{path}/{entry.name}"))
            elif not path.startswith(f"{first_path}/"):  # A loop hides no data.
                listing.unread.append(skip_at(path, SECOND_LINK))
        except OSError as error:
            if on_disk == root:
                raise
            listing.unread.append(skip_at(path, f"unreadable folder ({error.strerror})"))
    return listing


def _identity(path: str | Path) -> tuple[int, int] | str:
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def list_folder(on_disk: str, path: str, listing: Listing) -> list[os.DirEntry[str]]:
    """Adds one folder on disk to `listing`, and returns its subfolders."""
    with os.scandir(on_disk) as scan:
        entries = [entry for entry in scan if not is_hidden(entry.name)]
    if not entries:
        listing.empty.append(path)
    files, subfolders = [], []
    for entry in entries:
        name = entry.name
        try:
            if entry.is_dir():
                subfolders.append(entry)
                continue
            if entry.is_symlink():
                entry.stat()  # Raises if the link is broken.
        except OSError as error:
            # A frame stays in its sequence, where it is counted when it cannot be read.
            if not reader_for(name):
                if error.errno != errno.ELOOP and (may_be_data(name) or is_hdf5(name)):
                    listing.add_unread(path, name, BROKEN_LINK)
                continue
        if not (is_hdf5(name) and _is_output_on_disk(entry)):
            files.append((name, 0, 0))
    listing.add_folder(path, on_disk, (), files)
    return sorted(subfolders, key=lambda entry: entry.name)


def _is_output_on_disk(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        if entry.is_file():
            with open(entry, "rb") as file:
                return _OUTPUT_MARK in file.read(_OUTPUT_MARK_BYTES)
    return False


def _with_contents(level: list[tuple[str, Chain]]) -> Iterator[tuple[str, Chain, bytes | None]]:
    """Archives of one depth, with their bytes if they lie inside other archives."""
    if all(len(chain) == 1 for _, chain in level):
        yield from ((path, chain, None) for path, chain in level)
        return
    from gaitcli.datasets.archives import unpack

    chains = [chain for _, chain in level]
    for index, [content] in unpack([chain[:-1] for chain in chains], lambda i: [chains[i][-1]]):
        yield *level[index], content


def _list_archive(work: tuple[str, Chain, bytes | None]) -> Listing:
    """Lists one archive, but not the archives within it. This may run in a worker."""
    from gaitcli.datasets.archives import members_of, open_archive

    path, chain, content = work
    listing = Listing()
    with open_archive(chain, content) as archive:
        if archive.obstacle:
            return Listing(unread=[skip_at(path, f"unreadable archive ({archive.obstacle})")])
        members = members_of(archive, chain)
        paths = {folder: _path_in_source(path, folder) for folder in members.folders}
        files: dict[str, list[File]] = {folder: [] for folder in members.folders}
        for member, (offset, size) in members.files.items():
            folder, _, name = member.rpartition("/")
            if name == EXPORT_RECORD:
                if size > limits.NESTED_ARCHIVE_BYTES:
                    raise GaitError(f"{chain_name(chain)}: {member} is too large; unpack it first")
                listing.records[paths[folder]] = archive.read(offset, size)
            start = archive.read(offset, min(size, _OUTPUT_MARK_BYTES)) if is_hdf5(name) else b""
            if not is_hidden(name) and _OUTPUT_MARK not in start:
                files[folder].append((name, offset, size))

    for member, reason in members.unread_links.items():
        folder, _, name = member.rpartition("/")
        if paths[folder] and not is_hidden(name) and may_be_data(name):
            listing.add_unread(paths[folder], name, reason)
    occupied = set()
    for member in (*members.folders, *members.files, *members.unread_links):
        folder, _, name = member.rpartition("/")
        if folder not in occupied and name and not is_hidden(name):
            occupied.add(folder)
    for folder in filter(paths.get, members.folders):
        listing.add_folder(paths[folder], folder, chain, files[folder])
        if folder not in occupied:
            listing.empty.append(paths[folder])
    if not members.folders:
        listing.empty.append(path)
    return listing


def _path_in_source(archive_path: str, folder: str) -> str:
    """The path in the source of a folder in an archive; empty for a hidden folder."""
    steps = [step for step in folder.split("/") if step not in ("", "..")]
    if any(map(is_hidden, steps)):
        return ""
    # `001.tar.gz` stands for the folder 001, whether or not it holds one.
    above, archive_name = posixpath.split(archive_path)
    return posixpath.join(above if steps[:1] == [archive_name] else archive_path, *steps)
