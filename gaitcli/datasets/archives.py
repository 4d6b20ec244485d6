"""Zip and tar archives, nested ones too, read in place."""

import io
import lzma
import os
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from gaitcli.core import limits
from gaitcli.core.errors import GaitError
from gaitcli.datasets.names import Chain, chain_name

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)
_SIP_BYTES = 64
_ZIP_END_BYTES = 128 << 10  # Only a zip's closing record is rightly read without a size.

# The name, which ends in / for a folder, its place and size, and a link's target from the top.
Member = tuple[str, int, int, str]


class _HeaderError(Exception):
    """Not a `TarError`, after which tarfile would try the next compression and lose the cause."""


class _Rationed:
    """A stream that gives only so many bytes: both libraries read whatever a header declares."""

    def __init__(self, stream: Any, ration: int) -> None:
        self._stream, self._left = stream, ration
        self.seek, self.tell = stream.seek, stream.tell

    def read(self, size: int = -1) -> bytes:
        wanted = _ZIP_END_BYTES if size < 0 else size
        data = self._stream.read(min(wanted, self._left + 1))
        self._left -= len(data)
        if self._left < 0:
            raise _HeaderError("a header is past the limit for its size")
        return bytes(data)


class _Zip:
    def __init__(self, file: IO[bytes], room: int) -> None:
        rationed: Any = _Rationed(file, room // 4)  # An entry grows in memory.
        try:
            self._zip = zipfile.ZipFile(rationed)
        except (NotImplementedError, ValueError) as error:
            raise zipfile.BadZipFile(str(error)) from error
        self._zip.fp = file
        self._entries = self._zip.infolist()
        self.encrypted = any(entry.flag_bits & 1 for entry in self._entries)

    def members(self) -> Iterator[Member]:
        for place, entry in enumerate(self._entries):
            name, target = entry.filename.replace("\\", "/"), ""
            if stat.S_ISLNK(entry.external_attr >> 16):
                target = os.fsdecode(self.read(place, limits.NAME_LENGTH))
                target = posixpath.join(posixpath.dirname(name), target)
            yield name, place, entry.file_size, target

    def read(self, place: int, size: int) -> bytes:
        entry = self._entries[place]
        try:
            member: Any = self._zip.open(entry)
            with member:
                if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    return bytes(member.read(size))
                # For other methods zipfile unpacks all that it takes in, whatever size is declared.
                member.MIN_READ_SIZE = _SIP_BYTES
                content = bytearray()
                while len(content) < size and (sip := member.read1(_SIP_BYTES)):
                    content += sip
                return bytes(content)
        except (zipfile.BadZipFile, zlib.error):
            return b""  # One damaged member is an unreadable frame; the others are sound.
        except NotImplementedError as error:
            raise zipfile.BadZipFile(f"{error}; unpack it first") from error


class _RationedTarFile(tarfile.TarFile):
    def next(self) -> tarfile.TarInfo | None:
        """The next member, unless its long name, pax record or sparse map is past the limit."""
        stream = self.fileobj
        self.fileobj = _Rationed(stream, limits.TAR_HEADER_BYTES)  # type: ignore[assignment]
        try:
            return super().next()
        except (ValueError, IndexError, OverflowError) as error:
            raise _HeaderError("a header makes no sense") from error
        finally:
            self.fileobj = stream
            # tarfile would keep both for every member.
            self.members.clear()  # type: ignore[attr-defined]
            self.pax_headers = {}


class _Tar:
    """Reads must come in the order of their places, or a compressed stream starts over."""

    encrypted = False

    def __init__(self, file: IO[bytes]) -> None:
        self._tar = _RationedTarFile.open(fileobj=file)
        self._stream: Any = self._tar.fileobj

    def members(self) -> Iterator[Member]:
        while entry := self._tar.next():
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
        ending = self._stream.read(1 << 20)
        if len(ending) < tarfile.BLOCKSIZE or any(ending[: tarfile.BLOCKSIZE]):
            raise tarfile.ReadError("it ends too early")
        if b"ustar" in ending:
            raise tarfile.ReadError("a second archive follows; unpack it with tar --ignore-zeros")

    def read(self, place: int, size: int) -> bytes:
        self._stream.seek(place)
        return bytes(self._stream.read(size))


Archive = _Zip | _Tar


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
            yield _Zip(file, room_for_names(chain)) if name.lower().endswith(".zip") else _Tar(file)
        except (*_DAMAGE, _HeaderError) as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            raise GaitError(f"{name}: damaged or unreadable archive ({cause})") from error
