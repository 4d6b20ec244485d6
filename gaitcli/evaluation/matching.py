"""Matching a fold's probes against its galleries, and turning the distances into trials.

`match` cuts the probes into blocks. For each block, `_score_block` asks the method's gallery for
the distances and keeps only what the trials need, so that the whole table is never held.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaitcli.compute.machine import Machine, Memory
from gaitcli.compute.rows import Subset
from gaitcli.core.arrays import Array, slices
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import plural
from gaitcli.evaluation.folds import Fold, Plan
from gaitcli.evaluation.leaks import Unscored
from gaitcli.evaluation.trials import TRIAL, blank_trials
from gaitcli.evaluation.verification import MOST_EXACT_SCORES, tally
from gaitcli.methods.base import Method
from gaitcli.methods.gallery import (
    Distances,
    Enrolment,
    Matcher,
    MatchJob,
    Probes,
    count_rows,
    least,
)
from gaitcli.methods.given import Given, GivenGallery
from gaitcli.methods.metrics import metric_named

_TIE = np.float32(1 + 1e-6)  # Distances within this ratio are equal: features are float32.
_DOUBLE_UP_TO = 2e9  # Multiplications. So few cost next to nothing in float64.

# The bytes that a run holds, measured and rounded up.
_PER_SEQUENCE = 400  # Its path, labels and fingerprint.
_PER_CELL = 600  # A cell of a view table, as numbers and as printed text.
_PER_SUMMED_TRIAL = 100  # Working copies, for the one probe set that is being summed up...
_PER_PAIRED_TRIAL = 150  # ...or compared between two runs.


class Scored(NamedTuple):
    """What one block of probes gives against one gallery."""

    trials: Array  # (probes,)
    impostors: dict[str, tuple[Array, Array | None]]  # For each probe set, as `tally` gives them.
    best: list[tuple[Array, Array]]  # For each trial, its `top` subjects and their distances.
    scores: Array | None  # (probes, subjects), with `Keep.scores`. Infinite at the mate.
    kept: tuple[Distances, Enrolment] | None = None  # With `Keep.distances`.


class Keep(NamedTuple):
    """What to keep of a block's distances beyond its trials."""

    top: int = 0  # How many nearest subjects for each trial.
    scores: bool = False  # The distances to the impostors.
    distances: bool = False  # All of them, for a fusion.


@dataclass(frozen=True)
class MatchOptions:
    """How the user wants probes matched, and what to keep of the distances."""

    classifier: str | None = None  # None: the method's default.
    metric: str | None = None
    ranks_only: bool = False  # Leaves out verification and mAP.
    keep: Keep = Keep()
    # `evaluate` calls each of these with every block, to write distances to files.
    listeners: list[Callable[[Scored], None]] = field(default_factory=list)


class TrialRules(NamedTuple):
    """What a protocol asks of each trial."""

    ranks_sequences: bool = False  # Whether a rank counts gallery sequences, and not subjects.
    # Whether a probe whose mates are all out of reach differs from a probe without a mate.
    marks_excluded: bool = False
    exact_scores: bool = True  # Whether impostor distances are kept, or counted in bins.


_NO_RULES = TrialRules()


class _Block(NamedTuple):
    """What goes with a block of probe rows. Each array has an entry for each probe sequence."""

    probes: Probes
    wanted: dict[int, Array]  # By gallery: a mask of the probes to match against it.
    probe_sets: dict[str, Array]  # Masks.
    repeat: int
    gallery_set: int


