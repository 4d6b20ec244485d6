"""Distances that were computed elsewhere, as a method whose matching only looks them up.

The data's rows are those of a square matrix: a row is a probe, and column j is row j when it is
enrolled. So probes are read in blocks as features are, and the gallery only picks columns.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, slices
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.methods.base import Raw
from gaitcli.methods.gallery import Distances, Enrolment, Probes, least, mean_by_probe, starts_of
from gaitcli.methods.metrics import MetricChoice

GIVEN = "given"  # What results name in place of a metric.
_LARGEST = 1e30  # Beyond this, sums could overflow to infinity, which means "may not be matched".
_VALUES_AT_ONCE = 1 << 20  # Bounds the whole rows that are read for the sake of a few columns.


class Given(Raw):
    """The method of a matrix of distances. `match` gives it a `GivenGallery`."""

    @property
    def name(self) -> str:
        """As for imported features, nothing is done to the rows."""
        return "none"

    def metric_for(self, asked: str | None, default: str, shape: tuple[int, ...]) -> MetricChoice:
        """There is none to choose."""
        if asked:
            raise UsageError("`metric` does not apply to distances, which are already computed")
        return MetricChoice(GIVEN)


class GivenGallery:
    """The columns of the enrolled sequences. The rules are those of `Gallery`."""

    held = True  # It has no rows to read.
    portable = False  # Sending a block elsewhere costs more than matching it.

    def __init__(
        self, catalog: Catalog, enrolment: Enrolment, classifier: str, by_sequence: bool
    ) -> None:
        if classifier == "class-mean":
            raise UsageError(
                "`classifier='class-mean'` averages features, which distances do not have; "
                "use nearest or mean"
            )
        self.enrolment, self._paths = enrolment, catalog.paths
        self._classifier, self._by_sequence = classifier, by_sequence
        self._columns = catalog.rows_of(enrolment.sequences)
        self._first_rows = starts_of(enrolment.row_counts)

    def distances(self, block: Array, probes: Probes) -> Distances:
        """`block` (rows, n) holds the matrix's rows of `probes`, one sequence after another."""
        enrolment, table = self.enrolment, block.take(self._columns, axis=1)
        same_group = probes.groups[:, None] == enrolment.groups
        barred = same_group.any(2) if same_group.ndim > 2 else same_group
        barred = barred.repeat(probes.row_counts, 0).repeat(enrolment.row_counts, 1)
        self._require_numbers(table, barred, probes)
        table[barred] = np.inf if self._classifier == "nearest" else 0

        def to_runs(starts: Array) -> Array:
            """(probes, starts): the distance to each run of columns."""
            if self._classifier == "nearest":
                return mean_by_probe(least(table, starts), probes.row_counts)
            sums = np.add.reduceat(table, starts, axis=1, dtype=float)
            counts = np.add.reduceat(~barred, starts, axis=1, dtype=np.int32)
            means = np.divide(sums, counts, out=np.full_like(sums, np.inf), where=counts > 0)
            return mean_by_probe(means, probes.row_counts)

        to_sequences = to_runs(self._first_rows) if self._by_sequence else None
        return Distances(to_runs(self._first_rows[enrolment.firsts]), to_sequences)

    def _require_numbers(self, table: Array, barred: Array, probes: Probes) -> None:
        """Refuses a pair that is needed, but has no distance. Both arrays are (rows, columns)."""
        usable = barred | (np.abs(table) <= _LARGEST)
        if usable.all():
            return
        row, column = np.unravel_index(usable.argmin(), usable.shape)
        probe = probes.sequences.repeat(probes.row_counts)[row]
        enrolled = self.enrolment.sequences.repeat(self.enrolment.row_counts)[column]
        value = table[row, column]
        shown = "NaN" if np.isnan(value) else f"{value:g}, and must lie within ±{_LARGEST:g}"
        raise GaitError(
            f"the protocol needs the distance from the probe {self._paths[probe]} (row) to "
            f"{self._paths[enrolled]} (column), but it is {shown}"
        )


def submatrix(matrix: Rows, indices: Array) -> Rows:
    """From a square `matrix` (n, n) to the rows and columns with these `indices` (k,), lazily."""
    if np.array_equal(indices, np.arange(len(matrix))):
        return matrix
    read = partial(_read_columns, matrix, indices)
    return replace(matrix.take(indices), read=read, shape=(len(indices),), in_memory=False)


def _read_columns(matrix: Rows, columns: Array, positions: Array) -> Array:
    block = np.empty((len(positions), len(columns)), np.float32)
    for span in slices(len(positions), max(1, _VALUES_AT_ONCE // matrix.width)):
        block[span] = matrix.read(positions[span]).take(columns, axis=1)
    return block
