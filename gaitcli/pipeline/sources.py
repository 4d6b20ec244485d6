"""Opening a command's sources, and running the templates stage on those that need it."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gaitcli.arrays import Array, natural_key
from gaitcli.catalog import Catalog
from gaitcli.data import Data, Model
from gaitcli.datasets.names import as_label
from gaitcli.errors import GaitError, UsageError, plural
from gaitcli.evaluation.protocol import named_protocol
from gaitcli.evaluation.selectors import Selector
from gaitcli.pipeline import accounting
from gaitcli.runtime.machine import Machine
from gaitcli.runtime.messages import note, warn
from gaitcli.settings import TemplateSettings, as_option
from gaitcli.shards import Shard, hashed, in_shard
from gaitcli.store.overwriting import protect_frames

if TYPE_CHECKING:
    from gaitcli.datasets.sequences import Found, Sequence
    from gaitcli.store.spool import Spool


@dataclass(frozen=True)
class Reading:
    """How to read the sources. `given` holds the template options that were typed."""

    given: dict[str, Any] = field(default_factory=dict)
    layout: str | None = None
    select: Selector | None = None
    strict: bool = False
    shard: tuple[int, int] | None = None
    update: bool = False
    labelled: bool = True
    most: int | None = None  # Sequences, spread evenly.
    outputs: tuple[Path, ...] = ()  # None of these may turn out to be a frame.

    def for_files(self) -> "Reading":
        """Without the options that only a folder can take."""
        given = {name: value for name, value in self.given.items() if name == "gabor"}
        return replace(self, given=given, layout=None, update=False)

    def folder_options(self) -> list[str]:
        others = {"layout": self.layout, "update": self.update}
        typed = [as_option(name, value) for name, value in self.given.items() if name != "gabor"]
        return typed + [as_option(name) for name, value in others.items() if value]


@dataclass(frozen=True)
class Required:
    """The templates that a model or an enrolled file was made with."""

    name: str
    settings: TemplateSettings
    shape: tuple[int, ...]

    @staticmethod
    def by(model: Model) -> "Required":
        return Required(model.name, model.card.templates, model.card.template_shape)

    @staticmethod
    def like(data: Data) -> "Required":
        shape = data.card.template_shape if data.card else data.unfiltered.shape
        return Required(data.name, data.settings, shape)

    def check(self, name: str, settings: TemplateSettings, shape: tuple[int, ...] | None) -> None:
        differences = settings.differences(self.settings)
        if shape and all(shape) and all(self.shape) and shape != self.shape:
            differences.append("size is {}x{}, not {}x{}".format(*shape, *self.shape))
        if differences:
            raise GaitError(f"{name} does not fit {self.name}: {'; '.join(differences)}")


def is_stage_file(path: Path) -> bool:
    if not os.path.exists(path):
        raise GaitError(f"{path}: no such file or folder")
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in (".h5", ".hdf5") or file.read(4) == b"\x89HDF"


def open_sources(
    paths: list[Path],
    reading: Reading,
    machine: Machine,
    kinds: tuple[str, ...] = ("templates",),
    required: Required | None = None,
    spool: "Spool | None" = None,
) -> Data:
    files = [path for path in paths if is_stage_file(path)]
    folders = [path for path in paths if path not in files]
    pieces = []
    if files:
        from gaitcli.store.rows_file import read_data

        pieces = [read_data(path, *kinds) for path in files]
        _check_options(pieces[0], reading, bool(folders))
    if folders:
        like = required or (Required.like(pieces[0]) if pieces else None)
        # Beside files, the sequences are chosen once all are known.
        own = replace(reading, select=None, shard=None) if files else reading
        pieces.append(_from_folders(folders, own, machine, like, spool))

    gabor = reading.given.get("gabor") or (required and required.settings.gabor)
    gabor = gabor or any(piece.settings.gabor for piece in pieces)
    data = _joined(pieces, bool(gabor))
    if files:
        data = replace(data, catalog=accounting.with_one_spelling(data.catalog, data.name))
        wanted, shards = chosen(data.catalog, reading, paths)
        data = data.take(wanted) if len(wanted) < len(data.catalog) else data
        if shards:
            accounting.require_all_shards(data)
            data = replace(data, shards=shards)
        if reading.strict:
            accounting.require_no_skips(data)
    if required:
        required.check(data.name, data.settings, Required.like(data).shape)
    return data


def _check_options(data: Data, reading: Reading, with_folders: bool) -> None:
    typed = [] if with_folders else reading.folder_options()
    if data.card and reading.given.get("gabor"):
        typed.append("--gabor")
    if typed:
        kind = "features" if data.card else "templates"
        raise UsageError(f"{typed[0]} does not apply to {data.name}, which already holds {kind}")


def _joined(pieces: list[Data], gabor: bool) -> Data:
    first = pieces[0]
    for piece in pieces[1:]:
        if (piece.card and piece.card.digest) != (first.card and first.card.digest):
            raise GaitError(f"{piece.name} and {first.name} were not projected by the same model")
        plain = replace(piece.settings, gabor=first.settings.gabor)
        Required.like(first).check(piece.name, plain, Required.like(piece).shape)
    if len(versions := sorted({piece.made_with for piece in pieces})) > 1:
        warn(
            f"templates made with {' and with '.join(versions)} are joined, and may differ a "
            "little for that alone; build them again with one installation"
        )
    data = first if len(pieces) == 1 else _in_order(Data.joined(pieces))
    if gabor and not data.card and not all(piece.settings.gabor for piece in pieces):
        return replace(data, settings=replace(data.settings, gabor=False)).with_gabor()
    return data


def _in_order(data: Data) -> Data:
    """By path, so that shards give what one run would, and without sequences given twice."""
    catalog = data.catalog
    labels = catalog.with_one_spelling().labels
    identities = zip(catalog.paths, catalog.fingerprints, *labels.values())
    distinct = {identity: place for place, identity in reversed(list(enumerate(identities)))}
    if repeats := len(catalog) - len(distinct):
        note(f"{plural(repeats, 'sequence')} given twice; each counts once")
    order = sorted(
        distinct.values(), key=lambda place: (natural_key(str(catalog.paths[place])), place)
    )
    return data.take(np.array(order, int))


def chosen(
    catalog: Catalog, reading: Reading, sources: list[Path]
) -> tuple[Array, tuple[Shard, ...]]:
    """The places of the sequences to use, and the shard that they make, if one was asked for."""
    mask = np.ones(len(catalog), bool)
    if reading.select:
        mask = reading.select.select(catalog.selectable)
        if not mask.any():
            raise GaitError(f"--select '{reading.select.brief()}': no sequence fits all its terms")
        accounting.report_unmatched([reading.select], catalog, reading.strict)
    shards: tuple[Shard, ...] = ()
    if reading.shard:
        place = hashed([*map(os.path.realpath, sources), str(reading.select)])
        shards = (Shard(*reading.shard, hashed(catalog.paths[mask].tolist()), place),)
        mask &= in_shard(catalog.paths, *reading.shard)
    places = np.flatnonzero(mask)
    if reading.most and len(places) > reading.most:
        places = places[np.linspace(0, len(places) - 1, reading.most).round().astype(int)]
    return places, shards


def find(path: Path, reading: Reading, machine: Machine, kind: str | None = None) -> "Found":
    from gaitcli.datasets.discovery import find_sequences
    from gaitcli.datasets.layouts import named_layout

    layout = named_layout(reading.layout) if reading.layout else None
    found = find_sequences(path, layout, reading.given.get("kind", kind), machine, reading.labelled)
    folders = (sequence.folder.on_disk for sequence in found.sequences)
    protect_frames(reading.outputs, folders, any(s.single for s in found.sequences))
    return found


def _settings_for(
    path: Path, found: "Found", reading: Reading, like: Required | None
) -> TemplateSettings:
    kind = found.kind or "gei"
    start = TemplateSettings(kind, aligned=found.aligned and kind != "image")
    if like:
        start = like.settings if found.kind is None else replace(like.settings, kind=kind)
    elif reading.given.get("kind") == "image":
        start = TemplateSettings()
    settings = start.with_options(reading.given)
    pictures = any(s.single and not s.pickled for s in found.sequences)
    if pictures != (settings.kind == "image"):
        held = "finished pictures; use --kind image" if pictures else "sequences of frames"
        raise GaitError(f"{path}: --kind {settings.kind} does not apply to {held}")
    if like:
        gabor = settings.gabor or like.settings.gabor
        like.check(str(path), replace(settings, gabor=gabor), settings.size)
    return settings


def _from_folders(
    paths: list[Path],
    reading: Reading,
    machine: Machine,
    like: Required | None,
    spool: "Spool | None",
) -> Data:
    from gaitcli.datasets.sequences import labels_of
    from gaitcli.pipeline import templates
    from gaitcli.pipeline.reuse import EarlierWork

    founds = [find(path, reading, machine, like.settings.kind if like else None) for path in paths]
    settings, *others = (_settings_for(p, found, reading, like) for p, found in zip(paths, founds))
    for path, other in zip(paths[1:], others):
        Required(str(paths[0]), settings, ()).check(str(path), other, None)
    sequences = [
        sequence if reading.labelled or len(paths) == 1 else _named_from(path, sequence)
        for path, found in zip(paths, founds)
        for sequence in found.sequences
    ]
    earlier = EarlierWork(spool.output if spool and reading.update else None)
    name = ", ".join(map(str, paths))
    listed = accounting.with_one_spelling(labels_of(sequences), name)
    wanted, shards = chosen(listed, reading, paths)
    sequences = [sequences[place] for place in wanted]
    data = templates.build_templates(name, sequences, settings, machine, spool, earlier)
    protocol = next((found.protocol for found in founds if found.protocol), None)
    data = replace(
        data,
        catalog=Catalog(data.catalog.facts, listed.take(wanted).labels),
        protocol=named_protocol(protocol) if protocol else None,
        skips=sorted(data.skips + [skip for found in founds for skip in found.unmatched]),
        shards=shards,
    )
    earlier.account_for_losses(data, set(listed.paths.tolist()))
    accounting.report_skips(data, reading.strict)
    return data if len(paths) == 1 else _in_order(data)


def _named_from(source: Path, sequence: "Sequence") -> "Sequence":
    """Without labels, only its source tells one folder `090` from another."""
    above = source.parent if sequence.path.split("/")[0] == source.name else source
    return replace(sequence, path=as_label((above / sequence.path).as_posix()))
