"""An archive's table of contents, within the limits and with its links followed."""

import posixpath
from bisect import bisect_left
from typing import NamedTuple

from gaitcli.core import limits
from gaitcli.core.errors import GaitError
from gaitcli.datasets.archives import Archive, room_for_names
from gaitcli.datasets.formats import reader_for
from gaitcli.datasets.names import BROKEN_LINK, SECOND_LINK, Chain, archive_stem, chain_name

_BYTES_PER_ENTRY = 200  # What a member costs in memory, beside its name.
_MOST_HOPS = 40  # A longer chain of links is a loop, as on Linux.


class Members(NamedTuple):
    """What an archive holds, by path. The archive's top is the folder with the empty path."""

    folders: list[str]
    files: dict[str, tuple[int, int]]  # Place and size.
    unread_links: dict[str, str]  # The reason for each.


def members_of(archive: Archive, chain: Chain) -> Members:
    """Sizes are checked as they are declared, before anything is unpacked."""
    where, room, unpacked = chain_name(chain), room_for_names(chain), 0
    folders: dict[str, None] = {}
    files: dict[str, tuple[int, int]] = {}
    links: dict[str, str] = {}
    for name, place, size, target in archive.members():
        room -= len(name) + len(target) + _BYTES_PER_ENTRY
        unpacked += size
        if max(len(name), len(target)) > limits.NAME_LENGTH:
            raise GaitError(f"{where}: a name is past the limit of {limits.NAME_LENGTH:,} letters")
        if room < 0:
            raise GaitError(f"{where}: past the limit of names for its size; unpack it first")
        if unpacked > limits.UNPACKED_BYTES:
            raise GaitError(f"{where}: unpacks past the limit of {limits.UNPACKED_BYTES >> 30} GiB")
        _check_size(where, name, size)
        path = _tidy(name)
        if name.endswith("/"):
            folders[path] = None
            continue
        folders[path.rpartition("/")[0]] = None
        if not target:
            files[path] = place, size
        elif _tidy(target) != path:  # tar stores a file that it is given twice as a link to itself.
            links[path] = _tidy(target)

    unread = {}
    in_order = sorted(f"{folder}/" for folder in folders) if links else []
    for path in links:
        end = _followed(path, links)
        if end in files or reader_for(path):
            # A frame behind a broken link is empty, and so counts as unreadable.
            files[path] = files.get(end or "", (0, 0))
            _check_size(where, path, files[path][1])
        elif end and not _leads_upwards(path, end):
            # A folder may have no entry of its own, but only folders within it.
            nearest = in_order[min(bisect_left(in_order, f"{end}/"), len(in_order) - 1)]
            unread[path] = SECOND_LINK if nearest.startswith(f"{end}/") else BROKEN_LINK
    return Members(list(folders), files, unread)


def _leads_upwards(link: str, end: str) -> bool:
    """Such a link is a loop, which hides nothing."""
    return link.startswith(f"{end}/") or set(end.split("/")) == {".."}


def _tidy(path: str) -> str:
    tidy = posixpath.normpath(path).lstrip("/")
    return "" if tidy == "." else tidy


def _followed(path: str, links: dict[str, str]) -> str | None:
    """Where a link ends; None if it never does."""
    for _ in range(_MOST_HOPS):
        if path not in links:
            return path
        path = links[path]
    return None


def _check_size(where: str, name: str, size: int) -> None:
    if size <= limits.FILE_BYTES:
        return
    most = limits.NESTED_ARCHIVE_BYTES if archive_stem(name) else limits.FILE_BYTES
    if size > most and (archive_stem(name) or reader_for(name)):
        raise GaitError(f"{where}: {name} unpacks past the limit of {most >> 20:,} MiB")