def match(
    features: Subset,
    catalog: Catalog,
    fold: Fold,
    barred: dict[int, Array],
    method: Method,
    options: MatchOptions,
    machine: Machine,
    rules: TrialRules = _NO_RULES,
    probe_sets: dict[str, Array] | None = None,
) -> Iterator[Scored]:
    """Yields the fold's trials, block by block.

    `barred[gallery]` (probes,) holds 0, or the `Unscored` reason to skip that probe there.
    Verification and mAP are prepared for the `probe_sets`, which are masks over the catalog.
    """
    has_template = catalog.row_counts[fold.probes] > 0
    wanted = {}
    for gallery, enrolled in fold.galleries.items():
        reasons = np.where(has_template, barred.get(gallery, 0), Unscored.NO_TEMPLATE)
        skipped = (reasons != 0) | (len(enrolled) == 0)
        if skipped.any():
            trials = _new_trials(fold.probes[skipped], gallery, fold.repeat, fold.gallery_set)
            trials["rank"] = reasons[skipped]
            yield Scored(trials, {}, [], None)
        if not skipped.all():
            wanted[gallery] = ~skipped[has_template]
    if not wanted:
        return

    probes = fold.probes[has_template]
    rows = features.at(catalog.rows_of(probes))
    gallery_rows = [int(catalog.row_counts[fold.galleries[gallery]].sum()) for gallery in wanted]
    is_cheap = len(rows) * sum(gallery_rows) * rows.width <= _DOUBLE_UP_TO
    # In float32, only the close calls for the first rank and the mate's rank are computed again.
    double = is_cheap or options.keep.top > 0 or options.keep.distances or rules.ranks_sequences
    classifier = options.classifier or method.classifier
    by_sequence = rules.ranks_sequences or bool(probe_sets)

    def enrol(gallery: int, budget: float) -> Matcher | GivenGallery:
        enrolment = Enrolment.of(catalog, fold.galleries[gallery], fold.groups)
        if isinstance(method, Given):
            return GivenGallery(catalog, enrolment, classifier, by_sequence)
        metric = metric_named(options.metric or method.metric)
        job = MatchJob(classifier, metric, machine, budget, double, by_sequence)
        return method.gallery(features.at(catalog.rows_of(enrolment.sequences)), enrolment, job)

    # Galleries that fit in memory together share one pass over the probes.
    bytes_per_value = 12 if double else 4  # A float64 copy is held beside the float32 values.
    largest = bytes_per_value * max(gallery_rows) * (1 if isinstance(method, Given) else rows.width)
    at_once = max(1, int(machine.memory.gallery / (2 * largest)))
    for span in slices(len(wanted), at_once):
        group = dict(list(wanted.items())[span])
        matchers = {g: enrol(g, machine.memory.gallery / len(group)) for g in group}
        score = partial(_score_block, matchers, options.keep, rules)
        # A probe needs room for its distances to one gallery, and for a trial in every gallery.
        values_per_probe = (3 + double) * max(gallery_rows) + len(group) * TRIAL.itemsize // 4
        block_rows = rows.rows_per_block(machine, values_per_probe)
        if all(matcher.held for matcher in matchers.values()):
            blocks = _blocks(catalog, fold, probes, group, probe_sets or {}, block_rows)
            portable = all(matcher.portable for matcher in matchers.values())
            for scored in rows.map(score, machine, blocks, local=not portable):
                yield from scored
        else:
            # A gallery that is read again for every block calls for few, large blocks.
            blocks = _blocks(catalog, fold, probes, group, probe_sets or {}, 3 * block_rows)
            for row_span, block in blocks:
                yield from score(rows.take(row_span).load(machine), block)
        del matchers, score  # Makes room for the next galleries.


def _blocks(
    catalog: Catalog,
    fold: Fold,
    probes: Array,
    wanted: dict[int, Array],
    probe_sets: dict[str, Array],
    block_rows: int,
) -> Iterator[tuple[slice, _Block]]:
    """The probes' rows in blocks of whole sequences, alike in size so that cores end together."""
    bounds = np.r_[0, np.cumsum(catalog.row_counts[probes])]
    count = math.ceil(bounds[-1] / block_rows)
    if count > 1:
        count += count % 2
    cuts = np.unique(np.searchsorted(bounds[1:], np.linspace(0, bounds[-1], count + 1), "right"))
    for start, stop in pairwise(cuts.tolist()):
        sequences = probes[start:stop]
        columns = catalog.row_counts, fold.groups, catalog.subjects[1]
        block = _Block(
            Probes(sequences, *(column[sequences] for column in columns)),
            {gallery: mask[start:stop] for gallery, mask in wanted.items()},
            {name: mask[sequences] for name, mask in probe_sets.items()},
            fold.repeat,
            fold.gallery_set,
        )
        yield slice(int(bounds[start]), int(bounds[stop])), block


def _score_block(
    matchers: dict[int, Matcher | GivenGallery],
    keep: Keep,
    rules: TrialRules,
    rows: Array,
    block: _Block,
) -> list[Scored]:
    """Matches the probes' features `rows` against each gallery. This may run in a worker."""
    results = []
    for gallery, matcher in matchers.items():
        wanted = block.wanted[gallery]
        if not wanted.any():
            continue
        probes = Probes(*(column[wanted] for column in block.probes))
        probe_rows = rows if wanted.all() else rows[np.repeat(wanted, block.probes.row_counts)]
        distances = matcher.distances(probe_rows, probes)
        trials = _new_trials(probes.sequences, gallery, block.repeat, block.gallery_set)
        probe_sets = {name: mask[wanted] for name, mask in block.probe_sets.items()}
        results.append(
            score_distances(
                distances, matcher.enrolment, trials, probes.subjects, probe_sets, keep, rules
            )
        )
    return results


