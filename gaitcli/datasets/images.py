"""Decoding picture files: kornia-rs for the usual PNGs, and Pillow for everything else."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array, Decoder
from gaitcli.core.errors import GaitError, UnusableFrameError

_PNG_START = b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"
# Bit depth and colour type of the PNGs that kornia-rs decodes, at five times OpenCV's speed.
_FAST_PNG_MODES = {b"\x08\x00": "mono", b"\x08\x02": "rgb", b"\x08\x06": "rgba"}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_MAY_HOLD_SEVERAL = (b"GIF8", b"II", b"MM", b"RIFF")  # How GIF, TIFF and WebP files start.


def pictures_in(data: bytes) -> list[Decoder]:
    """A decoder for each picture in a file: one, a TIFF's pages, or an animation's frames."""
    animated_png = data.startswith(_PNG_START) and data.find(b"acTL", 0, data.find(b"IDAT")) > 0
    if not animated_png and not data.startswith(_MAY_HOLD_SEVERAL):
        return [partial(decode, data)]
    try:
        with _pillow() as pillow, pillow.open(io.BytesIO(data)) as image:
            count = getattr(image, "n_frames", 1)
    except UnusableFrameError:
        return [_unreadable]
    if count > limits.SEQUENCE_FRAMES:
        raise GaitError(f"a file is past the limit of {limits.SEQUENCE_FRAMES:,} pictures")
    pages = _Pages(data, count)
    return [partial(pages.read, index) for index in range(count)]


def decode(data: bytes) -> Array:
    """Pixels as (height, width) or (height, width, channels), with any palette applied."""
    mode = _FAST_PNG_MODES.get(data[24:26])
    if not mode or not data.startswith(_PNG_START):
        return _Pages(data, 1).read(0)
    import kornia_rs

    width, height = struct.unpack_from(">II", data, 16)
    _check_pixels(width, height)
    try:
        pixels = kornia_rs.io.decode_image_png_u8(data, (height, width), mode)
    except MemoryError:
        raise
    except Exception as error:
        raise UnusableFrameError("unreadable") from error
    return pixels[:, :, 0] if mode == "mono" else pixels


class _Pages:
    """A file that stays open between pictures, as each may be drawn over the one before."""

    def __init__(self, data: bytes, count: int) -> None:
        self._data, self._count = data, count
        self._file: Any = None

    def read(self, index: int) -> Array:
        import imageio.v3 as iio

        with _pillow() as pillow:
            file = self._file
            if file is None:
                # Pillow's limit is higher than ours, and belongs to the whole process.
                _check_pixels(*pillow.open(io.BytesIO(self._data)).size)
                file = iio.imopen(self._data, "r", plugin="pillow")
            self._file = file if index + 1 < self._count else None
            metadata = file.metadata(index=index)
            _check_pixels(*metadata["shape"][:2])
            mode = metadata["mode"]
            if mode == "CMYK" or (mode == "P" and "transparency" in metadata):
                return file.read(index=index, mode="RGBA")
            return file.read(index=index)


@contextmanager
def _pillow() -> Iterator[Any]:
    """Pillow's `Image` module, without warnings, and with our errors."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            yield Image
    except (GaitError, MemoryError):
        raise
    except Exception as error:  # Each codec has its own family of errors.
        if isinstance(error.__cause__ or error, Image.DecompressionBombError):
            raise _too_large() from error
        raise UnusableFrameError("unreadable") from error


def _unreadable() -> Array:
    raise UnusableFrameError("unreadable")


def _check_pixels(width: int, height: int) -> None:
    if width * height > limits.FRAME_PIXELS:
        raise _too_large()


def _too_large() -> GaitError:
    return GaitError(f"a frame is past the limit of {limits.FRAME_PIXELS:,} pixels")


def as_grey(pixels: Array) -> Array:
    """A finished picture as float32 grey (height, width), with its type's range scaled to 0..1."""
    if pixels.dtype.kind == "f":
        if not np.isfinite(pixels).all():
            raise UnusableFrameError("unreadable")
        white = next((level for level in (1, 255) if pixels.max() <= level), 65535)
    elif pixels.dtype == bool:
        white = 1
    else:
        white = 255 if pixels.itemsize == 1 else 65535
    grey = pixels.astype(np.float32)
    if grey.ndim == 3:
        is_grey = grey.shape[2] < 3 or (grey[..., :2] == grey[..., 1:3]).all()
        grey = grey[..., 0] if is_grey else grey[..., :3] @ _LUMA
    return grey / np.float32(white)
