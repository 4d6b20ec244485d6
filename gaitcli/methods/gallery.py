"""Matching: from the features of probe sequences to their distances to the enrolled subjects.

A sequence has one or more rows of features, such as one for each gait cycle. The distance from a
probe row to a subject depends on the classifier:

    nearest      the distance to the subject's nearest row
    class-mean   the distance to the mean of the subject's rows
    mean         the mean of the distances to the subject's rows

The distance from a probe sequence is the mean over its rows. `Gallery.distances` computes this, and
metrics.py gives the distance between two rows.
"""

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
_EXACT_RANKS = 20  # Near ties with the true subject are recomputed only up to this rank.


@dataclass(frozen=True)
class MatchJob:
    """How to match, and with what resources."""

    classifier: str
    metric: Metric
    machine: Machine
    budget: float  # The bytes that a gallery may hold.
    double: bool  # Whether to compute in float64.
    by_sequence: bool  # Whether the distances to single sequences are wanted too.


@dataclass(frozen=True)
class Enrolment:
    """Who is in a gallery: its sequences, ordered by subject."""

    sequences: Array  # (sequences,): indices in the catalog.
    row_counts: Array  # (sequences,)
    groups: Array  # (sequences,) or (sequences, rules). A probe never meets its own group.
    subjects: Array  # (subjects,), ascending. They are the columns of a table of distances.
    firsts: Array  # (subjects,): the index of each subject's first sequence.
    sizes: Array  # (subjects,): each subject's number of sequences.

    @staticmethod
    def of(catalog: Catalog, sequences: Array, groups: Array) -> "Enrolment":
        """Enrols `sequences`. `groups` has an entry for every sequence of the catalog."""
        sequences = sequences[np.argsort(catalog.subjects[1][sequences], kind="stable")]
        subjects = catalog.subjects[1][sequences]
        firsts = run_starts(subjects)
        sizes = np.diff(firsts, append=len(sequences))
        row_counts = catalog.row_counts[sequences]
        return Enrolment(sequences, row_counts, groups[sequences], subjects[firsts], firsts, sizes)

    def barred_for(self, groups: Array) -> Array:
        """A mask (sequences,) of the sequences that share one of a probe's `groups`."""
        return np.asarray((self.groups == groups).reshape(len(self.groups), -1).any(1))

    def columns_of(self, subjects: Array) -> Array:
        """The column of each of `subjects` (n,), or -1 for one who is not enrolled."""
        columns = np.searchsorted(self.subjects, subjects).clip(max=len(self.subjects) - 1)
        return np.where(self.subjects[columns] == subjects, columns, -1)

    def subject_means(self, rows: Rows, machine: Machine) -> Rows:
        """From the enrolled `rows`, in order, to the mean row of each subject."""
        return rows.means(np.add.reduceat(self.row_counts, self.firsts), machine)


class Probes(NamedTuple):
    """The probe sequences whose rows make up a block. Each field has an entry for each."""

    sequences: Array
    row_counts: Array
    groups: Array
    subjects: Array

    def averaged(self, block: Array) -> "tuple[Array, Probes]":
        """From `block` (rows, ...) to each sequence's mean row, and these probes with one row."""
        probe_of_row = np.repeat(np.arange(len(self.row_counts)), self.row_counts)
        sums = group_sums(block, probe_of_row)[1]
        counts = self.row_counts.astype(sums.dtype).reshape(-1, *[1] * (sums.ndim - 1))
        return sums / counts, self._replace(row_counts=np.ones_like(self.row_counts))


class Distances(NamedTuple):
    """From a block of probe sequences to a gallery. Infinite where a probe may not be matched."""

    subjects: Array  # (probes, enrolled subjects)
    sequences: Array | None  # (probes, enrolled sequences), if `MatchJob.by_sequence`.

    @staticmethod
    def combined(function: Callable[..., Array], *several: "Distances") -> "Distances":
        """`function` of the distances to subjects, and likewise of those to sequences."""
        to_subjects, to_sequences = zip(*several)
        sequences = None if to_sequences[0] is None else function(*to_sequences)
        return Distances(function(*to_subjects), sequences)


