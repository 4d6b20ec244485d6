"""What all of our HDF5 files share: the header, tables and rows."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gaitcli import __version__
from gaitcli.compute.rows import RowFile, Rows, WatchedFile
from gaitcli.core.arrays import Array, slices, texts
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError
from gaitcli.evaluation.protocol import Protocol, protocol_from
from gaitcli.store.outputs import whole_or_nothing

FORMAT_VERSION = 3
KINDS = ("templates", "model", "features", "results")
FOREIGN = "another program's data"
_UNPACKED_BYTES = 4 << 20  # At a time.
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MALFORMED = (OSError, KeyError, ValueError, TypeError, IndexError, AttributeError, RuntimeError)


@contextmanager
def writing(output: Path, kind: str) -> Iterator[h5py.File]:
    """A new file of that kind, which takes the place of `output` once it is whole."""
    with whole_or_nothing(output) as path:
        file = _created(path)
        try:
            file.attrs.update(kind=kind, format_version=FORMAT_VERSION, gaitcli_version=__version__)
            yield file
            file.close()
        except RuntimeError as error:  # HDF5 reports a full disk in more than one way.
            number = re.search(r"errno = (\d+)", str(error))
            if not number:
                raise
            raise OSError(int(number[1]), str(error)) from error
        finally:
            with suppress(Exception):
                file.close()


def _created(path: Path) -> h5py.File:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_V18)
    access.set_file_locking(False, True)
    # Buffered data would be written when a dataset is dropped, where a failure cannot be caught.
    access.set_sieve_buf_size(0)
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    return h5py.File(h5py.h5f.create(os.fsencode(path), h5py.h5f.ACC_TRUNC, creation, access))


@contextmanager
def reading(path: Path, *kinds: str) -> Iterator[h5py.File]:
    """One of gaitcli's files, checked. It closes with the last object that was taken from it."""
    with path.open("rb") as start:
        if start.read(8) != _SIGNATURE:
            raise GaitError(f"{path}: not an HDF5 file")
    with malformed(path):
        file = h5py.File(path, "r")
        kind, version = file.attrs.get("kind"), file.attrs.get("format_version")
        if not isinstance(kind, str) or kind not in KINDS or version is None:
            raise GaitError(f"{path}: an HDF5 file, but not one that gaitcli wrote")
        if int(version) > FORMAT_VERSION:
            raise GaitError(
                f"{path}: format version {version} is newer than this gaitcli's "
                f"{FORMAT_VERSION}; upgrade gaitcli"
            )
        if kinds and kind not in kinds:
            raise GaitError(f"{path}: a {kind} file, where {' or '.join(kinds)} is expected")
        yield file


@contextmanager
def opened(path: Path, *kinds: str) -> Iterator[tuple[h5py.File, WatchedFile]]:
    """As `reading`, with a second handle for what is read later.

    HDF5's own handle is closed at the end. While one is open, the library answers from its cache
    for anyone who opens that file, even after the file was written over.
    """
    watched = WatchedFile(path)
    with reading(path, *kinds) as file, file:
        yield file, watched


@contextmanager
def malformed(path: Path) -> Iterator[None]:
    """Turns the errors of a damaged file into one that names it."""
    try:
        yield
    except _MALFORMED as error:
        cause = "truncated" if "truncated" in str(error) else f"damaged ({error})"
        raise GaitError(f"{path}: the file is {cause}") from error


def stated_kind(path: Path) -> str | None:
    """What an HDF5 file says that it holds, whoever wrote it. None if it cannot be opened."""
    with suppress(*_MALFORMED), h5py.File(path, "r") as file:
        kind = file.attrs.get("kind") if "format_version" in file.attrs else None
        return kind if isinstance(kind, str) and kind in KINDS else FOREIGN
    return None


def datasets_in(path: Path) -> dict[str, h5py.Dataset]:
    """The datasets at the root of any HDF5 file. None may lead into another file."""
    file = h5py.File(path, "r")
    inside = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
    datasets = {name: file[name] for name in inside if isinstance(file[name], h5py.Dataset)}
    return {name: own for name, own in datasets.items() if not (own.external or own.is_virtual)}


