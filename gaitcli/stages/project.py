"""The stage `project`: from templates to features, through a fitted model."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError
from gaitcli.methods.base import Method
from gaitcli.stages.fit import as_model
from gaitcli.stages.load import open_sources
from gaitcli.stages.options import ProjectOptions
from gaitcli.stages.reading import ReadOptions, TemplateSpec
from gaitcli.store.data import Data, read_data, side_by_side, write_data, write_features
from gaitcli.store.model import Model
from gaitcli.store.spool import computed_once
from gaitcli.store.upgrade import escapes_leak_check

LARGE_FEATURES_BYTES = 1 << 30  # Larger features may be stored as the rows that give them.


def project(sources: list[Any], options: ProjectOptions, machine: Machine) -> Data:
    """The features of the sources, kept in `output` or else in a scratch file.

    The features of a model with several branches stand side by side, flattened.
    """
    model, output = as_model(options.model), options.output
    data = open_sources(sources, ReadOptions.of(options), machine, TemplateSpec.of(model))
    _require_input(data, model)
    shapes = model.card.feature_shapes
    feature_shape = shapes[0] if len(shapes) == 1 else (sum(map(prod, shapes)),)
    shape = (len(data), *feature_shape)
    if inputs := _inputs_to_keep(data, model, prod(shape)):
        return _store_inputs(data.projected_on_reading(model, inputs), machine, output)
    features = replace(data, card=model.card, projector=None)
    blocks = _feature_blocks(data, model, machine)
    if output:
        write_features(output, features, shape, blocks)
        return read_data(output)
    with tempfile.TemporaryFile() as scratch:
        array = np.asarray(np.memmap(scratch, np.float32, "w+", shape=shape))
    for where, block in blocks:
        array[where] = block
    rows = Rows.of(array)
    return replace(features, rows=rows, unfiltered=rows)


def features_of(data: Data, model: Model | None, branch: str, machine: Machine) -> Rows:
    """One branch's features: projected as they are read, unless `data` already holds them."""
    if model is None or (data.card and data.card.digest == model.card.digest):
        return data.inputs(branch).rows
    _require_input(data, model)
    method = model.fitted(branch)
    return method.features(method.prepare(data.inputs(branch)), machine)


def _require_input(data: Data, model: Model) -> None:
    """Refuses data of another kind than the model was fitted to."""
    earlier = model.card.earlier
    if earlier and not (data.card and data.card.digest == earlier.digest):
        origin = f"features from a {earlier.method.name} model; project with that one first"
        if not earlier.method.learns and not earlier.earlier:
            origin = f"features of shape {earlier.feature_shapes[0]}, which these are not"
        raise GaitError(f"{data.name} does not fit {model.name}, which was fitted to {origin}")
    if data.card and not earlier:
        raise GaitError(f"{data.name} holds features, but {model.name} takes templates")
    data.require_columns(model.card.value_columns, model.name)
    if data.settings.kind in ("imported", "image") and escapes_leak_check(
        data.catalog, model.card.seen
    ):
        raise GaitError(
            f"{model.name} knows its training rows by their names alone, as gaitcli 0.2 did for "
            f"short rows, so it cannot keep those in {data.name} out of the probes; fit it again"
        )


def _inputs_to_keep(data: Data, model: Model, feature_values: int) -> Rows | None:
    """The rows that all the model's branches project, if those are far smaller than features."""
    card = model.card
    feature_bytes = feature_values * np.dtype(np.float32).itemsize
    if feature_bytes <= LARGE_FEATURES_BYTES or len(card.branches) < 2:
        return None
    if not card.method.can_be_saved or (data.card and data.card.axis):
        return None
    inputs = card.method.prepare(data.inputs())
    return inputs if len(inputs) * inputs.width < feature_values / 2 else None


def _store_inputs(features: Data, machine: Machine, output: Path | None) -> Data:
    """Keeps the rows that the features are computed from whenever they are read."""
    if output:
        write_data(output, features, machine)
        return read_data(output)
    assert features.projector
    return features.projected_on_reading(
        features.projector, computed_once(features.unfiltered, machine)
    )


def _feature_blocks(
    data: Data, model: Model, machine: Machine
) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """Each block of features, with the rows and columns where it belongs."""
    card, start = model.card, 0
    for group in _branch_groups(data, model, machine):
        first = next(iter(group))
        inputs = group[first].prepare(data.inputs(first))
        if len(card.branches) == 1:
            rows = group[first].features(inputs, machine)
        else:
            shapes = dict(zip(card.branches, card.feature_shapes))
            width = sum(prod(shapes[branch]) for branch in group)
            rows = inputs.then(partial(side_by_side, list(group.values())), (width,))
        columns = slice(start, start + rows.shape[0])
        start = columns.stop
        cores = machine if card.method.parallel else machine.alone(machine.console)
        for span, block in rows.blocks(cores):
            yield (span, columns), block


def _branch_groups(data: Data, model: Model, machine: Machine) -> Iterator[dict[str, Method]]:
    """The branches that fit in memory share one pass over the rows, unless their rows differ."""
    group, size = {}, 0
    for branch in model.card.branches:
        group[branch] = method = model.fitted(branch)
        size += sum(getattr(v, "nbytes", 0) for part in method.learned() for v in part.values())
        rows_differ = data.card and data.card.axis
        if size > machine.memory.inputs or rows_differ or branch == model.card.branches[-1]:
            yield group
            group, size = {}, 0
