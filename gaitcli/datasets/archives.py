"""What the zip and tar readers share: their members, and a guard on the size of a header."""

import heapq
import io
import lzma
import os
import posixpath
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from tarfile import BLOCKSIZE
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

_ZIP_END_BYTES = 128 << 10  # Only a zip's closing record is rightly read without a size.

# The name, which ends in / for a folder, its place and size, and a link's target from the top.
Member = tuple[str, int, int, str]


class HeaderError(Exception):
    """Not a `TarError`, after which tarfile would try the next compression and lose the cause."""


class Rationed:
    """A stream that gives only so many bytes: both libraries read whatever a header declares."""

    def __init__(self, stream: Any, ration: int) -> None:
        self._stream, self._left = stream, ration
        self.seek, self.tell = stream.seek, stream.tell

    def read(self, size: int = -1) -> bytes:
        """As the stream's own, until the ration is used up."""
        wanted = _ZIP_END_BYTES if size < 0 else size
        data = self._stream.read(min(wanted, self._left + 1))
        self._left -= len(data)
        if self._left < 0:
            raise HeaderError("a header is past the limit for its size")
        return bytes(data)


# Tar archives, compressed or not, read in place.

_WINDOW_BYTES = 1 << 20
_LOOK_BACK_BYTES = 4 * BLOCKSIZE
# The header of a regular file or of a pax record, with the name, size, checksum and type.
_PLAIN_HEADER = re.compile(
    rb"(?=([^\0]{1,99})\0).{124}([0-7]{11})[\0 ].{12}([0-7]{6}[\0 ]{2})([0x]).{100}ustar.{83}\0",
    re.DOTALL,
)
_ONLY_TIMES = re.compile(rb"(\d+ [acm]time=[\d.]+\n)+")
_EMPTY_CHECKSUM = 8 * ord(" ")


class _Window:
    """A stream that is read in large pieces, and in which one can step back a little.

    Stepping back in a compressed stream itself would unpack it again from its start.
    """

    def __init__(self, stream: Any) -> None:
        self._stream, self._held = stream, b""
        self._start: int = stream.tell()
        self._position = self._start

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self._position = position

    def read(self, size: int) -> bytes:
        content = self.at(self._position, size)
        self._position += len(content)
        return content

    def at(self, position: int, size: int) -> bytes:
        """Up to `size` bytes from `position` on."""
        first = position - self._start
        if first < 0 or first + size > len(self._held):
            if 0 <= first <= len(self._held):
                dropped = max(0, first - _LOOK_BACK_BYTES)
                self._held, self._start = self._held[dropped:], self._start + dropped
            else:
                self._held, self._start = b"", max(0, position - 1)  # tarfile looks one byte back.
                self._stream.seek(self._start)
            first = position - self._start
            self._held += self._stream.read(max(_WINDOW_BYTES, first + size - len(self._held)))
        return self._held[first : first + size]


class _RationedTarFile(tarfile.TarFile):
    def next(self) -> tarfile.TarInfo | None:
        """The next member, unless its long name, pax record or sparse map is past the limit."""
        stream = self.fileobj
        self.fileobj = Rationed(stream, limits.TAR_HEADER_BYTES)  # type: ignore[assignment]
        try:
            return super().next()
        except (ValueError, IndexError, OverflowError) as error:
            raise HeaderError("a header makes no sense") from error
        finally:
            self.fileobj = stream
            # tarfile would keep both for every member.
            self.members.clear()  # type: ignore[attr-defined]
            self.pax_headers = {}


