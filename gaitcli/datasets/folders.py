"""The data files of one folder, and which of them hold its sequence."""

import marshal
import re
import zlib
from collections import defaultdict
from typing import NamedTuple

from gaitcli.core.catalog import Skip
from gaitcli.core.labels import as_label
from gaitcli.datasets import names
from gaitcli.datasets.formats import PICTURES, Reader, ending_of, reader_for, why_not_read
from gaitcli.datasets.names import Chain, File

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
        if names.is_image(file[0]):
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
