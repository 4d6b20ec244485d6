"""Distances from probe sequences to enrolled subjects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, group_sums, ranges, run_starts
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import UsageError
from gaitcli.methods.metrics import Metric, distance_table

CLASSIFIERS = ("nearest", "class-mean", "mean")
_RANKS_SETTLED = 20


@dataclass(frozen=True)
class Enrolment:
    """A gallery's sequences, ordered by subject."""

    sequences: Array
    row_counts: Array
    groups: Array
    subjects: Array  # The distinct ones, ascending.
    firsts: Array  # Where each subject's sequences begin...
    sizes: Array  # ...and how many there are.

    @staticmethod
    def of(catalog: Catalog, sequences: Array, groups: Array) -> "Enrolment":
        """The enrolment of the `sequences` at these places. `groups` is that of the fold."""
        sequences = sequences[np.argsort(catalog.subjects[1][sequences], kind="stable")]
        subjects = catalog.subjects[1][sequences]
        firsts = run_starts(subjects)
        sizes = np.diff(firsts, append=len(sequences))
        facts = catalog.row_counts[sequences], groups[sequences]
        return Enrolment(sequences, *facts, subjects[firsts], firsts, sizes)

    def barred_for(self, groups: Array) -> Array:
        """(sequences,): which are out of reach for a probe in `groups`, under any of the rules."""
        return np.asarray((self.groups == groups).reshape(len(self.groups), -1).any(1))

    def columns_of(self, subjects: Array) -> Array:
        """-1 for a subject who is not enrolled."""
        columns = np.searchsorted(self.subjects, subjects).clip(max=len(self.subjects) - 1)
        return np.where(self.subjects[columns] == subjects, columns, -1)


class Probes(NamedTuple):
    """What goes with a block of probe rows, for each of its sequences."""

    sequences: Array
    row_counts: Array
    groups: Array
    subjects: Array

    def averaged(self, block: Array) -> "tuple[Array, Probes]":
        """From their rows (rows, ...) to each sequence's mean row, and the probes of one row."""
        owners = np.repeat(np.arange(len(self.row_counts)), self.row_counts)
        sums = group_sums(block, owners)[1]
        counts = self.row_counts.astype(sums.dtype).reshape(-1, *[1] * (sums.ndim - 1))
        return sums / counts, self._replace(row_counts=np.ones_like(self.row_counts))


class Distances(NamedTuple):
    """From a block of probe sequences to a gallery."""

    subjects: Array  # (probes, enrolled subjects); infinite where only the probe itself is there.
    sequences: Array | None  # (probes, enrolled sequences), if asked for.

    @staticmethod
    def combined(function: Callable[..., Array], *several: "Distances") -> "Distances":
        """`function` of the distances to subjects, and likewise of those to sequences."""
        to_subjects, to_sequences = zip(*several)
        sequences = None if to_sequences[0] is None else function(*to_sequences)
        return Distances(function(*to_subjects), sequences)


@dataclass(frozen=True)
class MatchJob:
    """How to match, and with what means."""

    classifier: str
    metric: Metric
    machine: Machine
    budget: float  # In bytes.
    double: bool  # Whether to compute in float64.
    by_sequence: bool  # Whether the distances to single sequences are wanted too.


