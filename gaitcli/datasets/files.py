"""The kinds of file that hold frames: one reader for each, and advice for those without one."""

import marshal
import re
import zlib
from collections import defaultdict
from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

from gaitcli.core.arrays import Frames, LazyFrames
from gaitcli.core.catalog import Skip
from gaitcli.core.labels import as_label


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
        "gaitcli.datasets.pickles:arrays_in_pickles",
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


# What a file's name says: whether it is a frame, an archive or litter.


File = tuple[str, int, int]  # Its name and, inside an archive, its place and size.
Chain = tuple[File, ...]  # An archive on disk, then the archives within it, outermost first.

EXPORT_RECORD = "silhouettes.json"
BROKEN_LINK = "broken link"
SECOND_LINK = "second link to a folder"

_ARCHIVE_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_LITTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
# The name of an HDF5 file does not tell data from gaitcli's outputs, so the listing looks inside.
_DOCUMENT = re.compile(
    r"^(readme|license|licence|copying|makefile|icon\r$)"
    r"|^(changelog|changes|authors|notice|notes|citation|version|(md5|sha[0-9]*)sums?)$"
    r"|\.(txt|md|rst|rtf|tex|bib|pdf|docx?|xlsx?|pptx?|od[tsp]|html?|svg|csv|tsv|json|toml|ya?ml"
    r"|xml|xmp|ini|cfg|db|log|py|pyc|ipynb|m|sh|bat|lnk|url|md5|sha[0-9]*|h5|hdf5|bak|tmp)$"
    r"|~$|:zone\.identifier$"
)


def chain_name(chain: Chain) -> str:
    """The path of a nested archive, for messages."""
    return "/".join(link[0] for link in chain)


def is_hidden(name: str) -> bool:
    """Whether a file or folder belongs to the operating system and not to the data."""
    return name.startswith(".") or name.lower() in _LITTER


def is_image(name: str) -> bool:
    """Whether the ending is that of a picture."""
    return name.lower().endswith(PICTURES.endings)


def may_be_data(name: str) -> bool:
    """Anything but documents. Images without an extension, such as the Yale faces, count."""
    return reader_for(name) is not None or not _DOCUMENT.search(name.lower())


def archive_stem(name: str) -> str | None:
    """The name of a zip or tar archive without its ending; None for any other file."""
    lowered = name.lower()
    if not lowered.endswith(_ARCHIVE_ENDINGS):
        return None
    return next(name[: -len(e)] for e in _ARCHIVE_ENDINGS if lowered.endswith(e))


# The data files of one folder, and which of them hold its sequence.

BESIDE = "beside the silhouettes that were read"
UNCLEAR = "one of several arrays (give a layout for their names, or list them in a manifest)"
SEVERAL_VIDEOS = (
    "in a walk's folder with another video or array (give each walk its own folder, or add /* to "
    "the layout)"
)
_FEW_FILES = 2  # So few take less room, and far less time, if they are not compressed.
# OpenGait keeps other sensors and unaligned masks beside the silhouettes. Surest name first.
_SILHOUETTE_NAMES = (
    r"camera-sils_aligned|aligned-sils",
    r"^{folder}\.\w+$",
    r"^(?!.*(lidar|pcd|raw|^02-)).*sil",
)


class Folder(NamedTuple):
    """A folder on disk or inside an archive."""

    path: str  # From the source's own name down, with archives shown as folders.
    on_disk: str  # Empty inside an archive.
    chain: Chain
    reader: Reader
    frame_count: int  # The files that hold its sequence.
    file_count: int
    packed: bytes | tuple[File, ...]  # See `files`. A data set may hold tens of millions of names.
    # For one of several walks in a real folder: the file name that the layout describes.
    named_as: str = ""

    def files(self) -> list[File]:
        """Every file that may be data; those that hold the sequence come first."""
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
        return self.skips_for([file[0] for file in self.files()[self.frame_count :]])

    def skips_for(self, unread: list[str]) -> list[Skip]:
        """One skip for each kind of file among the names in `unread`."""
        kinds = defaultdict(list)
        for name in unread:
            kinds[ending_of(name)].append(name)
        skips = []
        for ending, alike in kinds.items():
            if not (reader := reader_for(ending)):
                reason = why_not_read(alike[0])
            elif self.frame_count:
                reason = BESIDE
            else:
                reason = SEVERAL_VIDEOS if reader.is_video else UNCLEAR
            shown = alike[0] if len(alike) == 1 else f"*{ending}"
            skips.append(skip_at(f"{self.path}/{shown}", reason, len(alike)))
        return skips


def skip_at(path: str, reason: str, count: int = 1) -> Skip:
    """A skip outside any sequence. `path` starts with the source's own name, which is dropped."""
    return Skip(as_label(path.partition("/")[2] or "."), as_label(reason), count, "")


def folder_of(path: str, on_disk: str, chain: Chain, files: list[File]) -> Folder:
    """Chooses the files that hold the folder's sequence: its pictures, or one file of frames."""
    pictures, stacks, others = [], [], []
    for file in files:
        if is_image(file[0]):
            pictures.append(file)
        elif reader_for(file[0]):
            stacks.append(file)
        else:
            others.append(file)
    # A lone picture beside an array is a preview.
    if stacks and len(pictures) <= 1:
        # Other arrays beside OpenGait's pickles are poses or the like.
        pickles = [file for file in stacks if (reader_for(file[0]) or PICTURES).aligned]
        used = _silhouettes_among(pickles or stacks, path.rpartition("/")[2])
        reader = reader_for((used or stacks)[0][0]) or PICTURES
        others += [file for file in stacks if file not in used] + pictures
    else:
        used, reader = pictures, PICTURES
        others += stacks
    listed = tuple(used + others)
    packed = listed if len(listed) <= _FEW_FILES else zlib.compress(marshal.dumps(listed), 1)
    return Folder(as_label(path), on_disk, chain, reader, len(used), len(files), packed)


def _silhouettes_among(stacks: list[File], folder_name: str) -> list[File]:
    """The one file that holds the silhouettes, or none if the names do not single one out."""
    if len(stacks) == 1:
        return stacks
    for form in _SILHOUETTE_NAMES:
        expression = form.format(folder=re.escape(folder_name))
        fitting = [file for file in stacks if re.search(expression, file[0], re.IGNORECASE)]
        if fitting:
            return fitting if len(fitting) == 1 else []
    return []
