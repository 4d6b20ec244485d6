"""What to tell a user whose source gives no sequence. Only what fits the source is offered."""

from collections import Counter

from gaitcli.core.catalog import Skip
from gaitcli.core.errors import UnusableFrameError
from gaitcli.datasets import names
from gaitcli.datasets.folders import Folder
from gaitcli.datasets.formats import advice_for, reader_for
from gaitcli.datasets.layouts import Layout
from gaitcli.datasets.matching import apply_layout, candidates_in
from gaitcli.datasets.numbering import holds_several_walks
from gaitcli.datasets.patterns import derived_pattern
from gaitcli.datasets.sequences import Sequence, with_archived_files
from gaitcli.silhouettes.masks import NOT_A_MASK, foreground

_FILES_OPENED = 7
_LEAST_SHARE = 0.9  # Of the frames, for a pattern to count as fitting.
_MANIFEST = "list the sequences in a CSV manifest with the columns path and subject"
_OWN_FOLDERS = (
    "put each walk's frames in its own folder or, if no frame number repeats, "
    "give each walk's range in a manifest"
)


def why_nothing_matches(
    layout: Layout | None, folders: list[Folder], by_file: bool, unread: list[Skip]
) -> str:
    """The cause and the remedy, in one line."""
    filled = [folder for folder in folders if folder.frame_count]
    # Pictures may lack an extension, as the Yale faces do.
    sample = _some_files(filled or [folder for folder in folders if folder.file_count])
    contents = _look_into(sample)
    if not filled and not contents:
        if not unread:
            return "holds no pictures"
        skip = max(unread, key=lambda skip: skip.frames)
        return skip.reason if skip.path == "." else f"nothing to read; {skip.path}: {skip.reason}"

    example = sample[0].path.partition("/")[2]
    advice = _advice(
        layout, filled or folders, by_file, max(contents, key=contents.count, default="")
    )
    if layout is None:
        return f"no preset fits paths such as '{example}'; {advice}"
    what = "files" if by_file else "folders of frames"
    return f"expected {what} at '{layout.pattern}', but found paths such as '{example}'; {advice}"


def _advice(layout: Layout | None, folders: list[Folder], by_file: bool, content: str) -> str:
    """`content` is what most of the files hold: "grey", "mask" or "walk"."""
    fullest = max(folders, key=lambda folder: folder.frame_count)
    if content == "walk" and fullest.frame_count > 1:
        return f"each file holds a whole walk, so {_MANIFEST}"
    finished = content != "walk" and (by_file or content == "grey" or not fullest.frame_count)
    if content == "mask" and not finished:
        if holds_several_walks([file[0] for file in fullest.frame_files()]):
            return f"one folder holds the frames of several walks; {_OWN_FOLDERS}"
        if layout and _fits(layout, folders, by_file=True) and "/" not in layout.pattern:
            return f"{_OWN_FOLDERS}; only if each file is a finished template, use `kind='image'`"
    if layout and not by_file and content != "walk" and _fits(layout, folders, by_file=True):
        return "if each file is a finished template, use `kind='image'`"

    pattern = _pattern_for(folders, finished)
    if pattern is None or not _fits(Layout(pattern, pattern), folders, finished):
        flat = "/" not in fullest.path and not finished
        return _OWN_FOLDERS if flat else f"no one pattern fits them, so {_MANIFEST}"
    options = f"`layout='{pattern}'`" + " `kind='image'`" * finished
    cause = "the files are grey pictures, not masks, so " * (content == "grey")
    return f"{cause}try {options}, and check with 'gaitcli info' that the labels are the right ones"


def _pattern_for(folders: list[Folder], by_file: bool) -> str | None:
    """A pattern for the paths at the depth where most frames lie."""
    candidates = list(candidates_in(folders, by_file))
    paths = []
    for candidate in [c for c in candidates if c.weight] or candidates:
        has_extension = by_file and names.is_image(candidate.path)
        path = candidate.path.rpartition(".")[0] if has_extension else candidate.path
        paths.append(path.split("/")[1:])
    [(depth, _)] = Counter(map(len, paths)).most_common(1)
    return derived_pattern([path for path in paths if len(path) == depth])


def _fits(layout: Layout, folders: list[Folder], by_file: bool) -> bool:
    sequences = apply_layout(layout, folders, by_file).sequences
    used = sum(1 if sequence.single else sequence.folder.frame_count for sequence in sequences)
    # An archive beside its unpacked copy counts once.
    frames = {folder.path: folder.frame_count for folder in folders}
    return used > 0 and used >= _LEAST_SHARE * sum(frames.values())


def _some_files(folders: list[Folder]) -> list[Sequence]:
    """A few files from across the source that may hold frames, each as a sequence."""
    files = []
    for folder in folders[:: max(1, len(folders) // _FILES_OPENED)]:
        for file in sorted(folder.frame_files() or folder.files()):
            if folder.frame_count or not (advice_for(file[0]) or reader_for(file[0])):
                files.append(Sequence(f"{folder.path}/{file[0]}", {}, folder, file))
    return files[:: max(1, len(files) // _FILES_OPENED)]


def _look_into(files: list[Sequence]) -> list[str]:
    """For each file that can be read, whether it holds a "walk", a "mask" or a "grey" picture."""
    kinds = []
    for place, archived in with_archived_files(files):
        file = files[place]
        [content] = archived or file.read_from_disk(file.frames().files)
        try:
            frames = file.reader.frames(content)
            if len(frames) == 1:
                foreground(frames[0](), None)
            kinds.append("mask" if len(frames) == 1 else "walk")
        except UnusableFrameError as unusable:
            if str(unusable) == NOT_A_MASK:
                kinds.append("grey")
    return kinds
