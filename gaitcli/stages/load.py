"""The stage `load`, which is the command `templates`: sources of any kind as one `Data`.

Every later stage opens its sources here too. Raw data goes through `templates.py` on the way.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.console import Console
from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import natural_key
from gaitcli.core.errors import GaitError, UsageError, plural
from gaitcli.stages import skips
from gaitcli.stages.options import TemplatesOptions
from gaitcli.stages.reading import (
    IMPORTED,
    RAW,
    ReadOptions,
    Source,
    TemplateSpec,
    as_source,
    kind_of_source,
    selected,
)
from gaitcli.store.data import Data, read_data, write_data
from gaitcli.store.spool import Spool, spool_beside


def load(sources: list[Any], options: TemplatesOptions, machine: Machine) -> Data:
    """The sources as one set of data, which is also written if there is an `output`."""
    output = options.output
    reading = ReadOptions.of(options, shard=options.shard)
    if not output:
        options.refuse(["update"], "without `output`")
        data = open_sources(sources, replace(reading, takes_distances=True), machine)
        return replace(data, protocol=options.protocol or data.protocol)

    from gaitcli.store.holders import report_holders, subjects_in

    if options.update:
        reading = replace(reading, updates=output)
    with spool_beside(output) as spool:
        data = open_sources(sources, reading, machine, spool=spool)
        if data.card:
            raise UsageError(f"{data.name} holds features, where templates are expected")
        earlier_subjects = subjects_in(output) if options.update else []
        write_data(output, replace(data, protocol=options.protocol or data.protocol), machine)
    if removed := sorted(set(earlier_subjects) - set(data.catalog.subjects[0])):
        report_holders(output, removed, machine.console)
    return read_data(output)


def open_sources(
    sources: list[Any],
    options: ReadOptions,
    machine: Machine,
    required: TemplateSpec | None = None,
    spool: Spool | None = None,
) -> Data:
    """The selected sequences of all sources, joined.

    Raw data becomes templates that fit `required`, which is usually a model's. They are kept in
    `spool`, or else in a scratch file.
    """
    sources = list(map(as_source, sources))
    stored, raw = [], []
    for source in sources:
        kind = kind_of_source(source, options.values)
        if kind == RAW:
            raw.append(source)
        else:
            stored.append(open_stored(source, kind, options, machine.console))
    for matrix in (data for data in stored if data.kind == "distances"):
        if not options.takes_distances:
            raise UsageError(f"{matrix.name} holds distances, which only evaluate and info take")
        if len(sources) > 1:
            raise UsageError(
                f"{matrix.name} holds distances, which cannot be joined with another source; "
                "to compare sources, give evaluate one of `names` for each"
            )
    if stored:
        _check_options(stored[0], options, with_raw_data=bool(raw))

    pieces = list(stored)
    if raw:
        from gaitcli.stages.templates import build_templates  # It imports OpenCV, which is slow.

        like, for_raw = required, options
        if stored:  # The sequences are selected below, once all of them are known.
            like = required or TemplateSpec.of(stored[0])
            for_raw = replace(options, select=None, shard=None, check_protocol=None)
        built = build_templates(raw, for_raw, machine, like, spool)
        pieces.append(built if len(raw) == 1 else _sorted_by_path(built, machine.console))

    gabor = options.user_settings.get("gabor") or (required and required.settings.gabor)
    data = _joined(pieces, bool(gabor), machine.console)
    segmenters = {each.settings.segmenter for each in (*pieces, required) if each is not None}
    skips.report_mixed_masks(segmenters, machine.console)
    if stored:
        data = _selection(data, sources, options, machine.console)
    if required and not data.card and len(data):
        required.check(TemplateSpec.of(data))
    return data


def open_stored(source: Source, kind: str, options: ReadOptions, console: Console) -> Data:
    """A source of any `kind` but `RAW`, whole."""
    if isinstance(source, Data):
        return source
    if kind == IMPORTED:
        from gaitcli.store.imported import import_file

        return import_file(source, console, options.values)
    return read_data(source)


def _check_options(data: Data, options: ReadOptions, with_raw_data: bool) -> None:
    """Refuses the options that would change templates which are already built."""
    if data.card and with_raw_data:
        raise GaitError(f"{data.name} holds features, which cannot be joined with silhouettes")
    refused = [] if with_raw_data else options.for_raw_data_only()
    if data.card and options.user_settings.get("gabor"):
        refused.append("`gabor`")
    if refused:
        raise UsageError(
            f"{refused[0]} does not apply to {data.name}, which already holds {data.kind}"
        )


def _joined(pieces: list[Data], gabor: bool, console: Console) -> Data:
    """The pieces end to end. If one has Gabor templates, or with `gabor`, all get them."""
    first = pieces[0]
    for piece in pieces[1:]:
        piece.require_columns(first.value_columns, first.name)
        if (piece.card and piece.card.digest) != (first.card and first.card.digest):
            raise GaitError(f"{piece.name} and {first.name} were not projected by the same model")
        TemplateSpec.of(first).unfiltered().check(TemplateSpec.of(piece).unfiltered())
    versions = sorted({piece.made_with for piece in pieces} - {""})
    if len(versions) > 1:
        console.warn(
            f"templates made with {' and with '.join(versions)} are joined, and may differ a "
            "little for that alone; build them again with one installation"
        )
    if not first.card and (gabor or any(piece.settings.gabor for piece in pieces)):
        pieces = [piece if piece.settings.gabor else piece.with_gabor() for piece in pieces]
    return pieces[0] if len(pieces) == 1 else _sorted_by_path(Data.joined(pieces), console)


def _sorted_by_path(data: Data, console: Console) -> Data:
    """So shards give what one run would. A sequence that was given twice is kept once."""
    catalog = data.catalog
    labels = catalog.with_one_spelling().labels
    firsts: dict[tuple[str, ...], int] = {}
    for index, identity in enumerate(zip(catalog.paths, catalog.fingerprints, *labels.values())):
        firsts.setdefault(identity, index)
    if repeats := len(catalog) - len(firsts):
        console.note(f"{plural(repeats, 'sequence')} given twice; each counts once")
    order = sorted(firsts.values(), key=lambda index: natural_key(str(catalog.paths[index])))
    return data.take(np.array(order, int))


def _selection(data: Data, sources: list[Source], options: ReadOptions, console: Console) -> Data:
    """Applies `select`, `shard` and `strict` to rows that were built before."""
    data = replace(data, catalog=skips.with_one_spelling(data.catalog, data.name, console))
    paths = [source for source in sources if isinstance(source, Path)]
    indices, shards = selected(data.catalog, options, paths, console)
    if len(indices) < len(data.catalog):
        data = replace(data.take(indices), unselected=data.fingerprints())
    if shards:
        skips.require_all_shards(data)
        data = replace(data, shards=shards)
    if options.strict:
        skips.require_no_skips(data)
    return data
