"""The fingerprints of imported rows, by which copies are known.

A row is known by its values. Two people may share a code by chance, and must then meet as rivals,
so a code is known by its values together with its subject.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from sys import intern
from typing import Any

import numpy as np
import xxhash

from gaitcli.compute.console import Console
from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import RowFile, Rows
from gaitcli.core.arrays import Array, checked_rows, flat, run_starts, slices, texts
from gaitcli.core.catalog import Catalog, Skip, label_column
from gaitcli.core.errors import GaitError, plural, some
from gaitcli.core.labels import canonical
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.layouts import Layout, presets
from gaitcli.evaluation.protocol import Protocol, named_protocol
from gaitcli.methods.base import Raw
from gaitcli.store.array_files import ROW_ARRAYS, Arrays, StoredArray, is_table, read_arrays
from gaitcli.store.data import Data, source_names
from gaitcli.store.feature_table import read_features
from gaitcli.store.model import ModelCard

# A code has fewer different values than this, and these have fewer digits than this together.
_CODE_VALUES, _CODE_DIGITS = 8, 16
_SAMPLED_VALUES = 255


def fingerprints_of(catalog: Catalog, rows: Rows) -> list[str]:
    """A hash for each sequence of the catalog, whose rows (n, ...) are `rows`."""
    subjects = catalog.labels["subject"][catalog.row_owners]
    hashes = []
    for span, block in rows.blocks(Machine(quiet=True)):
        for row, is_code, subject in zip(flat(block), _are_codes(flat(block)), subjects[span]):
            suffix = f" {canonical(subject)}" if is_code else ""
            hashes.append(xxhash.xxh3_128_hexdigest(row) + suffix)
    spans = zip(catalog.first_rows.tolist(), catalog.row_counts.tolist())
    return [_hashed("".join(hashes[first : first + count])) for first, count in spans]


def escapes_guard(catalog: Catalog, trained: Catalog) -> bool:
    """Whether `catalog` may hold rows that a model of format 2 would not know as its `trained`.

    That format made the fingerprint of a row with few values from its path.
    """
    fingerprints = dict(zip(catalog.paths.tolist(), catalog.fingerprints.tolist()))
    return any(
        fingerprints.get(path, stored) != stored and stored == _hashed(path * count)
        for path, stored, count in zip(trained.paths, trained.fingerprints, trained.row_counts)
    )


def _hashed(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode())


def _are_codes(rows: Array) -> Array:
    """(n,) for `rows` (n, values). A sample of each row's values clears most of them at once."""
    sample = np.sort(rows[:, :: max(1, rows.shape[1] // _SAMPLED_VALUES) | 1])
    are_codes: Array = np.count_nonzero(np.diff(sample), axis=1) + 1 < _CODE_VALUES
    for place in np.flatnonzero(are_codes):
        values = np.unique(rows[place])
        are_codes[place] = len(values) < _CODE_VALUES and sum(map(_digits, values)) < _CODE_DIGITS
    return are_codes


def _digits(value: np.float32) -> int:
    """The number of significant digits in the shortest way to write it."""
    return len(np.format_float_positional(abs(value)).replace(".", "").strip("0"))


# Features or templates that were made elsewhere, as data of gaitcli's own.

_SYNONYMS = {"labels": "subject", "label": "subject", "subjects": "subject", "views": "view"}
_SYNONYMS |= {"conditions": "condition", "takes": "take", "sequences": "sequence"}
_TYPE = re.compile(r"([^\W\d]+)-(\d+)")  # OpenGait's `nm-01`.
_UNLABELLED = "probe"
_BLOCK_VALUES = 1 << 20
_HELD_BYTES = 16 << 20  # The copy of a larger array goes to a scratch file.


def import_file(path: Path, console: Console, values: list[str] | None = None) -> Data:
    """The data in a `.npz`, `.mat`, plain HDF5, pickle or CSV file.

    `values` names the columns of a CSV file that are values.
    """
    try:
        arrays, columns = read_features(path, values) if is_table(path) else (read_arrays(path), ())
        data = import_arrays(arrays, str(path), console)
        return replace(data, origins=source_names([path]), value_columns=columns)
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
    held = [key for key in ROW_ARRAYS if key in arrays]
    if len(held) != 1:
        raise GaitError(
            f"expected exactly one array called {' or '.join(ROW_ARRAYS)}, "
            f"but found {some(list(arrays)) or 'no arrays'}"
        )
    rows, white = _copied(arrays.pop(held[0]), held[0])
    labels, protocol = _labels(arrays, len(rows), name, console)
    catalog, order = _sequences(labels, len(rows))
    rows, settings, card = rows.take(order), TemplateSettings("image"), None
    catalog.fingerprints[:] = fingerprints_of(catalog, rows)
    if white > 1:
        rows = replace(rows, read=partial(_scaled, rows.read, white), in_memory=False)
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


def _copied(array: Any, name: str) -> tuple[Rows, int]:
    """A checked copy of the rows, which nothing can change, and the value that stands for white."""
    if isinstance(array, Rows):  # A table's, which is a copy already.
        return array, 1
    if (
        not (isinstance(array, np.ndarray | StoredArray) or hasattr(array, "chunks"))
        or array.ndim < 2
        or not array.size
        or array.dtype == object
    ):
        array = checked_rows(array, name)
    if name == "templates" and array.ndim != 3:
        raise GaitError(f"templates must have shape (n, height, width), not {array.shape}")
    shape, blocks, highest = tuple(array.shape[1:]), [], 0.0
    scratch = RowFile() if 4 * array.size > _HELD_BYTES else None
    for span in slices(array.shape[0], max(1, _BLOCK_VALUES // prod(shape))):
        try:
            block = checked_rows(array[span], name, first_row=span.start)
        except OSError as error:
            raise GaitError(f"{name} is damaged ({error})") from error
        highest = max(highest, block.max())
        if scratch:
            scratch.write(block.tobytes())
        else:
            blocks.append(block)
    rows = scratch.rows(shape) if scratch else Rows.of(np.concatenate(blocks))
    # Pictures in 8 or 16 bits are scaled to 0..1, as picture files are.
    is_picture = name == "templates" and str(array.dtype) in ("uint8", "uint16") and highest > 1
    return rows, np.iinfo(array.dtype).max if is_picture else 1


def _scaled(read: Callable[[Array], Array], white: int, positions: Array) -> Array:
    return read(positions) / np.float32(white)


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


def _sequences(labels: dict[str, Array], count: int) -> tuple[Catalog, Array]:
    """The table of sequences, and the order of rows that goes with it.

    Each row is a sequence, unless a label `sequence` says which rows belong together.
    """
    names = labels.pop("sequence", None)
    owners = np.arange(count)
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
    return catalog, order
