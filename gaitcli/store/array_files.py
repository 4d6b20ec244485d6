"""Reading the named arrays that other programs write to `.npz`, `.mat`, HDF5 and pickle files.

The same endings serve for files that hold the frames of one walk, which datasets/stacks.py reads
whole. `holds_arrays` tells the two apart. Features may not fit in memory, so large arrays stay in
their file and are read a few rows at a time.
"""

import zipfile
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from gaitcli.compute.rows import WatchedFile
from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.datasets.files import reader_for
from gaitcli.datasets.pickles import is_dictionary, read_dictionary
from gaitcli.store.feature_table import holds_features
from gaitcli.store.outputs import FOREIGN, hdf5_kind

Arrays = dict[str, Any]  # A value may also be a list, or an array in a file that is not yet read.

# What the array of rows may be called.
ROW_ARRAYS = ("features", "templates", "embeddings", "distances")
_TELLTALE_NAMES = {*ROW_ARRAYS, "subject", "subjects", "labels", "y"}  # Of no single walk's file.
_TABLE_ENDINGS = (".csv", ".tsv", ".txt")
_HDF5_ENDINGS = (".h5", ".hdf5", ".hdf", ".he5")
_PICKLE_ENDINGS = (".pkl", ".pickle")
_HELD_BYTES = 32 << 20  # A smaller array of a `.npz` file is read whole.


def is_table(path: Path) -> bool:
    """Whether `path` is a CSV file, of features or not."""
    return path.suffix.lower() in _TABLE_ENDINGS and path.is_file()


def holds_arrays(path: Path) -> bool:
    """Whether the file holds features, templates or distances that were made elsewhere."""
    ending = path.suffix.lower()
    if is_table(path):
        return holds_features(path)
    if ending in _HDF5_ENDINGS:
        return hdf5_kind(path) == FOREIGN
    if ending in _PICKLE_ENDINGS:
        with path.open("rb") as file:
            return is_dictionary(file.read(200)) and not _holds_frames(path)
    return ending in (".npz", ".mat") and not _holds_frames(path)


def _holds_frames(path: Path) -> bool:
    """Whether the file has a stack of frames, and no name that stands for rows or their labels."""
    # The names settle most cases, without reading a large file.
    names, has_struct = _list_arrays(path)
    if not _TELLTALE_NAMES.isdisjoint(map(str.lower, names)):
        return False
    reader = reader_for(path.name)
    if reader and path.stat().st_size <= limits.FILE_BYTES:
        with suppress(GaitError, UnusableFrameError):
            arrays = reader.contents(path.read_bytes())
            has_stack = any(np.ndim(array) > 2 for array in arrays.values())
            return has_stack and _TELLTALE_NAMES.isdisjoint(map(str.lower, arrays))
    return has_struct


def _list_arrays(path: Path) -> tuple[list[str], bool]:
    """The names in a `.npz` or `.mat` file, and whether one is that of a MATLAB struct."""
    with suppress(Exception):  # Reading the file says what is wrong with it.
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                return [name.removesuffix(".npy") for name in archive.namelist()], False
        if path.suffix.lower() == ".mat":
            import scipy.io

            names, _, classes = zip(*scipy.io.whosmat(path))
            return list(names), "struct" in classes
    return [], False


def read_arrays(path: Path) -> Arrays:
    """The arrays by name, in a file that `holds_arrays` and is not a table."""
    ending = path.suffix.lower()
    try:
        if ending in _HDF5_ENDINGS:
            return _read_hdf5(path)
        if ending in _PICKLE_ENDINGS:
            return read_dictionary(path.read_bytes())
        return _read_npz(path) if ending == ".npz" else _read_mat(path)
    except (GaitError, MemoryError):
        raise
    except Exception as error:  # Each library raises different errors.
        raise GaitError(f"damaged, or not what its ending says ({error})") from error


def _read_hdf5(path: Path) -> Arrays:
    """The datasets at the root, except any that leads into another file."""
    import h5py

    file, datasets = h5py.File(path, "r"), {}  # It closes with the last of the datasets.
    for name in file:
        if isinstance(file.get(name, getlink=True), h5py.HardLink):
            entry = file[name]
            if isinstance(entry, h5py.Dataset) and not (entry.external or entry.is_virtual):
                datasets[name] = entry
    return datasets


def _read_mat(path: Path) -> Arrays:
    import scipy.io

    try:
        variables = scipy.io.loadmat(path)
    except NotImplementedError as error:
        raise GaitError("MATLAB's format 7.3 is not read; save the file with '-v7'") from error
    arrays = {name: value for name, value in variables.items() if not name.startswith("__")}
    for name, value in arrays.items():
        if value.dtype == object:  # A cell array, in which each text or number is an array too.
            cells = [cell.item() if np.size(cell) == 1 else cell for cell in value.flat]
            arrays[name] = [cell if np.size(cell) else "" for cell in cells]
    return arrays


def _read_npz(path: Path) -> Arrays:
    arrays = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        assert archive.zip
        for name in archive.files:
            try:
                stored = _left_in_file(path, file, archive.zip, name)
                arrays[name] = archive[name] if stored is None else stored
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise GaitError(
                    f"{name} is an array of Python objects from row 0 on, and loading it could run "
                    "code; save numbers in rows of one length, and labels with .astype(str)"
                ) from error
    return arrays


class StoredArray:
    """An uncompressed array (n, ...) that begins `start` bytes into a file. Slices are read."""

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


def _left_in_file(
    path: Path, file: IO[bytes], archive: zipfile.ZipFile, name: str
) -> StoredArray | None:
    """The array `name`, if it is large, uncompressed and holds rows of numbers.

    numpy cannot map an array in a `.npz` file. `archive` must read from `file`.
    """
    member = archive.NameToInfo.get(f"{name}.npy")
    if not member or member.compress_type != zipfile.ZIP_STORED or member.file_size < _HELD_BYTES:
        return None
    with archive.open(member) as content:
        if np.lib.format.read_magic(content) != (1, 0):
            return None
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(content)
        value_bytes = prod(shape) * dtype.itemsize
        is_whole = content.tell() + value_bytes == member.file_size == member.compress_size
        if by_column or len(shape) < 2 or dtype.kind not in "biuf" or not is_whole:
            return None
        while content.read(1 << 22):  # This tests the checksum, and ends where the values end.
            pass
        return StoredArray(path, file.tell() - value_bytes, shape, dtype)
