"""Turning features, templates or distances that were made elsewhere into `Data`.

The steps: copy and check the rows, read the labels, group the rows into sequences, and give each
sequence a fingerprint, by which copies are recognised.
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
from gaitcli.core.arrays import Array, checked_rows, flat, float_rows, run_starts, slices, texts
from gaitcli.core.catalog import Catalog, Skip, label_column
from gaitcli.core.errors import GaitError, plural, some
from gaitcli.core.labels import canonical
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.layouts import Layout, presets
from gaitcli.evaluation.protocol import named_protocol
from gaitcli.methods.base import Raw
from gaitcli.methods.given import Given, submatrix
from gaitcli.store.array_files import ROW_ARRAYS, Arrays, StoredArray, is_table, read_arrays
from gaitcli.store.data import Data, source_names
from gaitcli.store.feature_table import read_features
from gaitcli.store.model import ModelCard

# Other programs' names for our labels.
_SYNONYMS = {
    **dict.fromkeys(["labels", "label", "subjects"], "subject"),
    **{"views": "view", "conditions": "condition", "takes": "take", "sequences": "sequence"},
}
_OPENGAIT_TYPE = re.compile(r"([^\W\d]+)-(\d+)")  # A condition and a take, such as `nm-01`.
_BLOCK_VALUES = 1 << 20  # Rows are checked in blocks, since they may not fit in memory.
_HELD_BYTES = 16 << 20  # The copy of a larger array goes to a scratch file.
# A row is a code, which two people may share by chance, if it has fewer distinct values than
# this, and if these have fewer digits than this together.
_CODE_VALUES, _CODE_DIGITS = 8, 16
_SAMPLED_VALUES = 255  # Enough of a row to show that it is not a code.


def import_file(path: Path, console: Console, values: list[str] | None = None) -> Data:
    """The data in a `.npz`, `.mat`, plain HDF5, pickle or CSV file.

    `values` names the columns of a CSV file that are values.
    """
    try:
        if is_table(path):
            arrays, columns = read_features(path, values)
        else:
            arrays, columns = read_arrays(path), ()
        data = import_arrays(arrays, str(path), console)
        return replace(data, origins=source_names([path]), value_columns=columns)
    except GaitError as error:
        if str(error).startswith(str(path)):
            raise
        foreign = " (it is not one that gaitcli wrote)" if path.suffix.lower() == ".h5" else ""
        raise GaitError(f"{path}{foreign}: {error}") from error


def import_arrays(arrays: Arrays, name: str, console: Console) -> Data:
    """The data in named `arrays`. Messages call it `name`.

    The arrays are `features` (n, ...), `templates` (n, height, width), `distances` (n, n) or
    OpenGait's `embeddings` (n, channels, parts), and beside them labels of length n.
    """
    arrays = {re.sub(r"\W+", "_", str(key).lower()): value for key, value in arrays.items()}
    row_names = [key for key in ROW_ARRAYS if key in arrays]
    if len(row_names) > 1 and not _is_matrix(arrays.get("distances")):
        row_names = [key for key in row_names if key != "distances"]  # A label of that name.
    if len(row_names) != 1:
        raise GaitError(
            f"expected exactly one array called {' or '.join(ROW_ARRAYS)}, "
            f"but found {some(list(arrays)) or 'no arrays'}"
        )
    [kind] = row_names
    array = arrays.pop(kind)
    rows, white = _copy_rows(_square(array) if kind == "distances" else array, kind)
    labels, layout = _read_labels(arrays, len(rows), name, console), None
    if "types" in labels and "subject" in labels:
        labels, layout = _from_opengait_labels(labels)
    protocol = named_protocol(layout.protocol) if layout and layout.protocol else None
    catalog, order = _group_into_sequences(labels, len(rows))
    if kind == "distances":
        rows = submatrix(rows, order)
        catalog.fingerprints[:] = _fingerprints_by_position(catalog, rows)
    else:
        rows = rows.take(order)
        catalog.fingerprints[:] = _fingerprints(catalog, rows)
    if white > 1:
        rows = replace(rows, read=partial(_read_scaled, rows.read, white), in_memory=False)

    settings, card = TemplateSettings("image"), None
    if kind != "templates":  # Features need a card. Theirs is of a model that learned nothing.
        settings = TemplateSettings("imported")
        card = ModelCard(
            method=Given() if kind == "distances" else Raw(),
            templates=settings,
            template_shape=rows.shape,
            trained=catalog.take(np.zeros(0, int)),
            feature_shapes=[rows.shape],
            digest=f"imported {rows.shape}",
            metric="parts" if kind == "embeddings" and len(rows.shape) == 2 else None,
        )
    frame_counts = np.ones(len(rows), np.int32)
    data = Data(name, catalog, rows, rows, frame_counts, settings, protocol, [], card=card)
    if layout and layout.unlabelled:
        return _without_unlabelled(data, layout.unlabelled, console)
    return data


def _square(distances: Any) -> Any:
    """The matrix (n, n), in which only NaN stands for a missing distance."""
    if hasattr(distances, "toarray"):
        raise GaitError(
            "distances is a sparse matrix, whose gaps may be zeros or pairs that were not "
            "computed; give a full one, with NaN for the latter"
        )
    if not hasattr(distances, "shape"):
        distances = float_rows(distances, "distances")
    if len(distances.shape) != 2 or distances.shape[0] != distances.shape[1]:
        raise GaitError(
            f"distances must have shape (n, n), not {tuple(distances.shape)}: a row and a column "
            "for every probe and every gallery sequence, with NaN for pairs that were not computed"
        )
    if hasattr(distances, "filled"):  # A masked array.
        return np.where(distances.mask, np.nan, float_rows(distances, "distances"))
    return distances


def _copy_rows(array: Any, name: str) -> tuple[Rows, int]:
    """A checked copy of the rows, which nothing can change, and the value that stands for white."""
    if isinstance(array, Rows):  # The rows of a CSV file are a copy already.
        return array, 1

    def converted(part: Any, first_row: int = 0) -> Array:
        if name == "distances":  # Whether NaN is an error depends on the protocol.
            return float_rows(part, name)
        return checked_rows(part, name, first_row=first_row)

    is_sliceable = isinstance(array, np.ndarray | StoredArray) or _is_hdf5_dataset(array)
    if not is_sliceable or array.ndim < 2 or not array.size or array.dtype == object:
        array = converted(array)  # Converts it as a whole, or says what is wrong.
    if name == "templates" and array.ndim != 3:
        raise GaitError(f"templates must have shape (n, height, width), not {array.shape}")
    shape, blocks, highest = tuple(array.shape[1:]), [], 0.0
    scratch = RowFile() if 4 * array.size > _HELD_BYTES else None
    for span in slices(array.shape[0], max(1, _BLOCK_VALUES // prod(shape))):
        try:
            block = converted(array[span], span.start)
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


def _is_matrix(array: Any) -> bool:
    return sum(side > 1 for side in getattr(array, "shape", ())) > 1


def _is_hdf5_dataset(array: Any) -> bool:
    return hasattr(array, "chunks")  # Without importing h5py.


def _read_scaled(read: Callable[[Array], Array], white: int, positions: Array) -> Array:
    return read(positions) / np.float32(white)


def _read_labels(arrays: Arrays, count: int, name: str, console: Console) -> dict[str, Array]:
    """Each array that is a column of labels, as texts (count,)."""
    labels, ignored = {}, []
    for key, array in arrays.items():
        if _is_matrix(array) and key != "subject":
            ignored.append(key)
            continue
        label = key if _SYNONYMS.get(key) in arrays else _SYNONYMS.get(key, key)
        labels[label] = label_column(key, array[()] if _is_hdf5_dataset(array) else array, count)
    if ignored:
        console.warn(f"{name}: ignored, because they are not labels: {some(ignored)}")
    return labels


def _from_opengait_labels(labels: dict[str, Array]) -> tuple[dict[str, Array], Layout | None]:
    """Our labels for OpenGait's, and the layout if they are those of a known data set.

    OpenGait's labels are the folders SUBJECT/TYPE/VIEW of its pickles, which a preset may fit.
    """
    types = labels.pop("types")
    folders = [labels["subject"], types]
    if "view" in labels:
        folders.append(labels["view"])
    paths = texts(map("/".join, zip(*folders)))
    if "sequence" not in labels and len(set(paths)) == len(paths):
        labels["sequence"] = paths
    for layout in presets().values():
        if layout.recognise and not layout.kind and (matched := _match_layout(layout, paths)):
            labels.pop("view", None)
            return labels | matched, layout
    conditions, takes = zip(*map(_condition_and_take, types))
    return labels | {"condition": texts(conditions), "take": texts(takes)}, None


def _condition_and_take(opengait_type: str) -> tuple[str, str]:
    if match := _OPENGAIT_TYPE.fullmatch(opengait_type):
        return match[1], match[2]
    # A type that is only a number, as in GREW and OU-MVLP, counts the takes.
    return opengait_type, opengait_type if opengait_type.isdigit() else ""


def _match_layout(layout: Layout, paths: Array) -> dict[str, Array]:
    """Each label (paths,), or none at all unless the layout fits every path from end to end."""
    labels: dict[str, Array] = defaultdict(lambda: np.full(len(paths), "", object))
    for row, path in enumerate(paths.tolist()):
        match = layout.match(path)
        if match is None:
            return {}
        wrapping_folders, values = match
        if wrapping_folders:
            return {}
        for name, value in values.items():
            labels[name][row] = intern(value)
    return dict(labels)


def _group_into_sequences(labels: dict[str, Array], count: int) -> tuple[Catalog, Array]:
    """The table of sequences, and the order (count,) that puts each one's rows together.

    Each row is a sequence, unless a label `sequence` says which rows belong together.
    """
    names = labels.pop("sequence", None)
    name_count = 0 if names is None else len(set(names))
    sequence_of_row = np.arange(count)
    if names is not None and name_count < count:
        numbers: dict[object, int] = {}
        keys = zip(names, *labels.values())  # Two subjects may each have a sequence `walk1`.
        sequence_of_row = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    order = np.argsort(sequence_of_row, kind="stable")
    first_rows = order[run_starts(sequence_of_row[order])]
    paths = names[first_rows] if names is not None and name_count == len(first_rows) else None
    columns = {name: column[first_rows] for name, column in labels.items()}
    catalog = Catalog.of_rows(columns, len(first_rows), paths)
    catalog.row_counts[:] = np.bincount(sequence_of_row)
    return catalog, order


def _fingerprints(catalog: Catalog, rows: Rows) -> list[str]:
    """A hash of the values of each sequence.

    Two people who share a code must meet as rivals, not as copies, so a code's hash includes its
    subject.
    """
    subjects = catalog.labels["subject"][catalog.row_owners]
    hashes = []
    for span, block in rows.blocks(Machine(quiet=True)):
        for row, is_code, subject in zip(flat(block), _are_codes(flat(block)), subjects[span]):
            suffix = f" {canonical(subject)}" if is_code else ""
            hashes.append(xxhash.xxh3_128_hexdigest(row) + suffix)
    return [
        xxhash.xxh3_128_hexdigest("".join(hashes[first : first + count]).encode())
        for first, count in zip(catalog.first_rows.tolist(), catalog.row_counts.tolist())
    ]


def _fingerprints_by_position(catalog: Catalog, distances: Rows) -> list[str]:
    """A hash of the whole matrix and each sequence's place in it. Equal rows are no copies."""
    whole = xxhash.xxh3_128()
    for _, block in distances.blocks(Machine(quiet=True)):
        whole.update(block.data)
    return [xxhash.xxh3_128_hexdigest(whole.digest(), seed) for seed in range(len(catalog))]


