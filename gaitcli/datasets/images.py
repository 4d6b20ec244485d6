"""From a file's bytes to pixels."""

import struct
import warnings

import kornia_rs
import numpy as np

from gaitcli import limits
from gaitcli.arrays import Array
from gaitcli.errors import GaitError, UnusableFrameError

_PNG_START = b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"
# Bit depth and colour type of the PNGs that kornia-rs decodes, at five times OpenCV's speed.
_FAST_PNG_MODES = {b"\x08\x00": "mono", b"\x08\x02": "rgb", b"\x08\x06": "rgba"}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def decode(data: bytes) -> Array:
    """Pixels as (height, width) or (height, width, channels), with any palette applied."""
    try:
        mode = data.startswith(_PNG_START) and _FAST_PNG_MODES.get(data[24:26])
        if not mode:
            return _decode_any(data)
        width, height = struct.unpack_from(">II", data, 16)
        if width * height > limits.FRAME_PIXELS:
            raise _too_large()
        pixels = kornia_rs.io.decode_image_png_u8(data, (height, width), mode)
        return pixels[:, :, 0] if mode == "mono" else pixels
    except (GaitError, MemoryError):
        raise
    except Exception as error:  # Each codec has its own family of errors.
        raise UnusableFrameError("unreadable") from error


def _decode_any(data: bytes) -> Array:
    import imageio.v3 as iio
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = limits.FRAME_PIXELS // 2  # Pillow refuses at twice this value.
    with warnings.catch_warnings(action="ignore"):
        try:
            file = iio.imopen(data, "r", plugin="pillow")
        except OSError as error:
            if isinstance(error.__cause__, Image.DecompressionBombError):
                raise _too_large() from error
            raise
        with file:
            about = file.metadata(index=0)
            as_rgba = about["mode"] == "CMYK" or (about["mode"] == "P" and "transparency" in about)
            return file.read(index=0, mode="RGBA") if as_rgba else file.read(index=0)


def _too_large() -> GaitError:
    return GaitError(f"a frame is past the limit of {limits.FRAME_PIXELS:,} pixels")


def as_grey(pixels: Array) -> Array:
    """A finished picture as float32 grey, with its type's full range scaled to 0..1."""
    if pixels.dtype.kind == "f":
        if not np.isfinite(pixels).all():
            raise UnusableFrameError("unreadable")
        white = 1 if pixels.max() <= 1 else 255 if pixels.max() <= 255 else 65535
    else:
        white = 1 if pixels.dtype == bool else 255 if pixels.itemsize == 1 else 65535
    grey = pixels.astype(np.float32)
    if grey.ndim == 3:
        is_grey = grey.shape[2] < 3 or (grey[..., :2] == grey[..., 1:3]).all()
        grey = grey[..., 0] if is_grey else grey[..., :3] @ _LUMA
    return grey / np.float32(white)
