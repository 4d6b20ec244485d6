"""`Model`, the `ModelCard` that describes it, and model files.

A model file holds a method's name, its parameters and its arrays. It never holds code.
"""

from __future__ import annotations

import copy
import json
import pickle
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gaitcli.compute.rows import WatchedFile
from gaitcli.core import usercode
from gaitcli.core.arrays import Array, texts
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, UsageError, plural, some
from gaitcli.core.labels import canonical
from gaitcli.core.settings import TemplateSettings
from gaitcli.evaluation.protocol import Protocol
from gaitcli.methods.base import Method
from gaitcli.methods.chain import Chain, steps_of
from gaitcli.methods.external import chained, from_record
from gaitcli.store import hdf5
from gaitcli.store.outputs import check_outputs
from gaitcli.store.upgrade import upgrade_card

if TYPE_CHECKING:
    import h5py

# The fields of a card that are stored as the JSON record /training/about.
_JSON_FIELDS = (
    *("template_shape", "train", "axis", "branches", "feature_shapes"),
    *("split_given", "metric", "trained_on", "value_columns"),
)
# A model of one part keeps its arrays at the root of the file, beside these entries.
_RESERVED_NAMES = {
    *("kind", "format_version", "gaitcli_version", "template_settings", "method_settings"),
    *("method", "model_digest", "fingerprints", "training", "parts"),
}


@dataclass(frozen=True, repr=False)
class Model:
    """A fitted method, with a record of what it was fitted to.

    Some protocols fit the method once for each gallery, such as once for each view. Each of these
    fits is a branch, and is named by its label value, such as `"090"`. Other models have the one
    branch `""`.

    Attributes
    ----------
    name : str
        What messages call the model: its file, if it has one.
    card : ModelCard
        The method's settings, the training sequences and the protocol.
    fitted : callable
        Takes the name of a branch, and returns the method as fitted for that branch.
    """

    name: str
    card: ModelCard
    fitted: Callable[[str], Method]

    @staticmethod
    def in_memory(name: str, card: ModelCard, branches: dict[str, Method]) -> Model:
        """A model that has no file.

        Parameters
        ----------
        name : str
            What messages call the model.
        card : ModelCard
            Its description.
        branches : dict
            The fitted method for each of `card.branches`.
        """

        def fitted(branch: str) -> Method:
            method = branches[card.branch_for(branch)]
            # A copy, as a file would give. A user's estimator may not bear copying once fitted.
            return copy.deepcopy(method) if method.can_be_saved else method

        return Model(name, card, fitted)

    @property
    def estimator(self) -> object:
        """The fitted method itself, or the fitted copy of an estimator that the user gave."""
        if len(self.card.branches) > 1:
            raise UsageError(
                f"this model has an estimator for each {self.card.axis}; "
                f"use model.fitted({self.card.branches[0]!r})"
            )
        method = self.fitted(self.card.branches[0])
        return getattr(method, "estimator_", method)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a model file.

        Parameters
        ----------
        path : str or path
            The file to write. It may replace an earlier model, but no other data.
        """
        check_outputs([(Path(path), "model")], [])
        branches = self.card.branches
        write_model(Path(path), map(self.fitted, branches), len(branches), lambda: self.card)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds all that was learned, so it does not need the model's file."""
        branches = {branch: _picklable(self.fitted(branch)) for branch in self.card.branches}
        return Model.in_memory, (self.name, self.card, branches)

    def __repr__(self) -> str:
        trained = plural(len(self.card.trained), "sequence")
        return f"<gaitcli model: {self.card.method.name}, fitted to {trained}>"


