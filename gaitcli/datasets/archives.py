"""Zip and tar archives, nested ones too, read in place."""

import io
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from gaitcli import limits
from gaitcli.datasets.names import File, archive_stem, is_image
from gaitcli.errors import GaitError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)


class _Zip:
    def __init__(self, file: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(file)
        self._entries = self._zip.infolist()

    def members(self) -> Iterator[File]:
        for place, entry in enumerate(self._entries):
            if entry.flag_bits & 1:
                raise zipfile.BadZipFile("it is encrypted")
            yield entry.filename.replace("\\", "/"), place, entry.file_size

    def read(self, place: int, size: int) -> bytes:
        try:
            with self._zip.open(self._entries[place]) as member:
                return member.read(size)
        except (zipfile.BadZipFile, zlib.error):
            return b""  # One damaged member is an unreadable frame; the others are sound.
        except NotImplementedError as error:
            raise zipfile.BadZipFile(str(error)) from error


class _Tar:
    """Reads must come in the order of their places, or a compressed stream starts over."""

    def __init__(self, file: IO[bytes]) -> None:
        self._tar = tarfile.open(fileobj=file)  # noqa: SIM115
        self._stream: Any = self._tar.fileobj

    def members(self) -> Iterator[File]:
        files: dict[str, tuple[int, int]] = {}
        while entry := self._tar.next():
            self._tar.members.clear()  # type: ignore[attr-defined]
            if entry.isdir():
                yield f"{entry.name}/", 0, 0
            elif entry.isfile():
                files[entry.name] = entry.offset_data, entry.size
                yield entry.name, entry.offset_data, entry.size
            elif entry.islnk() or entry.issym():
                folder = posixpath.dirname(entry.name) if entry.issym() else ""
                target = posixpath.normpath(posixpath.join(folder, entry.linkname))
                yield entry.name, *files.get(target, files.get(f"./{target}", (0, 0)))
        # tarfile takes a cut-off archive for a finished one. A whole one ends in zeros, and
        # reading them makes the decompressor verify its checksum.
        ending = self._stream.read(1 << 20)
        if len(ending) < tarfile.BLOCKSIZE or any(ending[: tarfile.BLOCKSIZE]):
            raise tarfile.ReadError("it ends too early")

    def read(self, place: int, size: int) -> bytes:
        self._stream.seek(place)
        return bytes(self._stream.read(size))


Archive = _Zip | _Tar


@contextmanager
def open_archive(name: str, content: bytes | None = None) -> Iterator[Archive]:
    """The file `name`, or a nested archive's `content`, which `name` then only describes."""
    with ExitStack() as stack:
        file = stack.enter_context(open(name, "rb")) if content is None else io.BytesIO(content)
        try:
            yield _Zip(file) if name.lower().endswith(".zip") else _Tar(file)
        except _DAMAGE as error:
            cause = str(error).splitlines()[0].rstrip(":")
            raise GaitError(f"{name}: damaged or unreadable archive ({cause})") from error


def checked_members(archive: Archive, name: str) -> Iterator[File]:
    """Sizes are checked as they are declared, before anything is unpacked."""
    total = 0
    for member in archive.members():
        total += member[2]
        most = limits.NESTED_ARCHIVE_BYTES if archive_stem(member[0]) else limits.FILE_BYTES
        if member[2] > most and (archive_stem(member[0]) or is_image(member[0])):
            raise GaitError(f"{name}: {member[0]} unpacks past the limit of {most >> 20:,} MiB")
        if total > limits.UNPACKED_BYTES:
            raise GaitError(f"{name}: unpacks past the limit of {limits.UNPACKED_BYTES >> 30} GiB")
        yield member
