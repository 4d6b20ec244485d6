"""From data and a protocol to runs: fit in every fold, match the probes, and gather the trials.

The way to a distance is `evaluate_methods`, `score_fold`, `Experiment.match`, and then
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
from gaitcli.evaluation.fusion import KeptDistances
from gaitcli.evaluation.leaks import LeakGuard
from gaitcli.evaluation.matching import MatchOptions, Scored, TrialRules, keeps_exact_scores, match
from gaitcli.evaluation.trials import (
    Counts,
    ProtocolInfo,
    Run,
    RunInfo,
    TrainingInfo,
    TrialCollector,
    as_stored,
)
from gaitcli.methods.base import BeyondRankError, Components, Method, Training
from gaitcli.methods.given import GIVEN
from gaitcli.methods.metrics import MetricChoice
from gaitcli.stages.fit import training_set
from gaitcli.stages.project import features_of
from gaitcli.store.data import Data
from gaitcli.store.model import Model, ModelCard
from gaitcli.store.spool import computed_once

# One method's runs: a row for each choice of components, and a column for each scoring.
Grid = list[list["RunBuilder"]]
# A block of trials and the run that it belongs to, or the reason why that run has no features.
_Result = tuple["RunBuilder", Scored | BeyondRankError]


def evaluate_model(
    experiment: "Experiment", model: Model | None, scoring: MatchOptions, machine: Machine
) -> Run:
    """Scores `model`, or else the model that made the data's features. Nothing is fitted."""
    plan, card = experiment.plan, experiment.card
    assert card
    builder = RunBuilder(card.method, scoring, card.metric)
    for fold in plan.branched(plan.folds(learns=False), card.axis):
        features = features_of(experiment.inputs, model, fold.branch, machine)
        matched = features.take(experiment.inputs.catalog.rows_of(experiment.matched(fold)))
        for scored in experiment.match(card.method, matched, fold, builder, machine):
            builder.add(scored)
    how = f"one part for each gallery {card.axis}" if card.axis else ""
    training = _training_info(card.trained, card.train, how)
    return builder.finish(experiment, training, np.zeros(0, int), card.earlier)


def evaluate_methods(
    experiment: "Experiment",
    methods: list[Method],
    choices: Sequence[Components],
    scorings: Sequence[MatchOptions],
    machine: Machine,
    is_sweep: bool = False,
) -> list[Run]:
    """Fits in every fold, and gives a run for each method, choice of components and scoring.

    One fit serves all `choices` and `scorings`. A method without components ignores the `choices`.
    Asking for more components than a method finds is an error, but in a sweep only an empty run.
    """
    runs = []
    for method in machine.console.progress(methods, len(methods), "settings"):
        grid = grid_of(method, choices, scorings)
        folds = list(experiment.plan.folds(method.learns))
        score_folds(method, folds, experiment, grid, machine)
        if grid[0][0].beyond_rank and not is_sweep:
            raise grid[0][0].beyond_rank
        runs += [builder.finish_fitted(experiment, folds) for row in grid for builder in row]
    return runs


def grid_of(
    method: Method, choices: Sequence[Components], scorings: Sequence[MatchOptions]
) -> Grid:
    """The empty runs that one fit of `method` serves."""
    variants = [method]
    if choices and "components" in method.get_params():
        variants = [method.unfitted(components=choice) for choice in choices]
    return [[RunBuilder(variant, scoring) for scoring in scorings] for variant in variants]


def score_folds(
    method: Method, folds: list[Fold], experiment: "Experiment", grid: Grid, machine: Machine
) -> None:
    """Fits and matches in each fold, and adds the trials to the runs of the `grid`."""
    for fold, pool in with_pools(folds, method, experiment, machine, fits_often=len(grid) > 1):
        refitted, others = split_by_refit(fold, experiment.plan)
        if len(refitted.probes):
            for builder, scored in _leave_each_out(method, pool, refitted, experiment, grid):
                builder.add(scored)
        if len(others.probes):
            for builder, scored in score_fold(method, pool, others, experiment, grid):
                builder.add(scored)


def with_pools(
    folds: list[Fold], method: Method, experiment: "Experiment", machine: Machine, fits_often: bool
) -> Iterator[tuple[Fold, Training]]:
    """Each fold with its pool: the prepared rows of all that the fold trains on or matches.

    A pool includes the probes, and `score_fold` takes the training rows from it. Folds share one,
    unless an earlier model made a separate set of features (a branch) for each view.
    """
    data, plan, by_branch = experiment.inputs, experiment.plan, defaultdict(list)
    for fold in plan.branched(folds, data.card.axis if data.card else ""):
        by_branch[fold.branch].append(fold)
    for branch, sharing in machine.console.progress(by_branch.items(), len(by_branch), "models"):
        pool = training_set(method, data, experiment.used(sharing), branch, machine)
        if len(sharing) > 1 or fits_often or plan.protocol.refits or pool.inputs.transforms:
            inputs = pool.inputs.cached(machine, machine.memory.inputs)
            if len(sharing) > 1:
                inputs = computed_once(inputs, machine)
            pool = replace(pool, inputs=inputs)
        for fold in machine.console.progress(sharing, len(sharing), "splits"):
            yield fold, pool