class Gallery:
    """The enrolled features, ready to be matched against."""

    def __init__(self, rows: Rows, enrolment: Enrolment, job: MatchJob) -> None:
        """`rows` are the features of the sequences of `enrolment`, in its order."""
        if job.metric.needs_matrices and len(rows.shape) != 2:
            raise UsageError("that `metric` needs features that are matrices, but these are not")
        self.enrolment, self._job = enrolment, job
        self._rows = rows = rows.cached(job.machine, job.budget / 3)
        self._first_rows = starts_of(enrolment.row_counts)
        one_sequence_each = len(enrolment.subjects) == len(enrolment.sequences)
        self._by_sequence = job.by_sequence and not one_sequence_each

        # What probe rows are compared with: the enrolled rows, or else their means.
        targets = [rows]
        if job.classifier == "class-mean":
            targets = [enrolment.subject_means(rows, job.machine)]
            if self._by_sequence:
                targets.append(rows.means(enrolment.row_counts, job.machine))
        budget = job.budget / len(targets)
        targets = [target.cached(job.machine, budget / 3) for target in targets]
        self._tables = [
            distance_table(target, job.metric, job.machine, budget, job.double)
            for target in targets
        ]
        self.held = all(table.held for table in self._tables)  # Not read again for each block.
        self.portable = rows.in_memory and self.held  # It can be sent to another machine.

    def distances(self, block: Array, probes: Probes) -> Distances:
        """`block` (rows, ...) holds the features of `probes`, one sequence after another."""
        to_subjects, to_sequences, error = self._from_rows(block)
        subjects = mean_by_probe(to_subjects, probes.row_counts)
        sequences = None
        if self._by_sequence:
            sequences = mean_by_probe(to_sequences, probes.row_counts)
        elif self._job.by_sequence:
            sequences = subjects  # Each subject has one sequence.
        distances = Distances(subjects, sequences)
        self._correct(distances, block, probes, error)
        return distances

    def _from_rows(self, block: Array) -> tuple[Array, Array, Array]:
        """Each probe row's distances to the subjects and the sequences, and their error (rows,)."""
        table, error = self._tables[0].to(block)
        first_rows, first_sequences = self._first_rows, self.enrolment.firsts
        if self._job.classifier == "nearest":
            to_sequences = least(table, first_rows)
            return least(to_sequences, first_sequences), to_sequences, error
        if self._job.classifier == "mean":
            return _mean(table, first_rows[first_sequences]), _mean(table, first_rows), error
        to_sequences = self._tables[1].to(block)[0] if self._by_sequence else table
        return table, to_sequences, error

    def _correct(self, distances: Distances, block: Array, probes: Probes, error: Array) -> None:
        """Leaves each probe's own group out of `distances`, and recomputes near ties, in place."""
        enrolment, starts = self.enrolment, starts_of(probes.row_counts)

        def recompute(probe: int, columns: Array) -> None:
            rows = block[starts[probe] : starts[probe] + probes.row_counts[probe]]
            barred = enrolment.barred_for(probes.groups[probe])
            for column in columns:
                distances.subjects[probe, column] = self._exact_distance(rows, column, barred)

        # A sequence is never matched with itself, or with one that is held out with it.
        shares_a_group = np.isin(probes.groups, enrolment.groups).reshape(len(starts), -1).any(1)
        for probe in np.flatnonzero(shares_a_group).tolist():
            barred = np.flatnonzero(enrolment.barred_for(probes.groups[probe]))
            recompute(probe, np.unique(np.searchsorted(enrolment.firsts, barred, "right") - 1))
            if distances.sequences is not None:
                distances.sequences[probe, barred] = np.inf

        # Rounding must not decide a rank. Either of two distances may be off by the error.
        mates = enrolment.columns_of(probes.subjects)
        tolerance = 2 * np.maximum.reduceat(error, starts)
        for probe, columns in _near_ties(distances.subjects, mates, tolerance):
            recompute(probe, columns)

    def _exact_distance(self, probe_rows: Array, column: int, barred: Array) -> float:
        """From one probe to the subject in `column`, in float64, without `barred` sequences."""
        enrolment, machine = self.enrolment, self._job.machine.alone()
        sequences = enrolment.firsts[column] + np.arange(enrolment.sizes[column])
        sequences = sequences[~barred[sequences]]
        if not len(sequences):
            return np.inf
        rows = self._rows.take(ranges(self._first_rows[sequences], enrolment.row_counts[sequences]))
        if self._job.classifier == "class-mean":
            rows = rows.means(np.array([len(rows)]), machine)
        probe, exactly = probe_rows.astype(float), self._job.metric.exactly
        table = np.hstack(
            [exactly(probe, block.astype(float)) for _, block in rows.blocks(machine)]
        )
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


def count_rows(mask: Array) -> Array:
    """From (rows, columns) to the number of true entries in each row. Faster than `sum`."""
    return np.asarray(np.bitwise_count(np.packbits(mask, axis=1)).sum(1, dtype=np.int32))


def starts_of(counts: Array) -> Array:
    """Where each run begins, if runs of these lengths lie end to end."""
    return np.cumsum(counts) - counts


def _mean(distances: Array, starts: Array) -> Array:
    """From (rows, columns) to (rows, starts): the mean of each run of columns."""
    return np.add.reduceat(distances, starts, axis=1) / np.diff(starts, append=distances.shape[1])


def mean_by_probe(distances: Array, row_counts: Array) -> Array:
    """From (probe rows, columns) to float32 (probes, columns)."""
    if len(row_counts) < len(distances):
        distances = np.array(
            [rows.mean(0) for rows in np.split(distances, starts_of(row_counts)[1:])]
        )
    return distances.astype(np.float32, copy=False)


def _near_ties(distances: Array, mates: Array, tolerance: Array) -> list[tuple[int, Array]]:
    """Pairs of a probe and the columns that nearly tie with its best one or with its mate's."""
    best = distances.min(1)
    mate = np.where(mates >= 0, distances[np.arange(len(mates)), mates], best)
    tolerance = (tolerance + 2e-6 * best).astype(np.float32)  # The distances are float32.
    tie_at_top = count_rows(distances <= (best + tolerance)[:, None]) > 1
    worst_rank = count_rows(distances <= (mate + tolerance)[:, None])
    rank_may_move = (worst_rank > 1) & (worst_rank <= _EXACT_RANKS)
    unsure = np.flatnonzero((tie_at_top | rank_may_move) & (best < np.inf))

    rows = distances[unsure]
    tied = np.zeros(rows.shape, bool)
    for centre in (best, mate):
        with np.errstate(invalid="ignore"):  # Infinity less infinity.
            close = np.abs(rows - centre[unsure, None]) <= tolerance[unsure, None]
        tied |= close & (count_rows(close) > 1)[:, None]
    return [(unsure[i], np.flatnonzero(tied[i])) for i in np.flatnonzero(tied.any(1))]
