"""Matching a fold's probes against its galleries, block by block."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaitcli.compute.machine import Machine, Memory
from gaitcli.compute.rows import Subset
from gaitcli.core.arrays import Array, slices
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import plural
from gaitcli.evaluation import trials as trial
from gaitcli.evaluation.folds import Fold, Plan
from gaitcli.evaluation.leaks import Unscored
from gaitcli.evaluation.trials import TRIAL
from gaitcli.evaluation.verification import MOST_EXACT_SCORES, tally
from gaitcli.methods.base import Method
from gaitcli.methods.gallery import Enrolment, Matcher, MatchJob, Probes, least
from gaitcli.methods.metrics import metric_named

_DOUBLE_UP_TO = 2e9  # Multiplications.


@dataclass(frozen=True)
class MatchOptions:
    """How to match, and what to keep of the distances beyond ranks."""

    classifier: str
    metric: str
    probe_sets: dict[str, Array] = field(default_factory=dict)  # Masks, for verification.
    exact_scores: bool = True
    all_scores: bool = False
    top: int = 0
    ranks_sequences: bool = False  # Whether a rank counts gallery sequences, and not subjects.
    # False where holding a walk out is what makes the gallery: a lone walk then has no mate.
    marks_excluded: bool = False


class Scored(NamedTuple):
    """What one block of probes gives against one gallery."""

    trials: Array
    impostors: dict[str, tuple[Array, Array | None]]
    best: list[tuple[Array, Array]]  # For each trial, its nearest subjects and their distances.
    scores: Array | None  # Every impostor distance; infinite at the mate.


def match(
    features: Subset,
    catalog: Catalog,
    fold: Fold,
    barred: dict[int, Array],
    method: Method,
    options: MatchOptions,
    machine: Machine,
) -> Iterator[Scored]:
    """`barred[place]` gives each of the fold's probes 0, or the reason not to score it there."""
    usable = catalog.row_counts[fold.probes] > 0
    reasons = {}
    for place, gallery in fold.galleries.items():
        reason = np.where(usable, barred.get(place, 0), Unscored.NO_TEMPLATE)
        out = (reason != 0) | (len(gallery) == 0)
        if out.any():
            lost = trial.unscored(fold.probes[out], place, fold.repeat, fold.gallery_set)
            lost["rank"] = reason[out]
            yield Scored(lost, {}, [], None)
        if not out.all():
            reasons[place] = out
    if not reasons:
        return

    rows = features.at(catalog.rows_of(fold.probes[usable]))
    gallery_rows = [int(catalog.row_counts[fold.galleries[place]].sum()) for place in reasons]
    double = options.top > 0 or len(rows) * sum(gallery_rows) * rows.width <= _DOUBLE_UP_TO
    double |= options.ranks_sequences  # Close calls are settled between subjects only.
    by_sequence = options.ranks_sequences or bool(options.probe_sets)

    def match_together(group: dict[int, Array]) -> Iterator[list[Scored]]:
        budget = machine.memory.gallery / len(group)
        job = MatchJob(
            options.classifier, metric_named(options.metric), machine, budget, double, by_sequence
        )
        matchers = {}
        for place in group:
            enrolment = Enrolment.of(catalog, fold.galleries[place], fold.groups)
            enrolled = features.at(catalog.rows_of(enrolment.sequences))
            matchers[place] = method.gallery(enrolled, enrolment, job)
        held = all(matcher.held for matcher in matchers.values())
        # Each probe gives its distances to one gallery at a time, and a trial for every gallery.
        values = (3 + double) * max(gallery_rows) + len(group) * trial.TRIAL.itemsize // 4
        per_block = rows.rows_per_block(machine, values)
        # A gallery that is read again for every block calls for few, large blocks.
        per_block *= 1 if held else 3
        pieces = _pieces(catalog, fold, usable, group, options.probe_sets, per_block)
        numbers = fold.repeat, fold.gallery_set
        work = partial(_score_block, matchers, numbers, replace(options, probe_sets={}))
        if not held:
            return (work(rows.take(span).load(machine), extra) for span, extra in pieces)
        portable = all(matcher.portable for matcher in matchers.values())
        return rows.map(work, machine, pieces, local=not portable)

    # Galleries that fit in memory together share one pass over the probes.
    largest = (12 if double else 4) * max(gallery_rows) * rows.width
    at_once = max(1, int(machine.memory.gallery / (2 * largest)))
    for span in slices(len(reasons), at_once):
        for scored in match_together(dict(list(reasons.items())[span])):
            yield from scored


_Extra = tuple[Probes, dict[int, Array], dict[str, Array]]


