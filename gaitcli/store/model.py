"""Model files, and the card that features files copy from them.

A model file holds a method's name, its parameters and its arrays. It never holds code.
"""

import copy
import json
import pickle
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gaitcli.compute.rows import WatchedFile
from gaitcli.core import usercode
from gaitcli.core.arrays import Array, texts
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, UsageError, plural, some
from gaitcli.core.labels import canonical
from gaitcli.core.settings import TemplateSettings
from gaitcli.evaluation.protocol import Protocol
from gaitcli.methods import METHODS
from gaitcli.methods.base import Method
from gaitcli.methods.external import from_record
from gaitcli.store import hdf5
from gaitcli.store.outputs import check_outputs


@dataclass(frozen=True)
class ModelCard:
    """All about a model but what it learned. Features carry their model's card."""

    method: "Method"  # Unfitted.
    templates: TemplateSettings
    template_shape: tuple[int, ...]
    trained: Catalog
    feature_shapes: list[tuple[int, ...]]  # One for each branch.
    digest: str
    protocol: Protocol | None = None
    train: str = ""  # The selector.
    axis: str = ""  # With a branch for each gallery, the label that tells them apart.
    branches: list[str] = field(default_factory=lambda: [""])  # The label's value for each.
    split_given: bool = False  # Whether `fit` was told the protocol, or took the data's.
    earlier: "ModelCard | None" = None  # That of the features which this model was fitted to.
    metric: str | None = None  # Where imported features bring their own.
    trained_on: tuple[str, ...] = ()  # The names of the raw data that trained it, if recorded.
    value_columns: tuple[str, ...] = ()  # Of the CSV file that it was fitted to.
    # The fingerprints of the data that `fit` was given, trained on or not. Older files lack them.
    data_set: frozenset[str] | None = None

    def knows(self, catalog: Catalog, source: frozenset[str]) -> bool:
        """Whether `catalog`, whose `source` has these fingerprints, is of the set that it met."""
        fingerprints = self.data_set or frozenset(self.trained.fingerprints.tolist())
        if not fingerprints.isdisjoint(source):
            return True
        if self.earlier and self.earlier.knows(catalog, source):
            return True
        return bool(len(self.trained) and self.trained.copies_in(catalog).any())

    def __reduce__(self) -> tuple[Any, ...]:
        others = (getattr(self, item.name) for item in fields(self) if item.name != "method")
        return ModelCard, (_with_code(self.method), *others)

    def branch_for(self, value: str) -> str:
        """The model's own spelling of a value of its axis."""
        for branch in self.branches:
            if not self.axis or canonical(branch) == canonical(value):
                return branch
        raise GaitError(
            f"the model has no branch for {self.axis} {value}, only for {some(self.branches)}"
        )

    @cached_property
    def seen(self) -> Catalog:
        """The sequences that trained it, followed by those that trained earlier models."""
        return Catalog.joined([self.trained, self.earlier.seen]) if self.earlier else self.trained

    def seen_by(self, value: str) -> Array:
        """The places in `seen` of the sequences behind the branch for `value`."""
        places = np.arange(len(self.trained))
        if self.protocol and self.protocol.fits_each_gallery:
            places = places[self.trained.label(self.axis) == self.branch_for(value)]
        if self.earlier:
            return np.concatenate([places, len(self.trained) + self.earlier.seen_by(value)])
        return places


@dataclass(frozen=True, repr=False)
class Model:
    """A fitted method, with a record of what it was fitted to."""

    name: str
    card: ModelCard
    fitted: Callable[[str], "Method"]  # The method as fitted for one of the card's branches.

    @staticmethod
    def in_memory(name: str, card: ModelCard, branches: "dict[str, Method]") -> "Model":
        """The model of the fitted methods `branches`, one for each of the card's."""

        def fitted(value: str) -> "Method":
            method = branches[card.branch_for(value)]
            # A copy, as a file would give. A user's estimator may not bear copying once fitted.
            return copy.deepcopy(method) if method.name in METHODS else method

        return Model(name, card, fitted)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds all that was learned, so it does not need the model's file."""
        branches = {branch: _with_code(self.fitted(branch)) for branch in self.card.branches}
        return Model.in_memory, (self.name, self.card, branches)

    @property
    def estimator(self) -> object:
        """The fitted method itself, or the fitted copy of a user's own estimator."""
        if len(self.card.branches) > 1:
            raise UsageError(
                f"this model has an estimator for each {self.card.axis}; "
                f"use model.fitted({self.card.branches[0]!r})"
            )
        method = self.fitted(self.card.branches[0])
        return getattr(method, "estimator_", method)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a model file."""

        check_outputs([(Path(path), "model")], [])
        card = self.card
        write_model(Path(path), map(self.fitted, card.branches), len(card.branches), lambda: card)

    def __repr__(self) -> str:
        trained = plural(len(self.card.trained), "sequence")
        return f"<gaitcli model: {self.card.method.name}, fitted to {trained}>"


@dataclass(frozen=True)
class _Pickled:
    """Stands in a pickle for the object that `content` holds."""

    content: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.content,)


def _with_code(method: "Method") -> "Method | _Pickled":
    """For a pickle. Another process cannot import a class from a script or from FILE.py."""
    if method.name in METHODS:
        return method
    import cloudpickle

    user_class = getattr(method, "estimator_class", None) or type(method)
    if usercode.name_of(user_class).partition(":")[0].endswith(".py"):
        cloudpickle.register_pickle_by_value(sys.modules[user_class.__module__])
    return _Pickled(cloudpickle.dumps(method))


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