class Gallery:
    """The enrolled features, ready to be matched against."""

    def __init__(self, rows: Rows, enrolment: Enrolment, job: MatchJob) -> None:
        """`rows` are the features of the sequences of `enrolment`, in its order."""
        if job.metric.needs_matrices and len(rows.shape) != 2:
            raise UsageError("that `metric` needs features that are matrices, but these are not")
        self.enrolment, self._job = enrolment, job
        self._rows = rows = rows.cached(job.machine, job.budget / 3)
        counts = enrolment.row_counts
        self._first_rows = np.cumsum(counts) - counts
        self._of_means = job.classifier == "class-mean"  # Else every row is matched by itself.
        self._one_each = len(enrolment.subjects) == len(enrolment.sequences)
        levels = [rows]
        if self._of_means:
            levels = [rows.means(np.add.reduceat(counts, enrolment.firsts), job.machine)]
            if job.by_sequence and not self._one_each:
                levels.append(rows.means(counts, job.machine))
        budget = job.budget / len(levels)
        levels = [level.cached(job.machine, budget / 3) for level in levels]
        self._tables = [
            distance_table(level, job.metric, job.machine, budget, job.double) for level in levels
        ]
        self.held = all(table.held for table in self._tables)  # Not read again for each block.
        self.portable = rows.in_memory and self.held  # It can be sent to another machine.

    def distances(self, block: Array, probes: Probes) -> Distances:
        """`block` (rows, ...) holds the features of `probes`, one sequence after another."""
        by_row, error = self._tables[0].to(block)
        by_sequence = by_row
        if self._job.classifier == "nearest":
            by_sequence = least(by_row, self._first_rows)
            by_row = least(by_sequence, self.enrolment.firsts)
        elif not self._of_means:
            by_sequence = _mean(by_row, self._first_rows)
            by_row = _mean(by_row, self._first_rows[self.enrolment.firsts])
        elif len(self._tables) > 1:
            by_sequence = self._tables[1].to(block)[0]
        starts = np.cumsum(probes.row_counts) - probes.row_counts
        subjects = _averaged(by_row, starts, probes.row_counts)
        sequences = None
        if self._job.by_sequence:
            sequences = (
                subjects if self._one_each else _averaged(by_sequence, starts, probes.row_counts)
            )

        def settle(probe: int, columns: Array) -> None:
            own = block[starts[probe] : starts[probe] + probes.row_counts[probe]]
            subjects[probe, columns] = [
                self._literal(own, c, probes.groups[probe]) for c in columns
            ]

        # A sequence is never matched with itself, or with what is held out with it.
        shares_a_group = np.isin(probes.groups, self.enrolment.groups).reshape(len(starts), -1)
        for probe in np.flatnonzero(shares_a_group.any(1)).tolist():
            copies = np.flatnonzero(self.enrolment.barred_for(probes.groups[probe]))
            settle(probe, np.unique(np.searchsorted(self.enrolment.firsts, copies, "right") - 1))
            if sequences is not None:
                sequences[probe, copies] = np.inf
        mates = self.enrolment.columns_of(probes.subjects)
        for probe, columns in _too_close(subjects, mates, 2 * np.maximum.reduceat(error, starts)):
            settle(probe, columns)
        return Distances(subjects, sequences)

    def _literal(self, probe_rows: Array, column: int, groups: Array) -> float:
        enrolment = self.enrolment
        members = enrolment.firsts[column] + np.arange(enrolment.sizes[column])
        members = members[~enrolment.barred_for(groups)[members]]
        if not len(members):
            return np.inf
        rows = self._rows.take(ranges(self._first_rows[members], enrolment.row_counts[members]))
        machine = self._job.machine.alone()
        if self._of_means:
            rows = rows.means(np.array([len(rows)]), machine)
        mine, exactly = probe_rows.astype(float), self._job.metric.exactly
        pieces = [exactly(mine, block.astype(float)) for _, block in rows.blocks(machine)]
        table = np.hstack(pieces)
        return float((table if self._job.classifier == "mean" else table.min(1)).mean())


class Ensemble:
    """A gallery for each part of a model. A subclass says how their distances combine."""

    def __init__(self, parts: list[Rows], enrolment: Enrolment, job: MatchJob) -> None:
        """The galleries share half of the budget; the other half is for the features whole."""
        job = replace(job, budget=job.budget / 2 / len(parts))
        self.enrolment, self.galleries = enrolment, [Gallery(p, enrolment, job) for p in parts]
        self.held = all(gallery.held for gallery in self.galleries)
        self.portable = all(gallery.portable for gallery in self.galleries)

    def distances(self, block: Array, probes: Probes) -> Distances:
        """As `Gallery.distances`."""
        raise NotImplementedError


Matcher = Gallery | Ensemble


def least(distances: Array, starts: Array) -> Array:
    """From (rows, columns) to (rows, starts): the least in each run of columns."""
    if len(starts) == distances.shape[1]:
        return distances
    sizes = np.diff(starts, append=distances.shape[1])
    if sizes.max() > 2 * sizes.mean():
        return np.minimum.reduceat(distances, starts, axis=1)
    # `reduceat` pays for every run, which is slow where runs are short and alike.
    smallest = distances.take(starts, axis=1)
    for step in range(1, sizes.max()):
        further = distances.take(starts + np.minimum(step, sizes - 1), axis=1)
        np.minimum(smallest, further, out=smallest)
    return smallest


def _mean(distances: Array, starts: Array) -> Array:
    return np.add.reduceat(distances, starts, axis=1) / np.diff(starts, append=distances.shape[1])


def _averaged(distances: Array, starts: Array, counts: Array) -> Array:
    if len(starts) < len(distances):
        distances = np.array([distances[s : s + c].mean(0) for s, c in zip(starts, counts)])
    return distances.astype(np.float32, copy=False)


def _too_close(distances: Array, mates: Array, error: Array) -> list[tuple[int, Array]]:
    """The subjects whose order rounding could have decided: at the top, and around a mate."""
    best = distances.min(1)
    mate = np.where(mates >= 0, distances[np.arange(len(mates)), mates], best)
    tolerance = (error + 2e-6 * best).astype(np.float32)
    near_top = count_rows(distances <= (best + tolerance)[:, None]) > 1
    ahead = count_rows(distances <= (mate + tolerance)[:, None])
    unsure = np.flatnonzero(
        (near_top | ((ahead > 1) & (ahead <= _RANKS_SETTLED))) & (best < np.inf)
    )
    rows, tolerance = distances[unsure], tolerance[unsure, None]
    with np.errstate(invalid="ignore"):
        close = [np.abs(rows - centre[unsure, None]) <= tolerance for centre in (best, mate)]
    doubtful = np.any([c & (count_rows(c) > 1)[:, None] for c in close], axis=0)
    return [(unsure[i], np.flatnonzero(doubtful[i])) for i in np.flatnonzero(doubtful.any(1))]


def count_rows(mask: Array) -> Array:
    """The true entries of each row; several times as fast as summing booleans."""
    return np.asarray(np.bitwise_count(np.packbits(mask, axis=1)).sum(1, dtype=np.int32))