def _pieces(
    catalog: Catalog,
    fold: Fold,
    usable: Array,
    left_out: dict[int, Array],
    probe_sets: dict[str, Array],
    per_block: int,
) -> Iterator[tuple[slice, _Extra]]:
    """Blocks of whole sequences, of about equal size so that the cores finish together."""
    places = np.flatnonzero(usable)
    ends = np.cumsum(catalog.row_counts[fold.probes[places]])
    count = -(-int(ends[-1]) // per_block)
    count += count > 1 and count % 2
    cuts = np.unique(np.searchsorted(ends, np.linspace(0, ends[-1], count + 1), "right"))
    for first, last in pairwise(cuts.tolist()):
        own = places[first:last]
        sequences = fold.probes[own]
        facts = (catalog.row_counts, fold.groups, catalog.subjects[1])
        probes = Probes(sequences, *(fact[sequences] for fact in facts))
        sets = {name: mask[sequences] for name, mask in probe_sets.items()}
        span = slice(int(ends[first - 1]) if first else 0, int(ends[last - 1]))
        yield span, (probes, {place: out[own] for place, out in left_out.items()}, sets)


def _score_block(
    matchers: dict[int, Matcher],
    numbers: tuple[int, int],
    options: MatchOptions,
    block: Array,
    extra: _Extra,
) -> list[Scored]:
    """`numbers` are the fold's repeat and gallery set."""
    all_probes, left_out, all_sets = extra
    results = []
    for place, matcher in matchers.items():
        kept = ~left_out[place]
        if not kept.any():
            continue
        probes = Probes(*(column[kept] for column in all_probes))
        rows = block if kept.all() else block[np.repeat(kept, all_probes.row_counts)]
        distances, enrolment = matcher.distances(rows, probes), matcher.enrolment
        table, mates = distances.subjects, enrolment.columns_of(probes.subjects)
        trials = trial.unscored(probes.sequences, place, *numbers)
        if options.ranks_sequences:
            assert distances.sequences is not None
            # A subject is as near as its nearest sequence, so that all figures agree on the best.
            table = least(distances.sequences, enrolment.firsts)
        nearest = trial.score(trials, table, mates, enrolment)
        if distances.sequences is not None and options.ranks_sequences:
            trial.rank_sequences(trials, distances.sequences, mates, enrolment)
        if options.marks_excluded:
            trial.mark_excluded(trials, mates)
        if distances.sequences is not None and all_sets:
            trial.score_retrieval(trials, distances.sequences, mates, nearest, enrolment)
        best = []
        for line, mate in zip(table, mates) if options.top else ():
            columns = trial.ranking(line, mate, options.top)
            best.append((enrolment.subjects[columns], line[columns]))
        table[mates >= 0, mates[mates >= 0]] = np.inf
        impostors = {
            name: tally(table if own.all() else table[own], options.exact_scores)
            for name, mask in all_sets.items()
            if (own := mask[kept]).any()
        }
        results.append(Scored(trials, impostors, best, table if options.all_scores else None))
    return results


# The memory that runs take. Their trials and tables are held whole, and not in blocks.

# These sizes in bytes are measured, and rounded up.
_PER_SEQUENCE = 400  # Its path, labels and fingerprint.
_PER_CELL = 600  # A cell of a view table, as numbers and as printed text.
_PER_SUMMED_TRIAL = 100  # Working copies, for the one probe set that is being summed up...
_PER_PAIRED_TRIAL = 150  # ...or compared between two runs.


def _trial_counts(plan: Plan) -> tuple[int, list[int]]:
    """The trials of one run, and those of each probe set."""
    sets, total = plan.probe_sets(), 0
    by_set = dict.fromkeys(sets, 0)
    for fold in plan.folds(learns=False):
        for part in plan.by_gallery_set(fold):
            total += len(part.probes) * len(part.galleries)
            for name, members in sets.items():
                if plan.gallery_set(name) == part.gallery_set:
                    by_set[name] += int(members[part.probes].sum()) * len(part.galleries)
    return total, list(by_set.values())


def keeps_exact_scores(plan: Plan) -> bool:
    """Whether the impostor distances are few enough to keep, rather than count in bins."""
    trials = sum(len(fold.probes) * len(fold.galleries) for fold in plan.folds(learns=False))
    return trials * len(plan.catalog.subjects[0]) <= MOST_EXACT_SCORES


def require_room(plan: Plan, runs: int, ranks_only: bool, memory: Memory) -> None:
    """Refuses `runs` runs of the plan if their trials cannot fit, before any is made."""
    trials, by_set = _trial_counts(plan)
    per_run = trials * TRIAL.itemsize + len(by_set) * len(plan.axis_values) ** 2 * _PER_CELL
    if not ranks_only and keeps_exact_scores(plan):
        per_run += 4 * sum(by_set) * len(plan.catalog.subjects[0])
    working = max(by_set) * (_PER_PAIRED_TRIAL if runs > 1 else _PER_SUMMED_TRIAL)
    size = runs * per_run + working + len(plan.catalog) * _PER_SEQUENCE
    if size > memory.small:
        what = f"keeping {plural(trials, 'trial')}" + f" for each of {runs:,} runs" * (runs > 1)
        memory.require(size, what, "fewer probes" + " or runs" * (runs > 1))
