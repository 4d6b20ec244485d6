"""What a file's name says, which reader opens it, and which files of a folder are its sequence."""

import marshal
import re
import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from gaitcli.core.arrays import Frames, LazyFrames
from gaitcli.core.catalog import Skip
from gaitcli.core.labels import as_label
from gaitcli.datasets import images, pickles, stacks

# Plain tuples, because a data set may hold tens of millions of files.
File = tuple[str, int, int]  # Its name and, inside an archive, its offset and size.
Chain = tuple[File, ...]  # An archive on disk, then the archives within it, outermost first.

EXPORT_RECORD = "silhouettes.json"

# Reasons for a skip.
BROKEN_LINK = "broken link"
SECOND_LINK = "second link to a folder"
_BESIDE = "beside the silhouettes that were read"
_SEVERAL_ARRAYS = (
    "one of several arrays (give a layout for their names, or list them in a manifest)"
)
_SEVERAL_VIDEOS = (
    "in a walk's folder with another video or array (give each walk its own folder, or add /* to "
    "the layout)"
)


def _endings(words: str) -> tuple[str, ...]:
    return tuple(f".{word}" for word in words.split())


ANIMATED = _endings("png apng gif tif tiff webp")  # Such a file may hold several pictures.
FOREIGN_ARCHIVES = _endings("7z rar zst gz bz2 xz lz4 iso dmg cab")  # These are not read.
_ARCHIVES = _endings("zip tar tar.gz tgz tar.bz2 tbz2 tar.xz txz")
_VIDEOS = _endings("avi mp4 m4v mov mkv webm mpg mpeg wmv flv mts m2ts 3gp ogv")
_HDF5 = _endings("h5 hdf5")
# As in `data.z01`, `data.zip.001` and `data.tar.gz.partaa`.
_ARCHIVE_PART = re.compile(
    r"\.[zr]\d\d+$|(\.(zip|tar|tgz|7z|rar|zst|gz|bz2|xz))[._-](part[._-]?)?(\d+|a[a-z])$"
)
_ADVICE = {
    FOREIGN_ARCHIVES: "unpack the archive first",
    (*_HDF5, ".pt", ".pth"): "save the frames with numpy.save",
    _endings("heic heif avif jxl jp2 exr tga pcx psd dcm"): "convert the picture to PNG",
}
_LITTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
_DOCUMENT = re.compile(
    r"^(readme|license|licence|copying|makefile|icon\r$)"
    r"|^(changelog|changes|authors|notice|notes|citation|version|(md5|sha[0-9]*)sums?)$"
    r"|\.(txt|md|rst|rtf|tex|bib|pdf|docx?|xlsx?|pptx?|od[tsp]|html?|svg|csv|tsv|json|toml|ya?ml"
    r"|xml|xmp|ini|cfg|db|log|py|pyc|ipynb|m|sh|bat|lnk|url|md5|sha[0-9]*|h5|hdf5|bak|tmp)$"
    r"|~$|:zone\.identifier$"
)
# OpenGait keeps other sensors and unaligned masks beside the silhouettes. Surest name first.
_SILHOUETTE_NAMES = (
    r"camera-sils_aligned|aligned-sils",
    r"^{folder}\.\w+$",
    r"^(?!.*(lidar|pcd|raw|^02-)).*sil",
)
_FEW_FILES = 2  # So few names take less room, and far less time, if they are not compressed.


class StackChoice(NamedTuple):
    """The options `array` and `frame_axis`, for files that hold a walk as an array."""

    array: str | None = None
    frame_axis: str | None = None  # "first" or "last".


class Reader(NamedTuple):
    """How to get the frames out of one file format.

    `contents` takes a file's bytes. For a `whole_sequence` it returns the file's arrays by name,
    and otherwise a function for each picture that decodes it.
    """

    endings: tuple[str, ...]
    contents: Callable[[bytes], Any]
    whole_sequence: bool = False  # One file is a sequence, so a folder's files are not joined.
    aligned: bool = False  # As OpenGait's pickles are, which also have time on their first axis.
    is_video: bool = False

    def frames(self, data: bytes, choice: StackChoice | None = None) -> Frames:
        """The file's frames (frames, height, width), with or without channels."""
        if not self.whole_sequence:
            return LazyFrames(self.contents(data))
        array_name, frame_axis = choice or StackChoice()
        return stacks.stack_among(self.contents(data), array_name, frame_axis, self.aligned)


def _streamed(data: bytes) -> None:
    raise NotImplementedError("a video is read as a stream, by the package `video`")


# A reader imports a heavy library only when it is called, since listing a source calls none.
PICTURES = Reader((*ANIMATED, *_endings("jpg jpeg jpe bmp pbm pgm ppm pnm")), images.pictures_in)
READERS = (
    PICTURES,
    Reader((".pkl", ".pickle"), pickles.arrays_in_pickles, whole_sequence=True, aligned=True),
    Reader((".npy",), stacks.npy_arrays, whole_sequence=True),
    Reader((".npz",), stacks.npz_arrays, whole_sequence=True),
    Reader((".mat",), stacks.mat_arrays, whole_sequence=True),
    Reader(_VIDEOS, _streamed, whole_sequence=True, is_video=True),
)
_READER_OF_ENDING = {ending: reader for reader in READERS for ending in reader.endings}


def reader_for(name: str) -> Reader | None:
    """The reader for a file of this name, if there is one."""
    return _READER_OF_ENDING.get(_ending_of(name))


def _ending_of(name: str) -> str:
    _, stop, ending = name.rpartition(".")
    return f".{ending.lower()}" if stop else ""


def is_image(name: str) -> bool:
    """Whether the ending is that of a picture."""
    return name.lower().endswith(PICTURES.endings)


