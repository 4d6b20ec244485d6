"""Finished sequences, appended to a plain file as they arrive.

HDF5 does not survive a kill; this does, up to its last whole record. It lets sequences finish
in any order, and lets an update take over from an interrupted run.
"""

import json
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import RowFile, Rows, writing_error
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError, WorkerLostError
from gaitcli.store.outputs import companion, sweep

RESUME = "resume"
_MOST_STORED_VALUES = 4096  # Wider rows, such as Gabor's, would fill a disk to save little.
_HEAD = struct.Struct("<IQQ")  # The sizes of the description and the templates, and a checksum.


class Built(NamedTuple):
    """What one sequence gave."""

    facts: dict[str, Any]
    skips: list[Skip]
    frame_counts: list[int]
    templates: Array


class Spool(RowFile):
    """An open file of records."""

    def append(self, built: Built) -> int:
        """Returns where the templates begin."""
        facts = built.facts | {"signature": built.facts.get("signature", b"").hex()}
        about = json.dumps([facts, built.skips, built.frame_counts, built.templates.shape]).encode()
        values = built.templates.tobytes()
        self.write(_HEAD.pack(len(about), len(values), _checksum(about, values)) + about, values)
        return self.file.tell() - len(values)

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


def reusable(rows: Rows, machine: Machine) -> Rows:
    """Rows that are computed only once, however often they are read, unless they are wide."""
    if not rows.transforms or rows.width > _MOST_STORED_VALUES:
        return rows
    scratch = RowFile()
    for _, block in rows.blocks(machine):
        scratch.write(block.tobytes())
    return scratch.rows(rows.shape)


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
