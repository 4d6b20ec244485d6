"""What to tell a user whose source gives no sequence. Only what fits the source is offered."""

from collections import Counter

from gaitcli.core.catalog import Skip
from gaitcli.datasets import names
from gaitcli.datasets.folders import Folder
from gaitcli.datasets.grouping import parted
from gaitcli.datasets.layouts import Layout
from gaitcli.datasets.matching import apply_layout, candidates_in
from gaitcli.datasets.numbering import holds_several_walks
from gaitcli.datasets.patterns import derived_pattern
from gaitcli.datasets.sampling import some_files, usual_content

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
    filled = [folder for folder in folders if folder.frame_count or folder.reader.whole_sequence]
    # Pictures may lack an extension, as the Yale faces do.
    sample = some_files(filled or [folder for folder in folders if folder.file_count])
    content = usual_content(sample)
    if not filled and not content:
        if not unread:
            return "holds no pictures"
        skip = max(unread, key=lambda skip: skip.frames)
        return skip.reason if skip.path == "." else f"nothing to read; {skip.path}: {skip.reason}"

    example = sample[0].path.partition("/")[2]
    advice = _advice(layout, filled or folders, by_file, content)
    if layout is None:
        return f"no preset fits paths such as '{example}'; {advice}"
    what = "files" if by_file else "folders of frames"
    return f"expected {what} at '{layout.pattern}', but found paths such as '{example}'; {advice}"


def _advice(layout: Layout | None, folders: list[Folder], by_file: bool, content: str) -> str:
    """`content` is what most of the files hold: "grey", "mask" or "walk"."""
    fullest = max(folders, key=lambda folder: folder.frame_count or folder.file_count)
    listed = [file[0] for file in fullest.frame_files() or fullest.files()]
    if len(listed) > 1 and (
        content == "walk" or (content == "mask" and holds_several_walks(listed))
    ):
        folders = parted(folders, None, animated=content == "walk")
    finished = content != "walk" and (by_file or content == "grey" or not fullest.frame_count)
    flat_layout = layout if layout and "/" not in layout.pattern else None
    if content == "mask" and not finished and flat_layout and _fits(flat_layout, folders, True):
        return f"{_OWN_FOLDERS}; only if each file is a finished template, use `kind='image'`"
    if layout and not by_file and content != "walk" and _fits(layout, folders, by_file=True):
        return "if each file is a finished template, use `kind='image'`"

    pattern = _pattern_for(folders, finished)
    if pattern is None or not _fits(Layout(pattern, pattern), folders, finished):
        flat = "/" not in fullest.path and content == "mask" and not finished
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
