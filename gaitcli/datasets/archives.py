"""Zip and tar archives, nested ones too, read without unpacking them to disk.

`members_of` lists an archive and `unpack` reads files out of it. `zipfile` and `tarfile` do the
parsing, but for the commonest tar header. Both trust the sizes that an archive declares, so this
module adds the limits.
"""

import heapq
import io
import lzma
import os
import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, Any, NamedTuple

from gaitcli.core import limits
from gaitcli.core.errors import GaitError
from gaitcli.datasets.files import (
    BROKEN_LINK,
    SECOND_LINK,
    Chain,
    File,
    archive_stem,
    chain_name,
    reader_for,
)

_BYTES_PER_ENTRY = 200  # What a listed member costs in memory, beside its name.
_MOST_HOPS = 40  # A longer chain of links is a loop, as on Linux.
_TAR_BUFFER_BYTES = 1 << 15  # Decompressors are slow when asked for one header at a time.
_TAR_ENDING_BYTES = 1 << 20  # More than any tar program pads an archive with.
# The header of an ordinary file with a short name. Python and macOS put a header of times first.
_PLAIN_FILE = re.compile(
    rb"""(?: .{124} 0{8}[0-7]{3} .{21} x .{355} (?=(?:\d+\ [acm]time=[\d.]+\n)+\0) .{512} )?
    (?P<header>
        (?P<name>.{100}) .{24} (?P<size>[0-7]{11}) .{13} (?P<checksum>[0-7]{6}) \0\ 0
        .{100} ustar .{83} \0 .{166}
    )""",
    re.DOTALL | re.VERBOSE,
)
_ZIP_END_MARK = b"PK\5\6"
_ZIP_END_BYTES = 22 + 0xFFFF  # A zip's end record, with the longest comment.
_ZIP_ENCRYPTED, _ZIP_UTF8 = 1, 0x800  # Flags of a member.
_ZIP_STEP_BYTES = 64  # So little bzip2 or LZMA data cannot expand to fill the memory.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)

# A member's name (a folder's ends in /), its offset and size, and a link's target from the top.
Member = tuple[str, int, int, str]


class _HeaderError(Exception):
    """Not a `TarError`, after which tarfile would try the next compression and lose the cause."""


class _LimitedStream:
    """A stream that raises `_HeaderError` once more than `limit_bytes` are read from it."""

    def __init__(self, stream: Any, limit_bytes: int) -> None:
        self._stream, self._bytes_left = stream, limit_bytes
        self.seek, self.tell = stream.seek, stream.tell

    def read(self, size: int = -1) -> bytes:
        if size < 0:  # Only a zip's end record is rightly read without a size.
            size = 2 * _ZIP_END_BYTES
        content: bytes = self._stream.read(min(size, self._bytes_left + 1))
        self._bytes_left -= len(content)
        if self._bytes_left < 0:
            raise _HeaderError("a header is past the limit for its size")
        return content


class _LimitedTarFile(tarfile.TarFile):
    def next(self) -> tarfile.TarInfo | None:
        """The next member, unless its long name, pax record or sparse map is past the limit."""
        stream = self.fileobj
        self.fileobj = _LimitedStream(stream, limits.TAR_HEADER_BYTES)  # type: ignore[assignment]
        try:
            return super().next()
        except (ValueError, IndexError, OverflowError) as error:
            raise _HeaderError("a header makes no sense") from error
        finally:
            self.fileobj = stream
            # tarfile would keep both for every member.
            self.members.clear()  # type: ignore[attr-defined]
            self.pax_headers = {}


