"""Tar archives, compressed or not, read in place."""

import os
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterator
from tarfile import BLOCKSIZE
from typing import IO, Any

from gaitcli.core import limits
from gaitcli.datasets.headers import HeaderError, Member, Rationed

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