def score_distances(
    distances: Distances,
    enrolment: Enrolment,
    trials: Array,
    subjects: Array,
    probe_sets: dict[str, Array],
    keep: Keep,
    rules: TrialRules,
) -> Scored:
    """Fills in the blank `trials` (probes,) from the probes' distances, which it overwrites.

    `subjects` (probes,) are the probes' subjects, and `probe_sets` are masks (probes,).
    """
    to_subjects, to_sequences = distances
    mates = enrolment.columns_of(subjects)
    if to_sequences is not None and rules.ranks_sequences:
        # A subject is as near as its nearest sequence, so that all rates agree on the best.
        to_subjects = least(to_sequences, enrolment.firsts)
    kept = None
    if keep.distances:
        kept = Distances.combined(np.copy, Distances(to_subjects, to_sequences)), enrolment

    best = _rank_subjects(trials, to_subjects, mates, enrolment)
    if to_sequences is not None and rules.ranks_sequences:
        _rank_sequences(trials, to_sequences, mates, enrolment)
    if rules.marks_excluded:
        out_of_reach = (trials["rank"] == Unscored.NO_MATE) & (mates >= 0)
        trials["rank"][out_of_reach] = Unscored.MATES_EXCLUDED
    if to_sequences is not None and probe_sets:
        _score_retrieval(trials, to_sequences, mates, best, enrolment)

    nearest = []
    if keep.top:
        for row, mate in zip(to_subjects, mates):
            columns = _nearest_columns(row, mate, keep.top)
            nearest.append((enrolment.subjects[columns], row[columns]))
    to_subjects[mates >= 0, mates[mates >= 0]] = np.inf  # Leaves the impostors.
    impostors = {}
    for name, members in probe_sets.items():
        if members.any():
            to_impostors = to_subjects if members.all() else to_subjects[members]
            impostors[name] = tally(to_impostors, rules.exact_scores)
    return Scored(trials, impostors, nearest, to_subjects if keep.scores else None, kept)


def _tie_limit(distances: Array) -> Array:
    """The greatest distance that ties with each of `distances`, which may be negative."""
    return np.asarray(np.maximum(distances * _TIE, distances / _TIE))


def _new_trials(sequences: Array, gallery: int, repeat: int, gallery_set: int) -> Array:
    trials = blank_trials(len(sequences))
    trials["sequence"], trials["gallery"], trials["repeat"] = sequences, gallery, repeat
    trials["rank"], trials["gallery_set"] = Unscored.NO_MATE, gallery_set
    return trials


def _rank_subjects(trials: Array, distances: Array, mates: Array, enrolment: Enrolment) -> Array:
    """Fills `trials` in from the `distances` (probes, subjects), and returns the best columns.

    `mates` (probes,) is the column of each probe's subject, or -1. A tie counts against the probe.
    """
    rows = np.arange(len(mates))
    to_mate = np.where(mates >= 0, distances[rows, mates], np.inf)
    mated = np.isfinite(to_mate)
    ranks = np.where(mated, count_rows(distances <= _tie_limit(to_mate)[:, None]), Unscored.NO_MATE)
    best = distances.argmin(1)
    for row in np.flatnonzero((ranks > 1) & (best == mates)).tolist():
        best[row] = _nearest_columns(distances[row], mates[row], 1)[0]
    trials["rank"], trials["enrolled"] = ranks, distances.shape[1]
    trials["mate_distance"] = np.where(mated, to_mate, np.nan)
    trials["best_distance"] = distances[rows, best]
    trials["best_subject"] = enrolment.subjects[best]
    return np.asarray(best)


def _rank_sequences(trials: Array, distances: Array, mates: Array, enrolment: Enrolment) -> None:
    """Replaces the ranks among subjects by those among the `distances` (probes, sequences)."""
    to_mates = _to_one_subject(distances, mates, enrolment)
    limit = _tie_limit(to_mates.min(1, keepdims=True))
    others_ahead = count_rows(distances <= limit) - count_rows(to_mates <= limit)
    trials["rank"] = np.where(trials["rank"] > 0, others_ahead + 1, Unscored.NO_MATE)
    trials["enrolled"] = count_rows(distances < np.inf)
    trials["mates"] = count_rows(to_mates < np.inf)