@dataclass(frozen=True)
class ModelCard:
    """All about a model except what it learned. Features carry the card of their model."""

    method: Method  # Unfitted.
    templates: TemplateSettings
    template_shape: tuple[int, ...]
    trained: Catalog  # The training sequences.
    feature_shapes: list[tuple[int, ...]]  # One for each branch.
    digest: str  # Tells this model from any other.
    protocol: Protocol | None = None
    train: str = ""  # The selector of the training sequences.
    axis: str = ""  # The label that tells the branches apart, such as `view`.
    branches: list[str] = field(default_factory=lambda: [""])  # That label's value for each.
    split_given: bool = False  # Whether `fit` was given the protocol, or took the data's.
    earlier: ModelCard | None = None  # If it was fitted to features, the card of their model.
    metric: str | None = None  # The distance that imported features were made for.
    trained_on: tuple[str, ...] = ()  # The names of the raw data that trained it, if recorded.
    value_columns: tuple[str, ...] = ()  # Of the CSV file that it was fitted to.
    # The fingerprints of all the data that `fit` was given, trained on or not, if recorded.
    data_set: frozenset[str] | None = None

    def knows(self, catalog: Catalog, source: frozenset[str]) -> bool:
        """Whether `catalog` is of the data set that this or an earlier model was fitted to.

        `source` has the fingerprints of the whole source that `catalog` was selected from.
        """
        fingerprints = self.data_set or frozenset(self.trained.fingerprints.tolist())
        if not fingerprints.isdisjoint(source):
            return True
        if self.earlier and self.earlier.knows(catalog, source):
            return True
        return bool(len(self.trained) and self.trained.copies_in(catalog).any())

    def branch_for(self, value: str) -> str:
        """The branch for a value of the label `axis`, however it is spelled: `090` for `90`."""
        for branch in self.branches:
            if not self.axis or canonical(branch) == canonical(value):
                return branch
        raise GaitError(
            f"the model has no branch for {self.axis} {value}, only for {some(self.branches)}"
        )

    @cached_property
    def seen(self) -> Catalog:
        """The training sequences of this model, followed by those of earlier models."""
        return Catalog.joined([self.trained, self.earlier.seen]) if self.earlier else self.trained

    def seen_by(self, value: str) -> Array:
        """The indices in `seen` of the sequences that trained the branch for `value`."""
        indices = np.arange(len(self.trained))
        if self.protocol and self.protocol.fits_each_gallery:
            indices = indices[self.trained.label(self.axis) == self.branch_for(value)]
        if self.earlier:
            return np.concatenate([indices, len(self.trained) + self.earlier.seen_by(value)])
        return indices

    def __reduce__(self) -> tuple[Any, ...]:
        others = (getattr(self, item.name) for item in fields(self) if item.name != "method")
        return ModelCard, (_picklable(self.method), *others)


@dataclass(frozen=True)
class _Pickled:
    """Stands in a pickle for the object that is pickled in `content`."""

    content: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.content,)


def _picklable(method: Method) -> Method | _Pickled:
    """A user's method takes its code along: no other process can import it from a script."""
    if method.can_be_saved:
        return method
    import cloudpickle

    for step in steps_of(method):
        user_class = getattr(step, "estimator_class", None) or type(step)
        if usercode.name_of(user_class).partition(":")[0].endswith(".py"):
            cloudpickle.register_pickle_by_value(sys.modules[user_class.__module__])
    return _Pickled(cloudpickle.dumps(method))


def require_saveable(method: Method) -> None:
    """Refuses a user's method: only a built-in one can be restored from its name and arrays."""
    if not method.can_be_saved:
        raise UsageError(
            f"a model of {method.name} cannot be saved, because a file never carries code. "
            "Give the method to evaluate or identify, which fit it themselves, or keep the model "
            "in Python"
        )


def write_model(
    output: Path, branches: Iterable[Method], count: int, card: Callable[[], ModelCard]
) -> None:
    """Writes a model file of `count` fitted `branches`.

    The branches may be fitted one by one as they are written, so `card` is called only at the end.
    """
    with hdf5.writing(output, "model") as file:
        write_branches(file, branches, count)
        write_card(file, card())


def write_branches(file: h5py.File, branches: Iterable[Method], count: int) -> None:
    """Writes what each of `count` fitted `branches` has learned, as /parts/BRANCH/PART."""
    for branch, method in enumerate(branches):
        require_saveable(method)
        parts = method.learned()
        if len(parts) == count == 1 and _RESERVED_NAMES.isdisjoint(parts[0]):
            _write_part(file, parts[0], {})
            continue
        branch_group = file.create_group(f"parts/{branch}")
        written: dict[int, h5py.Dataset] = {}
        for number, part in enumerate(parts):
            _write_part(branch_group.create_group(str(number)), part, written)


