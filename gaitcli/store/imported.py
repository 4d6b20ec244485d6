"""Features or templates that were made elsewhere, as data of gaitcli's own."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from sys import intern
from typing import Any

import numpy as np
import xxhash

from gaitcli.core.arrays import Array, checked_rows, flat, run_starts, slices, texts
from gaitcli.core.catalog import Catalog, Skip, label_column
from gaitcli.core.errors import GaitError, plural, some
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.layouts import Layout, presets
from gaitcli.protocols.protocol import Protocol, named_protocol
from gaitcli.runtime.console import Console
from gaitcli.runtime.rows import Rows
from gaitcli.store.array_files import Arrays, read_arrays
from gaitcli.store.data import Data, ModelCard
from gaitcli.store.npz import StoredArray
from gaitcli.subspaces.raw import Raw

_ROW_ARRAYS = ("features", "templates", "embeddings")
_SYNONYMS = {"labels": "subject", "label": "subject", "subjects": "subject", "views": "view"}
_SYNONYMS |= {"conditions": "condition", "takes": "take", "sequences": "sequence"}
_TYPE = re.compile(r"([^\W\d]+)-(\d+)")  # OpenGait's `nm-01`.
_UNLABELLED = "probe"
_BLOCK_VALUES = 1 << 20
# Rows with fewer distinct values, such as codes of 0 and 1, may be equal without being copies.
_TELLING_VALUES = 8


def import_file(path: Path, console: Console) -> Data:
    """The data in a `.npz`, `.mat`, plain HDF5, pickle or CSV file."""
    try:
        return import_arrays(read_arrays(path), str(path), console)
    except GaitError as error:
        if str(error).startswith(str(path)):
            raise
        foreign = " (it is not one that gaitcli wrote)" if path.suffix.lower() == ".h5" else ""
        raise GaitError(f"{path}{foreign}: {error}") from error


def import_arrays(arrays: Arrays, name: str, console: Console) -> Data:
    """The data in `arrays`, which are named as in the docs.

    They hold `features` (n, ...), `templates` (n, height, width) or OpenGait's `embeddings`
    (n, channels, parts), and beside them labels of length n.
    """
    arrays = {re.sub(r"\W+", "_", str(key).lower()): value for key, value in arrays.items()}
    held = [key for key in _ROW_ARRAYS if key in arrays]
    if len(held) != 1:
        raise GaitError(
            f"expected exactly one array called {' or '.join(_ROW_ARRAYS)}, "
            f"but found {some(list(arrays)) or 'no arrays'}"
        )
    rows, fingerprints = _rows(arrays.pop(held[0]), held[0])
    labels, protocol = _labels(arrays, len(rows), name, console)
    catalog, order = _sequences(labels, fingerprints)
    rows, settings, card = rows.take(order), TemplateSettings("image"), None
    if held != ["templates"]:
        settings, untrained = TemplateSettings("imported"), catalog.take(np.zeros(0, int))
        metric = "parts" if held == ["embeddings"] and len(rows.shape) == 2 else None
        digest = f"imported {rows.shape}"
        card = ModelCard(
            Raw(), settings, rows.shape, untrained, [rows.shape], digest, metric=metric
        )
    counts = np.ones(len(rows), np.int32)
    data = Data(name, catalog, rows, rows, counts, settings, protocol, [], card=card)
    return _without_unlabelled(data, console) if protocol else data


def _without_unlabelled(data: Data, console: Console) -> Data:
    """A benchmark's unlabelled probes share a folder, but they are not one subject."""
    unlabelled = data.catalog.labels["subject"] == _UNLABELLED
    if unlabelled.all() or not unlabelled.any():
        return data
    count, reason = int(unlabelled.sum()), "in a folder of unlabelled probes"
    console.note(f"skipped {plural(count, 'sequence')} {reason}")
    labelled = data.take(np.flatnonzero(~unlabelled))
    return replace(labelled, skips=[Skip(_UNLABELLED, reason, count, "")])