class Tar:
    """A tar archive. Read it by rising offset: a step back decompresses it from its start."""

    obstacle = None  # See `Zip.obstacle`.

    def __init__(self, file: IO[bytes]) -> None:
        self._tar = _LimitedTarFile.open(fileobj=file)
        decompressed: Any = self._tar.fileobj
        self._stream = self._tar.fileobj = io.BufferedReader(decompressed, _TAR_BUFFER_BYTES)
        self._last_read = (0, b"")

    def members(self) -> Iterator[Member]:
        """Each file, folder and link."""
        while True:
            yield from self._plain_files()
            entry = self._tar.next()
            if entry is None:
                break
            if entry.size < 0:
                raise _HeaderError("a size is negative")
            if entry.isdir():
                yield f"{entry.name}/", 0, 0, ""
            elif entry.islnk() or entry.issym():
                folder = posixpath.dirname(entry.name) if entry.issym() else ""
                yield entry.name, 0, 0, posixpath.join(folder, entry.linkname)
            elif entry.issparse():
                raise _HeaderError(f"{entry.name[:200]} is stored sparse; unpack it first")
            else:
                yield entry.name, entry.offset_data, entry.size if entry.isfile() else 0, ""
        # tarfile takes a cut-off archive for a finished one. A whole one ends in zeros, and
        # reading them makes the decompressor verify its checksum.
        ending = self._stream.read(_TAR_ENDING_BYTES)
        if not ending.startswith(bytes(tarfile.BLOCKSIZE)):
            raise tarfile.ReadError("it ends too early")
        if b"ustar" in ending:
            raise tarfile.ReadError("a second archive follows; unpack it with tar --ignore-zeros")

    def _plain_files(self) -> Iterator[Member]:
        """The ordinary files that come next. Anything else, or any damage, is left to tarfile.

        No worker can start before the listing ends, and tarfile takes three times as long.
        """
        while self._tar.firstmember is None:  # type: ignore[attr-defined]
            self._stream.seek(self._tar.offset)
            match = _PLAIN_FILE.match(self._stream.peek())
            if not match:
                return
            header, size = match["header"], int(match["size"], 8)
            # The checksum counts its own eight bytes as spaces.
            if int(match["checksum"], 8) != sum(header) - sum(header[148:156]) + 8 * ord(" "):
                return
            start = self._tar.offset + match.end()
            self._tar.offset = start + size + -size % tarfile.BLOCKSIZE
            yield os.fsdecode(match["name"].partition(b"\0")[0]), start, size, ""

    def read(self, offset: int, size: int) -> bytes:
        """The first `size` bytes of the member at `offset`."""
        last_offset, content = self._last_read
        # A link asks for its target's bytes again, which would be a step back.
        if (offset, size) != (last_offset, len(content)):
            self._stream.seek(offset)
            content = self._stream.read(size)
            self._last_read = offset, content
        return content


