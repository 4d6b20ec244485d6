"""From the features of each fold to the record of a run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from gaitcli import __version__
from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows, Subset
from gaitcli.core.arrays import Array, run_starts
from gaitcli.core.catalog import Catalog
from gaitcli.evaluation.folds import Fold, Plan, held_out
from gaitcli.evaluation.leaks import LeakGuard
from gaitcli.evaluation.matching import MatchOptions, Scored, keeps_exact_scores, match
from gaitcli.evaluation.trials import TRIAL, Run
from gaitcli.evaluation.verification import Impostors, verification
from gaitcli.methods.base import BeyondRankError, Components, Method, Training
from gaitcli.methods.metrics import MetricChoice
from gaitcli.stages.fit import training_set
from gaitcli.stages.project import features_of
from gaitcli.store.data import Data, card_of
from gaitcli.store.model import Model, ModelCard
from gaitcli.store.spool import reusable


@dataclass(frozen=True)
class Scoring:
    """What the user asked of the matching. None stands for the method's own choice."""

    classifier: str | None = None
    metric: str | None = None
    ranks_only: bool = False
    top: int = 0  # The nearest subjects to keep for each trial.
    all_scores: bool = False
    listeners: list[Callable[[Scored], None]] = field(default_factory=list)
    default_metric: str | None = None  # Where imported features bring one.


class Outcome(NamedTuple):
    """What one fold gives. Its blocks of trials are matched as they are asked for."""

    feature_length: int
    metric: MetricChoice
    blocks: Iterable[Scored]

    def finished(self) -> "Outcome":
        """With all the matching done."""
        return self._replace(blocks=list(self.blocks))


class Scorer:
    """Matches the folds of a plan, less the probes that the leak guard bars."""

    def __init__(self, plan: Plan, scoring: Scoring, card: ModelCard | None) -> None:
        """`card` is that of an already fitted model that the features pass through."""
        self.plan, self.scoring, self._card = plan, scoring, card
        self.probe_sets = plan.probe_sets()
        self._guard = LeakGuard(plan, card.seen if card else None)
        self._exact = keeps_exact_scores(plan)

    def classifier_for(self, method: Method) -> str:
        """The user's, or else the method's."""
        return self.scoring.classifier or method.classifier

    def default_metric_for(self, method: Method) -> str:
        """That of imported features, or else the method's."""
        return self.scoring.default_metric or method.metric

    def score(self, method: Method, features: Rows, fold: Fold, machine: Machine) -> Outcome:
        """`features` are the rows of `plan.matched(fold)`."""
        catalog, seen = self.plan.catalog, fold.train
        if self._card:
            seen = np.r_[seen, self._guard.saved_training(self._card.seen_by(fold.branch))]
        parts = list(self.plan.by_gallery_set(fold))
        barred = [self._guard.barred(replace(part, train=seen)) for part in parts]
        if features.transforms:
            features = features.cached(machine, machine.memory.features)
            # A gallery that is too large to hold is read many times, so it is computed only once.
            enrolled = sum(catalog.row_counts[own].sum() for own in fold.galleries.values())
            if 4 * enrolled * features.width > machine.memory.features / 2:
                features = reusable(features, machine)
        subset = Subset(features, catalog.rows_of(self.plan.matched(fold)))
        default = self.default_metric_for(method)
        metric = method.metric_for(self.scoring.metric, default, features.shape)
        blocks = []
        for part, reasons in zip(parts, barred):
            options = self._options_in(part, self.classifier_for(method), metric.name)
            blocks.append(match(subset, catalog, part, reasons, method, options, machine))
        return Outcome(features.width, metric, chain.from_iterable(blocks))

    def _options_in(self, fold: Fold, classifier: str, metric: str) -> MatchOptions:
        """With only those probe sets that use the fold's gallery set."""
        sets = {
            name: mask
            for name, mask in self.probe_sets.items()
            if self.plan.gallery_set(name) == fold.gallery_set
        }
        return MatchOptions(
            classifier,
            metric,
            {} if self.scoring.ranks_only else sets,
            self._exact,
            self.scoring.all_scores,
            self.scoring.top,
            self.plan.protocol.rank_by == "sequence",
            marks_excluded=not self.plan.protocol.refits,
        )

    def unused(self, train: Array) -> int:
        """The sequences that neither `train` nor an earlier model nor the matching has used."""
        if self._card:
            saved = self._guard.saved_training(np.arange(len(self._card.seen)))
            train = np.r_[train, self._guard.trained_here(saved)]
        return self.plan.unused(train)