def _rows(array: Any, name: str) -> tuple[Rows, Array]:
    """The checked rows, and a hash of each, which is empty where equal rows need not be copies."""
    if (
        not (isinstance(array, np.ndarray | StoredArray) or hasattr(array, "chunks"))
        or array.ndim < 2
        or not array.size
        or array.dtype == object
    ):
        array = checked_rows(array, name)
    if name == "templates" and array.ndim != 3:
        raise GaitError(f"templates must have shape (n, height, width), not {array.shape}")
    hashes, highest = np.zeros(array.shape[0], "S32"), 0.0
    for span in slices(array.shape[0], max(1, _BLOCK_VALUES // max(1, np.prod(array.shape[1:])))):
        block = flat(checked_rows(array[span], name, first_row=span.start))
        highest = max(highest, block.max())
        sample = np.sort(block[:, :: max(1, block.shape[1] // 255) | 1])
        telling = np.count_nonzero(np.diff(sample), axis=1) + 1 >= _TELLING_VALUES
        hashes[span] = [xxhash.xxh3_128_hexdigest(r) if t else "" for r, t in zip(block, telling)]
    # Pictures in 8 or 16 bits are scaled to 0..1, as picture files are.
    is_picture = name == "templates" and str(array.dtype) in ("uint8", "uint16") and highest > 1
    white = np.iinfo(array.dtype).max if is_picture else 1

    def read_run(first: int, out: Array) -> None:
        out[:] = array[first : first + len(out)]
        out /= white

    return Rows.in_runs(read_run, np.arange(len(hashes)), tuple(array.shape[1:])), hashes


def _labels(
    arrays: Arrays, count: int, name: str, console: Console
) -> tuple[dict[str, Array], Protocol | None]:
    """Each label as texts (count,), and the protocol if the labels are a known data set's."""
    labels, ignored = {}, []
    for key, array in arrays.items():
        if sum(side > 1 for side in getattr(array, "shape", ())) > 1 and key != "subject":
            ignored.append(key)
            continue
        label = _SYNONYMS.get(key, key) if _SYNONYMS.get(key) not in arrays else key
        labels[label] = label_column(key, array[()] if hasattr(array, "chunks") else array, count)
    if ignored:
        console.warn(f"{name}: not used, because they are no labels: {some(ignored)}")
    if "types" not in labels or "subject" not in labels:
        return labels, None

    # OpenGait's labels are the folders of its pickles, which a preset may know.
    types = labels.pop("types")
    columns = [labels["subject"], types, *([labels["view"]] if "view" in labels else [])]
    paths = texts(map("/".join, zip(*columns)))
    if "sequence" not in labels and len(set(paths)) == count:
        labels["sequence"] = paths
    for layout in presets().values():
        if layout.recognise and not layout.kind and (found := _labels_under(layout, paths)):
            labels.pop("view", None)
            return labels | found, named_protocol(layout.protocol) if layout.protocol else None
    parted = [_TYPE.fullmatch(text) for text in types]
    labels["condition"] = texts(own[1] if own else text for own, text in zip(parted, types))
    # A type that is only a number, as in GREW and OU-MVLP, counts the takes.
    takes = (own[2] if own else text * text.isdigit() for own, text in zip(parted, types))
    return labels | {"take": texts(takes)}, None


def _labels_under(layout: Layout, paths: Array) -> dict[str, Array]:
    """Each label (paths,), or none at all unless the layout fits every path from end to end."""
    labels: dict[str, Array] = defaultdict(lambda: np.full(len(paths), "", object))
    for row, path in enumerate(paths.tolist()):
        found = layout.match(path)
        if found is None or found[0]:
            return {}
        for name, value in found[1].items():
            labels[name][row] = intern(value)
    return dict(labels)


def _sequences(labels: dict[str, Array], hashes: Array) -> tuple[Catalog, Array]:
    """The table of sequences, and the order of rows that goes with it.

    Each row is a sequence, unless a label `sequence` says which rows belong together.
    """
    names = labels.pop("sequence", None)
    owners = np.arange(len(hashes))
    distinct = 0 if names is None else len(set(names))
    if names is not None and distinct < len(names):
        places: dict[object, int] = {}
        keys = zip(names, *labels.values())
        owners = np.array([places.setdefault(key, len(places)) for key in keys])
    order = np.argsort(owners, kind="stable")
    starts = run_starts(owners[order])
    firsts = order[starts]
    paths = names[firsts] if names is not None and distinct == len(firsts) else None
    columns = {key: column[firsts] for key, column in labels.items()}
    catalog = Catalog.of_rows(columns, len(firsts), paths)
    catalog.row_counts[:] = np.bincount(owners)
    for place, (start, count) in enumerate(zip(starts, catalog.row_counts)):
        content = "".join(
            hashes[row].decode() or catalog.paths[place] for row in order[start : start + count]
        )
        catalog.fingerprints[place] = xxhash.xxh3_128_hexdigest(content.encode())
    return catalog, order