def _are_codes(rows: Array) -> Array:
    """(n,) for `rows` (n, values). A sample of each row's values clears most rows at once."""
    odd_step = max(1, rows.shape[1] // _SAMPLED_VALUES) | 1  # An even step skips whole columns.
    sample = np.sort(rows[:, ::odd_step])
    are_codes: Array = np.count_nonzero(np.diff(sample), axis=1) + 1 < _CODE_VALUES
    for index in np.flatnonzero(are_codes):
        values = np.unique(rows[index])
        are_codes[index] = len(values) < _CODE_VALUES and sum(map(_digits, values)) < _CODE_DIGITS
    return are_codes


def _digits(value: np.float32) -> int:
    """The number of significant digits in the shortest way to write `value`."""
    return len(np.format_float_positional(abs(value)).replace(".", "").strip("0"))


def _without_unlabelled(data: Data, folder: str, console: Console) -> Data:
    """A benchmark's unlabelled probes share a folder, but they are not one subject."""
    unlabelled = data.catalog.labels["subject"] == folder
    if unlabelled.all() or not unlabelled.any():
        return data
    count, reason = int(unlabelled.sum()), "in a folder of unlabelled probes"
    console.note(f"skipped {plural(count, 'sequence')} {reason}")
    labelled = data.take(np.flatnonzero(~unlabelled))
    return replace(labelled, skips=[Skip(folder, reason, count, "")])
