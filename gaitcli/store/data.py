"""What passes from stage to stage: templates or features with their labels, and models."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from math import prod
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from gaitcli.compute.machine import Machine, allowed_cores
from gaitcli.compute.rows import Rows
from gaitcli.core.arrays import Array, flat, texts
from gaitcli.core.catalog import Catalog, Skip
from gaitcli.core.errors import GaitError, plural, some
from gaitcli.core.labels import printable
from gaitcli.core.settings import STANDARD_LABELS, TemplateSettings, shown
from gaitcli.core.shards import Shard
from gaitcli.evaluation.protocol import Protocol
from gaitcli.methods.base import Templates
from gaitcli.store import hdf5
from gaitcli.store.model import Model, ModelCard, model_in, read_card, write_branches, write_card
from gaitcli.store.outputs import check_outputs
from gaitcli.templates.kinds import kind_of

if TYPE_CHECKING:
    from gaitcli.methods.base import Method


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

    def is_known_to(self, card: ModelCard) -> bool:
        """Whether it is of the data set that a model was fitted to, whose split then holds."""
        return card.knows(self.catalog, self.fingerprints())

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


# Templates files and features files, which differ only in what their rows are.

# What a file may hold at its root, so that no further label can be stored under these names.
_OTHER_NAMES = {"templates", "unfiltered", "features", "inputs", "parts"}
_OTHER_NAMES |= {"frame_count", "fingerprints", "training"}


def write_data(output: Path, data: Data, machine: Machine) -> None:
    """Writes a templates file, or a features file if `data` has a card."""
    stored = {"inputs": data.unfiltered} if data.projector else {data.kind: data.rows}
    if data.settings.gabor and not data.card:
        stored["unfiltered"] = data.unfiltered
    with hdf5.writing(output, data.kind) as file:
        _write_labels(file, data)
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
    """Writes the labels of `data`, and features of `shape` that come as (where, block) pairs."""
    with hdf5.writing(output, "features") as file:
        _write_labels(file, data)
        dataset = file.create_dataset("features", shape, np.float32)
        for where, block in blocks:
            dataset[where] = block


def _write_labels(file: h5py.File, data: Data) -> None:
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
    per_row = {name: catalog.labels[name] for name in STANDARD_LABELS}
    per_row |= {"sequence": catalog.paths, "cycle_frames": catalog.facts["cycle_frames"]}
    # A further label keeps clear of the file's own names; it is in /sequences/labels in any case.
    taken = {*file, *per_row, *_OTHER_NAMES}
    per_row |= {name: values for name, values in catalog.labels.items() if name not in taken}
    hdf5.write_columns(file, {name: values[catalog.row_owners] for name, values in per_row.items()})
    file["frame_count"] = data.frame_counts


def read_data(path: Path) -> Data:
    """A templates file or a features file. Its rows are read when they are needed."""
    with hdf5.opened(path, "templates", "features") as (file, watched):
        kind, card = file.attrs["kind"], None
        if kind == "features":
            card = read_card(file)
        catalog = hdf5.read_catalog(file["sequences"])
        settings = TemplateSettings.from_record(json.loads(file.attrs["template_settings"]))
        holds_inputs = card is not None and kind not in file
        rows = hdf5.rows_in(file["inputs" if holds_inputs else kind], watched)
        unfiltered = hdf5.rows_in(file["unfiltered"], watched) if "unfiltered" in file else rows
        if {len(rows), len(unfiltered), len(file["frame_count"])} != {catalog.row_counts.sum()}:
            raise ValueError(f"/{kind} and /sequences differ in their number of rows")
        skipped = hdf5.read_columns(file["skipped"])
        data = Data(
            str(path),
            catalog,
            rows,
            unfiltered,
            file["frame_count"][:],
            settings,
            hdf5.read_protocol(file),
            list(map(Skip, *(skipped[name].tolist() for name in Skip._fields))),
            _read_shards(file, catalog),
            card,
            file.attrs.get("made_with", f"gaitcli {file.attrs['gaitcli_version']}"),
            origins=tuple(json.loads(file.attrs.get("sources", "[]"))) or source_names([path]),
            value_columns=tuple(json.loads(file.attrs.get("value_columns", "[]"))),
            unselected=frozenset(file["unselected"].asstr()[:] if "unselected" in file else ()),
        )
        if card and holds_inputs:
            return data.projected_on_reading(model_in(watched, card, path), rows)
        return data


def _read_shards(file: h5py.File, catalog: Catalog) -> tuple[Shard, ...]:
    shares = file["shards"][:].tolist()
    if file.attrs["format_version"] > 1:
        sources = hdf5.read_json(file, "shard_sources")
    else:  # Format 1 names no source, so only their content tells two shards of one number apart.
        sources = [("", catalog.digest) for _ in shares]
    return tuple(Shard(*share, *source) for share, source in zip(shares, sources))