def _score_retrieval(
    trials: Array, distances: Array, mates: Array, best: Array, enrolment: Enrolment
) -> None:
    """Adds the nearest sequences, AP and INP, from the `distances` (probes, sequences)."""
    mated = trials["rank"] > 0
    if len(enrolment.sequences) == len(enrolment.subjects):
        trials["best_sequence"] = enrolment.sequences[best]
        trials["mate_sequence"] = np.where(mated, enrolment.sequences[mates], -1)
        for name in ("average_precision", "inverse_negative_penalty"):
            trials[name][mated] = 1 / trials["rank"][mated]
        return
    nearest = enrolment.firsts[best] + _to_one_subject(distances, best, enrolment).argmin(1)
    trials["best_sequence"] = enrolment.sequences[nearest]
    distances, mates = distances[mated], mates[mated]
    to_mates = _to_one_subject(distances, mates, enrolment)
    nearest_mate = enrolment.firsts[mates] + to_mates.argmin(1)
    trials["mate_sequence"][mated] = enrolment.sequences[nearest_mate]
    to_mates.sort(axis=1)
    distances.sort(axis=1)
    # The share of mates among the sequences that are at least as near as each mate.
    limits = _tie_limit(to_mates)
    precisions = _count_up_to(to_mates, limits) / _count_up_to(distances, limits)
    is_mate = to_mates < np.inf
    counts = is_mate.sum(1)
    trials["average_precision"][mated] = (precisions * is_mate).sum(1) / counts
    trials["inverse_negative_penalty"][mated] = precisions[np.arange(len(counts)), counts - 1]


def _to_one_subject(distances: Array, subjects: Array, enrolment: Enrolment) -> Array:
    """(probes, most sequences): the distances to one subject's sequences, padded with infinity."""
    sizes = np.where(subjects >= 0, enrolment.sizes[subjects], 0)
    steps = np.arange(sizes.max(initial=1))
    columns = (enrolment.firsts[subjects, None] + steps).clip(max=distances.shape[1] - 1)
    return np.where(steps < sizes[:, None], np.take_along_axis(distances, columns, 1), np.inf)


def _count_up_to(ordered: Array, limits: Array) -> Array:
    """A binary search in every row at once: how many entries are at most each of its `limits`."""
    counts, width = np.zeros(limits.shape, np.intp), ordered.shape[1]
    for bit in reversed(range(width.bit_length())):
        more = np.minimum(counts + (1 << bit), width)
        counts = np.where(np.take_along_axis(ordered, more - 1, 1) <= limits, more, counts)
    return counts


def _nearest_columns(distances: Array, mate: int, top: int) -> Array:
    """The `top` nearest of `distances` (subjects,), in order. The mate loses every tie."""
    is_mate = np.arange(len(distances)) == mate
    distances = np.where(is_mate, _tie_limit(distances), distances)
    limit = np.partition(distances, min(top, len(distances)) - 1)[:top].max()
    near = np.flatnonzero(distances <= limit)
    order = near[np.lexsort((is_mate[near], distances[near]))][:top]
    return order[np.isfinite(distances[order])]


def keeps_exact_scores(plan: Plan) -> bool:
    """Whether the impostor distances are few enough to keep, rather than count in bins."""
    trials = sum(len(fold.probes) * len(fold.galleries) for fold in plan.folds(learns=False))
    return trials * len(plan.catalog.subjects[0]) <= MOST_EXACT_SCORES


def require_room(plan: Plan, runs: int, ranks_only: bool, memory: Memory) -> None:
    """Refuses `runs` runs of the plan if their trials, which are held whole, cannot fit."""
    trials, by_set = _trial_counts(plan)
    per_run = trials * TRIAL.itemsize + len(by_set) * len(plan.axis_values) ** 2 * _PER_CELL
    if not ranks_only and keeps_exact_scores(plan):
        per_run += 4 * sum(by_set) * len(plan.catalog.subjects[0])  # A float32 for each subject.
    working = max(by_set) * (_PER_PAIRED_TRIAL if runs > 1 else _PER_SUMMED_TRIAL)
    size = runs * per_run + working + len(plan.catalog) * _PER_SEQUENCE
    if size > memory.small:
        task, remedy = f"keeping {plural(trials, 'trial')}", "fewer probes"
        if runs > 1:
            task, remedy = f"{task} for each of {runs:,} runs", "fewer probes or runs"
        memory.require(size, task, remedy)


def _trial_counts(plan: Plan) -> tuple[int, list[int]]:
    """The number of trials in one run, and in each of its probe sets."""
    probe_sets, total = plan.probe_sets(), 0
    by_set = dict.fromkeys(probe_sets, 0)
    for fold in plan.folds(learns=False):
        for part in plan.by_gallery_set(fold):
            total += len(part.probes) * len(part.galleries)
            for name, members in probe_sets.items():
                if plan.gallery_set(name) == part.gallery_set:
                    by_set[name] += int(members[part.probes].sum()) * len(part.galleries)
    return total, list(by_set.values())
