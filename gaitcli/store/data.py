"""What passes from stage to stage: templates or features with their labels, and models."""

import copy
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from math import prod
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gaitcli.core import usercode
from gaitcli.core.arrays import Array, flat
from gaitcli.core.catalog import Catalog, Skip
from gaitcli.core.errors import GaitError, UsageError, plural, some
from gaitcli.core.labels import canonical, printable
from gaitcli.core.settings import TemplateSettings, shown
from gaitcli.core.shards import Shard
from gaitcli.protocols.protocol import Protocol
from gaitcli.runtime.machine import Machine, allowed_cores
from gaitcli.runtime.rows import Rows
from gaitcli.store.overwriting import check_outputs
from gaitcli.subspaces import METHODS
from gaitcli.subspaces.training import Templates
from gaitcli.templates.kinds import kind_of

if TYPE_CHECKING:
    from gaitcli.subspaces.method import Method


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

    def knows(self, data: "Data") -> bool:
        """Whether `data` is of the set that it was fitted to, so that its split and names hold."""
        fingerprints = self.data_set or frozenset(self.trained.fingerprints.tolist())
        if not fingerprints.isdisjoint(data.fingerprints()):
            return True
        if self.earlier and self.earlier.knows(data):
            return True
        return bool(len(self.trained) and self.trained.copies_in(data.catalog).any())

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
        from gaitcli.store.model_file import write_model

        check_outputs([(Path(path), "model")], [])
        card = self.card
        write_model(Path(path), map(self.fitted, card.branches), len(card.branches), lambda: card)

    def __repr__(self) -> str:
        trained = plural(len(self.card.trained), "sequence")
        return f"<gaitcli model: {self.card.method.name}, fitted to {trained}>"


