"""`Rows`, a lazy array of templates or features that may not fit in memory, and files of rows."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from math import ceil, prod
from operator import methodcaller
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array, group_sums, ranges, run_starts, slices
from gaitcli.core.errors import GaitError

Result = TypeVar("Result")
Transform = Callable[[Array], Array]

_PIECE_BYTES = 4 << 20  # Rows that are only copied gain nothing from larger blocks.
_ROWS_FOR_ROUGH_MEAN = 16


@dataclass(frozen=True)
class Rows:
    """A lazy float32 array (n, *shape), in which each row is a template or a feature vector.

    `take` chooses rows and `then` adds a transform, but neither reads anything. Only `blocks`,
    `map` and `load` read from the source and apply the transforms, and they do so on every call.
    """

    read: Callable[[Array], Array]  # From positions in the source to a fresh float32 array.
    index: Array  # (n,): each row's position in the source.
    shape: tuple[int, ...]  # Of one row, after the transforms.
    transforms: tuple[Transform, ...] = ()
    widest: int = 0  # The most values that a row has anywhere along the transforms.
    in_memory: bool = False  # Whether the source is an array.

    @staticmethod
    def of(array: Array) -> "Rows":
        """The rows of a float32 array (n, ...)."""
        read = partial(np.take, array, axis=0)
        return Rows(read, np.arange(len(array)), array.shape[1:], in_memory=True)

    @staticmethod
    def joined(pieces: list["Rows"]) -> "Rows":
        """Rows of one shape, end to end."""
        pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
        if len(pieces) == 1:
            return pieces[0]
        ends = np.cumsum([0, *map(len, pieces)])

        def read(positions: Array) -> Array:
            block = np.empty((len(positions), *pieces[0].shape), np.float32)
            owners = np.searchsorted(ends, positions, "right") - 1
            for owner in np.unique(owners):
                piece, in_piece = pieces[owner], owners == owner
                block[in_piece] = piece.take(positions[in_piece] - ends[owner]).load(Machine())
            return block

        return Rows(read, np.arange(ends[-1]), pieces[0].shape)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the source's values, since an open file cannot leave its process."""
        held = Rows.of(self.read(self.index))
        return Rows, (held.read, held.index, self.shape, self.transforms, self.widest, True)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The memory that all rows would take."""
        return 4 * len(self) * self.width

    def take(self, which: Array | slice) -> "Rows":
        """The rows with the indices `which`, in that order."""
        return replace(self, index=self.index[which])

    def then(self, transform: Transform, shape: tuple[int, ...]) -> "Rows":
        """The rows after `transform`, a picklable function from a block to a block (n, *shape)."""
        transforms = (*self.transforms, transform)
        widest = max(self.widest, self.width)
        return replace(self, shape=shape, transforms=transforms, widest=widest)

    def reshaped(self, shape: tuple[int, ...]) -> "Rows":
        """The same values in rows of another shape."""
        return self.then(methodcaller("reshape", -1, *shape), shape)

    def entry(self, index: int) -> "Rows":
        """`rows[:, index]`: from rows of shape (entries, ...) to rows of shape (...)."""
        return self.then(partial(np.take, indices=index, axis=1), self.shape[1:])

    def rows_per_block(self, machine: Machine, width: int = 1) -> int:
        """How many rows make a block, if each also gives rise to `width` values."""
        return max(1, machine.memory.block // (4 * max(self.widest, self.width, width)))

    @property
    def _rows_per_piece(self) -> int:
        return max(1, _PIECE_BYTES // (4 * max(1, self.width)))

    def map(
        self,
        function: Callable[[Array, Any], Result],
        machine: Machine,
        pieces: Iterable[tuple[Array | slice, Any]],
        local: bool = False,
    ) -> Iterator[Result]:
        """`function(block, extra)` for each (rows, extra) in `pieces`, in parallel, in order."""
        listed = list(pieces)
        items = ((self.read(self.index[which]), extra) for which, extra in listed)
        results = machine.blocks(partial(_apply, self.transforms, function), items, local)
        return iter(machine.console.progress(results, len(listed), "blocks"))

    def blocks(self, machine: Machine) -> Iterator[tuple[slice, Array]]:
        """Each span of rows in order, with its float32 block (rows, ...)."""
        step = self.rows_per_block(machine)
        if not self.transforms:
            step = min(step, self._rows_per_piece)
        spans = list(slices(len(self), step))
        if len(spans) == 1 or not self.transforms:
            machine = machine.alone(machine.console)
        return zip(spans, self.map(_unchanged, machine, ((span, None) for span in spans)))

    def load(self, machine: Machine) -> Array:
        """All rows, as a fresh float32 array (n, ...)."""
        if not self.transforms and self.nbytes <= 4 * _PIECE_BYTES:
            return self.read(self.index)
        whole = np.empty((len(self), *self.shape), np.float32)
        if self.transforms:
            for span, block in self.blocks(machine):
                whole[span] = block
            return whole

        # Touching fresh memory costs more than reading does, and can be shared among the cores.
        def fill(span: slice) -> None:
            whole[span] = self.read(self.index[span])

        machine.each(fill, slices(len(self), self._rows_per_piece))
        return whole

    def rough_mean(self, machine: Machine) -> Array:
        """The mean (*shape) of a few rows. Sums of squares around it do not cancel in float32."""
        step = ceil(len(self) / _ROWS_FOR_ROUGH_MEAN)
        few = self.take(slice(None, None, step)).load(machine)
        return np.asarray(few.mean(0, dtype=float), np.float32)

    def means(self, counts: Array, machine: Machine) -> "Rows":
        """The mean of each run of `counts[i]` neighbouring rows, computed when it is read."""
        if (counts == 1).all():
            return self
        firsts = np.cumsum(counts) - counts

        def read(runs: Array) -> Array:
            members = self.take(ranges(firsts[runs], counts[runs]))
            owners = np.repeat(np.arange(len(runs)), counts[runs])
            total = np.zeros((len(runs), *self.shape), np.float32)
            for span, block in members.blocks(machine.alone()):
                present, sums = group_sums(block, owners[span])
                total[present] += sums
            total /= counts[runs].reshape(-1, *[1] * len(self.shape))
            return total

        return Rows(read, np.arange(len(counts)), self.shape)

    def cached(self, machine: Machine, budget: float) -> "Rows":
        """The same rows, held in memory if they take at most `budget` bytes."""
        if (self.in_memory and not self.transforms) or self.nbytes > budget:
            return self
        return Rows.of(self.load(machine))


class Subset(NamedTuple):
    """Some of a data set's rows, which are looked up by their indices in the whole data set."""

    rows: Rows
    positions: Array  # (len(rows),): those indices, ascending.

    def at(self, positions: Array) -> Rows:
        """The rows that have the indices `positions` in the whole data set."""
        return self.rows.take(np.searchsorted(self.positions, positions))