def is_hdf5(name: str) -> bool:
    """Whether the ending is HDF5's. Only the content tells data from a file that gaitcli wrote."""
    return name.lower().endswith(_HDF5)


def is_hidden(name: str) -> bool:
    """Whether a file or folder belongs to the operating system and not to the data."""
    return name.startswith(".") or name.lower() in _LITTER


def may_be_data(name: str) -> bool:
    """Anything but documents and HDF5. Pictures without an ending, as Yale's faces, count."""
    return reader_for(name) is not None or not _DOCUMENT.search(name.lower())


def archive_stem(name: str) -> str | None:
    """The name of a zip or tar archive without its ending; None for any other file."""
    lowered = name.lower()
    return next((name[: -len(ending)] for ending in _ARCHIVES if lowered.endswith(ending)), None)


def chain_name(chain: Chain) -> str:
    """The path of a nested archive, for messages."""
    return "/".join(name for name, _, _ in chain)


def advice_for(name: str) -> str | None:
    """What to do with a file in a known format that has no reader."""
    if reader_for(name):
        return None
    if _ARCHIVE_PART.search(name.lower()):
        return "join the parts, or unpack the archive first"
    ending = _ending_of(name)
    return next((advice for endings, advice in _ADVICE.items() if ending in endings), None)


def why_not_read(name: str) -> str:
    """The reason recorded for a file that has no reader. It names the format and the remedy."""
    ending = _ending_of(name)
    advice = advice_for(name) or "if it holds frames, save them as PNG"
    if part := _ARCHIVE_PART.search(name.lower()):
        return f"unreadable archive ({part[1] or 'split'}: {advice})"
    if ending in FOREIGN_ARCHIVES:
        return f"unreadable archive ({ending}: {advice})"
    return f"in a format that is not read ({ending or 'no ending'}: {advice})"


def skip_at(path: str, reason: str, count: int = 1) -> Skip:
    """A skip outside any sequence. `path` starts with the source's name, which is dropped."""
    return Skip(as_label(path.partition("/")[2] or "."), as_label(reason), count, "")


class Folder(NamedTuple):
    """A folder on disk or inside an archive. Make one with `folder_of`."""

    path: str  # From the source's name down, with archives shown as folders.
    on_disk: str  # Empty inside an archive.
    chain: Chain  # Empty on disk.
    reader: Reader
    frame_count: int  # How many files hold its sequence: its pictures, or one video or array.
    file_count: int
    packed: bytes | tuple[File, ...]  # What `files` returns, compressed unless there are few.
    # Set if this stands for one of several walks in a real folder: the file name to match.
    walk_file: str = ""

    @property
    def holds_frames(self) -> bool:
        """Whether it holds any pictures, videos or arrays."""
        return self.frame_count > 0 or self.reader.whole_sequence

    def files(self) -> list[File]:
        """Every file that may be data. The files of the sequence come first."""
        if isinstance(self.packed, tuple):
            return list(self.packed)
        return list(marshal.loads(zlib.decompress(self.packed)))

    def frame_files(self) -> list[File]:
        """The files that hold the folder's sequence."""
        return self.files()[: self.frame_count]

    def left_out(self) -> list[Skip]:
        """The files that stay unread when the folder is read as a sequence."""
        if self.file_count == self.frame_count:
            return []
        return self.skips_for([name for name, _, _ in self.files()[self.frame_count :]])

    def skips_for(self, unread_names: list[str]) -> list[Skip]:
        """One skip for each ending among the names."""
        by_ending = defaultdict(list)
        for name in unread_names:
            by_ending[_ending_of(name)].append(name)
        skips = []
        for ending, names in by_ending.items():
            reader = reader_for(ending)
            if reader is None:
                reason = why_not_read(names[0])
            elif self.frame_count:
                reason = _BESIDE
            else:
                reason = _SEVERAL_VIDEOS if reader.is_video else _SEVERAL_ARRAYS
            shown = names[0] if len(names) == 1 else f"*{ending}"
            skips.append(skip_at(f"{self.path}/{shown}", reason, len(names)))
        return skips


def folder_of(path: str, on_disk: str, chain: Chain, files: list[File]) -> Folder:
    """A folder of `files`. Its sequence is its pictures, or else one video or array."""
    pictures, walk_files, others = [], [], []
    for file in files:
        if is_image(file[0]):
            pictures.append(file)
        elif reader_for(file[0]):
            walk_files.append(file)
        else:
            others.append(file)
    if walk_files and len(pictures) <= 1:  # A lone picture beside an array is a preview.
        # Other arrays beside OpenGait's pickles are poses or the like.
        pickled = [file for file in walk_files if (reader_for(file[0]) or PICTURES).aligned]
        used = _silhouettes_among(pickled or walk_files, path.rpartition("/")[2])
        reader = reader_for((used or walk_files)[0][0]) or PICTURES
        others += [file for file in walk_files if file not in used] + pictures
    else:
        used, reader = pictures, PICTURES
        others += walk_files
    listed = tuple(used + others)
    packed = listed if len(listed) <= _FEW_FILES else zlib.compress(marshal.dumps(listed), 1)
    return Folder(as_label(path), on_disk, chain, reader, len(used), len(files), packed)


def _silhouettes_among(files: list[File], folder_name: str) -> list[File]:
    """The one file that holds the silhouettes, or none if the names do not single one out."""
    if len(files) == 1:
        return files
    for form in _SILHOUETTE_NAMES:
        expression = form.format(folder=re.escape(folder_name))
        fitting = [file for file in files if re.search(expression, file[0], re.IGNORECASE)]
        if fitting:
            return fitting if len(fitting) == 1 else []
    return []
