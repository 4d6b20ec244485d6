"""The fit stage."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xxhash

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import IDENTIFYING_FACTS, Catalog
from gaitcli.core.errors import GaitError
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.protocol import Protocol
from gaitcli.methods import METHODS
from gaitcli.methods.base import Method, Training
from gaitcli.store.data import Data
from gaitcli.store.model import Model, ModelCard


def training_set(
    method: Method, data: Data, sequences: Array, branch: str, machine: Machine
) -> Training:
    """The rows of `sequences` (places in the catalog, ascending), prepared for `method`."""
    positions = data.catalog.rows_of(sequences)
    templates = data.inputs(branch).take(positions)
    return Training(method.prepare(templates), templates, data.catalog, positions, machine)


def fit_model(
    data: Data,
    method: Method,
    protocol: Protocol | None,
    machine: Machine,
    output: Path | None = None,
) -> Model:
    """Without a protocol, or under one that refits, the model is trained on every row.

    With `output`, each branch goes to that file as soon as it is fitted, and so leaves the memory.
    """
    split = protocol or Protocol("none")
    axis, sets = _training_sets(data, split)
    shapes, digest = [], xxhash.xxh3_128(repr(method.record()).encode())

    def branches() -> Iterator[Method]:
        for branch, sequences in machine.console.progress(sets.items(), len(sets), "models"):
            fitted = method.unfitted()
            training = training_set(fitted, data, sequences, branch, machine)
            fitted.learn(training)
            shapes.append(fitted.features(training.inputs.take(slice(1)), machine).shape)
            digest.update(_contents(fitted, training))
            if training.templates.kind and not training.templates.gabor:
                vars(fitted)["input_shape_"] = training.templates.rows.shape
            yield fitted

    def card() -> ModelCard:
        everything = np.unique(np.concatenate(list(sets.values())))
        trained = data.catalog.take(everything if method.learns else everything[:0])
        return ModelCard(
            method,
            data.settings,
            data.card.template_shape if data.card else data.unfiltered.shape,
            Catalog({name: trained.facts[name] for name in IDENTIFYING_FACTS}, trained.labels),
            shapes,
            digest.hexdigest(),
            protocol,
            split.training_in_words(),
            axis,
            list(sets),
            split_given=protocol != data.protocol or bool(data.card and data.card.split_given),
            earlier=data.card,
            trained_on=data.sources if method.learns else (),
            value_columns=data.value_columns,
            data_set=data.fingerprints(),
        )

    if output:
        from gaitcli.store.model import read_model, write_model

        write_model(output, branches(), len(sets), card)
        return read_model(output)
    held = dict(zip(sets, branches()))
    return Model.in_memory("the model", card(), held)


def _training_sets(data: Data, protocol: Protocol) -> tuple[str, dict[str, Array]]:
    """The label that tells the model's branches apart, if any, and each branch's sequences."""
    sets = Plan(protocol, data.catalog).training_sets()
    axis = protocol.axis if protocol.fits_each_gallery else ""
    if not (data.card and data.card.axis):
        return axis, sets
    # Each branch of the earlier model has features of its own, and so gets its own new branch.
    if axis not in ("", data.card.axis):
        raise GaitError(f"{data.name} has a branch for each {data.card.axis}, not for each {axis}")
    return data.card.axis, sets if axis else dict.fromkeys(data.card.branches, sets[""])


def _contents(fitted: Method, training: Training) -> bytes:
    """What tells one fitted model from another: its arrays, or else a hash of what it saw."""
    if fitted.name not in METHODS:
        return training.catalog.take(np.unique(training.sequences)).digest.encode()
    values = [value for part in fitted.learned() for value in part.values()]
    return b"".join(xxhash.xxh3_128_digest(np.ascontiguousarray(value).data) for value in values)