class Tar:
    """Reads must come in the order of their places, or a compressed stream starts over."""

    obstacle = None  # As for a zip.

    def __init__(self, file: IO[bytes]) -> None:
        opened: Any = _RationedTarFile.open(fileobj=file)
        self._tar = opened
        self._window = self._tar.fileobj = _Window(self._tar.fileobj)

    def members(self) -> Iterator[Member]:
        """Each file, folder and link."""
        while entry := self._tar.next():
            if entry.size < 0:
                raise HeaderError("a size is negative")
            if entry.isdir():
                yield f"{entry.name}/", 0, 0, ""
            elif entry.islnk() or entry.issym():
                folder = posixpath.dirname(entry.name) if entry.issym() else ""
                yield entry.name, 0, 0, posixpath.join(folder, entry.linkname)
            elif entry.issparse():
                raise HeaderError(f"{entry.name[:200]} is stored sparse; unpack it first")
            else:
                yield entry.name, entry.offset_data, entry.size if entry.isfile() else 0, ""
            yield from self._plain_files()
        # tarfile takes a cut-off archive for a finished one. A whole one ends in zeros, and
        # reading them makes the decompressor verify its checksum.
        ending = self._window.read(1 << 20)
        if len(ending) < BLOCKSIZE or any(ending[:BLOCKSIZE]):
            raise tarfile.ReadError("it ends too early")
        if b"ustar" in ending:
            raise tarfile.ReadError("a second archive follows; unpack it with tar --ignore-zeros")

    def _plain_files(self) -> Iterator[Member]:
        """The regular files that come next, ten times as fast as tarfile, which reads the rest."""
        position = self._tar.offset
        while found := _PLAIN_HEADER.match(header := self._window.at(position, BLOCKSIZE)):
            name, octal_size, checksum, kind = found.groups()
            # The low half of Adler's checksum is 1 plus the sum of the bytes.
            total = (zlib.adler32(header) - zlib.adler32(checksum) & 0xFFFF) + _EMPTY_CHECKSUM
            if total != int(checksum[:6], 8):
                return
            size, start = int(octal_size, 8), position + BLOCKSIZE
            position = start - (-size // BLOCKSIZE) * BLOCKSIZE
            if kind == b"0":
                self._tar.offset = position
                yield os.fsdecode(name), start, size, ""
            elif size > BLOCKSIZE or not _ONLY_TIMES.fullmatch(self._window.at(start, size)):
                return

    def read(self, place: int, size: int) -> bytes:
        """The `size` bytes of the member at `place`."""
        return self._window.at(place, size)


# Zip archives, read in place.

_SIP_BYTES = 64
# Before each member: a mark, flags, the method, a checksum, two sizes and two lengths.
_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_ENCRYPTED, _SIZES_FOLLOW, _UTF8 = 1, 8, 0x800  # Flags.
_END_MARK, _END_RECORD_BYTES = b"PK\5\6", 22 + 0xFFFF  # With the longest comment.
_USUAL_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def _name_of(entry: zipfile.ZipInfo) -> str:
    """Info-ZIP and macOS store UTF-8 without its flag, which zipfile then reads as CP437."""
    if not entry.flag_bits & _UTF8 and not entry.filename.isascii():
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


class Zip:
    """A member's place is that of its header in the file."""

    def __init__(self, file: IO[bytes], room: int) -> None:
        """The table of contents may take `room` bytes."""
        self._file, self._room = file, room

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        rationed: Any = Rationed(self._file, self._room // 4)  # An entry grows in memory.
        try:
            archive = zipfile.ZipFile(rationed)
        except (NotImplementedError, ValueError) as error:
            raise zipfile.BadZipFile(str(error)) from error
        archive.fp = self._file
        return archive

    @cached_property
    def _entries(self) -> dict[int, zipfile.ZipInfo]:
        return {entry.header_offset: entry for entry in self._zip.infolist()}

    @cached_property
    def obstacle(self) -> str | None:
        """Why it cannot be read in place, and what to do, if it is sound otherwise."""
        # zipfile would take the last part of a split archive for the whole.
        self._file.seek(max(0, self._file.seek(0, os.SEEK_END) - _END_RECORD_BYTES))
        _, mark, end_record = self._file.read().rpartition(_END_MARK)
        if mark and any(end_record[:2]):  # The number of this part, from 0.
            return ".zip in several parts: join them with 'zip -s 0', or unpack it first"
        if any(entry.flag_bits & _ENCRYPTED for entry in self._zip.infolist()):
            return ".zip with a password: unpack it first"
        return None

    def members(self) -> Iterator[Member]:
        """Each file, folder and link."""
        for entry in self._zip.infolist():
            name, place, target = _name_of(entry).replace("\\", "/"), entry.header_offset, ""
            if stat.S_ISLNK(entry.external_attr >> 16):
                target = os.fsdecode(self.read(place, limits.NAME_LENGTH))
                target = posixpath.join(posixpath.dirname(name), target)
            yield name, place, entry.file_size, target

    def read(self, place: int, size: int) -> bytes:
        """Up to `size` bytes of a member. A damaged one is empty, and so an unreadable frame."""
        try:
            return self._read_directly(place, size) or self._read_through_library(place, size)
        except (zipfile.BadZipFile, zlib.error):
            return b""
        except NotImplementedError as error:
            raise zipfile.BadZipFile(f"{error}; unpack it first") from error

    def _read_directly(self, place: int, size: int) -> bytes | None:
        """A sound member whose own header describes it. zipfile takes four times as long."""
        self._file.seek(place)
        header = self._file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        mark, flags, method, checksum, packed, unpacked, *lengths = _LOCAL_HEADER.unpack(header)
        is_plain = mark == b"PK\3\4" and method in _USUAL_METHODS and not flags & _SIZES_FOLLOW
        if not is_plain or unpacked != size or not 0 < packed <= 2 * size:
            return None
        content = self._file.read(sum(lengths) + packed)[sum(lengths) :]
        if method == zipfile.ZIP_DEFLATED:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, size)
        return content if zlib.crc32(content) == checksum else None

    def _read_through_library(self, place: int, size: int) -> bytes:
        if not size:
            return b""
        entry = self._entries[place]
        member: Any = self._zip.open(entry)
        with member:
            if entry.compress_type in _USUAL_METHODS:
                return bytes(member.read(size))
            # For other methods zipfile unpacks all that it takes in, whatever size is declared.
            member.MIN_READ_SIZE = _SIP_BYTES
            content = bytearray()
            while len(content) < size and (sip := member.read1(_SIP_BYTES)):
                content += sip
            return bytes(content)


# Zip and tar archives, nested ones too, read in place.

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)

