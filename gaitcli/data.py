"""What passes from stage to stage: templates or features with their labels, and models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gaitcli.arrays import Array, texts
from gaitcli.catalog import Catalog
from gaitcli.evaluation.protocol import Protocol
from gaitcli.labels import canonical
from gaitcli.rows import Rows
from gaitcli.settings import MethodSettings, TemplateSettings
from gaitcli.shards import Shard
from gaitcli.subspaces.base import Method, Part


class Skip(NamedTuple):
    """Frames of one sequence, or of a folder that is none, left out for one reason."""

    path: str
    reason: str
    frames: int
    files: str


@dataclass(frozen=True)
class ModelCard:
    """All about a model but its matrices. Features carry their model's card."""

    method: MethodSettings
    templates: TemplateSettings
    template_shape: tuple[int, ...]
    protocol: Protocol | None
    train: str  # The selector.
    trained: Catalog
    axis: str  # With a branch for each gallery, the label that tells them apart.
    branches: list[str]  # The label's value for each; [""] for a model that serves all.
    feature_shapes: list[tuple[int, ...]]
    digest: str
    split_given: bool = False  # Whether `fit` was told the protocol, or took the data's.

    def branch_for(self, value: str) -> str | None:
        """The model's own spelling of a value of its axis, if it has a branch for that."""
        return next((own for own in self.branches if canonical(own) == canonical(value)), None)

    def trained_for(self, value: str) -> Array:
        """The places in `trained` of the sequences behind the branch for `value`."""
        return np.flatnonzero(self.trained.label(self.axis) == self.branch_for(value))


@dataclass(frozen=True)
class Model:
    name: str
    card: ModelCard
    parts: Callable[[str], list[Part]]  # Loads one branch.


@dataclass(frozen=True)
class Data:
    name: str
    catalog: Catalog
    rows: Rows  # Features if there is a card; else templates, filtered if the settings say so.
    unfiltered: Rows
    frame_counts: Array
    settings: TemplateSettings
    protocol: Protocol | None
    skips: list[Skip]
    shards: tuple[Shard, ...] = ()
    card: ModelCard | None = None
    made_with: str = ""  # The versions of gaitcli and its libraries behind the templates.

    def take(self, sequences: Array) -> "Data":
        rows = self.catalog.rows_of(sequences)
        catalog = self.catalog.take(sequences)
        gone = set(self.catalog.paths.tolist()) - set(catalog.paths.tolist()) if self.skips else ()
        return replace(
            self,
            catalog=catalog,
            rows=self.rows.take(rows),
            unfiltered=self.unfiltered.take(rows),
            frame_counts=self.frame_counts[rows],
            skips=[skip for skip in self.skips if skip.path not in gone],
        )

    def inputs_for(self, method: Method) -> Rows:
        return method.inputs(self.unfiltered, self.rows, self.settings.gabor)

    def with_gabor(self) -> "Data":
        if self.settings.gabor:
            return self
        from gaitcli.templates.gabor import gabor, gabor_shape

        rows = self.unfiltered.then(gabor, gabor_shape(self.unfiltered.shape))
        return replace(self, rows=rows, settings=replace(self.settings, gabor=True))

    @staticmethod
    def joined(pieces: list["Data"]) -> "Data":
        return replace(
            pieces[0],
            name=", ".join(piece.name for piece in pieces),
            catalog=Catalog.joined([piece.catalog for piece in pieces]),
            rows=Rows.joined([piece.rows for piece in pieces]),
            unfiltered=Rows.joined([piece.unfiltered for piece in pieces]),
            frame_counts=np.concatenate([piece.frame_counts for piece in pieces]),
            protocol=next((piece.protocol for piece in pieces if piece.protocol), None),
            skips=sorted({skip for piece in pieces for skip in piece.skips}),
            shards=tuple(sorted({shard for piece in pieces for shard in piece.shards})),
            made_with="; ".join(sorted({piece.made_with for piece in pieces})),
        )


def card_of(data: Data, model: Model | None) -> ModelCard | None:
    """Of the model that made the features, or that is about to."""
    return model.card if model else data.card


def skip_columns(skips: list[Skip]) -> dict[str, Array]:
    columns = {name: texts(getattr(skip, name) for skip in skips) for name in Skip._fields}
    return columns | {"frames": columns["frames"].astype(np.int32)}