def _write_part(group: h5py.Group, part: dict[str, Any], written: dict[int, h5py.Dataset]) -> None:
    """An array that several parts share is stored once, and linked to."""
    for name, value in part.items():
        if np.ndim(value) == 0:
            group.attrs[name] = value
        else:
            group[name] = written.get(id(value), value)
            written[id(value)] = group[name]


def write_card(group: h5py.Group, card: ModelCard) -> None:
    """Writes `card`, and below it the cards of earlier models."""
    group.attrs.update(
        method=card.method.name,
        method_settings=json.dumps(card.method.record(), default=repr),
        template_settings=json.dumps(asdict(card.templates)),
        model_digest=card.digest,
    )
    if isinstance(card.method, Chain):
        records = [step.record() for step in card.method.steps]
        group.attrs["method_steps"] = json.dumps(records, default=repr)
    hdf5.write_columns(group, {"fingerprints": card.trained.fingerprints})
    training = group.create_group("training")
    hdf5.write_catalog(training.create_group("sequences"), card.trained)
    hdf5.write_protocol(training, card.protocol)
    hdf5.write_json(training, "about", {name: getattr(card, name) for name in _JSON_FIELDS})
    if card.data_set is not None:
        hdf5.write_columns(training, {"data_set": texts(sorted(card.data_set))})
    if card.earlier:
        write_card(training.create_group("earlier"), card.earlier)


def read_model(path: Path) -> Model:
    """The model in a file. A branch's arrays are read when that branch is asked for."""
    watched = WatchedFile(path)
    with hdf5.reading(path, "model") as file:
        return model_in(watched, read_card(file), path)


def read_card(group: h5py.Group) -> ModelCard:
    """The inverse of `write_card`."""
    training = group["training"]
    record = upgrade_card(hdf5.read_entries(training, ["about", "data_set"]))
    for name in ("template_shape", "trained_on", "value_columns"):  # JSON has no tuples.
        record[name] = tuple(record[name])
    record["feature_shapes"] = list(map(tuple, record["feature_shapes"]))
    steps = json.loads(group.attrs.get("method_steps") or f"[{group.attrs['method_settings']}]")
    try:
        method = chained(list(map(from_record, steps)))
    except GaitError as error:
        raise GaitError(f"{group.file.filename}: {error}") from error
    return ModelCard(
        method=method,
        templates=TemplateSettings.from_record(json.loads(group.attrs["template_settings"])),
        trained=hdf5.read_catalog(training["sequences"]),
        digest=group.attrs["model_digest"],
        protocol=hdf5.read_protocol(training),
        earlier=read_card(training["earlier"]) if "earlier" in training else None,
        **record,
    )


def model_in(watched: WatchedFile, card: ModelCard, path: Path) -> Model:
    """The model whose branches `write_branches` wrote to the file `watched`."""
    if not card.method.can_be_saved:
        raise GaitError(f"{path}: names the method {card.method.name}, and no file may name code")

    def fitted(branch: str) -> Method:
        method = card.method.unfitted()
        with hdf5.reading_again(watched, path) as file:
            groups = [file]
            if "parts" in file:
                branch_group = file[f"parts/{card.branches.index(card.branch_for(branch))}"]
                groups = [branch_group[str(number)] for number in range(len(branch_group))]
            arrays: dict[h5py.Dataset, Array] = {}
            method.restore([_read_part(group, arrays) for group in groups])
        if not (card.templates.gabor or card.earlier):
            vars(method)["input_shape_"] = card.template_shape  # Lets it transform plain arrays.
        return method

    return Model(str(path), card, fitted)


def _read_part(group: h5py.Group, arrays: dict[h5py.Dataset, Array]) -> dict[str, Any]:
    """`arrays` has the datasets read so far, so that parts share an array as they did before."""
    reserved = _RESERVED_NAMES if group.name == "/" else ()
    part = {name: value for name, value in group.attrs.items() if name not in reserved}
    for name, dataset in group.items():
        if name not in reserved:
            if dataset not in arrays:
                arrays[dataset] = dataset[:]
            part[name] = arrays[dataset]
    return part
