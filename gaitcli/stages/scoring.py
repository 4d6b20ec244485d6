"""From data and a protocol to runs: fit in every fold, match the probes, and gather the trials.

The way to a distance is `evaluate_methods`, `_score_fold`, `_Experiment.match`, and then
`evaluation.matching.match`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gaitcli import __version__
from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows, Subset
from gaitcli.core.arrays import Array, run_starts
from gaitcli.core.catalog import Catalog
from gaitcli.evaluation.folds import Fold, Plan, held_out
from gaitcli.evaluation.leaks import LeakGuard
from gaitcli.evaluation.matching import MatchOptions, Scored, TrialRules, keeps_exact_scores, match
from gaitcli.evaluation.trials import (
    TRIAL,
    TRIAL_COLUMNS,
    Counts,
    ProtocolInfo,
    Run,
    RunInfo,
    TrainingInfo,
    as_stored,
)
from gaitcli.evaluation.verification import Impostors, verification
from gaitcli.methods.base import BeyondRankError, Components, Method, Training
from gaitcli.methods.metrics import MetricChoice
from gaitcli.stages.fit import training_set
from gaitcli.stages.project import features_of
from gaitcli.store.data import Data, card_of
from gaitcli.store.model import Model, ModelCard
from gaitcli.store.spool import computed_once

# One method's runs: a row for each choice of components, and a column for each scoring.
_Grid = list[list["_RunBuilder"]]
# A block of trials and the run that it belongs to, or the reason why that run has no features.
_Result = tuple["_RunBuilder", Scored | BeyondRankError]


def evaluate_model(
    data: Data, model: Model | None, plan: Plan, scoring: MatchOptions, machine: Machine
) -> Run:
    """Scores `model`, or else the model that made the features in `data`. Nothing is fitted."""
    card = card_of(data, model)
    assert card
    experiment = _Experiment(data, plan, card)
    builder = _RunBuilder(card.method, scoring, card.metric or card.method.metric)
    for fold in plan.branched(plan.folds(learns=False), card.axis):
        features = features_of(data, model, fold.branch, machine)
        matched = features.take(data.catalog.rows_of(plan.matched(fold)))
        for scored in experiment.match(card.method, matched, fold, builder, machine):
            builder.add(scored)
    how = f"one part for each gallery {card.axis}" if card.axis else ""
    training = _training_info(card.trained, card.train, how)
    return builder.finish(experiment, training, np.zeros(0, int), card.earlier)


def evaluate_methods(
    data: Data,
    methods: list[Method],
    choices: Sequence[Components],
    plan: Plan,
    scorings: Sequence[MatchOptions],
    machine: Machine,
    is_sweep: bool = False,
) -> list[Run]:
    """Fits in every fold, and gives a run for each method, choice of components and scoring.

    One fit serves all `choices` and `scorings`. A method without components ignores the `choices`.
    Asking for more components than a method finds is an error, but in a sweep only an empty run.
    """
    if len(methods) > 1:
        data = replace(data, rows=data.rows.cached(machine, machine.memory.inputs))
    experiment, runs = _Experiment(data, plan, data.card), []
    for method in machine.console.progress(methods, len(methods), "methods"):
        variants = [method]
        if choices and "components" in method.get_params():
            variants = [method.unfitted(components=choice) for choice in choices]
        grid = [[_RunBuilder(v, scoring, v.metric) for scoring in scorings] for v in variants]
        folds = list(plan.folds(method.learns))
        for fold, pool in _with_inputs(folds, method, len(variants), experiment, machine):
            refitted, others = split_by_refit(fold, plan)
            if len(refitted.probes):
                for builder, scored in _leave_each_out(method, pool, refitted, experiment, grid):
                    builder.add(scored)
            if len(others.probes):
                for builder, scored in _score_fold(method, pool, others, experiment, grid):
                    builder.add(scored)
        if grid[0][0].beyond_rank and not is_sweep:
            raise grid[0][0].beyond_rank
        train, how = _training_of(plan, folds)
        training = _training_info(data.catalog.take(train), plan.protocol.training_in_words(), how)
        runs += [b.finish(experiment, training, train, data.card) for row in grid for b in row]
    return runs


def _with_inputs(
    folds: list[Fold], method: Method, variants: int, experiment: "_Experiment", machine: Machine
) -> Iterator[tuple[Fold, Training]]:
    """Each fold, with a pool that holds the method's inputs for all of the fold's sequences.

    Folds that read the same branch of the data share a pool, so that it is prepared only once.
    """
    data, plan, by_branch = experiment.data, experiment.plan, defaultdict(list)
    for fold in plan.branched(folds, data.card.axis if data.card else ""):
        by_branch[fold.branch].append(fold)
    for branch, sharing in machine.console.progress(by_branch.items(), len(by_branch), "models"):
        pool = training_set(method, data, plan.used(sharing), branch, machine)
        if len(sharing) > 1 or variants > 1 or plan.protocol.refits or pool.inputs.transforms:
            inputs = pool.inputs.cached(machine, machine.memory.inputs)
            pool = replace(
                pool, inputs=computed_once(inputs, machine) if len(sharing) > 1 else inputs
            )
        for fold in machine.console.progress(sharing, len(sharing), "splits"):
            yield fold, pool


def split_by_refit(fold: Fold, plan: Plan) -> tuple[Fold, Fold]:
    """The fold twice: with the probes that leave-one-out must refit without, and with the rest."""
    trains = np.zeros(len(fold.probes), bool)
    if plan.protocol.split == "leave-one-out":
        trains = np.isin(fold.groups[fold.probes], fold.groups[fold.train])
        trains &= plan.catalog.row_counts[fold.probes] > 0
    return replace(fold, probes=fold.probes[trains]), replace(fold, probes=fold.probes[~trains])


def _score_fold(
    method: Method, pool: Training, fold: Fold, experiment: "_Experiment", grid: _Grid
) -> Iterator[_Result]:
    """Fits once, and matches for every run of the `grid`."""
    matched = pool.of_sequences(experiment.plan.matched(fold)).inputs
    choices = [row[0].components for row in grid]
    for row, features in zip(grid, method.sweep(pool.of_sequences(fold.train), choices, matched)):
        for builder in row:
            if isinstance(features, BeyondRankError):
                yield builder, features
                continue
            for scored in experiment.match(method, features, fold, builder, pool.machine):
                yield builder, scored


def _leave_each_out(
    method: Method, pool: Training, fold: Fold, experiment: "_Experiment", grid: _Grid
) -> Iterator[_Result]:
    """`_score_fold` for each walk among the probes, with a fit that has not seen that walk."""
    machine = pool.machine
    pool = method.for_refits(pool.of_sequences(experiment.plan.used([fold])))
    # Small fits run side by side; large ones take all the cores in turn.
    fitting_in_memory = int(machine.memory.features / pool.inputs.nbytes)
    at_once = max(1, min(machine.jobs + 1, fitting_in_memory)) if method.parallel else 1
    pool = replace(pool, machine=machine if at_once == 1 else machine.alone())

    def score_walk(walk: Array) -> list[_Result]:
        return list(_score_fold(method, pool, held_out(fold, walk), experiment, grid))

    probes = fold.probes[np.argsort(fold.groups[fold.probes], kind="stable")]
    walks = np.split(probes, run_starts(fold.groups[probes])[1:])
    by_walk = machine.threads(score_walk, walks, at_once)
    for results in machine.console.progress(by_walk, len(walks), "folds"):
        yield from results


class _Experiment:
    """What all runs on one data set under one protocol share."""

    def __init__(self, data: Data, plan: Plan, card: ModelCard | None) -> None:
        """`card` is that of an already fitted model that the features pass through."""
        self.data, self.plan, self.probe_sets = data, plan, plan.probe_sets()
        # The leak guard compares subjects' names, which mean nothing between two data sets.
        self._card = card if card and data.is_known_to(card) else None
        self._guard = LeakGuard(plan, self._card.seen if self._card else None)
        self._rules = TrialRules(
            ranks_sequences=plan.protocol.rank_by == "sequence",
            # Where holding a walk out is what makes the gallery, a lone walk has no mate.
            marks_excluded=not plan.protocol.refits,
            exact_scores=keeps_exact_scores(plan),
        )

    def match(
        self, method: Method, features: Rows, fold: Fold, builder: "_RunBuilder", machine: Machine
    ) -> Iterator[Scored]:
        """The fold's trials. `features` are the rows of the sequences `plan.matched(fold)`."""
        plan, catalog, trained = self.plan, self.plan.catalog, fold.train
        if self._card:
            trained = np.r_[trained, self._guard.saved_training(self._card.seen_by(fold.branch))]
        parts = list(plan.by_gallery_set(fold))
        barred = [self._guard.barred(replace(part, train=trained)) for part in parts]
        if features.transforms:
            features = features.cached(machine, machine.memory.features)
            # A gallery that is too large to hold is read many times, so it is computed only once.
            enrolled = sum(catalog.row_counts[gallery].sum() for gallery in fold.galleries.values())
            if 4 * enrolled * features.width > machine.memory.features / 2:
                features = computed_once(features, machine)
        subset = Subset(features, catalog.rows_of(plan.matched(fold)))
        options = builder.options_for(method, features)
        for part, reasons in zip(parts, barred):
            probe_sets = {
                name: mask
                for name, mask in self.probe_sets.items()
                if plan.gallery_set(name) == part.gallery_set and not options.ranks_only
            }
            yield from match(
                subset, catalog, part, reasons, method, options, machine, self._rules, probe_sets
            )

    def count_unused(self, train: Array) -> int:
        """How many sequences neither `train` nor an earlier model nor the matching has used."""
        if self._card:
            saved = self._guard.saved_training(np.arange(len(self._card.seen)))
            train = np.r_[train, self._guard.training_in_data(saved)]
        return self.plan.unused(train)


