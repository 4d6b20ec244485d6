"""The project stage."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError
from gaitcli.methods import METHODS
from gaitcli.methods.base import Method
from gaitcli.store.data import Data, side_by_side
from gaitcli.store.imported import escapes_guard
from gaitcli.store.model import Model
from gaitcli.store.spool import reusable

LARGE_FEATURES_BYTES = 1 << 30


def features_of(data: Data, model: Model | None, branch: str, machine: Machine) -> Rows:
    """One branch's features: projected as they are read, unless `data` already holds them."""
    if model is None or (data.card and data.card.digest == model.card.digest):
        return data.inputs(branch).rows
    _require_input(data, model)
    method = model.fitted(branch)
    return method.features(method.prepare(data.inputs(branch)), machine)


def _require_input(data: Data, model: Model) -> None:
    wanted = model.card.earlier
    if wanted and not (data.card and data.card.digest == wanted.digest):
        origin = f"features from a {wanted.method.name} model; project with that one first"
        if not wanted.method.learns and not wanted.earlier:
            origin = f"features of shape {wanted.feature_shapes[0]}, which these are not"
        raise GaitError(f"{data.name} does not fit {model.name}, which was fitted to {origin}")
    if data.card and not wanted:
        raise GaitError(f"{data.name} holds features, but {model.name} takes templates")
    data.require_columns(model.card.value_columns, model.name)
    if data.settings.kind in ("imported", "image") and escapes_guard(data.catalog, model.card.seen):
        raise GaitError(
            f"{model.name} knows its training rows by their names alone, as gaitcli 0.2 did for "
            f"short rows, so it cannot keep those in {data.name} out of the probes; fit it again"
        )


def project(data: Data, model: Model, machine: Machine, output: Path | None = None) -> Data:
    """The features of `data`, kept in `output` or else in a scratch file.

    Those of several branches stand side by side, flattened.
    """
    _require_input(data, model)
    shapes = model.card.feature_shapes
    shape = (len(data), *(shapes[0] if len(shapes) == 1 else [sum(map(prod, shapes))]))
    if inputs := _inputs_to_keep(data, model, prod(shape)):
        return _kept(data.projected_on_reading(model, inputs), machine, output)
    features = replace(data, card=model.card, projector=None)
    blocks = _blocks(data, model, machine)
    if output:
        from gaitcli.store.data import read_data, write_features

        write_features(output, features, shape, blocks)
        return read_data(output)
    with tempfile.TemporaryFile() as scratch:
        array = np.asarray(np.memmap(scratch, np.float32, "w+", shape=shape))
    for where, block in blocks:
        array[where] = block
    rows = Rows.of(array)
    return replace(features, rows=rows, unfiltered=rows)


def _inputs_to_keep(data: Data, model: Model, feature_values: int) -> Rows | None:
    """The rows that all the model's branches project, if those are far smaller than features."""
    card = model.card
    if 4 * feature_values <= LARGE_FEATURES_BYTES or len(card.branches) < 2:
        return None
    if card.method.name not in METHODS or (data.card and data.card.axis):
        return None
    inputs = card.method.prepare(data.inputs())
    return inputs if len(inputs) * inputs.width < feature_values / 2 else None


def _kept(features: Data, machine: Machine, output: Path | None) -> Data:
    if output:
        from gaitcli.store.data import read_data, write_data

        write_data(output, features, machine)
        return read_data(output)
    assert features.projector
    return features.projected_on_reading(features.projector, reusable(features.unfiltered, machine))


def _blocks(
    data: Data, model: Model, machine: Machine
) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """Each block of features, with the rows and columns where it belongs."""
    card, start = model.card, 0
    for group in _groups(data, model, machine):
        first = next(iter(group))
        inputs = group[first].prepare(data.inputs(first))
        if len(card.branches) == 1:
            rows = group[first].features(inputs, machine)
        else:
            width = sum(prod(card.feature_shapes[card.branches.index(own)]) for own in group)
            rows = inputs.then(partial(side_by_side, list(group.values())), (width,))
        columns = slice(start, start + rows.shape[0])
        start = columns.stop
        on = machine if card.method.parallel else machine.alone(machine.console)
        for span, block in rows.blocks(on):
            yield (span, columns), block


def _groups(data: Data, model: Model, machine: Machine) -> Iterator[dict[str, Method]]:
    """As many branches as fit in memory share one pass over the rows, if they read the same."""
    group, size = {}, 0
    for branch in model.card.branches:
        group[branch] = method = model.fitted(branch)
        size += sum(getattr(v, "nbytes", 0) for part in method.learned() for v in part.values())
        own_rows = data.card and data.card.axis
        if size > machine.memory.inputs or own_rows or branch == model.card.branches[-1]:
            yield group
            group, size = {}, 0
