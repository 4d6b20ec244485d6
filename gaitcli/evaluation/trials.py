"""Reducing a block of distances to one trial a probe: its rank, its best match and so on."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.evaluation.leaks import Unscored
from gaitcli.evaluation.protocol import gallery_set_of
from gaitcli.methods.gallery import Enrolment, count_rows

TIE = np.float32(1 + 1e-6)  # Distances this close are equal: features are float32.

# One probe sequence against one gallery. Sequences and subjects are places in the catalog.
TRIAL = np.dtype(
    [
        ("sequence", np.int32),
        ("gallery", np.int32),
        ("repeat", np.int32),
        ("rank", np.int32),
        ("enrolled", np.int32),
        ("mate_distance", np.float32),
        ("best_distance", np.float32),
        ("best_subject", np.int32),
        ("best_sequence", np.int32),
        ("mate_sequence", np.int32),
        ("average_precision", np.float32),
        ("inverse_negative_penalty", np.float32),
        ("mates", np.int32),  # Among the `enrolled`: 1 where those are subjects.
        ("gallery_set", np.int16),
    ]
)


def blank(count: int) -> Array:
    """Trials (count,) without distances."""
    trials = np.zeros(count, TRIAL)
    for name in ("mate_distance", "best_distance", "average_precision", "inverse_negative_penalty"):
        trials[name] = np.nan
    for name in ("best_subject", "best_sequence", "mate_sequence"):
        trials[name] = -1
    trials["mates"] = 1
    return trials


def unscored(sequences: Array, gallery: int, repeat: int, gallery_set: int) -> Array:
    """Trials (sequences,) that have no mate and no distances yet."""
    trials = blank(len(sequences))
    trials["sequence"], trials["gallery"], trials["repeat"] = sequences, gallery, repeat
    trials["rank"], trials["gallery_set"] = Unscored.NO_MATE, gallery_set
    return trials


def in_probe_set(trials: Array, members: Array, gallery_set: int) -> Array:
    """(trials,): whether each is of a probe in the mask `members`, against that gallery set."""
    return np.asarray(members[trials["sequence"]] & (trials["gallery_set"] == gallery_set))


def score(trials: Array, table: Array, mates: Array, enrolment: Enrolment) -> Array:
    """Fills `trials` in from the distances (probes, subjects), and returns the best columns.

    `mates` is each probe's own column, or -1.
    """
    rows = np.arange(len(mates))
    mate = np.where(mates >= 0, table[rows, mates], np.inf)
    mated = np.isfinite(mate)
    ranks = np.where(mated, count_rows(table <= (mate * TIE)[:, None]), Unscored.NO_MATE)
    best = table.argmin(1)
    for row in np.flatnonzero((ranks > 1) & (best == mates)).tolist():
        best[row] = ranking(table[row], mates[row], 1)[0]
    trials["rank"], trials["enrolled"] = ranks, table.shape[1]
    trials["mate_distance"] = np.where(mated, mate, np.nan)
    trials["best_distance"], trials["best_subject"] = table[rows, best], enrolment.subjects[best]
    return np.asarray(best)


def mark_excluded(trials: Array, mates: Array) -> None:
    """Tells the trials whose subject is enrolled, but out of reach, from those without a mate."""
    trials["rank"][(trials["rank"] == Unscored.NO_MATE) & (mates >= 0)] = Unscored.MATES_EXCLUDED


def rank_sequences(trials: Array, table: Array, mates: Array, enrolment: Enrolment) -> None:
    """Replaces the ranks among subjects by those in the distances `table` (probes, sequences)."""
    own = _of_subjects(table, mates, enrolment)
    limit = own.min(1, keepdims=True) * TIE
    others_ahead = count_rows(table <= limit) - count_rows(own <= limit)
    trials["rank"] = np.where(trials["rank"] > 0, others_ahead + 1, Unscored.NO_MATE)
    trials["enrolled"] = count_rows(table < np.inf)
    trials["mates"] = count_rows(own < np.inf)


def score_retrieval(
    trials: Array, table: Array, mates: Array, best: Array, enrolment: Enrolment
) -> None:
    """Adds what follows from the distances (probes, sequences) to trials that have their ranks."""
    mated = trials["rank"] > 0
    if len(enrolment.sequences) == len(enrolment.subjects):
        trials["best_sequence"] = enrolment.sequences[best]
        trials["mate_sequence"] = np.where(mated, enrolment.sequences[mates], -1)
        for name in ("average_precision", "inverse_negative_penalty"):
            trials[name][mated] = 1 / trials["rank"][mated]
        return
    nearest = enrolment.firsts[best] + _of_subjects(table, best, enrolment).argmin(1)
    trials["best_sequence"] = enrolment.sequences[nearest]
    table, mates = table[mated], mates[mated]
    own = _of_subjects(table, mates, enrolment)
    trials["mate_sequence"][mated] = enrolment.sequences[enrolment.firsts[mates] + own.argmin(1)]
    own.sort(axis=1)
    table.sort(axis=1)
    # The share of mates among the sequences that are at least as near as each mate.
    precisions = _count_up_to(own, own * TIE) / _count_up_to(table, own * TIE)
    is_mate = own < np.inf
    counts = is_mate.sum(1)
    trials["average_precision"][mated] = (precisions * is_mate).sum(1) / counts
    trials["inverse_negative_penalty"][mated] = precisions[np.arange(len(own)), counts - 1]


def _of_subjects(table: Array, columns: Array, enrolment: Enrolment) -> Array:
    """(probes, most sequences): the distances to one subject each, padded with infinity."""
    sizes = np.where(columns >= 0, enrolment.sizes[columns], 0)
    steps = np.arange(sizes.max(initial=1))
    places = (enrolment.firsts[columns, None] + steps).clip(max=table.shape[1] - 1)
    return np.where(steps < sizes[:, None], np.take_along_axis(table, places, 1), np.inf)


def _count_up_to(ordered: Array, limits: Array) -> Array:
    """A binary search in every row at once: the entries that are at most each of its `limits`."""
    counts, width = np.zeros(limits.shape, np.intp), ordered.shape[1]
    for bit in reversed(range(width.bit_length())):
        more = np.minimum(counts + (1 << bit), width)
        counts = np.where(np.take_along_axis(ordered, more - 1, 1) <= limits, more, counts)
    return counts


def ranking(line: Array, mate: int, top: int) -> Array:
    """The nearest columns in order. The mate comes after any that tie with it."""
    is_mate = np.arange(len(line)) == mate
    line = np.where(is_mate, line * TIE, line)
    near = np.flatnonzero(line <= np.partition(line, min(top, len(line)) - 1)[:top].max())
    order = near[np.lexsort((is_mate[near], line[near]))][:top]
    return order[np.isfinite(line[order])]


# The outcome of one method under one protocol.


@dataclass(frozen=True)
class Run:
    """Every trial of one method under one protocol, from which all its figures follow."""

    about: dict[str, Any]  # Its settings and counts, as they appear in JSON.
    catalog: Catalog
    probe_sets: dict[str, Array]  # Masks over the catalog.
    trials: Array  # Empty in a sweep's cell beyond the method's rank.
    verification: dict[str, Any]  # By probe set.

    def noting(self, **facts: Any) -> "Run":
        """The same run, with `facts` added to `about`."""
        if "trained_on" in facts and not self.about["training"]:
            facts["trained_on"] = []
        # Through JSON, so that a run is the same whether it is new or read from a file.
        return replace(self, about=json.loads(json.dumps(self.about | facts, default=repr)))

    @property
    def ranks(self) -> list[int]:
        """The ranks to report, unless others are asked for."""
        return list(self.about.get("ranks", [1, 5]))

    def in_set(self, probe_set: str) -> Array:
        """(trials,): a mask of the trials of that probe set."""
        gallery_set = gallery_set_of(probe_set, self.about["protocol"].get("galleries", ()))
        return in_probe_set(self.trials, self.probe_sets[probe_set], gallery_set)
