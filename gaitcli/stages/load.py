"""Opening sources of any kind as one set of data, with the templates stage where it is needed."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import natural_key
from gaitcli.core.errors import GaitError, UsageError, plural
from gaitcli.stages import skips as accounting
from gaitcli.stages.reading import ReadOptions, TemplateSpec, chosen
from gaitcli.store.array_files import holds_arrays, is_table
from gaitcli.store.data import Data, source_names

if TYPE_CHECKING:
    from gaitcli.store.spool import Spool

Source = Path | Data
SILHOUETTES, IMPORTED = "silhouettes", "imported"


def kind_of_source(source: Source, values: list[str] | None = None) -> str:
    """`SILHOUETTES`, `IMPORTED`, or the kind of one of gaitcli's own files.

    With the option `values`, a CSV file is a table of features and never a manifest.
    """
    if isinstance(source, Data):
        return source.kind
    if not os.path.exists(source):
        raise GaitError(f"{source}: no such file or folder")
    if not source.is_file():
        return SILHOUETTES
    if (values and is_table(source)) or holds_arrays(source):
        return IMPORTED
    with source.open("rb") as file:
        if source.suffix.lower() not in (".h5", ".hdf5") and file.read(4) != b"\x89HDF":
            return SILHOUETTES
    from gaitcli.store import hdf5

    return hdf5.kind_of(source)


def open_sources(
    sources: list[Source],
    options: ReadOptions,
    machine: Machine,
    required: TemplateSpec | None = None,
    spool: "Spool | None" = None,
) -> Data:
    """The sources joined. Silhouettes become templates like `required`, kept in `spool`."""
    pieces, folders = [], []
    for source in sources:
        kind = kind_of_source(source, options.values)
        if isinstance(source, Path) and kind == SILHOUETTES:
            folders.append(source)
        else:
            pieces.append(_opened(source, kind, options, machine))
    stored = bool(pieces)
    if stored:
        _check_options(pieces[0], options, bool(folders))
    if folders:
        like = required or (TemplateSpec.of(pieces[0]) if stored else None)
        # Beside stored rows, the sequences are chosen once all are known.
        own = replace(options, select=None, shard=None, check_protocol=None) if stored else options
        pieces.append(_from_folders(folders, own, machine, like, spool))

    gabor = options.given.get("gabor") or (required and required.settings.gabor)
    data = _joined(pieces, bool(gabor), machine)
    settings = [own.settings for own in (*pieces, required) if own is not None]
    accounting.report_mixed_masks({own.segmenter for own in settings}, machine.console)
    if stored:
        catalog = accounting.with_one_spelling(data.catalog, data.name, machine.console)
        data = replace(data, catalog=catalog)
        places = [source for source in sources if isinstance(source, Path)]
        wanted, shards = chosen(catalog, options, places, machine.console)
        if len(wanted) < len(catalog):
            data = replace(data.take(wanted), unselected=data.fingerprints())
        if shards:
            accounting.require_all_shards(data)
            data = replace(data, shards=shards)
        if options.strict:
            accounting.require_no_skips(data)
    if required and not data.card and len(data):
        required.check(TemplateSpec.of(data))
    return data


def _opened(source: Source, kind: str, options: ReadOptions, machine: Machine) -> Data:
    if isinstance(source, Data):
        return source
    if kind == IMPORTED:
        from gaitcli.store.imported import import_file

        return import_file(source, machine.console, options.values)
    from gaitcli.store.data import read_data

    return read_data(source)


def _check_options(data: Data, options: ReadOptions, with_folders: bool) -> None:
    if data.card and with_folders:
        raise GaitError(f"{data.name} holds features, which cannot be joined with silhouettes")
    refused = [] if with_folders else options.for_folders_only()
    if data.card and options.given.get("gabor"):
        refused.append("`gabor`")
    if refused:
        raise UsageError(
            f"{refused[0]} does not apply to {data.name}, which already holds {data.kind}"
        )


def _joined(pieces: list[Data], gabor: bool, machine: Machine) -> Data:
    first = pieces[0]
    for piece in pieces[1:]:
        piece.require_columns(first.value_columns, first.name)
        if (piece.card and piece.card.digest) != (first.card and first.card.digest):
            raise GaitError(f"{piece.name} and {first.name} were not projected by the same model")
        TemplateSpec.of(first).unfiltered().check(TemplateSpec.of(piece).unfiltered())
    if len(versions := sorted({piece.made_with for piece in pieces} - {""})) > 1:
        machine.console.warn(
            f"templates made with {' and with '.join(versions)} are joined, and may differ a "
            "little for that alone; build them again with one installation"
        )
    filtered = [piece.settings.gabor for piece in pieces]
    if (gabor or any(filtered)) and not first.card:
        pieces = [piece if done else piece.with_gabor() for piece, done in zip(pieces, filtered)]
    return pieces[0] if len(pieces) == 1 else _in_order(Data.joined(pieces), machine)


def _in_order(data: Data, machine: Machine) -> Data:
    """By path, so that shards give what one run would, and without sequences given twice."""
    catalog = data.catalog
    labels = catalog.with_one_spelling().labels
    firsts: dict[tuple[str, ...], int] = {}
    for place, identity in enumerate(zip(catalog.paths, catalog.fingerprints, *labels.values())):
        firsts.setdefault(identity, place)
    if repeats := len(catalog) - len(firsts):
        machine.console.note(f"{plural(repeats, 'sequence')} given twice; each counts once")
    order = sorted(firsts.values(), key=lambda place: natural_key(str(catalog.paths[place])))
    return data.take(np.array(order, int))


def _from_folders(
    paths: list[Path],
    options: ReadOptions,
    machine: Machine,
    like: TemplateSpec | None,
    spool: "Spool | None",
) -> Data:
    from gaitcli.stages.finding import sequences_to_read
    from gaitcli.stages.templates import build_templates
    from gaitcli.stages.update import EarlierWork
    from gaitcli.stages.walks import Recipe

    found, console = sequences_to_read(paths, options, machine, like), machine.console
    earlier = EarlierWork(options.outputs[0] if options.update else None)
    recipe = Recipe(found.settings, options.own_kind, options.stacks)
    data = build_templates(found.name, found.sequences, recipe, machine, spool, earlier)
    data = replace(
        data,
        catalog=replace(data.catalog, labels=found.catalog.labels),
        protocol=found.protocol,
        skips=sorted(data.skips + found.unmatched),
        shards=found.shards,
        origins=source_names(paths),
        unselected=found.unselected,
    )
    earlier.account_for_losses(data, found.present, console)
    accounting.report_skips(data, options.strict, console, needs_rows=options.needs_rows)
    if found.by_measure:
        data = data.take(chosen(data.catalog, ReadOptions(select=found.by_measure), [], console)[0])
    return data if len(paths) == 1 else _in_order(data, machine)
