"""Rows that are kept on disk, because they may not fit in memory."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError
from gaitcli.runtime.rows import Rows


class RowFile:
    """An open file that holds float32 rows, and that several threads may read."""

    def __init__(self, file: IO[bytes] | None = None, name: object = None) -> None:
        """Without `file`, it is a new one in the system's scratch folder. Errors call it `name`."""
        self.file, self.name = file or tempfile.TemporaryFile(), name or tempfile.gettempdir()  # noqa: SIM115
        self._lock = threading.Lock()
        if file is None:
            weakref.finalize(self, self.file.close)

    def write(self, *pieces: bytes) -> None:
        """Adds the pieces at the end."""
        try:
            self.file.writelines(pieces)
            self.file.flush()
        except OSError as error:
            raise writing_error(self.name, error) from error

    @contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        """The file, for one thread at a time."""
        with self._lock:
            yield self.file

    def rows(self, shape: tuple[int, ...], offsets: Array | None = None) -> Rows:
        """The rows of `shape` that begin at `offsets` (n,), or else those that fill the file."""
        size = 4 * prod(shape)
        if offsets is None:
            offsets = np.arange(0, self.file.tell(), size)

        def read_run(offset: int, out: Array) -> None:
            with self.reading() as file:
                file.seek(offset)
                file.readinto(out)  # type: ignore[attr-defined]

        return Rows.in_runs(read_run, offsets, shape, step=size)


class WatchedFile(RowFile):
    """A user's file, which is read long after it was opened.

    It stays open, so deleting or replacing it does no harm. Writing into it stops the next read.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path.open("rb"), path)
        weakref.finalize(self, self.file.close)
        self._first_state = self._state()

    def _state(self) -> tuple[int, int]:
        status = os.fstat(self.file.fileno())
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        """The check comes last, so that it also sees a change during the read."""
        try:
            with super().reading() as file:
                yield file
        finally:
            if self._state() != self._first_state:
                raise GaitError(f"{self.name}: the file changed after it was opened; load it again")


def writing_error(output: object, error: OSError) -> GaitError:
    """The error for an output that cannot be written, without the name of its work file."""
    cause = os.strerror(error.errno) if error.errno else error
    return GaitError(f"{output}: cannot write: {cause}")
