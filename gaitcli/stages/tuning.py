"""Tuning: choosing among a method's settings by cross-validation inside the training set.

A candidate is one combination of the listed settings. Every model that the protocol fits gets its
own choice, from its own training set alone. Then the probes are scored once, with that choice.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError
from gaitcli.evaluation.folds import Fold, Plan, held_out
from gaitcli.evaluation.matching import MatchOptions
from gaitcli.evaluation.protocol import Protocol
from gaitcli.evaluation.trials import Run
from gaitcli.methods.base import BeyondRankError, Components, Method, Training
from gaitcli.stages.scoring import (
    Experiment,
    Grid,
    RunBuilder,
    grid_of,
    probes_by_walk,
    score_fold,
    score_folds,
    split_by_refit,
    with_pools,
)

# More folds would leave few subjects in each, and then every candidate names them all.
INNER_FOLDS = 3


class _Candidate(NamedTuple):
    method: Method  # With its components.
    scoring: MatchOptions


def evaluate_tuned(
    experiment: Experiment,
    methods: list[Method],
    choices: Sequence[Components],
    scorings: Sequence[MatchOptions],
    machine: Machine,
) -> Run:
    """One run of a method, whose variants `methods`, `choices` and `scorings` are candidates."""
    plan, card = experiment.plan, experiment.data.card
    folds = list(plan.branched(plan.folds(learns=True), card.axis if card else ""))
    validation = _CrossValidation(experiment, folds)

    candidates, columns = [], []
    for method in machine.console.progress(methods, len(methods), "settings"):
        grid = grid_of(
            method, choices, [MatchOptions(s.classifier, s.metric, True) for s in scorings]
        )
        candidates += [_Candidate(row[0].method, scoring) for row in grid for scoring in scorings]
        columns.append(validation.rates(method, grid, machine))
    rates = np.hstack(columns)  # (fits, candidates)
    if np.isnan(rates).all(axis=1).any():
        raise GaitError(
            f"`tune` fits to {INNER_FOLDS - 1}/{INNER_FOLDS} of the training set, in which "
            f"{methods[0].name} finds fewer components than any listed; list smaller `components`"
        )
    winners = np.nanargmax(rates, axis=1)  # Of equal candidates, this takes the first.

    # The probes of each fold, by the candidate that scores them.
    probes: dict[int, dict[int, list[Array]]] = defaultdict(lambda: defaultdict(list))
    fits = ((index, fit) for index, fold in enumerate(folds) for fit in _single_fits(fold, plan))
    for (index, fit), winner in zip(fits, winners.tolist()):
        probes[winner][index].append(fit.probes)

    builder = RunBuilder(*candidates[0])
    for winner, by_fold in probes.items():
        builder.use(*candidates[winner])
        won = [replace(folds[i], probes=np.sort(np.concatenate(p))) for i, p in by_fold.items()]
        score_folds(candidates[winner].method, won, experiment, [[builder]], machine)
    if builder.beyond_rank:
        raise builder.beyond_rank
    builder.use(*candidates[np.bincount(winners).argmax()])
    record = {"over": "subjects" if validation.over_subjects else "walks", "folds": INNER_FOLDS}
    run = builder.finish_fitted(experiment, folds)
    run = run.noting(tuned=record | tuning_record(candidates, rates, winners))
    return run if run.info.has_one_scale else replace(run, verification={})


def _single_fits(fold: Fold, plan: Plan) -> Iterator[Fold]:
    """The fold cut into one for each model that is fitted: under leave-one-out, for each walk."""
    refitted, others = split_by_refit(fold, plan)
    for walk in probes_by_walk(refitted):
        yield held_out(refitted, walk)
    if len(others.probes):
        yield others


class _CrossValidation:
    """Scores candidates inside the training sets of `folds`, and never on their probes."""

    def __init__(self, experiment: Experiment, folds: list[Fold]) -> None:
        self._plan, self._folds = experiment.plan, folds
        protocol, catalog = self._plan.protocol, self._plan.catalog
        inner_protocol = Protocol("tuning", axis=protocol.axis, rank_by=protocol.rank_by)
        self._experiment = Experiment(experiment.data, Plan(inner_protocol, catalog), None)
        # A model that will meet strangers must be judged on strangers.
        subjects = catalog.subjects[1]
        self.over_subjects = not any(
            np.isin(subjects[fold.train], subjects[self._experiment.matched(fold)]).any()
            for fold in folds
        )

    def rates(self, method: Method, grid: Grid, machine: Machine) -> Array:
        """(fits, runs of the grid): rank 1 in the cross-validation, or NaN beyond the rank."""
        rates = []
        for fold, pool in with_pools(self._folds, method, self._experiment, machine, True):
            fits = _single_fits(fold, self._plan)
            count = len(probes_by_walk(split_by_refit(fold, self._plan)[0])) or 1
            for fit in machine.console.progress(fits, count, "folds"):
                rates.append(self._rates_within(fit, method, pool, grid))
        return np.array(rates)

    def _rates_within(self, fit: Fold, method: Method, pool: Training, grid: Grid) -> Array:
        """(runs of the grid,): the share of hits, pooled over the inner folds of `fit.train`."""
        columns = {builder: index for index, builder in enumerate(b for row in grid for b in row)}
        # The first row counts trials within a value of the axis, and the second those across.
        hits, counts = np.zeros((2, 2, len(columns)))
        is_beyond_rank = np.zeros(len(columns), bool)
        for inner in self._inner_folds(fit):
            for builder, scored in score_fold(method, pool, inner, self._experiment, grid):
                column = columns[builder]
                if isinstance(scored, BeyondRankError):
                    is_beyond_rank[column] = True
                    continue
                trials = scored.trials[scored.trials["rank"] > 0]
                crosses = self._plan.axis[trials["sequence"]] != trials["gallery"]
                counts[:, column] += np.bincount(crosses, minlength=2)
                hits[:, column] += np.bincount(crosses[trials["rank"] == 1], minlength=2)

        # Leave-one-out matches within a view. Any other view table is judged across the views.
        row = int(self._plan.protocol.split != "leave-one-out" and counts[1].any())
        if not counts[row].any() and not is_beyond_rank.all():
            raise GaitError(
                "`tune` needs training subjects with two walks, one to enrol and one to "
                "recognise; `train` on more walks, or on other people"
            )
        return np.where(is_beyond_rank, np.nan, hits[row] / np.maximum(counts[row], 1))

    def _inner_folds(self, fit: Fold) -> Iterator[Fold]:
        """Folds made of the sequences `fit.train`."""
        train, axis = fit.train, self._plan.axis
        random = np.random.default_rng(self._plan.seed)
        if self.over_subjects:
            numbers = self._deal_subjects(train, random)
            can_enrol, can_probe = self._roles(train)
        else:
            numbers = self._deal_walks(train, random)
        for number in range(INNER_FOLDS):
            is_held_out = numbers == number
            enrolled, probes = train[~is_held_out], train[is_held_out]
            if self.over_subjects:
                enrolled, probes = train[is_held_out & can_enrol], train[is_held_out & can_probe]
            galleries = {int(i): enrolled[axis[enrolled] == i] for i in np.unique(axis[enrolled])}
            if galleries and len(probes):
                yield Fold(train[~is_held_out], galleries, probes, fit.groups, branch=fit.branch)

    def _deal_subjects(self, train: Array, random: np.random.Generator) -> Array:
        """(train,): the inner fold that holds each sequence's subject out."""
        distinct, subjects = np.unique(self._plan.catalog.subjects[1][train], return_inverse=True)
        if len(distinct) < 2 * INNER_FOLDS:
            raise GaitError(
                f"`tune` needs at least {2 * INNER_FOLDS} training subjects where the test "
                f"subjects are other people, but there are {len(distinct)}"
            )
        return np.asarray(random.permutation(len(distinct))[subjects] % INNER_FOLDS)

    def _deal_walks(self, train: Array, random: np.random.Generator) -> Array:
        """(train,): the inner fold that holds each sequence's walk out, or -1 for a lone walk."""
        catalog = self._plan.catalog
        _, firsts, walks = np.unique(catalog.walks[train], return_index=True, return_inverse=True)
        subjects = catalog.subjects[1][train[firsts]]
        # Dealt subject after subject, each one's walks spread evenly over the folds.
        order = np.lexsort((random.random(len(train))[firsts], subjects))
        numbers = np.argsort(order) % INNER_FOLDS
        numbers[np.bincount(subjects)[subjects] == 1] = -1
        return np.asarray(numbers[walks])

    def _roles(self, train: Array) -> tuple[Array, Array]:
        """Two masks (train,): which sequences of held-out subjects are enrolled, and which probe.

        They are split as the test subjects are. If the protocol's selectors find no such split
        here, every sequence is matched with all others.
        """
        protocol, catalog = self._plan.protocol, self._plan.catalog
        is_enrolled = protocol.gallery.select(catalog.selectable, strict=False)[train]
        masks = [each.select(catalog.selectable, strict=False) for each in protocol.probes.values()]
        is_probe = np.any(masks, axis=0)[train] if masks else ~is_enrolled
        if is_enrolled.any() and is_probe.any() and not protocol.galleries:
            return is_enrolled, is_probe
        return np.ones(len(train), bool), np.ones(len(train), bool)