class Zip:
    """A zip archive. A member's offset is that of its header."""

    def __init__(self, file: IO[bytes], listing_bytes: int) -> None:
        self._file, self._listing_bytes = file, listing_bytes

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        # In memory, the table of contents takes about four times its size in the file.
        limited: Any = _LimitedStream(self._file, self._listing_bytes // 4)
        try:
            archive = zipfile.ZipFile(limited)
        except (NotImplementedError, ValueError) as error:
            raise zipfile.BadZipFile(str(error)) from error
        archive.fp = self._file
        return archive

    @cached_property
    def _entry_at(self) -> dict[int, zipfile.ZipInfo]:
        return {entry.header_offset: entry for entry in self._zip.infolist()}

    @cached_property
    def obstacle(self) -> str | None:
        """Why this undamaged archive cannot be read, with the remedy; None if it can."""
        # zipfile would take the last part of a split archive for the whole.
        self._file.seek(max(0, self._file.seek(0, os.SEEK_END) - _ZIP_END_BYTES))
        _, mark, end_record = self._file.read().rpartition(_ZIP_END_MARK)
        part_number = int.from_bytes(end_record[:2], "little")
        if mark and part_number > 0:
            return ".zip in several parts: join them with 'zip -s 0', or unpack it first"
        if any(entry.flag_bits & _ZIP_ENCRYPTED for entry in self._zip.infolist()):
            return ".zip with a password: unpack it first"
        return None

    def members(self) -> Iterator[Member]:
        """Each file, folder and link."""
        for entry in self._zip.infolist():
            name, target = entry.filename, ""
            if not entry.flag_bits & _ZIP_UTF8 and not name.isascii():
                # Info-ZIP and macOS store UTF-8 without its flag, which zipfile reads as CP437.
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            name = name.replace("\\", "/")
            if stat.S_ISLNK(entry.external_attr >> 16):
                target = os.fsdecode(self.read(entry.header_offset, limits.NAME_LENGTH))
                target = posixpath.join(posixpath.dirname(name), target)
            yield name, entry.header_offset, entry.file_size, target

    def read(self, offset: int, size: int) -> bytes:
        """The first `size` bytes of the member at `offset`.

        A damaged member, such as one that fails its CRC, is empty and so an unreadable frame.
        """
        if not size:
            return b""
        entry = self._entry_at[offset]
        try:
            with self._zip.open(entry) as member:
                if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    return member.read(size)
                return _read_in_steps(member, size)
        except (zipfile.BadZipFile, zlib.error, UnicodeDecodeError):
            return b""
        except NotImplementedError as error:
            raise zipfile.BadZipFile(f"{error}; unpack it first") from error


def _read_in_steps(member: Any, size: int) -> bytes:
    """With bzip2 and LZMA, zipfile expands all that it takes in, whatever size is declared."""
    member.MIN_READ_SIZE = _ZIP_STEP_BYTES
    content = bytearray()
    while len(content) < size and (step := member.read1(_ZIP_STEP_BYTES)):
        content += step
    return bytes(content)


@contextmanager
def open_archive(chain: Chain, content: bytes | None = None) -> Iterator[Zip | Tar]:
    """Opens the last archive of `chain`. One that lies inside another comes with its `content`."""
    name = chain_name(chain)
    with open(name, "rb") if content is None else io.BytesIO(content) as file:
        try:
            yield Zip(file, _listing_bytes(chain)) if name.lower().endswith(".zip") else Tar(file)
        except (*_DAMAGE, _HeaderError) as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            raise GaitError(f"{name}: damaged or unreadable archive ({cause})") from error


def _listing_bytes(chain: Chain) -> int:
    """The memory that an archive's table of contents may take, by the size of the file on disk."""
    return limits.LISTING_BYTES + limits.LISTING_BYTES_PER_BYTE * os.path.getsize(chain[0][0])


class Members(NamedTuple):
    """What an archive holds, by path. The archive's top is the folder with the empty path."""

    folders: list[str]
    files: dict[str, tuple[int, int]]  # Offset and size.
    unread_links: dict[str, str]  # The reason for each.


def members_of(archive: Zip | Tar, chain: Chain) -> Members:
    """Lists an archive. The declared sizes are checked before anything is unpacked."""
    where, bytes_left, unpacked_bytes = chain_name(chain), _listing_bytes(chain), 0
    folders: dict[str, None] = {}
    files: dict[str, tuple[int, int]] = {}
    links: dict[str, str] = {}
    for name, offset, size, target in archive.members():
        bytes_left -= len(name) + len(target) + _BYTES_PER_ENTRY
        unpacked_bytes += size
        if max(len(name), len(target)) > limits.NAME_LENGTH:
            raise GaitError(f"{where}: a name is past the limit of {limits.NAME_LENGTH:,} letters")
        if bytes_left < 0:
            raise GaitError(f"{where}: past the limit of names for its size; unpack it first")
        if unpacked_bytes > limits.UNPACKED_BYTES:
            raise GaitError(f"{where}: unpacks past the limit of {limits.UNPACKED_BYTES >> 30} GiB")
        _check_size(where, name, size)
        path = _normalised(name)
        if name.endswith("/"):
            folders[path] = None
            continue
        folders[path.rpartition("/")[0]] = None
        if not target:
            files[path] = offset, size
        elif _normalised(target) != path:  # tar stores a file given twice as a link to itself.
            links[path] = _normalised(target)
    members = Members(list(folders), files, {})
    if links:
        _follow_links(links, members, where)
    return members


def _follow_links(links: dict[str, str], members: Members, where: str) -> None:
    """Adds each link to the files of `members`, or else to its unread links."""
    folders = sorted(f"{folder}/" for folder in members.folders)
    for path in links:
        target = _final_target(path, links)
        if target in members.files or reader_for(path):
            # A frame behind a broken link is empty, and so counts as unreadable.
            members.files[path] = members.files.get(target or "", (0, 0))
            _check_size(where, path, members.files[path][1])
        elif target and not _leads_upwards(path, target):
            # A folder may have no entry itself, but only folders within it.
            nearest = folders[min(bisect_left(folders, f"{target}/"), len(folders) - 1)]
            is_folder = nearest.startswith(f"{target}/")
            members.unread_links[path] = SECOND_LINK if is_folder else BROKEN_LINK


def _final_target(path: str, links: dict[str, str]) -> str | None:
    """Where a chain of links ends; None if it never does."""
    for _ in range(_MOST_HOPS):
        if path not in links:
            return path
        path = links[path]
    return None


def _leads_upwards(link: str, target: str) -> bool:
    """Such a link is a loop, which hides no data."""
    return link.startswith(f"{target}/") or set(target.split("/")) == {".."}


def _normalised(path: str) -> str:
    path = posixpath.normpath(path).lstrip("/")
    return "" if path == "." else path


def _check_size(where: str, name: str, size: int) -> None:
    if size <= limits.FILE_BYTES:
        return
    limit = limits.NESTED_ARCHIVE_BYTES if archive_stem(name) else limits.FILE_BYTES
    if size > limit and (archive_stem(name) or reader_for(name)):
        raise GaitError(f"{where}: {name} unpacks past the limit of {limit >> 20:,} MiB")


def unpack(
    chains: list[Chain], files_of: Callable[[int], list[File]]
) -> Iterator[tuple[int, list[bytes]]]:
    """Reads groups of files, in one pass over each archive.

    Group i is `files_of(i)`, which lie in `chains[i]`. Yields (i, their contents) as each group
    is complete.
    """

    def by_archive(groups: list[int], depth: int) -> dict[File, list[int]]:
        groups_in = defaultdict(list)
        for group in groups:
            if len(chains[group]) > depth:
                groups_in[chains[group][depth]].append(group)
        return groups_in

    def visit(chain: Chain, content: bytes | None, groups: list[int]) -> Iterator[Any]:
        with open_archive(chain, content) as archive:
            yield from _read_groups(archive, [g for g in groups if chains[g] == chain], files_of)
            nested = by_archive(groups, len(chain))
            for inner in sorted(nested, key=lambda file: file[1]):
                _, offset, size = inner
                yield from visit((*chain, inner), archive.read(offset, size), nested[inner])

    for outermost, groups in by_archive(list(range(len(chains))), 0).items():
        yield from visit((outermost,), None, groups)


def _read_groups(
    archive: Zip | Tar, groups: list[int], files_of: Callable[[int], list[File]]
) -> Iterator[tuple[int, list[bytes]]]:
    """Reads by rising offset, even where the files of several groups are interleaved."""
    # The queue holds (offset, group, index of the file, size). To save memory, a group waits there
    # as one entry with the index -1 until its first file is due.
    queue = [
        (min((offset for _, offset, _ in files_of(group)), default=0), group, -1, 0)
        for group in groups
    ]
    heapq.heapify(queue)
    contents: dict[int, list[bytes]] = {}
    files_left: dict[int, int] = {}
    while queue:
        offset, group, index, size = heapq.heappop(queue)
        if index < 0:
            files = files_of(group)
            contents[group], files_left[group] = [b""] * len(files), len(files)
            for index, (_, offset, size) in enumerate(files):
                heapq.heappush(queue, (offset, group, index, size))
        else:
            contents[group][index] = archive.read(offset, size)
            files_left[group] -= 1
        if not files_left[group]:
            yield group, contents.pop(group)