def _apply(
    transforms: tuple[Transform, ...], function: Callable[[Array, Any], Any], item: tuple[Any, Any]
) -> Any:
    block, extra = item
    for transform in transforms:
        block = transform(block)
    return function(block, extra)


def _unchanged(block: Array, _: None) -> Array:
    return block


class RowFile:
    """An open file that holds float32 rows, and that several threads may read."""

    def __init__(self, file: IO[bytes] | None = None, name: object = None) -> None:
        """Without `file`, it is a new one in the system's scratch folder. Errors call it `name`."""
        self.file = file or tempfile.TemporaryFile()  # noqa: SIM115
        self.name = name or tempfile.gettempdir()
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
        """The rows of `shape` at the byte `offsets` (n,). By default, all rows written so far."""
        row_bytes = 4 * prod(shape)
        if offsets is None:
            offsets = np.arange(0, self.file.tell(), row_bytes)

        def read(wanted: Array) -> Array:
            block = np.empty((len(wanted), *shape), np.float32)
            # Rows that follow each other in the file are read with one call.
            starts = run_starts(wanted - row_bytes * np.arange(len(wanted))).tolist()
            for start, end in pairwise([*starts, len(wanted)]):
                with self.reading() as file:
                    file.seek(int(wanted[start]))
                    file.readinto(block[start:end])  # type: ignore[attr-defined]
            return block

        return Rows(read, offsets, shape)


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
        """The file, for one thread at a time. It is checked afterwards, to cover the read too."""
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