def tuning_record(candidates: list[_Candidate], rates: Array, winners: Array) -> dict[str, Any]:
    """What JSON holds of the choices, from the `rates` (fits, candidates) and `winners` (fits,)."""
    settings = [_settings_of(candidate) for candidate in candidates]
    # Compared as text, since 1 component is not the share 1.0 of them.
    varied = [name for name in settings[0] if len({repr(each[name]) for each in settings}) > 1]
    settings = [{name: each[name] for name in varied} for each in settings]
    wins = np.bincount(winners, minlength=len(candidates))
    is_best = rates == np.nanmax(rates, axis=1, keepdims=True)
    return {
        "chosen": settings[wins.argmax()],
        "fits": len(winners),
        "ties": int((is_best.sum(axis=1) > 1).sum()),
        "candidates": [
            {"settings": each, "rank1": _mean_rate(column), "chosen_in": int(count)}
            for each, column, count in zip(settings, rates.T, wins)
        ],
    }


def _settings_of(candidate: _Candidate) -> dict[str, Any]:
    settings = candidate.method.record()
    settings |= settings.pop("param", {})
    return settings | {
        "classifier": candidate.scoring.classifier,
        "metric": candidate.scoring.metric,
    }


def _mean_rate(rates: Array) -> float | None:
    return None if np.isnan(rates).all() else float(np.nanmean(rates))
