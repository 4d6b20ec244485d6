"""A source's labelled sequences, the reading of their files, and a look into a few of those."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import IO, Any, NamedTuple

from gaitcli.core import limits
from gaitcli.core.arrays import Frames, texts
from gaitcli.core.catalog import Catalog, Skip
from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.core.settings import STANDARD_LABELS, TemplateSettings
from gaitcli.datasets.files import (
    ANIMATED,
    PICTURES,
    File,
    Folder,
    Reader,
    advice_for,
    chain_name,
    folder_of,
    reader_for,
)
from gaitcli.datasets.frame_order import in_frame_order

NOT_A_FRAME = "not a numbered frame"
_FILES_OPENED, _VIDEOS_OPENED = 7, 3  # To learn what the files of a source hold.
# Without O_NONBLOCK, a named pipe among the frames would hang the run.
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class FrameFiles(NamedTuple):
    """The files of a sequence in order, their frame numbers, and the pictures left over."""

    files: list[File]
    numbers: list[int]
    strays: list[str]


class Original(NamedTuple):
    """What an export records of the sequence that its frames were made from."""

    fingerprint: str
    signature: bytes
    skipped: str = ""  # Why it gave no frames, if so.


@dataclass(frozen=True, slots=True)
class SourceSequence:
    """One walk or finished picture: its labels, and where its files lie."""

    path: str
    labels: dict[str, str]
    folder: Folder
    single: File | None = None  # The one file, if the sequence is a finished image or an array.
    span: tuple[int | None, int | None] = (None, None)  # First and last frame number.
    finished: bool = False  # Its frames were written by `silhouettes`, and are used as they are.
    times: tuple[int, ...] = ()  # Of the frames in its one file, if they have gaps.
    original: Original | None = None  # Set for a sequence of an export.
    # How to align its frames, where its source needs other steps than the templates record.
    framing: TemplateSettings | None = None

    @property
    def where(self) -> str:
        """For messages: a path that the user can look up."""
        if not self.folder.on_disk:
            return f"{chain_name(self.folder.chain)}: {self.path}"
        name = self.single[0] if self.single else self.folder.walk_file
        return os.path.join(self.folder.on_disk, name) if name else self.folder.on_disk

    @property
    def reader(self) -> Reader:
        """A file with an unknown ending, such as `subject01.happy`, is tried as a picture."""
        return (reader_for(self.single[0]) or PICTURES) if self.single else self.folder.reader

    @property
    def is_picture(self) -> bool:
        """Whether it is one finished picture rather than a walk."""
        return self.single is not None and not self.reader.whole_sequence

    def covers(self, number: int) -> bool:
        """Whether the frame with this number lies within the span."""
        first, last = self.span
        return (first is None or number >= first) and (last is None or number <= last)

    def frames(self) -> FrameFiles:
        """The files to read. If there is only one, the span applies to the frames inside it."""
        listed = [self.single] if self.single else self.folder.frame_files()
        if len(listed) == 1:
            if listed[0][2] > limits.FILE_BYTES:
                raise _too_large(self.where)
            return FrameFiles(listed, [0], [])
        files = {file[0]: file for file in listed}
        order = in_frame_order(list(files))
        numbers = [number for number in order.numbers if self.covers(number)]
        used = [files[name] for name, n in zip(order.names, order.numbers) if self.covers(n)]
        self.check_size(len(used), sum(size for _, _, size in used))
        return FrameFiles(used, numbers, order.strays)

    def is_broken_link(self, name: str) -> bool:
        """Whether the file of this name is a link on disk that leads nowhere."""
        path = os.path.join(self.folder.on_disk, name)
        return bool(self.folder.on_disk) and os.path.islink(path) and not os.path.exists(path)

    def check_size(self, frames: int, size_bytes: int) -> None:
        """Refuses a sequence past the limits."""
        if frames > limits.SEQUENCE_FRAMES:
            raise GaitError(
                f"{self.where}: {frames:,} frames are past the limit of "
                f"{limits.SEQUENCE_FRAMES:,} a sequence; split it with a manifest"
            )
        if size_bytes > limits.SEQUENCE_BYTES:
            raise GaitError(
                f"{self.where}: past the limit of {limits.SEQUENCE_BYTES >> 30} GiB a sequence"
            )

    def open_on_disk(self, file: File) -> IO[bytes]:
        """One of its files, for reading. It is empty if it is no regular file or cannot be read."""
        path = os.path.join(self.folder.on_disk, file[0])
        with suppress(OSError):
            if os.path.isfile(path):
                return open(path, "rb")
        return io.BytesIO()

    def read_from_disk(self, files: list[File]) -> list[bytes]:
        """A file that cannot be read is empty, and so counts as an unreadable frame."""
        contents, total = [], 0
        prefix = os.path.join(self.folder.on_disk, "")
        for name, _, _ in files:
            try:
                handle = os.open(prefix + name, _READ_ONLY)
            except OSError:
                contents.append(b"")
                continue
            try:
                size = os.fstat(handle).st_size
                if size > limits.FILE_BYTES:
                    raise _too_large(prefix + name)
                self.check_size(0, total := total + size)
                contents.append(os.read(handle, size))
            except OSError:
                contents.append(b"")
            finally:
                os.close(handle)
        return contents


def _too_large(where: str) -> GaitError:
    return GaitError(f"{where}: past the limit of {limits.FILE_BYTES >> 20} MiB a file")


def sequence_in_file(file: Path, path: str, kind: str | None) -> SourceSequence:
    """One file as a sequence without labels. A file of several pictures is a walk."""
    entry = (file.name, 0, 0)
    sequence = SourceSequence(path, {}, folder_of("", str(file.parent), (), [entry]), entry)
    if kind == "image" or not file.name.lower().endswith(ANIMATED):
        return sequence
    [content] = sequence.read_from_disk([entry])
    try:
        is_walk = len(PICTURES.frames(content)) > 1
    except GaitError as error:
        raise GaitError(f"{file}: {error}") from error
    return SourceSequence(path, {}, sequence.folder) if is_walk else sequence


@dataclass
class SourceContents:
    """The sequences in a source, and what its layout says about them."""

    sequences: list[SourceSequence]
    kind: str | None = None
    aligned: bool = False
    protocol: str | None = None
    layout: str = ""
    unmatched: list[Skip] = field(default_factory=list)  # The files that are in no sequence.
    centre: str | None = None
    exported: TemplateSettings | None = None  # The settings of `silhouettes`, for an export.
    archived_records: dict[str, bytes] = field(default_factory=dict)  # See `Listing.records`.


def labels_of(sequences: list[SourceSequence]) -> Catalog:
    """The table of the sequences' paths and labels, before any of them is read."""
    names = dict.fromkeys([*STANDARD_LABELS, *(name for s in sequences for name in s.labels)])
    labels = {name: texts(s.labels.get(name, "") for s in sequences) for name in names}
    return Catalog.unread(texts(sequence.path for sequence in sequences), labels)


