"""What all of gaitcli's HDF5 files share: the header, columns, catalogs, JSON records and rows.

docs/files.md describes the format.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gaitcli import __version__
from gaitcli.compute.rows import RowFile, Rows, WatchedFile
from gaitcli.core.arrays import Array, slices, texts
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError
from gaitcli.evaluation.protocol import Protocol, protocol_from
from gaitcli.store.outputs import HDF5_ERRORS, KINDS, whole_or_nothing
from gaitcli.store.upgrade import upgrade_catalog

if TYPE_CHECKING:
    import h5py

FORMAT_VERSION = 3  # A new one needs its step in upgrade.py and an archive in tests/released.
_MAGIC = b"\x89HDF\r\n\x1a\n"
_BLOCK_BYTES = 4 << 20  # Compressed rows are unpacked in blocks, since they may not fit in memory.


@contextmanager
def writing(output: Path, kind: str) -> Iterator[h5py.File]:
    """A new file of that kind, which replaces `output` once it is whole."""
    with whole_or_nothing(output) as path:
        file = _create(path)
        try:
            file.attrs.update(kind=kind, format_version=FORMAT_VERSION, gaitcli_version=__version__)
            yield file
            file.close()
        except RuntimeError as error:  # HDF5 reports a full disk in more than one way.
            errno = re.search(r"errno = (\d+)", str(error))
            if not errno:
                raise
            raise OSError(int(errno[1]), str(error)) from error
        finally:
            with suppress(Exception):
                file.close()


def _create(path: Path) -> h5py.File:
    import h5py

    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_V18)
    access.set_file_locking(False, True)
    # Buffered data would be written when a dataset is dropped, where a failure cannot be caught.
    access.set_sieve_buf_size(0)
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_obj_track_times(False)  # So that equal content gives equal bytes.
    return h5py.File(h5py.h5f.create(os.fsencode(path), h5py.h5f.ACC_TRUNC, creation, access))


@contextmanager
def reading(path: Path, *kinds: str) -> Iterator[h5py.File]:
    """One of gaitcli's files, which must be of one of the `kinds` if any are given.

    It is closed at the end, because HDF5 answers from its cache for as long as a file is open,
    even after the file was written over. Use a `WatchedFile` for what is read later.
    """
    import h5py

    with path.open("rb") as start:
        if start.read(len(_MAGIC)) != _MAGIC:
            raise GaitError(f"{path}: not an HDF5 file")
    with _reporting_damage(path), h5py.File(path, "r") as file:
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
def reading_again(watched: WatchedFile, path: Path) -> Iterator[h5py.File]:
    """A file that `reading` has checked, even if `path` has been deleted or replaced since."""
    import h5py

    with watched.reading() as content, _reporting_damage(path), h5py.File(content, "r") as file:
        yield file


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except HDF5_ERRORS as error:
        cause = "truncated" if "truncated" in str(error) else f"damaged ({error})"
        raise GaitError(f"{path}: the file is {cause}") from error


def kind_of(path: Path) -> str:
    """Which of gaitcli's kinds of file this is. Any other file is an error."""
    with reading(path) as file:
        return str(file.attrs["kind"])


def write_columns(group: h5py.Group, columns: dict[str, Array]) -> None:
    """Writes each array (n,) as a dataset of its name."""
    import h5py

    for name, values in columns.items():
        dtype = h5py.string_dtype() if values.dtype == object else None
        group.create_dataset(name, data=values, dtype=dtype)


def write_json(group: h5py.Group, name: str, record: Any) -> None:
    """Writes `record` as a dataset of one text, since an attribute can hold only 64 kB."""
    group[name] = json.dumps(record, ensure_ascii=False)


def read_json(group: h5py.Group, name: str) -> Any:
    """The inverse of `write_json`."""
    return json.loads(group[name][()])


def read_entries(group: h5py.Group, names: Iterable[str] | None = None) -> dict[str, Any]:
    """The entries of a group by name, or as many of `names` as it has.

    A column becomes an array (n,), a JSON text its record, and a subgroup a dictionary.
    """
    import h5py

    entries: dict[str, Any] = {}
    for name in filter(group.__contains__, names or group):
        entry = group[name]
        if isinstance(entry, h5py.Group):
            entries[name] = read_entries(entry)
        elif not entry.shape:
            entries[name] = read_json(group, name)
        elif h5py.check_string_dtype(entry.dtype):
            encoded = entry[:].tolist()
            decoded = {text: text.decode() for text in set(encoded)}  # Labels repeat; share them.
            entries[name] = texts(map(decoded.__getitem__, encoded))
        else:
            entries[name] = entry[:]
    return entries


def write_catalog(group: h5py.Group, catalog: Catalog) -> None:
    """Writes a table of sequences. Signatures differ in length, so they lie end to end."""
    facts = dict(catalog.facts)
    signatures = facts.pop("signature")
    write_columns(group, facts)
    write_columns(group.create_group("labels", track_order=True), catalog.labels)
    group["signatures/hashes"] = np.frombuffer(b"".join(signatures), "<u4")
    group["signatures/counts"] = np.array([len(hashes) // 4 for hashes in signatures], np.int32)


def read_catalog(group: h5py.Group) -> Catalog:
    """The inverse of `write_catalog`."""
    facts = upgrade_catalog(read_entries(group))
    labels, signatures = facts.pop("labels"), facts.pop("signatures")
    hashes = signatures["hashes"].tobytes()
    ends = 4 * np.cumsum(signatures["counts"], dtype=np.int64)
    facts["signature"] = texts(hashes[start:end] for start, end in pairwise([0, *ends.tolist()]))
    required = [facts["path"], facts["fingerprint"], facts["rows"], labels["subject"]]
    if len(set(map(len, [*required, *facts.values(), *labels.values()]))) > 1:
        raise ValueError(f"the columns of {group.name} differ in length")
    return Catalog(facts, labels)


def write_protocol(group: h5py.Group, protocol: Protocol | None) -> None:
    """Writes the protocol, with its lists of subjects written out."""
    group.attrs["protocol"] = protocol.name if protocol else ""
    write_json(group, "protocol", protocol.record() if protocol else None)


def read_protocol(group: h5py.Group) -> Protocol | None:
    """The inverse of `write_protocol`."""
    record = read_json(group, "protocol")
    return protocol_from(record, group.file.filename) if record else None


def rows_in(dataset: h5py.Dataset, watched: WatchedFile) -> Rows:
    """The rows of a dataset (n, ...) of the file `watched`, read as they are needed."""
    shape, start = dataset.shape[1:], dataset.id.get_offset()
    row_bytes = 4 * prod(shape)
    offsets = row_bytes * np.arange(len(dataset))
    if start is not None and dataset.dtype == np.float32:
        return watched.rows(shape, start + offsets)
    # The dataset is empty, or another tool has compressed it.
    unpacked = RowFile()
    for span in slices(len(dataset), max(1, _BLOCK_BYTES // max(1, row_bytes))):
        unpacked.write(dataset[span].astype(np.float32).tobytes())
    return unpacked.rows(shape, offsets)
