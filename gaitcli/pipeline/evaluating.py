"""The evaluate stage: features for every fold, matched and gathered into runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gaitcli.core.arrays import Array, run_starts
from gaitcli.evaluation.run import Run
from gaitcli.pipeline.fitting import training_set
from gaitcli.pipeline.projecting import features_of
from gaitcli.pipeline.scoring import Outcome, RunRecorder, Scorer, Scoring
from gaitcli.protocols.folds import Fold, Plan, held_out
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.rows import Rows
from gaitcli.store.data import Data, Model, ModelCard, card_of
from gaitcli.store.spool import reusable
from gaitcli.subspaces.method import BeyondRankError, Components, Method
from gaitcli.subspaces.training import Training

Outcomes = Iterator[Outcome | BeyondRankError]  # For each choice of components, each scorer's.


def evaluate_model(
    data: Data, model: Model | None, plan: Plan, scoring: Scoring, machine: Machine
) -> Run:
    """Scores `model`, or else the model that made the features in `data`."""
    card = card_of(data, model)
    assert card
    scorer = Scorer(plan, replace(scoring, default_metric=card.metric), _of_this_data(card, data))
    recorder = RunRecorder(data, scorer, card.method, card.earlier)
    for fold in plan.branched(plan.folds(learns=False), card.axis):
        rows = features_of(data, model, fold.branch, machine)
        matched = rows.take(data.catalog.rows_of(plan.matched(fold)))
        recorder.add(scorer.score(card.method, matched, fold, machine))
    how = f"one part for each gallery {card.axis}" if card.axis else ""
    return recorder.run(np.zeros(0, int), card.trained, card.train, how)


def evaluate_methods(
    data: Data,
    methods: list[Method],
    choices: Sequence[Components],
    plan: Plan,
    scorings: Sequence[Scoring],
    machine: Machine,
    is_sweep: bool = False,
) -> list[Run]:
    """Fits in every fold, and gives a run for each method, choice of components and scoring.

    The `scorings` share their fits, and a method without components passes over the `choices`.
    Asking for more components than a method finds is an error, but in a sweep only an empty run.
    """
    earlier = _of_this_data(data.card, data)
    scorers, runs = [Scorer(plan, scoring, earlier) for scoring in scorings], []
    if len(methods) > 1:
        data = replace(data, rows=data.rows.cached(machine, machine.memory.inputs))
    for method in machine.console.progress(methods, len(methods), "methods"):
        variants = [method]
        if choices and "components" in method.get_params():
            variants = [method.unfitted(components=choice) for choice in choices]
        own = [getattr(variant, "components", None) for variant in variants]
        recorders = [
            RunRecorder(data, scorer, variant, data.card)
            for variant in variants
            for scorer in scorers
        ]
        folds = list(plan.folds(method.learns))
        for outcomes in _all_folds(data, method, own, folds, scorers, machine):
            for recorder, outcome in zip(recorders, outcomes):
                recorder.add(outcome)
        if not is_sweep and recorders[0].beyond_rank:
            raise recorders[0].beyond_rank
        train, how = _training_of(plan, folds)
        words = plan.protocol.training_in_words()
        runs += [own.run(train, data.catalog.take(train), words, how) for own in recorders]
    return runs


def _of_this_data(card: ModelCard | None, data: Data) -> ModelCard | None:
    """The leak guard compares subjects' names, which mean nothing between two data sets."""
    return card if card and card.knows(data) else None


def _all_folds(
    data: Data,
    method: Method,
    choices: Sequence[Components],
    folds: list[Fold],
    scorers: list[Scorer],
    machine: Machine,
) -> Iterator[Outcomes]:
    """The folds that read the same rows share their preparation."""
    plan, by_branch = scorers[0].plan, defaultdict(list)
    for fold in plan.branched(folds, data.card.axis if data.card else ""):
        by_branch[fold.branch].append(fold)
    for branch, own in machine.console.progress(by_branch.items(), len(by_branch), "models"):
        pool = training_set(method, data, plan.used(own), branch, machine)
        if len(own) > 1 or len(choices) > 1 or plan.protocol.refits or pool.inputs.transforms:
            inputs = pool.inputs.cached(machine, machine.memory.inputs)
            pool = replace(pool, inputs=reusable(inputs, machine) if len(own) > 1 else inputs)
        for fold in machine.console.progress(own, len(own), "splits"):
            if plan.protocol.split == "leave-one-out":
                trains = np.isin(fold.groups[fold.probes], fold.groups[fold.train])
                trains &= data.catalog.row_counts[fold.probes] > 0
                if trains.any():
                    refitted = replace(fold, probes=fold.probes[trains])
                    yield from _leave_each_out(method, choices, pool, refitted, scorers)
                fold = replace(fold, probes=fold.probes[~trains])
            if len(fold.probes):
                yield _fit_and_score(method, choices, pool, fold, scorers)


def _fit_and_score(
    method: Method, choices: Sequence[Components], pool: Training, fold: Fold, scorers: list[Scorer]
) -> Outcomes:
    matched = pool.of_sequences(scorers[0].plan.matched(fold)).inputs
    for features in method.sweep(pool.of_sequences(fold.train), choices, matched):
        for scorer in scorers:
            if isinstance(features, Rows):
                yield scorer.score(method, features, fold, pool.machine)
            else:
                yield features


def _leave_each_out(
    method: Method, choices: Sequence[Components], pool: Training, fold: Fold, scorers: list[Scorer]
) -> Iterator[Outcomes]:
    """A fit for each walk among the probes, without that walk."""
    machine = pool.machine
    pool = method.for_refits(pool.of_sequences(scorers[0].plan.used([fold])))
    # Small folds run side by side; large ones use the cores one at a time.
    at_once = min(machine.jobs + 1, int(machine.memory.features / pool.inputs.nbytes))
    at_once = max(1, at_once) if method.parallel else 1
    pool = replace(pool, machine=machine if at_once == 1 else machine.alone())

    def without(walk: Array) -> Outcomes:
        outcomes = _fit_and_score(method, choices, pool, held_out(fold, walk), scorers)
        return iter([own.finished() if isinstance(own, Outcome) else own for own in outcomes])

    probes = fold.probes[np.argsort(fold.groups[fold.probes], kind="stable")]
    walks = np.split(probes, run_starts(fold.groups[probes])[1:])
    yield from machine.console.progress(
        machine.threads(without, walks, at_once), len(walks), "folds"
    )


def _training_of(plan: Plan, folds: list[Fold]) -> tuple[Array, str]:
    """The sequences to report as the training set, and how they were used."""
    protocol = plan.protocol
    train = np.unique(np.concatenate([fold.train for fold in folds]))
    if protocol.split == "leave-one-out":
        within = f", within its {protocol.axis}" if protocol.axis else ""
        return train, f"refitted without each probe{within}"
    if protocol.split == "repeated" and protocol.train is None:
        return folds[0].train, "refitted on each split's gallery"
    return train, f"one part for each gallery {protocol.axis}" if protocol.fits_each_gallery else ""