def kind_of(path: Path) -> str:
    """Which of gaitcli's kinds of file this is."""
    with reading(path) as file:
        return str(file.attrs["kind"])


def write_columns(group: h5py.Group, columns: dict[str, Array]) -> None:
    """Writes each array (n,) as a dataset of its name."""
    for name, values in columns.items():
        dtype = h5py.string_dtype() if values.dtype == object else None
        group.create_dataset(name, data=values, dtype=dtype)


def read_columns(group: h5py.Group) -> dict[str, Array]:
    """Each dataset of the group as an array (n,), with texts decoded."""
    datasets = {name: item for name, item in group.items() if isinstance(item, h5py.Dataset)}
    return {name: _read_column(dataset) for name, dataset in datasets.items()}


def _read_column(dataset: h5py.Dataset) -> Array:
    if not h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset[:])
    listed = dataset[:].tolist()
    decoded = {value: value.decode() for value in set(listed)}  # Labels repeat; share them.
    return texts(map(decoded.__getitem__, listed))


def write_catalog(group: h5py.Group, catalog: Catalog) -> None:
    """Signatures differ in length, so they lie end to end, beside the length of each."""
    facts = dict(catalog.facts)
    signatures = facts.pop("signature")
    write_columns(group, facts)
    write_columns(group.create_group("labels", track_order=True), catalog.labels)
    group["signatures/hashes"] = np.frombuffer(b"".join(signatures), "<u4")
    group["signatures/counts"] = np.array([len(own) // 4 for own in signatures], np.int32)


def _read_signatures(group: h5py.Group) -> Array:
    if "signatures" not in group:  # Format 1, whose copies are known by their fingerprints alone.
        return texts([b""] * len(group["path"]))
    content = group["signatures/hashes"][:].tobytes()
    ends = 4 * np.cumsum(group["signatures/counts"][:], dtype=np.int64)
    return texts(content[start:end] for start, end in pairwise([0, *ends.tolist()]))


def read_catalog(group: h5py.Group) -> Catalog:
    """The inverse of `write_catalog`."""
    facts = read_columns(group) | {"signature": _read_signatures(group)}
    if "frames_used" in facts:  # Format 1 lacks the quality.
        facts.setdefault("quality", np.full(len(facts["path"]), np.nan, np.float32))
    catalog = Catalog(facts, read_columns(group["labels"]))
    columns = [catalog.fingerprints, catalog.row_counts, catalog.labels["subject"]]
    if any(
        len(c) != len(catalog)
        for c in [*columns, *catalog.facts.values(), *catalog.labels.values()]
    ):
        raise ValueError(f"the columns of {group.name} differ in length")
    return catalog


def write_json(group: h5py.Group, name: str, record: Any) -> None:
    """Writes `record` as a dataset of one text."""
    group[name] = json.dumps(record, ensure_ascii=False)


def read_json(group: h5py.Group, name: str) -> Any:
    """The inverse of `write_json`."""
    return json.loads(group[name][()])


def write_protocol(group: h5py.Group, protocol: Protocol | None) -> None:
    """Writes the protocol, with its lists of subjects written out."""
    # A dataset, since it may hold lists of subjects.
    group.attrs["protocol"] = protocol.name if protocol else ""
    write_json(group, "protocol", protocol and protocol.record())


def read_protocol(group: h5py.Group) -> Protocol | None:
    """The inverse of `write_protocol`."""
    record = read_json(group, "protocol")
    return protocol_from(record, group.file.filename) if record else None


def rows_in(dataset: h5py.Dataset, watched: WatchedFile) -> Rows:
    """The rows of a dataset (rows, ...) of the file `watched`, read as they are needed."""
    shape, start = dataset.shape[1:], dataset.id.get_offset()
    row_bytes = 4 * prod(shape)
    if start is not None and dataset.dtype == np.float32:
        return watched.rows(shape, start + row_bytes * np.arange(len(dataset)))
    # It is empty, or another tool has compressed it.
    unpacked = RowFile()
    for span in slices(len(dataset), max(1, _UNPACKED_BYTES // max(1, row_bytes))):
        unpacked.write(dataset[span].astype(np.float32).tobytes())
    return unpacked.rows(shape, row_bytes * np.arange(len(dataset)))
