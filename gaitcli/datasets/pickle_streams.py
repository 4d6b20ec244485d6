"""Files into which several pickles were dumped in turn. `pickle.load` would read only the first."""

import io
import pickletools
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gaitcli.core import limits
from gaitcli.core.errors import GaitError
from gaitcli.datasets.pickles import pickled_arrays

_WRAPPING_BYTES = 400  # What a pickle of one array takes beside its values, at most.


def arrays_in_pickles(data: bytes) -> dict[str, Any]:
    """The arrays by name. If the file has several pickles, each name starts with its number."""
    arrays = pickled_arrays(data)
    if len(data) <= getattr(arrays.get(""), "nbytes", 0) + _WRAPPING_BYTES:
        return arrays
    pickles = list(_pickles_in(data))
    if len(pickles) == 1:
        return arrays
    return {
        f"{number}.{name}" if name else str(number): array
        for number, pickle in enumerate(pickles, 1)
        for name, array in pickled_arrays(pickle).items()
    }


def _pickles_in(data: bytes) -> Iterator[bytes]:
    """Each pickle's bytes. What follows the last whole one comes last, unless it is padding."""
    file, start, end = io.BytesIO(data), 0, len(data.rstrip(b"\0\r\n"))
    for _ in range(limits.SEQUENCE_FRAMES):
        if start >= end:
            return
        stop = len(data)
        with suppress(ValueError):
            deque(pickletools.genops(file), maxlen=0)
            stop = file.tell()
        yield data[start:stop]
        start = stop
    raise GaitError(f"a file is past the limit of {limits.SEQUENCE_FRAMES:,} pickles")
