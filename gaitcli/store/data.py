"""`Data`, which passes from stage to stage, and the templates and features files that hold it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from math import prod
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gaitcli.compute.machine import Machine, allowed_cores
from gaitcli.compute.rows import Rows, WatchedFile
from gaitcli.core.arrays import Array, flat, texts
from gaitcli.core.catalog import Catalog, Skip
from gaitcli.core.errors import GaitError, UsageError, plural, some
from gaitcli.core.labels import printable
from gaitcli.core.settings import STANDARD_LABELS, TemplateSettings, shown
from gaitcli.core.shards import Shard
from gaitcli.evaluation.protocol import Protocol
from gaitcli.methods.base import Method, Templates
from gaitcli.methods.given import Given, submatrix
from gaitcli.store import hdf5
from gaitcli.store.model import Model, ModelCard, model_in, read_card, write_branches, write_card
from gaitcli.store.outputs import check_outputs
from gaitcli.store.upgrade import upgrade_data
from gaitcli.templates.kinds import kind_of

if TYPE_CHECKING:
    import h5py

# Datasets that a file may have at its root. No label is stored there under one of these names.
_RESERVED_NAMES = {
    *("templates", "unfiltered", "features", "inputs", "parts"),
    *("frame_count", "fingerprints", "training"),
}


@dataclass(frozen=True, repr=False)
class Data:
    """Templates, features or distances with their labels.

    A sequence is one recorded walk. It has a row for each of its templates, usually one for each
    gait cycle, and `len(data)` counts the rows. They stay on disk until `array` or `blocks` asks.

    Attributes
    ----------
    name : str
        What messages call the data: its file or folder.
    catalog : Catalog
        The table of sequences, skipped ones included.
    rows : Rows
        Features or distances if there is a `card`. Else templates, Gabor-filtered if
        `settings.gabor`. Distances have a column for each row.
    unfiltered : Rows
        What `rows` are computed from: the templates before the Gabor filter, or the input of
        `projector`. Otherwise the same as `rows`.
    frame_counts : array (rows,)
        The number of frames behind each row.
    settings : TemplateSettings
        How the templates were made.
    protocol : Protocol or None
        The default protocol of the data set.
    skips : list of Skip
        The frames and files that were left out, and why.
    shards : tuple of Shard
        Which shards of the source this is. Empty if the source was read whole.
    card : ModelCard or None
        For features, the description of the model that made them.
    made_with : str
        The versions of gaitcli and of the libraries that made the templates.
    projector : Model or None
        For features that are too large to store, the model that computes them on each reading.
    origins : tuple of str
        The names of the raw data's folders or files, if it came from any.
    value_columns : tuple of str
        For features from a CSV file, the columns that were values.
    unselected : frozenset of str
        The fingerprints of the source's other sequences, which a selection left out.
    """

    name: str
    catalog: Catalog
    rows: Rows
    unfiltered: Rows
    frame_counts: Array
    settings: TemplateSettings
    protocol: Protocol | None
    skips: list[Skip]
    shards: tuple[Shard, ...] = ()
    card: ModelCard | None = None
    made_with: str = ""
    projector: Model | None = None
    origins: tuple[str, ...] = ()
    value_columns: tuple[str, ...] = ()
    unselected: frozenset[str] = frozenset()

    @property
    def kind(self) -> str:
        """`templates`, `features` or `distances`."""
        if not self.card:
            return "templates"
        return "distances" if isinstance(self.card.method, Given) else "features"

    @property
    def labels(self) -> dict[str, Array]:
        """For each label, and for `sequence`, a new array (n,) with one text for each row."""
        columns = self.catalog.labels | {"sequence": self.catalog.paths}
        return {name: values[self.catalog.row_owners] for name, values in columns.items()}

    @property
    def sources(self) -> tuple[str, ...]:
        """What results call the raw data: its folders or files, without the folders above them."""
        return self.origins or (self.name,)

    def array(self) -> Array:
        """All rows as float32: templates (n, height, width), features (n, ...) or distances."""
        with Machine(allowed_cores()) as machine:
            return self.rows.load(machine)

    def blocks(self, size: int = 256) -> Iterator[Array]:
        """The rows of `array()` in order, a block at a time, so that they need not fit in memory.

        Parameters
        ----------
        size : int
            The most rows in a block.
        """
        for start in range(0, len(self), size):
            with Machine(allowed_cores()) as machine:
                block = self.rows.take(slice(start, start + size)).load(machine)
            yield block

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a templates file or a features file.

        Parameters
        ----------
        path : str or path
            The file to write. It may replace an earlier file of its kind, but no other data.
        """
        if self.kind == "distances":
            raise UsageError("distances have no file of gaitcli's; save them with numpy.savez")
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

    def fingerprints(self) -> frozenset[str]:
        """The fingerprints of the whole source, whatever was selected from it."""
        return self.unselected.union(self.catalog.fingerprints[self.catalog.row_counts > 0])

    def is_known_to(self, card: ModelCard) -> bool:
        """Whether this is of the data set that a model was fitted to, whose split then holds.

        Parameters
        ----------
        card : ModelCard
            The model's card.
        """
        return card.knows(self.catalog, self.fingerprints())

    def take(self, sequences: Array) -> Data:
        """Some of the sequences, with their rows.

        Parameters
        ----------
        sequences : array of int
            Their indices in the catalog, in the order wanted.
        """
        row_indices = self.catalog.rows_of(sequences)
        catalog, rows = self.catalog.take(sequences), self.rows.take(row_indices)
        if self.kind == "distances":
            rows = submatrix(self.rows, row_indices)
        skips = []
        if self.skips:
            dropped = set(self.catalog.paths.tolist()) - set(catalog.paths.tolist())
            skips = [skip for skip in self.skips if skip.path not in dropped]
        return replace(
            self,
            catalog=catalog,
            rows=rows,
            # Rows that are one object are pickled once.
            unfiltered=rows if self.unfiltered is self.rows else self.unfiltered.take(row_indices),
            frame_counts=self.frame_counts[row_indices],
            skips=skips,
        )

    def inputs(self, branch: str = "") -> Templates:
        """The rows as a method takes them.

        Parameters
        ----------
        branch : str
            For the features of a model with several branches, the branch whose features to give.
        """
        card, rows = self.card, self.rows
        if not card:
            gabor, kind, channels = self.settings.gabor, self.settings.kind, self.settings.channels
            return Templates(rows, self.unfiltered, gabor, kind, channels)
        index = card.branches.index(card.branch_for(branch))
        if self.projector:
            rows = self.projector.fitted(branch).features(self.unfiltered, Machine())
        elif len(card.branches) > 1:
            start, shape = sum(map(prod, card.feature_shapes[:index])), card.feature_shapes[index]
            rows = rows.then(partial(_branch_columns, start, shape), shape)
        return Templates(rows, rows, kind="")

    def projected_on_reading(self, model: Model, inputs: Rows) -> Data:
        """The same sequences as features, which are computed whenever they are read.

        Parameters
        ----------
        model : Model
            The model that projects.
        inputs : Rows
            The rows as the model's method has prepared them.
        """
        width = sum(map(prod, model.card.feature_shapes))
        rows = inputs.then(partial(_project_by_every_branch, model), (width,))
        return replace(self, rows=rows, unfiltered=inputs, card=model.card, projector=model)

    def require_columns(self, columns: tuple[str, ...], owner: str) -> None:
        """Refuses features that came from other columns of a CSV file than expected.

        Parameters
        ----------
        columns : tuple of str
            The expected columns. If there are none, any features pass.
        owner : str
            The name of the model or data that expects them.
        """
        if columns and self.value_columns not in ((), columns):
            raise GaitError(
                f"{self.name} has the values {some(list(self.value_columns))}, but {owner} has "
                f"{some(list(columns))}; give the columns the same names, and put them in one "
                "order or list them in `values`"
            )

    def as_pictures(self, templates: Array) -> Array:
        """Templates as pictures (n, height, width) to look at.

        Parameters
        ----------
        templates : array (n, ...)
            Some rows of this data.
        """
        return kind_of(self.settings).as_pictures(templates)

    def with_gabor(self) -> Data:
        """The same templates, with their Gabor magnitudes as the rows."""
        from gaitcli.templates.gabor import gabor_of_channels, gabor_shape

        self.inputs().require_pictures("`gabor`", takes_channels=True)
        channels, shape = self.settings.channels, self.unfiltered.shape
        height, width = gabor_shape((shape[0] // channels, shape[1]))
        filters = partial(gabor_of_channels, channels)
        rows = self.unfiltered.then(filters, (channels * height, width))
        return replace(self, rows=rows, settings=replace(self.settings, gabor=True))

    @staticmethod
    def joined(pieces: list[Data]) -> Data:
        """Several sets of data end to end.

        Parameters
        ----------
        pieces : list of Data
            Their rows must be of one shape.
        """
        if not all(piece.projector for piece in pieces):  # Then all give finished features.
            pieces = [
                replace(piece, unfiltered=piece.rows, projector=None) if piece.projector else piece
                for piece in pieces
            ]
        tables = [piece for piece in pieces if piece.value_columns]
        for table in tables[1:]:
            table.require_columns(tables[0].value_columns, tables[0].name)
        return replace(
            pieces[0],
            # A piece without templates cannot know how many channels they have.
            settings=next((piece for piece in pieces if len(piece.rows)), pieces[0]).settings,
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


def source_names(paths: Iterable[Path]) -> tuple[str, ...]:
    """The names of folders or files, without the folders above them."""
    return tuple(printable(Path(os.path.abspath(path)).name) for path in paths)


def side_by_side(methods: Iterable[Method], block: Array) -> Array:
    """From prepared rows (n, ...) to the flattened features of each method, end to end."""
    return np.hstack([flat(method.project(block)) for method in methods])


def _project_by_every_branch(model: Model, block: Array) -> Array:
    return side_by_side(map(model.fitted, model.card.branches), block)


def _branch_columns(start: int, shape: tuple[int, ...], block: Array) -> Array:
    return block[:, start : start + prod(shape)].reshape(-1, *shape)


def card_of(data: Data, model: Model | None) -> ModelCard | None:
    """The card of `model`, or else of the model that made the features in `data`."""
    return model.card if model else data.card


def write_data(output: Path, data: Data, machine: Machine) -> None:
    """Writes a templates file, or a features file if `data` has a card."""
    stored = {"inputs": data.unfiltered} if data.projector else {data.kind: data.rows}
    if data.settings.gabor and not data.card:
        stored["unfiltered"] = data.unfiltered
    with hdf5.writing(output, data.kind) as file:
        _write_all_but_rows(file, data)
        if model := data.projector:
            write_branches(file, map(model.fitted, model.card.branches), len(model.card.branches))
        for name, rows in stored.items():
            dataset = file.create_dataset(name, (len(rows), *rows.shape), np.float32)
            for span, block in rows.blocks(machine):
                dataset[span] = block


def write_features(
    output: Path,
    data: Data,
    shape: tuple[int, ...],
    blocks: Iterable[tuple[tuple[slice, ...], Array]],
) -> None:
    """Writes the labels of `data`, and features of `shape` that come as (slices, block) pairs."""
    with hdf5.writing(output, "features") as file:
        _write_all_but_rows(file, data)
        dataset = file.create_dataset("features", shape, np.float32)
        for slices, block in blocks:
            dataset[slices] = block


def _write_all_but_rows(file: h5py.File, data: Data) -> None:
    catalog = data.catalog
    hdf5.write_protocol(file, data.protocol)
    hdf5.write_catalog(file.create_group("sequences"), catalog)
    skipped = {name: texts(getattr(skip, name) for skip in data.skips) for name in Skip._fields}
    skipped["frames"] = skipped["frames"].astype(np.int32)
    hdf5.write_columns(file.create_group("skipped"), skipped)
    file.attrs["template_settings"] = json.dumps(asdict(data.settings))
    if data.card:
        write_card(file, data.card)
    file["shards"] = np.array([shard[:2] for shard in data.shards], np.int32).reshape(-1, 2)
    hdf5.write_json(file, "shard_sources", [shard[2:] for shard in data.shards])
    file.attrs["made_with"] = data.made_with
    file.attrs["sources"] = json.dumps(data.sources)
    file.attrs["value_columns"] = json.dumps(data.value_columns)
    unselected = sorted(data.unselected.difference(catalog.fingerprints))
    hdf5.write_columns(file, {"unselected": texts(unselected)})

    # For other programs, the labels are repeated at the root with one entry for each row.
    per_row = {name: catalog.labels[name] for name in STANDARD_LABELS}
    per_row |= {"sequence": catalog.paths, "cycle_frames": catalog.facts["cycle_frames"]}
    taken = {*file, *per_row, *_RESERVED_NAMES}
    per_row |= {name: values for name, values in catalog.labels.items() if name not in taken}
    hdf5.write_columns(file, {name: values[catalog.row_owners] for name, values in per_row.items()})
    file["frame_count"] = data.frame_counts


def read_data(path: Path) -> Data:
    """A templates file or a features file. Its rows are read when they are needed."""
    watched = WatchedFile(path)
    with hdf5.reading(path, "templates", "features") as file:
        kind, catalog = file.attrs["kind"], hdf5.read_catalog(file["sequences"])
        entries = hdf5.read_entries(file, ["skipped", "shards", "shard_sources", "unselected"])
        entries = upgrade_data({**file.attrs, **entries}, catalog)
        card = read_card(file) if kind == "features" else None
        holds_inputs = card is not None and "features" not in file  # See `Data.projector`.
        rows = hdf5.rows_in(file["inputs" if holds_inputs else kind], watched)
        unfiltered = hdf5.rows_in(file["unfiltered"], watched) if "unfiltered" in file else rows
        frame_counts = file["frame_count"][:]
        if {len(rows), len(unfiltered), len(frame_counts)} != {catalog.row_counts.sum()}:
            raise ValueError(f"/{kind} and /sequences differ in their number of rows")
        skip_columns = [entries["skipped"][name].tolist() for name in Skip._fields]
        shards = zip(entries["shards"].tolist(), entries["shard_sources"])
        data = Data(
            name=str(path),
            catalog=catalog,
            rows=rows,
            unfiltered=unfiltered,
            frame_counts=frame_counts,
            settings=TemplateSettings.from_record(json.loads(entries["template_settings"])),
            protocol=hdf5.read_protocol(file),
            skips=list(map(Skip, *skip_columns)),
            shards=tuple(Shard(*share, *source) for share, source in shards),
            card=card,
            made_with=entries["made_with"],
            origins=tuple(json.loads(entries["sources"])) or source_names([path]),
            value_columns=tuple(json.loads(entries["value_columns"])),
            unselected=frozenset(entries["unselected"]),
        )
        if card and holds_inputs:
            return data.projected_on_reading(model_in(watched, card, path), rows)
        return data
