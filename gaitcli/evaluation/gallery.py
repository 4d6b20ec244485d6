"""Distances from probe sequences to enrolled subjects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaitcli.arrays import Array, ranges, run_starts
from gaitcli.catalog import Catalog
from gaitcli.evaluation.distances import DistanceTable, literal_distances
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine
from gaitcli.settings import MatchSettings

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
        sequences = sequences[np.argsort(catalog.subjects[1][sequences], kind="stable")]
        subjects = catalog.subjects[1][sequences]
        firsts = run_starts(subjects)
        sizes = np.diff(firsts, append=len(sequences))
        facts = catalog.row_counts[sequences], groups[sequences]
        return Enrolment(sequences, *facts, subjects[firsts], firsts, sizes)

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


class Distances(NamedTuple):
    subjects: Array  # (probes, enrolled subjects); infinite where only the probe itself is there.
    sequences: Array | None  # (probes, enrolled sequences), if asked for.


@dataclass(frozen=True)
class MatchJob:
    settings: MatchSettings
    machine: Machine
    share: float  # Of the memory.
    double: bool
    by_sequence: bool


class Gallery:
    def __init__(self, rows: Rows, enrolment: Enrolment, job: MatchJob) -> None:
        self.enrolment, self._job = enrolment, job
        self._rows = rows = rows.cached(job.machine, job.share / 3)
        counts = enrolment.row_counts
        self._first_rows = np.cumsum(counts) - counts
        self._nearest = job.settings.classifier == "nearest"
        self._one_each = len(enrolment.subjects) == len(enrolment.sequences)
        levels = [rows]
        if not self._nearest:
            levels = [rows.means(np.add.reduceat(counts, enrolment.firsts), job.machine)]
            if job.by_sequence and not self._one_each:
                levels.append(rows.means(counts, job.machine))
        share = job.share / len(levels)
        self._tables = [
            DistanceTable(
                level.cached(job.machine, share / 3),
                job.settings.metric,
                job.machine,
                share,
                job.double,
            )
            for level in levels
        ]
        self.held = all(table.held for table in self._tables)
        self.portable = rows.in_memory and self.held

    def distances(self, block: Array, probes: Probes) -> Distances:
        by_row, error = self._tables[0].to(block)
        by_sequence = by_row
        if self._nearest:
            by_sequence = _least(by_row, self._first_rows)
            by_row = _least(by_sequence, self.enrolment.firsts)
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
        for probe in np.flatnonzero(np.isin(probes.groups, self.enrolment.groups)).tolist():
            copies = np.flatnonzero(self.enrolment.groups == probes.groups[probe])
            settle(probe, np.unique(np.searchsorted(self.enrolment.firsts, copies, "right") - 1))
            if sequences is not None:
                sequences[probe, copies] = np.inf
        mates = self.enrolment.columns_of(probes.subjects)
        for probe, columns in _too_close(subjects, mates, 2 * np.maximum.reduceat(error, starts)):
            settle(probe, columns)
        return Distances(subjects, sequences)

    def _literal(self, probe_rows: Array, column: int, group: int) -> float:
        enrolment = self.enrolment
        members = enrolment.firsts[column] + np.arange(enrolment.sizes[column])
        members = members[enrolment.groups[members] != group]
        if not len(members):
            return np.inf
        rows = self._rows.take(ranges(self._first_rows[members], enrolment.row_counts[members]))
        machine = self._job.machine.alone()
        if not self._nearest:
            rows = rows.means(np.array([len(rows)]), machine)
        blocks = (block for _, block in rows.blocks(machine))
        metric = self._job.settings.metric
        return float(
            np.hstack([literal_distances(probe_rows, b, metric) for b in blocks]).min(1).mean()
        )


def _least(distances: Array, starts: Array) -> Array:
    if len(starts) == distances.shape[1]:
        return distances
    return np.minimum.reduceat(distances, starts, axis=1)


def _averaged(distances: Array, starts: Array, counts: Array) -> Array:
    if len(starts) < len(distances):
        distances = np.array([distances[s : s + c].mean(0) for s, c in zip(starts, counts)])
    return distances.astype(np.float32, copy=False)


def _too_close(distances: Array, mates: Array, error: Array) -> list[tuple[int, Array]]:
    """The subjects whose order rounding could have decided: at the top, and around a mate."""
    best = distances.min(1)
    mate = np.where(mates >= 0, distances[np.arange(len(mates)), mates], best)
    margin = (error + 2e-6 * best).astype(np.float32)
    near_top = count_rows(distances <= (best + margin)[:, None]) > 1
    ahead = count_rows(distances <= (mate + margin)[:, None])
    unsure = np.flatnonzero(
        (near_top | ((ahead > 1) & (ahead <= _RANKS_SETTLED))) & (best < np.inf)
    )
    rows, margin = distances[unsure], margin[unsure, None]
    with np.errstate(invalid="ignore"):
        close = [np.abs(rows - centre[unsure, None]) <= margin for centre in (best, mate)]
    doubtful = np.any([c & (count_rows(c) > 1)[:, None] for c in close], axis=0)
    return [(unsure[i], np.flatnonzero(doubtful[i])) for i in np.flatnonzero(doubtful.any(1))]


def count_rows(mask: Array) -> Array:
    """The true entries of each row; several times as fast as summing booleans."""
    return np.asarray(np.bitwise_count(np.packbits(mask, axis=1)).sum(1, dtype=np.int32))
