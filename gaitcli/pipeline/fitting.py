"""The fit stage."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xxhash

from gaitcli.arrays import Array
from gaitcli.catalog import IDENTIFYING_FACTS, Catalog
from gaitcli.data import Data, ModelCard
from gaitcli.errors import GaitError
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.protocol import Protocol
from gaitcli.rows import Subset
from gaitcli.runtime.machine import Machine
from gaitcli.settings import MethodSettings
from gaitcli.store.spool import reusable
from gaitcli.subspaces import method_named
from gaitcli.subspaces.base import BeyondRankError, Components, Part, Request, Training


class Learner:
    """One method on one data set, ready to be fitted to any of its `sequences`."""

    def __init__(
        self,
        data: Data,
        settings: MethodSettings,
        choices: tuple[Components, ...],
        sequences: Array,
    ) -> None:
        self.data, self.method = data, method_named(settings.method)
        self.request = Request(settings, choices, self.method.default_axes)
        inputs = data.inputs_for(self.method)
        positions = data.catalog.rows_of(sequences)
        self.inputs = Subset(inputs.take(positions), positions)

    def hold_inputs(self, machine: Machine, folds: int) -> None:
        rows = self.inputs.rows.cached(machine, 0.25)
        self.inputs = self.inputs._replace(rows=reusable(rows, machine) if folds > 1 else rows)

    def training(self, sequences: Array) -> Training:
        catalog = self.data.catalog
        positions, owners = catalog.rows_of(sequences), catalog.sequence_of_rows(sequences)
        subjects = np.unique(catalog.subjects[1][owners], return_inverse=True)[1]
        unfiltered = self.data.unfiltered.take(positions)
        return Training(
            self.inputs.at(positions),
            unfiltered,
            subjects,
            owners,
            catalog.row_names[positions],
            self.data.settings.gabor,
        )

    def check(self, sequences: Array) -> None:
        subjects = np.unique(self.data.catalog.subjects[1][sequences])
        if self.method.supervised and len(subjects) < 2:
            raise GaitError(
                f"{self.data.name}: {self.request.settings.method} needs 2 subjects to train on, "
                f"and the training set has {len(subjects)}"
            )

    def fit(self, sequences: Array, machine: Machine) -> list[Part]:
        self.check(sequences)
        return self.method.fit(self.training(sequences), self.request, machine)

    def keep(self, parts: list[Part], choice: Components, sequences: Array) -> list[Part]:
        try:
            return self.method.keep(parts, self.request, choice)
        except BeyondRankError as error:
            raise BeyondRankError(
                f"{self.data.name}: {error} ({self.training(sequences)})"
            ) from error


def describe_training(protocol: Protocol) -> str:
    if protocol.train is not None:
        return protocol.train.brief() or "every sequence"
    terms = " ".join(filter(None, (protocol.gallery.brief(), protocol.test.brief())))
    return terms or "every sequence"


def fit_model(
    output: Path, data: Data, protocol: Protocol | None, settings: MethodSettings, machine: Machine
) -> None:
    """Without a protocol, or under one that refits, the model is trained on every row."""
    from gaitcli.store.model_file import write_model

    used = protocol or Protocol("none")
    sets = Plan(used, data.catalog).training_sets()
    everything = np.unique(np.concatenate(list(sets.values())))
    learner = Learner(data, settings, (settings.components,), everything)
    shapes, digest = [], xxhash.xxh3_128(repr(settings).encode())

    def branches() -> Iterator[list[Part]]:
        for sequences in sets.values():
            parts = learner.keep(learner.fit(sequences, machine), settings.components, sequences)
            shapes.append(learner.method.features(parts, learner.inputs.rows).shape)
            for part in parts:
                digest.update(part.basis[:, 0].tobytes() + part.spectrum.tobytes())
            yield parts

    def card() -> ModelCard:
        trained = data.catalog.take(everything[: 0 if settings.method == "none" else None])
        facts = {name: trained.facts[name] for name in IDENTIFYING_FACTS}
        return ModelCard(
            settings,
            data.settings,
            data.unfiltered.shape,
            protocol,
            describe_training(used),
            Catalog(facts, trained.labels),
            used.axis if used.has_parts else "",
            list(sets),
            shapes,
            digest.hexdigest(),
            protocol != data.protocol,
        )

    write_model(output, branches(), len(sets) > 1, card)