@dataclass(frozen=True, repr=False)
class Data:
    """Templates or features, with their labels. The rows are read when they are asked for."""

    name: str
    catalog: Catalog
    rows: Rows  # Features if there is a card; else templates, filtered if the settings say so.
    unfiltered: Rows
    frame_counts: Array  # (rows,)
    settings: TemplateSettings
    protocol: Protocol | None
    skips: list[Skip]
    shards: tuple[Shard, ...] = ()
    card: ModelCard | None = None
    made_with: str = ""  # The versions of gaitcli and its libraries behind the templates.
    # Where features would be far larger than what they are made of, `unfiltered` holds the rows
    # that this model projects, and `rows` are computed from those whenever they are read.
    projector: Model | None = None
    origins: tuple[str, ...] = ()  # The `source_names` of the raw data, if it came from files.
    value_columns: tuple[str, ...] = ()  # Of the CSV file that the features came from.
    unselected: frozenset[str] = frozenset()  # Fingerprints of other sequences of the same source.

    def fingerprints(self) -> frozenset[str]:
        """Those by which its source is recognised, whatever was selected from it."""
        return self.unselected.union(self.catalog.fingerprints[self.catalog.row_counts > 0])

    @property
    def sources(self) -> tuple[str, ...]:
        """What results call the raw data: its folders or files, without the folders above them."""
        return self.origins or (self.name,)

    @property
    def kind(self) -> str:
        """`templates` or `features`."""
        return "features" if self.card else "templates"

    @property
    def labels(self) -> dict[str, Array]:
        """For each label, and for `sequence`, a new array (n,) with one text for each row."""
        owners = self.catalog.row_owners
        return {
            name: values[owners]
            for name, values in (self.catalog.labels | {"sequence": self.catalog.paths}).items()
        }

    def array(self) -> Array:
        """All rows, as float32 (n, height, width) for templates and (n, ...) for features."""
        with Machine(allowed_cores()) as machine:
            return self.rows.load(machine)

    def blocks(self, size: int = 256) -> Iterator[Array]:
        """The rows of `array()` in order, up to `size` at a time, so that they need not all fit."""
        for start in range(0, len(self), size):
            with Machine(allowed_cores()) as machine:
                block = self.rows.take(slice(start, start + size)).load(machine)
            yield block

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a templates file or a features file."""
        from gaitcli.store.rows_file import write_data

        check_outputs([(Path(path), self.kind)], [])
        with Machine(allowed_cores()) as machine:
            write_data(Path(path), self, machine)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        counts = self.catalog.counts()
        return (
            f"<gaitcli {self.kind}: {plural(len(self), 'row')} of {shown(self.rows.shape)}, "
            f"{plural(counts['sequences'], 'sequence')}, {plural(counts['subjects'], 'subject')}>"
        )

    def take(self, sequences: Array) -> "Data":
        """The sequences at the places `sequences` of the catalog, in that order."""
        rows = self.catalog.rows_of(sequences)
        catalog = self.catalog.take(sequences)
        gone = set(self.catalog.paths.tolist()) - set(catalog.paths.tolist()) if self.skips else ()
        taken = self.rows.take(rows)
        return replace(
            self,
            catalog=catalog,
            rows=taken,
            # Rows that are one object are pickled once.
            unfiltered=taken if self.unfiltered is self.rows else self.unfiltered.take(rows),
            frame_counts=self.frame_counts[rows],
            skips=[skip for skip in self.skips if skip.path not in gone],
        )

    def inputs(self, branch: str = "") -> Templates:
        """The rows as a method takes them. Of several branches' features, those for `branch`."""
        card, rows = self.card, self.rows
        if not card:
            return Templates(rows, self.unfiltered, self.settings.gabor, self.settings.kind)
        place = card.branches.index(card.branch_for(branch))
        if self.projector:
            rows = self.projector.fitted(branch).features(self.unfiltered, Machine())
        elif len(card.branches) > 1:
            start, shape = sum(map(prod, card.feature_shapes[:place])), card.feature_shapes[place]
            rows = rows.then(partial(_columns, start, shape), shape)
        return Templates(rows, rows, kind="")

    def projected_on_reading(self, model: Model, inputs: Rows) -> "Data":
        """The features that `model` makes of `inputs`, which its method has prepared."""
        width = sum(map(prod, model.card.feature_shapes))
        rows = inputs.then(partial(_by_every_branch, model), (width,))
        return replace(self, rows=rows, unfiltered=inputs, card=model.card, projector=model)

    def require_columns(self, columns: tuple[str, ...], owner: str) -> None:
        """Refuses features from other columns of a CSV file than the `columns` of `owner`."""
        if columns and self.value_columns not in ((), columns):
            raise GaitError(
                f"{self.name} has the values {some(list(self.value_columns))}, but {owner} has "
                f"{some(list(columns))}; give the columns the same names, and put them in one "
                "order or list them in `values`"
            )

    def as_pictures(self, templates: Array) -> Array:
        """Some of its `templates` (n, ...) as pictures (n, height, width) to look at."""
        return kind_of(self.settings).as_pictures(templates)

    def with_gabor(self) -> "Data":
        """The same templates, with their Gabor magnitudes as the rows."""
        from gaitcli.templates.gabor import gabor, gabor_shape

        self.inputs().require_pictures("`gabor`")
        rows = self.unfiltered.then(gabor, gabor_shape(self.unfiltered.shape))
        return replace(self, rows=rows, settings=replace(self.settings, gabor=True))

    @staticmethod
    def joined(pieces: list["Data"]) -> "Data":
        """The pieces end to end. Their rows must be of one shape."""
        if not all(piece.projector for piece in pieces):
            pieces = [
                replace(piece, unfiltered=piece.rows, projector=None) if piece.projector else piece
                for piece in pieces
            ]
        tables = [piece for piece in pieces if piece.value_columns]
        for table in tables[1:]:
            table.require_columns(tables[0].value_columns, tables[0].name)
        return replace(
            pieces[0],
            value_columns=tables[0].value_columns if tables else (),
            unselected=frozenset().union(*(piece.unselected for piece in pieces)),
            name=", ".join(piece.name for piece in pieces),
            origins=tuple(sorted({source for piece in pieces for source in piece.sources})),
            catalog=Catalog.joined([piece.catalog for piece in pieces]),
            rows=Rows.joined([piece.rows for piece in pieces]),
            unfiltered=Rows.joined([piece.unfiltered for piece in pieces]),
            frame_counts=np.concatenate([piece.frame_counts for piece in pieces]),
            protocol=next((piece.protocol for piece in pieces if piece.protocol), None),
            skips=sorted({skip for piece in pieces for skip in piece.skips}),
            shards=tuple(sorted({shard for piece in pieces for shard in piece.shards})),
            made_with="; ".join(sorted({piece.made_with for piece in pieces} - {""})),
        )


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


def source_names(paths: Iterable[Path]) -> tuple[str, ...]:
    """The names of folders or files, without the folders above them."""
    return tuple(printable(Path(os.path.abspath(path)).name) for path in paths)


def side_by_side(methods: "Iterable[Method]", block: Array) -> Array:
    """From prepared rows (n, ...) to the flattened features of each method, end to end."""
    return np.hstack([flat(method.project(block)) for method in methods])


def _by_every_branch(model: Model, block: Array) -> Array:
    return side_by_side(map(model.fitted, model.card.branches), block)


def _columns(start: int, shape: tuple[int, ...], block: Array) -> Array:
    return block[:, start : start + prod(shape)].reshape(-1, *shape)


def card_of(data: Data, model: Model | None) -> ModelCard | None:
    """Of the model that made the features, or that is about to."""
    return model.card if model else data.card
