"""Zip archives, read in place."""

import os
import posixpath
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import IO, Any

from gaitcli.core import limits
from gaitcli.datasets.headers import Member, Rationed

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
