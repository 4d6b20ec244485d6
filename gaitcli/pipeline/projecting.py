"""The project stage."""

from collections.abc import Iterator
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from gaitcli.arrays import Array, flat
from gaitcli.data import Data, Model, card_of
from gaitcli.errors import GaitError, some
from gaitcli.rows import Rows
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.messages import progress
from gaitcli.subspaces import method_named
from gaitcli.subspaces.base import Method, Part


def features_of(data: Data, model: Model | None, value: str) -> Rows:
    """One branch's features, computed as they are read or cut from a features file's rows."""
    card = card_of(data, model)
    assert card
    branch = card.branch_for(value)
    if branch is None:
        raise GaitError(
            f"{model.name if model else data.name}: no part for {card.axis} {value}, "
            f"only for {some(card.branches)}"
        )
    if model and not data.card:
        method = method_named(card.method.method)
        return method.features(model.parts(branch), data.inputs_for(method))
    if len(card.branches) == 1:
        return data.rows
    place = card.branches.index(branch)
    start, shape = sum(map(prod, card.feature_shapes[:place])), card.feature_shapes[place]
    return data.rows.then(partial(_columns, start, shape), shape)


def _columns(start: int, shape: tuple[int, ...], block: Array) -> Array:
    return block[:, start : start + prod(shape)].reshape(-1, *shape)


def project(output: Path, data: Data, model: Model, machine: Machine) -> None:
    """Several branches' features stand side by side, flattened."""
    from gaitcli.store.rows_file import write_features

    shapes = model.card.feature_shapes
    shape = shapes[0] if len(shapes) == 1 else (sum(map(prod, shapes)),)
    write_features(output, data, model.card, shape, _blocks(data, model, machine))


def _blocks(
    data: Data, model: Model, machine: Machine
) -> Iterator[tuple[tuple[slice, ...], Array]]:
    card, start = model.card, 0
    method = method_named(card.method.method)
    inputs = data.inputs_for(method)
    for group in _groups(model, machine):
        rows = method.features(group[0], inputs)
        if len(card.branches) > 1:
            width = sum(method.features(parts, inputs).width for parts in group)
            rows = inputs.then(partial(_side_by_side, method, group), (width,))
        columns = slice(start, start := start + rows.shape[0])
        for span, block in progress(rows.blocks(machine), len(rows.spans(machine)), "blocks"):
            yield (span, columns), block


def _groups(model: Model, machine: Machine) -> Iterator[list[list[Part]]]:
    """As many branches as fit in memory share one pass over the templates."""
    group, size = [], 0
    for branch in model.card.branches:
        group.append(parts := model.parts(branch))
        size += sum(part.basis.nbytes for part in parts)
        if not machine.fits(size, 0.25) or branch == model.card.branches[-1]:
            yield group
            group, size = [], 0


def _side_by_side(method: Method, branches: list[list[Part]], block: Array) -> Array:
    return np.hstack([flat(method.project(parts, block)) for parts in branches])
