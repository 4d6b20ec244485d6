"""Large arrays of a `.npz` file, such as a network's embeddings, read a few rows at a time."""

import os
import struct
import zipfile
from collections.abc import Callable
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.rows import WatchedFile
from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UnusableFrameError

_HELD_BYTES = 32 << 20  # A smaller array is read whole.
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extras.


class StoredArray:
    """An uncompressed array (rows, ...) that begins `start` bytes into a file."""

    def __init__(self, path: Path, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]):
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), prod(shape)
        self._file, self._start = WatchedFile(path), start

    def __getitem__(self, rows: slice) -> Array:
        first, end, _ = rows.indices(self.shape[0])
        row_bytes = self.dtype.itemsize * prod(self.shape[1:])
        with self._file.reading() as file:
            file.seek(self._start + first * row_bytes)
            content = file.read((end - first) * row_bytes)
        return np.frombuffer(content, self.dtype).reshape(end - first, *self.shape[1:])


def stored_array(path: Path, archive: zipfile.ZipFile, name: str) -> StoredArray | None:
    """The array `name`, if it is large, holds rows of numbers, and lies in the file as it is."""
    member = archive.NameToInfo.get(f"{name}.npy")
    if not member or member.compress_type != zipfile.ZIP_STORED or member.file_size < _HELD_BYTES:
        return None
    with archive.open(member) as content:
        if np.lib.format.read_magic(content) != (1, 0):
            return None
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(content)
        header_bytes = content.tell()
        is_whole = header_bytes + prod(shape) * dtype.itemsize == member.file_size
        if by_column or len(shape) < 2 or dtype.kind not in "biuf" or not is_whole:
            return None
        while content.read(1 << 22):  # Reading to the end tests the checksum.
            pass
    with path.open("rb") as file:
        file.seek(member.header_offset)
        lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        start = file.seek(sum(lengths) + header_bytes, os.SEEK_CUR)
    return StoredArray(path, start, shape, dtype)


# Reading named arrays from the files that other programs write.

Arrays = dict[str, Any]  # An array may also be a list, or one in a file that is not yet read.

ROW_ARRAYS = ("features", "templates", "embeddings")
_NAMES_OF_ROWS = {*ROW_ARRAYS, "subject", "subjects", "labels", "y"}
_TABLE_ENDINGS = (".csv", ".tsv", ".txt")


def _from_npz(path: Path) -> Arrays:
    arrays = {}
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("it is no zip archive of arrays")
    with np.load(path, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                stored = stored_array(path, archive.zip, name)
                arrays[name] = archive[name] if stored is None else stored
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise GaitError(
                    f"{name} is an array of Python objects from row 0 on, and loading it could run "
                    "code; save numbers in rows of one length, and labels with .astype(str)"
                ) from error
    return arrays


def _from_mat(path: Path) -> Arrays:
    import scipy.io

    try:
        variables = scipy.io.loadmat(path)
    except NotImplementedError as error:
        raise GaitError("MATLAB's format 7.3 is not read; save the file with '-v7'") from error
    arrays = {name: value for name, value in variables.items() if not name.startswith("__")}
    for name, value in arrays.items():
        if value.dtype == object:  # A cell array, in which each text or number is an array too.
            arrays[name] = [cell.item() if np.size(cell) == 1 else cell for cell in value.flat]
            arrays[name] = [cell if np.size(cell) else "" for cell in arrays[name]]
    return arrays


def _from_hdf5(path: Path) -> Arrays:
    from gaitcli.store.hdf5 import datasets_in

    return datasets_in(path)


def _from_pickle(path: Path) -> Arrays:
    from gaitcli.datasets.pickles import read_dictionary

    return read_dictionary(path.read_bytes())


def _is_foreign_hdf5(path: Path) -> bool:
    from gaitcli.store.hdf5 import FOREIGN, stated_kind

    return stated_kind(path) == FOREIGN


def _is_dictionary(path: Path) -> bool:
    from gaitcli.datasets.pickles import is_dictionary

    with path.open("rb") as file:
        return is_dictionary(file.read(200)) and _has_rows(path)


def _has_rows(path: Path) -> bool:
    """Not so a file that holds the frames of one walk, and no names that stand for rows."""
    from gaitcli.datasets.files import reader_for

    reader = reader_for(path.name)
    assert reader
    # The names settle most cases, without reading a large file.
    names, has_struct = _names_in(path)
    if not _NAMES_OF_ROWS.isdisjoint(map(str.lower, names)):
        return True
    if path.stat().st_size <= limits.FILE_BYTES:
        with suppress(GaitError, UnusableFrameError):
            arrays = reader.contents(path.read_bytes())
            if any(np.ndim(array) > 2 for array in arrays.values()):
                return not _NAMES_OF_ROWS.isdisjoint(map(str.lower, arrays))
            return True
    return not has_struct


def _names_in(path: Path) -> tuple[list[str], bool]:
    """The arrays that a `.npz` or `.mat` file lists, and whether one is a MATLAB struct."""
    with suppress(Exception):  # Reading the file says what is wrong with it.
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                return [name.removesuffix(".npy") for name in archive.namelist()], False
        if path.suffix.lower() == ".mat":
            import scipy.io

            names, _, classes = zip(*scipy.io.whosmat(path))
            return list(names), "struct" in classes
    return [], False


def is_table(path: Path) -> bool:
    """Whether it is a CSV file, of features or not."""
    return path.suffix.lower() in _TABLE_ENDINGS and path.is_file()


# By ending: the reader, and the test for an ending that other sources have too.
_READERS: dict[tuple[str, ...], tuple[Callable[[Path], Arrays], Callable[[Path], bool]]] = {
    (".npz",): (_from_npz, _has_rows),
    (".mat",): (_from_mat, _has_rows),
    (".h5", ".hdf5", ".hdf", ".he5"): (_from_hdf5, _is_foreign_hdf5),
    (".pkl", ".pickle"): (_from_pickle, _is_dictionary),
}


def _reader_for(path: Path) -> Callable[[Path], Arrays] | None:
    for endings, (read, applies) in _READERS.items():
        if path.suffix.lower() in endings and applies(path):
            return read
    return None


def holds_arrays(path: Path) -> bool:
    """Whether the file holds features or templates that were made elsewhere."""
    if is_table(path):
        from gaitcli.store.feature_table import holds_features

        return holds_features(path)
    return _reader_for(path) is not None


def read_arrays(path: Path) -> Arrays:
    """The arrays in a file that `holds_arrays` and is no table, by name."""
    read = _reader_for(path)
    assert read
    try:
        return read(path)
    except (GaitError, MemoryError):
        raise
    except Exception as error:  # Each library has its own family of errors.
        raise GaitError(f"damaged, or not what its ending says ({error})") from error
