"""Opening a few files of a source, where their names do not say what they hold."""

import io
from collections.abc import Iterator
from contextlib import suppress

from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.core.frames import Frames
from gaitcli.datasets.folders import Folder
from gaitcli.datasets.formats import advice_for
from gaitcli.datasets.sequences import Sequence, with_archived_files

_FILES_OPENED, _VIDEOS_OPENED = 7, 3


def some_files(folders: list[Folder], endings: tuple[str, ...] = ("",)) -> list[Sequence]:
    """A few files from across the source that may hold frames, each as a sequence."""
    files = []
    for folder in folders[:: max(1, len(folders) // _FILES_OPENED)]:
        for file in sorted(folder.frame_files() or folder.files()):
            if file[0].lower().endswith(endings) and not advice_for(file[0]):
                files.append(Sequence(f"{folder.path}/{file[0]}", {}, folder, file))
    return files[:: max(1, len(files) // _FILES_OPENED)]


def _frames_of(files: list[Sequence]) -> Iterator[Frames]:
    """Those of each file that can be read. A fault is reported when the file's turn comes."""
    for place, archived in with_archived_files(files):
        file = files[place]
        [content] = archived or file.read_from_disk(file.frames().files)
        with suppress(UnusableFrameError, GaitError):
            yield file.reader.frames(content)


def usual_content(files: list[Sequence]) -> str:
    """What most of the files hold: "walk", "mask" or "grey"; empty if none can be read."""
    from gaitcli.silhouettes.masks import NOT_A_MASK, foreground

    kinds = ["walk" for file in files if file.reader.whole_sequence]
    for frames in _frames_of([file for file in files if not file.reader.whole_sequence]):
        try:
            if len(frames) == 1:
                foreground(frames[0], None)
            kinds.append("mask" if len(frames) == 1 else "walk")
        except UnusableFrameError as unusable:
            if str(unusable) == NOT_A_MASK:
                kinds.append("grey")
    return max(kinds, key=kinds.count, default="")


def are_aligned(sequences: list[Sequence]) -> bool:
    """Whether all are in a format that is aligned by custom, and are not whole scenes."""
    if not all(sequence.reader.aligned for sequence in sequences):
        return False
    for frames in _frames_of(sequences[:_FILES_OPENED]):
        if len(frames):
            return bool(frames[0].shape[0] >= frames[0].shape[1])
    return True


def need_segmenting(sequences: list[Sequence]) -> bool:
    """Whether there are videos among them, and the first few do not all show masks already."""
    videos = [own for own in sequences if own.reader.is_video and own.frames().files][
        :_VIDEOS_OPENED
    ]
    if not videos:
        return False
    from gaitcli.video.masks import shows_silhouettes

    answers = []
    for place, archived in with_archived_files(videos):
        video = videos[place]
        file = io.BytesIO(archived[0]) if archived else video.open_on_disk(video.frames().files[0])
        with file, suppress(UnusableFrameError):
            answers.append(shows_silhouettes(file))
    return not (answers and all(answers))