def split_by_refit(fold: Fold, plan: Plan) -> tuple[Fold, Fold]:
    """Two copies of the fold, which share its probes between them.

    The first has the probes that leave-one-out must take out of the training set, and the second
    has the others. Under any other split, the first has no probes.
    """
    trains = np.zeros(len(fold.probes), bool)
    if plan.protocol.split == "leave-one-out":
        trains = np.isin(fold.groups[fold.probes], fold.groups[fold.train])
        trains &= plan.catalog.row_counts[fold.probes] > 0
    return replace(fold, probes=fold.probes[trains]), replace(fold, probes=fold.probes[~trains])


def probes_by_walk(fold: Fold) -> list[Array]:
    """The probes of each walk in a leave-one-out fold."""
    probes = fold.probes[np.argsort(fold.groups[fold.probes], kind="stable")]
    return np.split(probes, run_starts(fold.groups[probes])[1:]) if len(probes) else []


def score_fold(
    method: Method, pool: Training, fold: Fold, experiment: "Experiment", grid: Grid
) -> Iterator[_Result]:
    """Fits once, and matches for every run of the `grid`."""
    matched = pool.of_sequences(experiment.matched(fold)).inputs
    choices = [row[0].components for row in grid]
    for row, features in zip(grid, method.sweep(pool.of_sequences(fold.train), choices, matched)):
        for builder in row:
            if isinstance(features, BeyondRankError):
                yield builder, features
                continue
            for scored in experiment.match(method, features, fold, builder, pool.machine):
                yield builder, scored


def _leave_each_out(
    method: Method, pool: Training, fold: Fold, experiment: "Experiment", grid: Grid
) -> Iterator[_Result]:
    """`score_fold` for each walk among the probes, with a fit that has not seen that walk."""
    machine = pool.machine
    pool = method.for_refits(pool.of_sequences(experiment.used([fold])))
    # Small fits run side by side; large ones take all the cores in turn.
    fitting_in_memory = int(machine.memory.features / pool.inputs.nbytes)
    at_once = max(1, min(machine.jobs + 1, fitting_in_memory)) if method.parallel else 1
    pool = replace(pool, machine=machine if at_once == 1 else machine.alone())

    def score_walk(walk: Array) -> list[_Result]:
        return list(score_fold(method, pool, held_out(fold, walk), experiment, grid))

    walks = probes_by_walk(fold)
    by_walk = machine.threads(score_walk, walks, at_once)
    for results in machine.console.progress(by_walk, len(walks), "folds"):
        yield from results


class Experiment:
    """What all runs on one data set under one protocol share."""

    def __init__(
        self, data: Data, plan: Plan, card: ModelCard | None, degraded: Data | None = None
    ) -> None:
        """`card` is that of an already fitted model that the features pass through.

        `degraded` holds the data's sequences, followed by a spoiled copy of each of
        `plan.usable_probes()`. A copy stands in for its sequence only where that is the probe.
        """
        self.data, self.plan, self.card, self.probe_sets = data, plan, card, plan.probe_sets()
        self.inputs = data if degraded is None else degraded  # What the methods read.
        count = len(data.catalog)
        copied = np.zeros(0, int) if degraded is None else plan.usable_probes()
        self._originals = np.r_[np.arange(count), copied]  # For each sequence of `inputs`.
        self._stand_ins = np.arange(count)  # For each sequence of `data`.
        self._stand_ins[copied] = count + np.arange(len(copied))

        # The leak guard compares subjects' names, which mean nothing between two data sets.
        self._card = card if card and data.is_known_to(card) else None
        self._guard = LeakGuard(plan, self._card.seen if self._card else None)
        self.rules = TrialRules(
            ranks_sequences=plan.protocol.rank_by == "sequence",
            # Where holding a walk out is what makes the gallery, a lone walk has no mate.
            marks_excluded=not plan.protocol.refits,
            exact_scores=keeps_exact_scores(plan),
        )

    def matched(self, fold: Fold) -> Array:
        """The sequences of `inputs` that the fold matches and that have templates, ascending."""
        sequences = np.concatenate([self._stand_ins[fold.probes], *fold.galleries.values()])
        return self.inputs.catalog.usable(np.unique(sequences))

    def used(self, folds: list[Fold]) -> Array:
        """All sequences of `inputs` that the folds match or train on, ascending."""
        return np.unique(np.concatenate([np.r_[fold.train, self.matched(fold)] for fold in folds]))

    def match(
        self, method: Method, features: Rows, fold: Fold, builder: "RunBuilder", machine: Machine
    ) -> Iterator[Scored]:
        """The fold's trials. `features` are the rows of the sequences `matched(fold)`."""
        plan, catalog, trained = self.plan, self.inputs.catalog, fold.train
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
        subset = Subset(features, catalog.rows_of(self.matched(fold)))
        options = builder.options_for(method, features)
        for part, reasons in zip(parts, barred):
            probe_sets = {
                name: mask[self._originals]
                for name, mask in self.probe_sets.items()
                if plan.gallery_set(name) == part.gallery_set and not options.ranks_only
            }
            probes, groups = self._stand_ins[part.probes], part.groups[self._originals]
            part = replace(part, probes=probes, groups=groups)
            for scored in match(
                subset, catalog, part, reasons, method, options, machine, self.rules, probe_sets
            ):
                scored.trials["sequence"] = self._originals[scored.trials["sequence"]]
                yield scored

    def count_unused(self, train: Array) -> int:
        """How many sequences neither `train` nor an earlier model nor the matching has used."""
        if self._card:
            saved = self._guard.saved_training(np.arange(len(self._card.seen)))
            train = np.r_[train, self._guard.training_in_data(saved)]
        return self.plan.unused(train)


