"""What the zip and tar readers share: their members, and a guard on the size of a header."""

from typing import Any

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
