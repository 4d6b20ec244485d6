"""Finished sequences, appended to a plain file as they arrive.

HDF5 does not survive a kill; this does, up to its last whole record. It lets sequences finish
in any order, and lets an update take over from an interrupted run. The same kind of file keeps
computed rows that do not fit in memory.
"""

import json
import os
import struct
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import xxhash

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError, WorkerLostError
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows
from gaitcli.store.outputs import companion, sweep, writing_error

RESUME = "resume"
_MOST_STORED_VALUES = 4096  # Wider rows, such as Gabor's, would fill a disk to save little.
_HEAD = struct.Struct("<IQQ")  # The sizes of the description and the templates, and a checksum.


class Built(NamedTuple):
    """What one sequence gave."""

    facts: dict[str, Any]
    skips: list[Skip]
    frame_counts: list[int]
    templates: Array


class Spool:
    """An open file of records. Errors in writing it name `output`."""

    def __init__(self, file: IO[bytes], output: Path) -> None:
        self.file, self.output = file, output
        self._lock = threading.Lock()

    def append(self, built: Built) -> int:
        """Returns where the templates begin."""
        facts = built.facts | {"signature": built.facts.get("signature", b"").hex()}
        about = json.dumps([facts, built.skips, built.frame_counts, built.templates.shape]).encode()
        values = built.templates.tobytes()
        self._write(_HEAD.pack(len(about), len(values), _checksum(about, values)) + about, values)
        return self.file.tell() - len(values)

    def _write(self, *pieces: bytes) -> None:
        try:
            self.file.writelines(pieces)
            self.file.flush()
        except OSError as error:
            raise writing_error(self.output, error) from error

    def stored(self, rows: Rows, machine: Machine) -> Rows:
        """The same rows, computed once and then read from this file."""
        start = self.file.seek(0, 2)
        for _, block in rows.blocks(machine):
            self._write(block.tobytes())
        return self.rows(start + 4 * rows.width * np.arange(len(rows)), rows.shape)

    def record(self, position: int) -> Built | None:
        """None where the file ends or is damaged."""
        size = self.file.seek(0, 2)
        self.file.seek(position)
        if position + _HEAD.size > size:
            return None
        about_size, values_size, checksum = _HEAD.unpack(self.file.read(_HEAD.size))
        if position + about_size + values_size > size:
            return None
        about, values = self.file.read(about_size), self.file.read(values_size)
        if _checksum(about, values) != checksum:
            return None
        facts, skips, frame_counts, shape = json.loads(about)
        facts["signature"] = bytes.fromhex(facts.get("signature", ""))
        templates = np.frombuffer(values, np.float32).reshape(shape)
        return Built(facts, [Skip(*skip) for skip in skips], frame_counts, templates)

    def records(self) -> Iterator[tuple[int, Built]]:
        """Each whole record from the start, with its position."""
        position = 0
        while built := self.record(position):
            following = self.file.tell()
            yield position, built
            position = following

    def rows(self, offsets: Array, shape: tuple[int, ...]) -> Rows:
        """The float32 rows of `shape` that begin at `offsets` (n,) in the file."""

        def read_run(offset: int, out: Array) -> None:
            with self._lock:
                self.file.seek(offset)
                self.file.readinto(out)  # type: ignore[attr-defined]

        return Rows.in_runs(read_run, offsets, shape, step=4 * prod(shape))


def temporary_spool() -> Spool:
    """A spool in the system's scratch folder, which is gone once nothing reads from it."""
    spool = Spool(tempfile.TemporaryFile(), Path(tempfile.gettempdir()))  # noqa: SIM115
    weakref.finalize(spool, spool.file.close)
    return spool


def reusable(rows: Rows, machine: Machine) -> Rows:
    """Rows that are computed only once, however often they are read, unless they are wide."""
    if not rows.transforms or rows.width > _MOST_STORED_VALUES:
        return rows
    return temporary_spool().stored(rows, machine)


@contextmanager
def spool_beside(output: Path) -> Iterator[Spool]:
    """Left behind when the run is cut short, and only then."""
    path = companion(output, RESUME)
    try:
        file = open(path, "a+b", opener=partial(os.open, mode=0o600))  # noqa: SIM115
    except OSError as error:
        raise writing_error(output, error) from error
    try:
        with file:
            yield Spool(file, output)
    except BaseException as error:
        cut_short = isinstance(error, WorkerLostError) or not isinstance(error, Exception)
        if not (cut_short and path.stat().st_size):
            path.unlink()
        # After a failed write, closing fails again, with less to say.
        if isinstance(error, OSError) and isinstance(error.__context__, GaitError):
            raise error.__context__ from None
        raise
    sweep(output, RESUME)


def _checksum(about: bytes, values: bytes) -> int:
    return xxhash.xxh3_64_intdigest(values, xxhash.xxh3_64_intdigest(about))
