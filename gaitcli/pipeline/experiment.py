"""The evaluate stage: features for every fold, matched and gathered into runs."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from gaitcli import __version__
from gaitcli.arrays import Array, run_starts
from gaitcli.catalog import Catalog
from gaitcli.data import Data, Model, card_of
from gaitcli.errors import GaitError
from gaitcli.evaluation.folds import Fold, Plan, held_out
from gaitcli.evaluation.leaks import LeakGuard
from gaitcli.evaluation.matching import Scored, Wanted, match
from gaitcli.evaluation.run import Run
from gaitcli.evaluation.trials import TRIAL
from gaitcli.evaluation.verification import MOST_EXACT_SCORES, Impostors, verification
from gaitcli.pipeline.fitting import Learner, describe_training
from gaitcli.pipeline.projecting import features_of
from gaitcli.rows import Rows, Subset
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.messages import progress
from gaitcli.settings import MatchSettings, MethodSettings
from gaitcli.store.spool import reusable
from gaitcli.subspaces.base import BeyondRankError, Components, Part


@dataclass(frozen=True)
class Scoring:
    classifier: str | None = None
    metric: str | None = None
    ranks_only: bool = False
    top: int = 0
    all_scores: bool = False
    listeners: list[Callable[[Scored], None]] = field(default_factory=list)


@dataclass
class _Cell:
    """One method with one choice of components, as its folds come in."""

    settings: MethodSettings
    trials: list[Array] = field(default_factory=list)
    impostors: dict[str, Impostors] = field(default_factory=lambda: defaultdict(Impostors))
    lengths: set[int] = field(default_factory=set)
    beyond_rank: BeyondRankError | None = None


_Outcome = tuple[int, Iterator[Scored]] | BeyondRankError  # With the feature length.


class Experiment:
    def __init__(self, data: Data, plan: Plan, scoring: Scoring, machine: Machine) -> None:
        self._data, self._plan, self._scoring, self._machine = data, plan, scoring, machine
        self._catalog = data.catalog
        self._sets = plan.probe_sets()
        self._guard = LeakGuard(plan)
        subjects = len(self._catalog.subjects[0])
        scores = sum(len(f.probes) * len(f.galleries) for f in plan.folds(False)) * subjects
        sets = {} if scoring.ranks_only else self._sets
        self._wanted = Wanted(sets, scores <= MOST_EXACT_SCORES, scoring.all_scores, scoring.top)

    def with_model(self, model: Model | None) -> Run:
        """With `model`, or with the one that made the features."""
        card = card_of(self._data, model)
        assert card
        cell = _Cell(card.method)
        folds = [
            own
            for fold in self._plan.folds(False)
            for own in by_branch(self._plan, fold, card.axis)
        ]
        self._guard = LeakGuard(self._plan, card.trained)
        for fold in folds:
            rows = features_of(self._data, model, fold.part)
            positions = self._catalog.rows_of(self._used([fold]))
            features = Subset(rows.take(positions), positions)
            trained = replace(fold, train=self._guard.saved_training(card.trained_for(fold.part)))
            self._gather(cell, self._match(features, trained, card.method, self._machine))
        how = f"one part for each gallery {card.axis}" if card.axis else ""
        train = self._guard.trained_here(self._guard.saved_training(np.arange(len(card.trained))))
        return self._run(cell, train, card.train, card.trained, how)

    def fitting(self, methods: list[MethodSettings], choices: tuple[Components, ...]) -> list[Run]:
        runs = []
        if len(methods) > 1:
            self._data = replace(self._data, rows=self._data.rows.cached(self._machine, 0.25))
        for settings in methods:
            own = (None,) if settings.method == "none" else choices
            cells = [_Cell(replace(settings, components=choice)) for choice in own]
            folds = list(self._plan.folds(settings.method != "none"))
            learner = Learner(self._data, settings, own, self._used(folds))
            if (
                len(folds) > 1
                or len(own) > 1
                or self._plan.protocol.refits
                or learner.inputs.rows.transforms
            ):
                learner.hold_inputs(self._machine, len(folds))
            for fold in folds:
                for outcomes in self._fit_and_match(learner, fold):
                    for cell, outcome in zip(cells, outcomes):
                        self._gather(cell, outcome)
            if len(methods) == len(cells) == 1 and cells[0].beyond_rank:
                raise cells[0].beyond_rank
            runs += [self._run(cell, *self._training_of(folds)) for cell in cells]
        return runs

    def _used(self, folds: list[Fold]) -> Array:
        sequences = [s for f in folds for s in (f.train, f.probes, *f.galleries.values())]
        return self._catalog.usable(np.unique(np.concatenate(sequences)))

    def _fit_and_match(
        self, learner: Learner, fold: Fold
    ) -> Iterator[Iterator[_Outcome] | list[_Outcome]]:
        catalog, machine = self._catalog, self._machine
        if self._plan.protocol.split == "leave-one-out":
            inside = np.isin(fold.groups[fold.probes], fold.groups[fold.train])
            inside &= catalog.row_counts[fold.probes] > 0
            yield from self._leave_each_out(learner, fold, fold.probes[inside])
            fold = replace(fold, probes=fold.probes[~inside])
        if len(fold.probes):
            parts = learner.fit(fold.train, machine) if len(fold.train) else []
            yield self._each_choice(learner, parts, learner.inputs, fold, machine)

    def _leave_each_out(
        self, learner: Learner, fold: Fold, probes: Array
    ) -> Iterator[list[_Outcome]]:
        if not len(probes):
            return
        machine, pool = self._machine, self._used([fold])
        rows, refit = learner.method.refitter(learner.training(pool), learner.request, machine)
        inputs = Subset(rows, self._catalog.rows_of(pool))
        # Small folds run side by side; large ones use the cores one at a time.
        at_once = max(1, min(machine.jobs + 1, int(0.2 * machine.room / rows.nbytes)))
        inner = machine if at_once == 1 else machine.alone()

        def one(walk: Array) -> list[_Outcome]:
            own = held_out(fold, walk)
            learner.check(own.train)
            parts = refit(
                np.searchsorted(inputs.positions, self._catalog.rows_of(own.train)), inner
            )
            return [
                outcome if isinstance(outcome, Exception) else (outcome[0], iter(list(outcome[1])))
                for outcome in self._each_choice(learner, parts, inputs, own, inner)
            ]

        probes = probes[np.argsort(fold.groups[probes], kind="stable")]
        walks = np.split(probes, run_starts(fold.groups[probes])[1:])
        yield from progress(machine.threads(one, walks, at_once), len(walks), "folds")

    def _each_choice(
        self, learner: Learner, parts: list[Part], inputs: Subset, fold: Fold, machine: Machine
    ) -> Iterator[_Outcome]:
        positions = self._catalog.rows_of(self._used([replace(fold, train=fold.train[:0])]))
        rows, choices = inputs.at(positions), learner.request.choices
        widest: Rows | None = None
        if len(choices) > 1 and len(parts) == 1:
            widest = learner.method.features(parts, rows).cached(machine, 0.2)
        for choice in choices:
            try:
                kept = learner.keep(parts, choice, fold.train)
            except BeyondRankError as error:
                yield error
                continue
            features = kept[0].cut_from(widest) if widest else learner.method.features(kept, rows)
            yield self._match(Subset(features, positions), fold, learner.request.settings, machine)

    def _match(
        self, features: Subset, fold: Fold, method: MethodSettings, machine: Machine
    ) -> _Outcome:
        barred = self._guard.barred(fold)
        if features.rows.transforms:
            rows = features.rows.cached(machine, 0.2)
            enrolled = sum(self._catalog.row_counts[own].sum() for own in fold.galleries.values())
            read_once = machine.fits(4 * enrolled * rows.width, 0.1)
            features = features._replace(rows=rows if read_once else reusable(rows, machine))
        how = method.method, self._matching(method)
        scored = match(features, self._catalog, fold, barred, *how, self._wanted, machine)
        return features.rows.width, scored

    def _matching(self, method: MethodSettings) -> MatchSettings:
        return MatchSettings.for_method(
            method.method, self._scoring.classifier, self._scoring.metric
        )

    def _gather(self, cell: _Cell, outcome: _Outcome) -> None:
        if isinstance(outcome, BeyondRankError):
            cell.beyond_rank = outcome
            return
        cell.lengths.add(outcome[0])
        for scored in outcome[1]:
            cell.trials.append(scored.trials)
            for name, tally in scored.impostors.items():
                cell.impostors[name].add(*tally)
            for listener in self._scoring.listeners:
                listener(scored)

    def _training_of(self, folds: list[Fold]) -> tuple[Array, str, Catalog, str]:
        protocol = self._plan.protocol
        train = np.unique(np.concatenate([fold.train for fold in folds]))
        how = f"one part for each gallery {protocol.axis}" if protocol.has_parts else ""
        if protocol.split == "leave-one-out":
            how = "refitted without each probe" + (
                protocol.axis and f", within its {protocol.axis}"
            )
        elif protocol.split == "repeated" and protocol.train is None:
            train, how = folds[0].train, "refitted on each split's gallery"
        return train, describe_training(protocol), self._catalog.take(train), how

    def _run(self, cell: _Cell, train: Array, selector: str, trained: Catalog, how: str) -> Run:
        trials = np.concatenate([np.zeros(0, TRIAL), *([] if cell.beyond_rank else cell.trials)])
        trials = trials[np.lexsort((trials["gallery"], trials["sequence"], trials["repeat"]))]
        if self._plan.protocol.split == "repeated":
            gallery = np.concatenate(list(next(self._plan.folds(False)).galleries.values()))
        else:
            gallery = self._plan.gallery()
        about: dict[str, Any] = {
            "method": cell.settings.method,
            "components": cell.settings.components,
            "feature_length": None if cell.beyond_rank else max(cell.lengths),
            **asdict(self._matching(cell.settings)),
            "protocol": self._plan.protocol.record(),
            "subjects": len(self._catalog.subjects[0]),
            "training": {"selector": selector, "how": how, **trained.counts()}
            if len(trained)
            else None,
            "gallery": self._catalog.take(gallery).counts(),
            "sequences_without_template": int((self._catalog.row_counts == 0).sum()),
            "sequences_unused": self._plan.unused(train),
            "held_out_together": self._plan.held_out_together(),
            "axis_values": self._plan.axis_values,
            "galleries_of_one_subject": self._plan.passed_over(),
            "seed": self._plan.seed,
            "template_settings": asdict(self._data.settings),
            "method_settings": asdict(cell.settings),
            "gaitcli_version": __version__,
        }
        run = Run(about, self._catalog, self._sets, trials, {})
        for name, impostors in cell.impostors.items():
            genuine = (own := run.trials_of(name))["mate_distance"][own["rank"] > 0]
            run.verification[name] = verification(genuine, *impostors.counted())
        return run


def by_branch(plan: Plan, fold: Fold, axis: str) -> Iterator[Fold]:
    """A model with a part for each view matches each gallery view with its own part."""
    if not axis:
        yield replace(fold, part="")
        return
    if plan.protocol.axis != axis:
        raise GaitError(
            f"the model has a part for each {axis}, so the protocol's axis must be {axis}"
        )
    for place, gallery in fold.galleries.items():
        yield replace(fold, galleries={place: gallery}, part=plan.axis_values[place])
