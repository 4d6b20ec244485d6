"""Model files, and the card that features files copy from them.

A model file holds a method's name, its parameters and its arrays. It never holds code.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gaitcli.core.arrays import texts
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.settings import TemplateSettings
from gaitcli.runtime.scratch import WatchedFile
from gaitcli.store import hdf5
from gaitcli.store.data import Model, ModelCard
from gaitcli.subspaces import METHODS
from gaitcli.subspaces.foreign import from_record
from gaitcli.subspaces.method import Method

_ABOUT: tuple[str, ...] = (
    "template_shape",
    "train",
    "axis",
    "branches",
    "feature_shapes",
    "split_given",
    "metric",
    "trained_on",
    "value_columns",
)
# What lies at the root beside a model's only part.
_NOT_LEARNED = {
    *("kind", "format_version", "gaitcli_version", "template_settings", "method_settings"),
    *("method", "model_digest", "fingerprints", "training", "parts"),
}


def write_card(group: h5py.Group, card: ModelCard) -> None:
    """Writes `card`, and below it those of the models that came before."""
    group.attrs.update(
        method=card.method.name,
        method_settings=json.dumps(card.method.record(), default=repr),
        template_settings=json.dumps(asdict(card.templates)),
        model_digest=card.digest,
    )
    hdf5.write_columns(group, {"fingerprints": card.trained.fingerprints})
    training = group.create_group("training")
    hdf5.write_catalog(training.create_group("sequences"), card.trained)
    hdf5.write_protocol(training, card.protocol)
    hdf5.write_json(training, "about", {name: getattr(card, name) for name in _ABOUT})
    if card.data_set is not None:
        hdf5.write_columns(training, {"data_set": texts(sorted(card.data_set))})
    if card.earlier:
        write_card(training.create_group("earlier"), card.earlier)


def read_card(group: h5py.Group) -> ModelCard:
    """The inverse of `write_card`."""
    training = group["training"]
    about = hdf5.read_json(training, "about")
    try:
        method = from_record(json.loads(group.attrs["method_settings"]))
    except GaitError as error:
        raise GaitError(f"{group.file.filename}: {error}") from error
    return ModelCard(
        method,
        TemplateSettings.from_record(json.loads(group.attrs["template_settings"])),
        tuple(about.pop("template_shape")),
        hdf5.read_catalog(training["sequences"]),
        [tuple(shape) for shape in about.pop("feature_shapes")],
        group.attrs["model_digest"],
        hdf5.read_protocol(training),
        data_set=frozenset(training["data_set"].asstr()[:]) if "data_set" in training else None,
        earlier=read_card(training["earlier"]) if "earlier" in training else None,
        trained_on=tuple(about.pop("trained_on", ())),
        value_columns=tuple(about.pop("value_columns", ())),
        **about,
    )


def require_saveable(method: Method) -> None:
    """Only a method in gaitcli's table can be brought back from a name and arrays."""
    if method.name not in METHODS:
        raise UsageError(
            f"a model of {method.name} cannot be saved, because a file never carries code. "
            "Give the method to evaluate or identify, which fit it themselves, or keep the model "
            "in Python"
        )


def write_model(
    output: Path, branches: Iterable[Method], count: int, card: Callable[[], ModelCard]
) -> None:
    """Each of `count` fitted `branches` is written as it comes. `card` is asked for at the end."""
    with hdf5.writing(output, "model") as file:
        write_branches(file, branches, count)
        write_card(file, card())


def write_branches(file: h5py.File, branches: Iterable[Method], count: int) -> None:
    """Writes what each of `count` fitted `branches` has learned."""
    for branch, method in enumerate(branches):
        require_saveable(method)
        parts = method.learned()
        if len(parts) == count == 1 and _NOT_LEARNED.isdisjoint(parts[0]):
            _write_part(file, parts[0], {})
            continue
        holder = file.create_group(f"parts/{branch}")
        written: dict[int, h5py.Dataset] = {}
        for number, part in enumerate(parts):
            _write_part(holder.create_group(str(number)), part, written)


def _write_part(group: h5py.Group, part: dict[str, Any], written: dict[int, h5py.Dataset]) -> None:
    """An array that several parts share is stored once, and linked to."""
    for name, value in part.items():
        if np.ndim(value) == 0:
            group.attrs[name] = value
        else:
            group[name] = written.get(id(value), value)
            written[id(value)] = group[name]


def read_model(path: Path) -> Model:
    """A branch's arrays are read when that branch is asked for."""
    with hdf5.opened(path, "model") as (file, watched):
        return model_in(watched, read_card(file), path)


def model_in(watched: WatchedFile, card: ModelCard, path: Path) -> Model:
    """The model whose branches lie in the file `watched`."""
    if card.method.name not in METHODS:
        raise GaitError(f"{path}: names the method {card.method.name}, and no file may name code")

    def fitted(branch: str) -> Method:
        with watched.reading() as content, hdf5.malformed(path), h5py.File(content, "r") as file:
            groups = [file]
            if "parts" in file:
                holder = file[f"parts/{card.branches.index(card.branch_for(branch))}"]
                groups = [holder[str(number)] for number in range(len(holder))]
            method, arrays = card.method.unfitted(), dict[h5py.Dataset, Any]()
            method.restore([_read_part(group, arrays) for group in groups])
        if not (card.templates.gabor or card.earlier):
            vars(method)["input_shape_"] = card.template_shape  # Lets it transform plain arrays.
        return method

    return Model(str(path), card, fitted)


def _read_part(group: h5py.Group, arrays: dict[h5py.Dataset, Any]) -> dict[str, Any]:
    ours = _NOT_LEARNED if group.name == "/" else ()
    part = {name: value for name, value in group.attrs.items() if name not in ours}
    for name, dataset in group.items():
        if name not in ours:
            if dataset not in arrays:
                arrays[dataset] = dataset[:]
            part[name] = arrays[dataset]
    return part