class RunRecorder:
    """Gathers the trials of one method with one choice of components, as its folds come in."""

    def __init__(
        self, data: Data, scorer: Scorer, method: Method, earlier: ModelCard | None
    ) -> None:
        """`earlier` is the card of the features that `method` is fitted to, if they are such."""
        self._data, self._scorer, self._method, self._earlier = data, scorer, method, earlier
        self._trials = bytearray()  # It grows in place, where joining blocks would hold them twice.
        self._impostors: dict[str, Impostors] = defaultdict(Impostors)
        self._feature_length = 0
        self._metrics: set[MetricChoice] = set()  # Folds may differ in their number of axes.
        self.beyond_rank: BeyondRankError | None = None

    def add(self, outcome: Outcome | BeyondRankError) -> None:
        """Takes one fold in."""
        if isinstance(outcome, BeyondRankError):
            self.beyond_rank = outcome
            return
        self._feature_length = max(self._feature_length, outcome.feature_length)
        self._metrics.add(outcome.metric)
        for scored in outcome.blocks:
            self._trials += scored.trials.tobytes()
            for name, tally in scored.impostors.items():
                self._impostors[name].add(*tally)
            for listener in self._scorer.scoring.listeners:
                listener(scored)

    def run(self, train: Array, trained: Catalog, selector: str, how: str) -> Run:
        """The finished run. `train` was fitted to here; `trained` is the training set to report."""
        trials = np.frombuffer(bytearray() if self.beyond_rank else self._trials, TRIAL)
        order = np.lexsort((trials["gallery"], trials["sequence"], trials["repeat"]))
        for column in TRIAL.names or ():
            trials[column] = trials[column][order]
        del order
        training = {"selector": selector, "how": how, **trained.counts()} if len(trained) else None
        about = self._about(training, self._scorer.unused(train))
        run = Run(about, self._data.catalog, self._scorer.probe_sets, trials, {})
        for name in list(self._impostors):
            genuine = trials["mate_distance"][run.in_set(name) & (trials["rank"] > 0)]
            run.verification[name] = verification(genuine, *self._impostors.pop(name).counted())
        return run.noting()

    def _about_metric(self) -> dict[str, Any]:
        used, scorer = self._metrics, self._scorer
        if self.beyond_rank or not used:
            used = {MetricChoice(scorer.scoring.metric or scorer.default_metric_for(self._method))}
        return {
            "metric": " and ".join(sorted({choice.name for choice in used})),
            "replaced_metric": next((choice.replaced for choice in used if choice.replaced), None),
            "signs_only": any(choice.signs_only for choice in used),
        }

    def _about(self, training: dict[str, Any] | None, unused: int) -> dict[str, Any]:
        plan, catalog, method = self._scorer.plan, self._data.catalog, self._method
        gallery = plan.gallery()
        if plan.protocol.split == "repeated":
            gallery = np.concatenate(list(next(plan.folds(learns=False)).galleries.values()))
        earlier: list[dict[str, Any]] = []
        card = self._earlier
        while card:
            if card.method.learns:
                earlier.insert(0, card.method.record())
            card = card.earlier
        return {
            "source": ", ".join(sorted(set(self._data.sources))),
            "value_columns": list(self._data.value_columns),
            "method": method.name,
            "components": getattr(method, "components", None),
            "feature_length": None if self.beyond_rank else self._feature_length,
            "classifier": self._scorer.classifier_for(method),
            **self._about_metric(),
            "protocol": plan.protocol.record(),
            "subjects": len(catalog.subjects[0]),
            "training": training,
            "gallery": catalog.take(gallery).counts(),
            "sequences_without_template": int((catalog.row_counts == 0).sum()),
            "sequences_unused": unused,
            "held_out_together": plan.held_out_together(),
            "axis_values": plan.axis_values,
            "galleries_of_one_subject": plan.passed_over(),
            "seed": plan.seed,
            "template_settings": asdict(self._data.settings),
            "method_settings": method.record(),
            "earlier_methods": earlier,
            "gaitcli_version": __version__,
        }


# The evaluate stage: features for every fold, matched and gathered into runs.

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
    return card if card and data.is_known_to(card) else None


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