Archive = Zip | Tar


def room_for_names(chain: Chain) -> int:
    """The bytes that an archive's table of contents may take, by the size of the file on disk."""
    return limits.LISTING_BYTES + limits.LISTING_BYTES_PER_BYTE * os.path.getsize(chain[0][0])


@contextmanager
def open_archive(chain: Chain, content: bytes | None = None) -> Iterator[Archive]:
    """The last archive of `chain`. One that lies inside another comes with its `content`."""
    name = chain_name(chain)
    with ExitStack() as stack:
        file = stack.enter_context(open(name, "rb")) if content is None else io.BytesIO(content)
        try:
            yield Zip(file, room_for_names(chain)) if name.lower().endswith(".zip") else Tar(file)
        except (*_DAMAGE, HeaderError) as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            raise GaitError(f"{name}: damaged or unreadable archive ({cause})") from error


# An archive's table of contents, within the limits and with its links followed.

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


# Taking groups of files out of archives in one pass, whatever order they lie in.

Unpacked = Iterator[tuple[int, list[bytes]]]


def unpack(chains: list[Chain], files_of: Callable[[int], list[File]]) -> Unpacked:
    """Yields (i, the contents of `files_of(i)`), which lie in `chains[i]`, as each completes."""
    for outermost, groups in _by_link(list(range(len(chains))), chains, 0).items():
        yield from _unpack((outermost,), None, groups, chains, files_of)


def _by_link(groups: list[int], chains: list[Chain], depth: int) -> dict[File, list[int]]:
    found = defaultdict(list)
    for group in groups:
        if len(chains[group]) > depth:
            found[chains[group][depth]].append(group)
    return found


def _unpack(
    chain: Chain,
    content: bytes | None,
    groups: list[int],
    chains: list[Chain],
    files_of: Callable[[int], list[File]],
) -> Unpacked:
    with open_archive(chain, content) as archive:
        # A group's files join the queue only when the first of them is due.
        own = [group for group in groups if len(chains[group]) == len(chain)]
        queue = [(min((f[1] for f in files_of(g)), default=0), g, -1, 0) for g in own]
        heapq.heapify(queue)
        gathered: dict[int, dict[int, bytes]] = {}
        expected: dict[int, int] = {}
        while queue:
            place, group, slot, size = heapq.heappop(queue)
            if slot < 0:
                files = files_of(group)
                gathered[group], expected[group] = {}, len(files)
                for slot, (_, place, size) in enumerate(files):
                    heapq.heappush(queue, (place, group, slot, size))
            else:
                gathered[group][slot] = archive.read(place, size)
            if len(gathered[group]) == expected[group]:
                yield group, [data for _, data in sorted(gathered.pop(group).items())]
        inner = _by_link(groups, chains, len(chain))
        for link in sorted(inner, key=lambda link: link[1]):
            content = archive.read(*link[1:])
            yield from _unpack((*chain, link), content, inner[link], chains, files_of)
