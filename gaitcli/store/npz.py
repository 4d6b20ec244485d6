"""Large arrays of a `.npz` file, such as a network's embeddings, read a few rows at a time."""

import os
import struct
import zipfile
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.runtime.scratch import WatchedFile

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