def read_archived_files(
    sequences: list[SourceSequence],
) -> Iterator[tuple[int, list[bytes] | None]]:
    """Each sequence's index, with its files' bytes if they are archived, in the fastest order."""
    archived = [i for i, sequence in enumerate(sequences) if sequence.folder.chain]
    yield from ((i, None) for i, sequence in enumerate(sequences) if not sequence.folder.chain)
    if archived:
        from gaitcli.datasets.archives import unpack

        chains = [sequences[i].folder.chain for i in archived]
        for i, contents in unpack(chains, lambda i: sequences[archived[i]].frames().files):
            yield archived[i], contents


class Content(Enum):
    """What a file holds."""

    WALK = auto()  # Several frames.
    MASK = auto()
    GREY = auto()  # One picture that is no mask.


def some_files(folders: list[Folder], endings: tuple[str, ...] = ("",)) -> list[SourceSequence]:
    """A few files from across the source that may hold frames, each as a sequence."""
    files = [
        (folder, file)
        for folder in _spread(folders)
        for file in sorted(folder.frame_files() or folder.files())
        if file[0].lower().endswith(endings) and not advice_for(file[0])
    ]
    return [
        SourceSequence(f"{folder.path}/{file[0]}", {}, folder, file)
        for folder, file in _spread(files)
    ]


def _spread(items: list[Any]) -> list[Any]:
    return items[:: max(1, len(items) // _FILES_OPENED)]


def usual_content(files: list[SourceSequence]) -> Content | None:
    """What most of the files hold; None if none can be read."""
    from gaitcli.masks.threshold import NOT_A_MASK, foreground

    contents = [Content.WALK for file in files if file.reader.whole_sequence]
    for frames in _readable_frames([file for file in files if not file.reader.whole_sequence]):
        if len(frames) != 1:
            contents.append(Content.WALK)
            continue
        try:
            foreground(frames[0], None)
            contents.append(Content.MASK)
        except UnusableFrameError as unusable:
            if str(unusable) == NOT_A_MASK:
                contents.append(Content.GREY)
    return max(contents, key=contents.count, default=None)


def _readable_frames(files: list[SourceSequence]) -> Iterator[Frames]:
    """The frames of each file that can be read. The others are reported later, in their turn."""
    for index, archived in read_archived_files(files):
        file = files[index]
        [content] = archived or file.read_from_disk(file.frames().files)
        with suppress(UnusableFrameError, GaitError):
            yield file.reader.frames(content)


def are_aligned(sequences: list[SourceSequence]) -> bool:
    """Whether all are OpenGait's pickles, and their frames are no wider than high."""
    if not all(sequence.reader.aligned for sequence in sequences):
        return False
    for frames in _readable_frames(sequences[:_FILES_OPENED]):
        if len(frames):
            return bool(frames[0].shape[0] >= frames[0].shape[1])
    return True


def videos_need_segmenting(sequences: list[SourceSequence]) -> bool:
    """Whether there are videos among them, and the first few do not all show masks already."""
    videos = [s for s in sequences if s.reader.is_video and s.frames().files][:_VIDEOS_OPENED]
    if not videos:
        return False
    from gaitcli.video.track import shows_silhouettes

    answers = []
    for index, archived in read_archived_files(videos):
        video = videos[index]
        file = io.BytesIO(archived[0]) if archived else video.open_on_disk(video.frames().files[0])
        with file, suppress(UnusableFrameError):
            answers.append(shows_silhouettes(file))
    return not (answers and all(answers))
