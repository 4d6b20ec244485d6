"""The kinds of file that hold frames: one reader for each, and advice for those without one."""

import re
from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

from gaitcli.core.frames import Frames, LazyFrames


class StackChoice(NamedTuple):
    """What the user says of files that hold a walk as an array. Each field is an option."""

    array: str | None = None
    frame_axis: str | None = None  # "first" or "last".


class Reader(NamedTuple):
    """How to get the frames out of one kind of file.

    `function` is MODULE:NAME, and takes a file's bytes. It returns a call for each picture or,
    for a `whole_sequence`, the file's arrays by name. Listing a source needs no reader, so the
    function is imported on first use.
    """

    endings: tuple[str, ...]
    function: str
    whole_sequence: bool = False  # One file is a sequence, so a folder's files are not joined.
    aligned: bool = False  # As OpenGait's are, which also have the frames on their first axis.
    is_video: bool = False  # It is read as a stream, by the package `video` and not by a function.

    def contents(self, data: bytes) -> Any:
        """What `function` gives."""
        return _function(self.function)(data)

    def frames(self, data: bytes, choice: StackChoice | None = None) -> Frames:
        """The file's frames: as one array (frames, height, width, ...), or to be decoded."""
        found = self.contents(data)
        if not self.whole_sequence:
            return LazyFrames(found)
        stack_among = _function("gaitcli.datasets.stacks:stack_among")
        return stack_among(found, choice or StackChoice(), "first" if self.aligned else None)


_function = cache(resolve_name)


def _endings(words: str) -> tuple[str, ...]:
    return tuple(f".{word}" for word in words.split())


PICTURES = Reader(
    _endings("png apng jpg jpeg jpe bmp gif tif tiff pbm pgm ppm pnm webp"),
    "gaitcli.datasets.images:pictures_in",
)
ANIMATED = _endings("png apng gif tif tiff webp")  # Pictures that may be several.
READERS = (
    PICTURES,
    Reader(
        _endings("pkl pickle"),
        "gaitcli.datasets.pickle_streams:arrays_in_pickles",
        whole_sequence=True,
        aligned=True,
    ),
    Reader((".npy",), "gaitcli.datasets.stacks:npy_arrays", whole_sequence=True),
    Reader((".npz",), "gaitcli.datasets.stacks:npz_arrays", whole_sequence=True),
    Reader((".mat",), "gaitcli.datasets.stacks:mat_arrays", whole_sequence=True),
    Reader(
        _endings("avi mp4 m4v mov mkv webm mpg mpeg wmv flv mts m2ts 3gp ogv"),
        "",
        whole_sequence=True,
        is_video=True,
    ),
)
_READER_OF_ENDING = {ending: reader for reader in READERS for ending in reader.endings}

FOREIGN_ARCHIVES = _endings("7z rar zst gz bz2 xz lz4 iso dmg cab")
_HDF5 = _endings("h5 hdf5")
# As in `data.z01`, `data.zip.001` and `data.tar.gz.partaa`.
_ARCHIVE_PART = re.compile(
    r"\.[zr]\d\d+$|(\.(zip|tar|tgz|7z|rar|zst|gz|bz2|xz))[._-](part[._-]?)?(\d+|a[a-z])$"
)
_ADVICE = {
    FOREIGN_ARCHIVES: "unpack the archive first",
    (*_HDF5, *_endings("pt pth")): "save the frames with numpy.save",
    _endings("heic heif avif jxl jp2 exr tga pcx psd dcm"): "convert the picture to PNG",
}


def ending_of(name: str) -> str:
    """The name from its last full stop, in lower case; empty if it has none."""
    _, stop, ending = name.rpartition(".")
    return stop and stop + ending.lower()


def is_hdf5(name: str) -> bool:
    """Whether the ending is one that gaitcli's own files have too."""
    return name.lower().endswith(_HDF5)


def reader_for(name: str) -> Reader | None:
    """The reader for a file of this name, if there is one."""
    return _READER_OF_ENDING.get(ending_of(name))


def advice_for(name: str) -> str | None:
    """What to do with a file in a known format that has no reader."""
    ending = "" if reader_for(name) else ending_of(name)
    if ending and _ARCHIVE_PART.search(name.lower()):
        return "join the parts, or unpack the archive first"
    return next((advice for endings, advice in _ADVICE.items() if ending in endings), None)


def why_not_read(name: str) -> str:
    """The reason recorded for a file that has no reader. It names the format and the remedy."""
    part = _ARCHIVE_PART.search(name.lower())
    ending = (part[1] or "split") if part else ending_of(name)
    remedy = (
        f"{ending or 'no ending'}: {advice_for(name) or 'if it holds frames, save them as PNG'}"
    )
    if part or ending in FOREIGN_ARCHIVES:
        return f"unreadable archive ({remedy})"
    return f"in a format that is not read ({remedy})"
