"""Matching a fold's probes against its galleries, block by block."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaitcli.arrays import Array, slices
from gaitcli.catalog import Catalog
from gaitcli.errors import UsageError
from gaitcli.evaluation import trials as trial
from gaitcli.evaluation.ensembles import RULES, Matcher
from gaitcli.evaluation.folds import Fold
from gaitcli.evaluation.gallery import Enrolment, MatchJob, Probes
from gaitcli.evaluation.verification import tally
from gaitcli.rows import Subset
from gaitcli.runtime.machine import Machine
from gaitcli.settings import MatchSettings
from gaitcli.subspaces import method_named

_GALLERY_SHARE = 0.5  # Of the memory.
_DOUBLE_UP_TO = 2e9  # Multiplications.


@dataclass(frozen=True)
class Wanted:
    """What to keep of the distances, beyond ranks."""

    probe_sets: dict[str, Array] = field(default_factory=dict)  # Masks, for verification.
    exact_scores: bool = True
    all_scores: bool = False
    top: int = 0


class Scored(NamedTuple):
    trials: Array
    impostors: dict[str, tuple[Array, Array | None]]
    best: list[tuple[Array, Array]]  # For each trial, its nearest subjects and their distances.
    scores: Array | None  # Every impostor distance; infinite at the mate.


def match(
    features: Subset,
    catalog: Catalog,
    fold: Fold,
    barred: dict[int, Array],
    method: str,
    settings: MatchSettings,
    wanted: Wanted,
    machine: Machine,
) -> Iterator[Scored]:
    """`barred[place]` gives each of the fold's probes 0, or the reason not to score it there."""
    rule = method_named(method).rule
    if settings.metric == "columns" and (rule != "whole" or len(features.rows.shape) != 2):
        raise UsageError(f"--metric columns needs features that are matrices, unlike {method}'s")
    usable = catalog.row_counts[fold.probes] > 0
    reasons = {}
    for place, gallery in fold.galleries.items():
        reason = np.where(usable, barred.get(place, 0), trial.NO_TEMPLATE)
        out = (reason != 0) | (len(gallery) == 0)
        if out.any():
            lost = trial.unscored(fold.probes[out], place, fold.repeat, trial.NO_MATE)
            lost["rank"] = reason[out]
            yield Scored(lost, {}, [], None)
        if not out.all():
            reasons[place] = out
    if not reasons:
        return

    rows = features.at(catalog.rows_of(fold.probes[usable]))
    gallery_rows = [int(catalog.row_counts[fold.galleries[place]].sum()) for place in reasons]
    double = wanted.top > 0 or len(rows) * sum(gallery_rows) * rows.width <= _DOUBLE_UP_TO

    def match_together(group: dict[int, Array]) -> Iterator[list[Scored]]:
        share = _GALLERY_SHARE / len(group)
        job = MatchJob(settings, machine, share, double, bool(wanted.probe_sets))
        matchers = {}
        for place in group:
            enrolment = Enrolment.of(catalog, fold.galleries[place], fold.groups)
            enrolled = features.at(catalog.rows_of(enrolment.sequences))
            matchers[place] = RULES[rule](enrolled, enrolment, job)
        held = all(matcher.held for matcher in matchers.values())
        per_block = rows.rows_per_block(machine, (3 + double) * max(gallery_rows))
        # A gallery that is read again for every block calls for few, large blocks.
        per_block *= 1 if held else 3
        pieces = _pieces(catalog, fold, usable, group, wanted.probe_sets, per_block)
        work = partial(_score_block, matchers, fold.repeat, replace(wanted, probe_sets={}))
        if not held:
            return (work(rows.take(span).load(machine), extra) for span, extra in pieces)
        portable = all(matcher.portable for matcher in matchers.values())
        return rows.map(work, machine, pieces, local=not portable)

    # Galleries that fit in memory together share one pass over the probes.
    largest = (12 if double else 4) * max(gallery_rows) * rows.width
    at_once = max(1, int(_GALLERY_SHARE * machine.room / (2 * largest)))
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
    matchers: dict[int, Matcher], repeat: int, wanted: Wanted, block: Array, extra: _Extra
) -> list[Scored]:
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
        trials = trial.unscored(probes.sequences, place, repeat, trial.NO_MATE)
        trial.score(trials, distances, mates, enrolment)
        best = []
        for line, mate in zip(table, mates) if wanted.top else ():
            columns = trial.ranking(line, mate, wanted.top)
            best.append((enrolment.subjects[columns], line[columns]))
        table[mates >= 0, mates[mates >= 0]] = np.inf
        impostors = {
            name: tally(table if own.all() else table[own], wanted.exact_scores)
            for name, mask in all_sets.items()
            if (own := mask[kept]).any()
        }
        results.append(Scored(trials, impostors, best, table if wanted.all_scores else None))
    return results