class RunBuilder:
    """Gathers the trials of one run, as its folds come in."""

    def __init__(self, method: Method, options: MatchOptions, metric: str | None = None) -> None:
        """`metric` takes the place of the method's default."""
        self.use(method, options, metric)
        self._collector = TrialCollector()
        self._kept = KeptDistances() if options.keep.distances else None
        # Folds may differ in their number of axes. Several threads add to these sets.
        self._feature_lengths: set[int] = set()
        self._metrics: set[MetricChoice] = set()
        self.beyond_rank: BeyondRankError | None = None

    def use(self, method: Method, options: MatchOptions, metric: str | None = None) -> None:
        """Sets what the next folds are scored with, and what the finished run reports."""
        self.method, self._default_metric = method, metric or method.metric
        self.options = replace(options, classifier=options.classifier or method.classifier)
        self.components: Components = getattr(method, "components", None)

    def options_for(self, fitted: Method, features: Rows) -> MatchOptions:
        """The options with the metric for one fold's `features`, which is noted for the report."""
        metric = fitted.metric_for(self.options.metric, self._default_metric, features.shape)
        self._metrics.add(metric)
        self._feature_lengths.add(0 if metric.name == GIVEN else features.width)
        return replace(self.options, metric=metric.name)

    def add(self, scored: Scored | BeyondRankError) -> None:
        """Takes in a block of trials, or the reason why the run has none."""
        if isinstance(scored, BeyondRankError):
            self.beyond_rank = scored
            return
        self._collector.add(scored.trials, scored.impostors)
        if self._kept and scored.kept:
            self._kept.add(scored.trials, *scored.kept)
        for listener in self.options.listeners:
            listener(scored)

    def finish_fitted(self, experiment: Experiment, folds: list[Fold]) -> Run:
        """The run of a method that was fitted in each of `folds`."""
        data, plan = experiment.data, experiment.plan
        train, how = _training_of(plan, folds)
        training = _training_info(data.catalog.take(train), plan.protocol.training_in_words(), how)
        return self.finish(experiment, training, train, data.card)

    def finish(
        self,
        experiment: Experiment,
        training: TrainingInfo | None,
        train: Array,
        earlier: ModelCard | None,
    ) -> Run:
        """`train` are the sequences that were fitted to, and `earlier` made the method's input."""
        info = self._info(experiment, training, experiment.count_unused(train), earlier)
        collector = TrialCollector() if self.beyond_rank else self._collector
        run = collector.finish(info, experiment.data.catalog, experiment.probe_sets)
        if self._kept:
            self._kept.rules = experiment.rules
        return replace(run, kept=self._kept)

    def _info(
        self,
        experiment: Experiment,
        training: TrainingInfo | None,
        unused: int,
        earlier: ModelCard | None,
    ) -> RunInfo:
        data, plan, metrics = experiment.data, experiment.plan, self._metrics
        if self.beyond_rank or not metrics:
            metrics = {MetricChoice(self.options.metric or self._default_metric)}
        gallery = plan.gallery()
        if plan.protocol.split == "repeated":
            gallery = np.concatenate(list(next(plan.folds(learns=False)).galleries.values()))
        return RunInfo(
            source=", ".join(sorted(set(data.sources))),
            value_columns=list(data.value_columns),
            method=self.method.name,
            components=as_stored(self.components),
            feature_length=None if self.beyond_rank else max(self._feature_lengths, default=0),
            classifier=str(self.options.classifier),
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
            method_settings=as_stored(self.method.record()),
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
