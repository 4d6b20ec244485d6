"""The spool: a plain file to which finished sequences are appended as they arrive.

An HDF5 file does not survive a kill, but the spool does, up to its last whole record. It lets
sequences finish in any order, and lets `--update` resume an interrupted run. A record is a header,
a description in JSON, and the templates as float32.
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
from gaitcli.store.outputs import companion, remove_abandoned
from gaitcli.store.upgrade import upgrade_spooled_facts

RESUME = "resume"  # The ending of a spool's name.
_MAX_STORED_VALUES = 4096  # Wider rows, such as Gabor's, would fill a disk to save little.
_HEADER = struct.Struct("<IQQ")  # The sizes of the description and the templates, and a checksum.


class BuiltSequence(NamedTuple):
    """The templates of one sequence, and what is recorded of it."""

    facts: dict[str, Any]  # Its entries in the catalog.
    skips: list[Skip]
    frame_counts: list[int]  # One for each template.
    templates: Array  # Float32 (n, height, width).


class Spool(RowFile):
    """An open file of records."""

    def append(self, built: BuiltSequence) -> int:
        """Adds a record, and returns the offset of its templates in the file."""
        facts = built.facts | {"signature": built.facts.get("signature", b"").hex()}
        record = [facts, built.skips, built.frame_counts, built.templates.shape]
        description = json.dumps(record).encode()
        values = built.templates.tobytes()
        header = _HEADER.pack(len(description), len(values), _checksum(description, values))
        self.write(header + description, values)
        return self.file.tell() - len(values)

    def record(self, position: int) -> BuiltSequence | None:
        """The record at the offset `position`, or None if the file ends or is damaged there."""
        size = self.file.seek(0, os.SEEK_END)
        self.file.seek(position)
        if position + _HEADER.size > size:
            return None
        description_size, values_size, checksum = _HEADER.unpack(self.file.read(_HEADER.size))
        if position + description_size + values_size > size:
            return None
        description, values = self.file.read(description_size), self.file.read(values_size)
        if _checksum(description, values) != checksum:
            return None
        facts, skips, frame_counts, shape = json.loads(description)
        facts = upgrade_spooled_facts(facts)
        facts["signature"] = bytes.fromhex(facts["signature"])
        templates = np.frombuffer(values, np.float32).reshape(shape)
        return BuiltSequence(facts, [Skip(*skip) for skip in skips], frame_counts, templates)

    def records(self) -> Iterator[tuple[int, BuiltSequence]]:
        """Each whole record from the start, with its position."""
        position = 0
        while built := self.record(position):
            next_position = self.file.tell()
            yield position, built
            position = next_position


@contextmanager
def spool_beside(output: Path) -> Iterator[Spool]:
    """The spool for `output`. It is left on disk if the run is interrupted, and only then."""
    path = companion(output, RESUME)
    try:
        file = open(path, "a+b", opener=partial(os.open, mode=0o600))  # noqa: SIM115
    except OSError as error:
        raise writing_error(output, error) from error
    try:
        with file:
            yield Spool(file, output)
    except BaseException as error:
        interrupted = isinstance(error, WorkerLostError) or not isinstance(error, Exception)
        if not (interrupted and path.stat().st_size):
            path.unlink()
        # After a failed write, closing fails again, with less to say.
        if isinstance(error, OSError) and isinstance(error.__context__, GaitError):
            raise error.__context__ from None
        raise
    remove_abandoned(output, RESUME)


def _checksum(description: bytes, values: bytes) -> int:
    return xxhash.xxh3_64_intdigest(values, xxhash.xxh3_64_intdigest(description))


def computed_once(rows: Rows, machine: Machine) -> Rows:
    """The same rows, computed once into a scratch file for repeated reading, unless too wide."""
    if not rows.transforms or rows.width > _MAX_STORED_VALUES:
        return rows
    scratch = RowFile()
    for _, block in rows.blocks(machine):
        scratch.write(block.tobytes())
    return scratch.rows(rows.shape)
