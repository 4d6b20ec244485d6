"""The kinds of file that hold frames: one reader for each, and advice for those without one."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple

from gaitcli.core.arrays import Array

# Decodes one frame, as (height, width) or (height, width, channels), when it is called.
Frame = Callable[[], Array]


class Reader(NamedTuple):
    """How to get the frames out of one kind of file."""

    endings: tuple[str, ...]
    function: str  # MODULE:NAME. Listing a source needs no reader, so it is imported on first use.
    whole_sequence: bool = False  # One file is a sequence, so a folder's files are not joined.
    aligned: bool = False

    @property
    def frames(self) -> Callable[[bytes], list[Frame]]:
        """The function from a file's bytes to its frames."""
        return resolve_name(self.function)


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
        "gaitcli.datasets.pickles:frames_in",
        whole_sequence=True,
        aligned=True,
    ),
)
_READER_OF_ENDING = {ending: reader for reader in READERS for ending in reader.endings}

FOREIGN_ARCHIVES = _endings("7z rar zst gz bz2 xz lz4 z01 iso dmg cab")
_ADVICE = {
    FOREIGN_ARCHIVES: "unpack the archive first",
    _endings("npy npz mat pt pth"): "save the array's frames as PNG files",
    _endings("avi mp4 m4v mov mkv webm mpg mpeg wmv flv mts 3gp ogv"): (
        "segment the video and save the masks as PNG files"
    ),
    _endings("heic heif avif jxl jp2 exr tga pcx psd dcm"): "convert the picture to PNG",
}


def ending_of(name: str) -> str:
    """The name from its last full stop, in lower case; empty if it has none."""
    stem, stop, ending = name.rpartition(".")
    if ending.isdigit() and stem.lower().endswith(FOREIGN_ARCHIVES):  # A volume: `data.7z.001`.
        return ending_of(stem)
    return stop and stop + ending.lower()


def reader_for(name: str) -> Reader | None:
    """The reader for a file of this name, if there is one."""
    return _READER_OF_ENDING.get(ending_of(name))


def advice_for(name: str) -> str | None:
    """What to do with a file in a known format that has no reader."""
    ending = "" if reader_for(name) else ending_of(name)
    return next((advice for endings, advice in _ADVICE.items() if ending in endings), None)


def why_not_read(name: str) -> str:
    """The reason recorded for a file that has no reader. It names the format and the remedy."""
    ending = ending_of(name)
    remedy = (
        f"{ending or 'no ending'}: {advice_for(name) or 'if it holds frames, save them as PNG'}"
    )
    if ending in FOREIGN_ARCHIVES:
        return f"unreadable archive ({remedy})"
    return f"in a format that is not read ({remedy})"