class _RunBuilder:
    """Gathers the trials of one run, as its folds come in."""

    def __init__(self, method: Method, options: MatchOptions, default_metric: str) -> None:
        self._method, self._default_metric = method, default_metric
        self._options = replace(options, classifier=options.classifier or method.classifier)
        self._trials = bytearray()  # It grows in place, where joining blocks would hold them twice.
        self._impostors: dict[str, Impostors] = defaultdict(Impostors)
        # Folds may differ in their number of axes. Several threads add to these sets.
        self._feature_lengths: set[int] = set()
        self._metrics: set[MetricChoice] = set()
        self.components: Components = getattr(method, "components", None)
        self.beyond_rank: BeyondRankError | None = None

    def options_for(self, fitted: Method, features: Rows) -> MatchOptions:
        """The options with the metric for one fold's `features`, which is noted for the report."""
        metric = fitted.metric_for(self._options.metric, self._default_metric, features.shape)
        self._metrics.add(metric)
        self._feature_lengths.add(features.width)
        return replace(self._options, metric=metric.name)

    def add(self, scored: Scored | BeyondRankError) -> None:
        if isinstance(scored, BeyondRankError):
            self.beyond_rank = scored
            return
        self._trials += scored.trials.tobytes()
        for name, tallied in scored.impostors.items():
            self._impostors[name].add(*tallied)
        for listener in self._options.listeners:
            listener(scored)

    def finish(
        self,
        experiment: _Experiment,
        training: TrainingInfo | None,
        train: Array,
        earlier: ModelCard | None,
    ) -> Run:
        """`train` are the sequences that were fitted to, and `earlier` made the method's input."""
        trials = np.frombuffer(bytearray() if self.beyond_rank else self._trials, TRIAL)
        order = np.lexsort((trials["gallery"], trials["sequence"], trials["repeat"]))
        for column in TRIAL_COLUMNS:  # One at a time, to save memory.
            trials[column] = trials[column][order]
        del order
        info = self._info(experiment, training, experiment.count_unused(train), earlier)
        run = Run(info, experiment.data.catalog, experiment.probe_sets, trials, {})
        for name in list(self._impostors):
            genuine = trials["mate_distance"][run.in_set(name) & (trials["rank"] > 0)]
            run.verification[name] = verification(genuine, *self._impostors.pop(name).counted())
        return run

    def _info(
        self,
        experiment: _Experiment,
        training: TrainingInfo | None,
        unused: int,
        earlier: ModelCard | None,
    ) -> RunInfo:
        data, plan, metrics = experiment.data, experiment.plan, self._metrics
        if self.beyond_rank or not metrics:
            metrics = {MetricChoice(self._options.metric or self._default_metric)}
        gallery = plan.gallery()
        if plan.protocol.split == "repeated":
            gallery = np.concatenate(list(next(plan.folds(learns=False)).galleries.values()))
        return RunInfo(
            source=", ".join(sorted(set(data.sources))),
            value_columns=list(data.value_columns),
            method=self._method.name,
            components=as_stored(self.components),
            feature_length=None if self.beyond_rank else max(self._feature_lengths, default=0),
            classifier=str(self._options.classifier),
            metric=" and ".join(sorted({metric.name for metric in metrics})),
            replaced_metric=next((metric.replaced for metric in metrics if metric.replaced), None),
            signs_only=any(metric.signs_only for metric in metrics),
            protocol=ProtocolInfo.from_record(as_stored(plan.protocol.record())),
            subjects=len(data.catalog.subjects[0]),
            training=training,
            gallery=Counts(**data.catalog.take(gallery).counts()),
            sequences_without_template=int((data.catalog.row_counts == 0).sum()),
            sequences_unused=unused,
            held_out_together=plan.held_out_together(),
            axis_values=plan.axis_values,
            galleries_of_one_subject=plan.galleries_without_model(),
            seed=plan.seed,
            template_settings=as_stored(asdict(data.settings)),
            method_settings=as_stored(self._method.record()),
            earlier_methods=as_stored(_chain_of_methods(earlier)),
            gaitcli_version=__version__,
        )


def _chain_of_methods(card: ModelCard | None) -> list[dict[str, Any]]:
    """The settings of the fitted methods that lead up to `card`'s features, the first one first."""
    chain: list[dict[str, Any]] = []
    while card:
        if card.method.learns:
            chain.insert(0, card.method.record())
        card = card.earlier
    return chain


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


def _training_info(trained: Catalog, selector: str, how: str) -> TrainingInfo | None:
    return TrainingInfo(selector, how, Counts(**trained.counts())) if len(trained) else None
