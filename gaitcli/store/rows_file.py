"""Templates files and features files, which differ only in what their rows are."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

from gaitcli.core.arrays import Array, texts
from gaitcli.core.catalog import Catalog, Skip
from gaitcli.core.settings import STANDARD_LABELS, TemplateSettings
from gaitcli.core.shards import Shard
from gaitcli.runtime.machine import Machine
from gaitcli.store import hdf5
from gaitcli.store.data import Data, source_names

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
            from gaitcli.store.model_file import write_branches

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
        from gaitcli.store.model_file import write_card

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
            from gaitcli.store.model_file import read_card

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
            from gaitcli.store.model_file import model_in

            return data.projected_on_reading(model_in(watched, card, path), rows)
        return data


def _read_shards(file: h5py.File, catalog: Catalog) -> tuple[Shard, ...]:
    shares = file["shards"][:].tolist()
    if file.attrs["format_version"] > 1:
        sources = hdf5.read_json(file, "shard_sources")
    else:  # Format 1 names no source, so only their content tells two shards of one number apart.
        sources = [("", catalog.digest) for _ in shares]
    return tuple(Shard(*share, *source) for share, source in zip(shares, sources))
