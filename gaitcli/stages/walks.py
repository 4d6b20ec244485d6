"""From one sequence's files to its frames, and from those to its passes."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any, NamedTuple

import cv2
import kornia_rs
import numpy as np
import PIL
import xxhash

from gaitcli import __version__
from gaitcli.compute.machine import Memory
from gaitcli.core import limits
from gaitcli.core.arrays import Array, Frames, LazyFrames
from gaitcli.core.catalog import Skip
from gaitcli.core.duplicates import signature
from gaitcli.core.errors import CUT, GREY, NOT_CROSSING, TRUNCATED, GaitError, UnusableFrameError
from gaitcli.core.labels import as_label
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.files import BROKEN_LINK, StackChoice
from gaitcli.datasets.frame_order import frame_times
from gaitcli.datasets.images import as_grey, decode, pictures_in
from gaitcli.datasets.sequences import NOT_A_FRAME, FrameFiles, SourceSequence, with_archived_files
from gaitcli.silhouettes.align import median_columns, resize
from gaitcli.silhouettes.fragments import quality
from gaitcli.silhouettes.hashes import patch_hashes
from gaitcli.silhouettes.passes import facing
from gaitcli.silhouettes.threshold import BLANK
from gaitcli.silhouettes.walk import Walk, finished_walk, read_walk
from gaitcli.stages.reading import ReadOptions
from gaitcli.store.spool import Built
from gaitcli.templates.energy import FrameAndMask, Trace, WalkTemplates, templates_of
from gaitcli.templates.kinds import OwnKind, kind_of

NOBODY = "nobody in the picture"
_PIECE_BYTES = 4 << 20
_SEQUENCES_OPENED, _FRAMES_OPENED = 12, 60
_MOST_AGREE, _NEARLY_ALL = 0.8, 0.97


class Recipe(NamedTuple):
    """How to make the templates."""

    settings: TemplateSettings
    own_kind: OwnKind | None = None
    stacks: StackChoice = StackChoice()
    memory: Memory = Memory()


class Files:
    """A sequence's files. All are read at once, except a video on disk, which may be huge."""

    def __init__(self, sequence: SourceSequence, archived: list[bytes] | None) -> None:
        """`archived` are their contents, if they lie in an archive."""
        self.sequence, self.listed = sequence, sequence.frames()
        self._is_streamed = (
            sequence.reader.is_video and archived is None and bool(self.listed.files)
        )
        self.contents = archived or []
        if archived is None and not self._is_streamed:
            self.contents = sequence.read_from_disk(self.listed.files)

    def video(self) -> IO[bytes]:
        """The one file, open for reading."""
        if self._is_streamed:
            return self.sequence.open_on_disk(self.listed.files[0])
        return io.BytesIO(self.contents[0])

    def fingerprint(self) -> str:
        """A hash of their bytes, and of the range of frames if that lies inside one file."""
        digest = xxhash.xxh3_128()
        for piece in self._pieces():
            digest.update(piece)
        if len(self.listed.files) == 1 and self.sequence.span != (None, None):
            digest.update(repr(self.sequence.span).encode())
        return digest.hexdigest()

    def _pieces(self) -> Iterator[bytes]:
        if not self._is_streamed:
            yield from self.contents
            return
        with self.video() as file:
            yield from iter(partial(file.read, _PIECE_BYTES), b"")

    def broken_links(self) -> list[str]:
        """The names that lead nowhere. Only an empty file can be one, which spares system calls."""
        contents = self.contents or [b""]
        empty = (file[0] for file, content in zip(self.listed.files, contents) if not content)
        return [name for name in empty if self.sequence.is_broken_link(name)]


class Recording(NamedTuple):
    """A sequence's frames. Of a video, only the masks of those in which something is seen."""

    names: list[str] | range  # Or numbers, for messages.
    times: Array  # (frames,), in frames.
    frames: Frames
    found: int  # All the frames in its files.
    missing: int = 0  # From a video that was cut off.
    picture_hashes: tuple[int, ...] = ()  # Of a video, those of the pictures behind the masks.


def recording_of(files: Files, recipe: Recipe) -> Recording:
    """Raises `UnusableFrameError` if the sequence is one file, and that cannot be read."""
    sequence, contents = files.sequence, files.contents
    if sequence.reader.is_video and files.listed.files:
        return _video(files, recipe.settings)
    if len(contents) == 1:
        inside = sequence.reader.frames(contents[0], recipe.stacks)
        if len(inside) != 1 or sequence.reader.whole_sequence:
            # The span counts the file's frames from 1.
            first, last = sequence.span
            span = slice(max((first or 1) - 1, 0), last)
            numbers = range(1, len(inside) + 1)[span]
            times = np.array(sequence.times[span]) if sequence.times else np.arange(len(numbers))
            return Recording(numbers, times, inside[span], len(numbers))
    return _pictures(sequence, files.listed, contents)


def _pictures(sequence: SourceSequence, listed: FrameFiles, contents: list[bytes]) -> Recording:
    names, times, decoders = [], [], []
    delay = 0  # A file with several pictures makes all later files that much later.
    file_times = listed.numbers if sequence.finished else frame_times(listed.numbers)
    for (name, _, _), time, content in zip(listed.files, file_times, contents):
        pictures = pictures_in(content)
        for place, decoder in enumerate(pictures):
            names.append(f"{name}[{place + 1}]" if len(pictures) > 1 else name)
            times.append(time + delay + place)
            decoders.append(decoder)
        if len(pictures) > 1:
            delay += len(pictures) - 1
            sequence.check_size(len(decoders), 0)
    return Recording(names, np.array(times, np.int64), LazyFrames(decoders), len(names))


def _video(files: Files, settings: TemplateSettings) -> Recording:
    from gaitcli.video.track import masks_in

    with files.video() as file:
        found = masks_in(file, settings, files.sequence.span)
    names = [str(own.number) for own in found.sightings]
    decoders = [partial(_mask, own.mask, own.reason) for own in found.sightings]
    frames = LazyFrames(list(decoders))
    hashes = tuple(sighting.picture_hash for sighting in found.sightings)
    return Recording(names, found.times(), frames, found.frame_count, found.missing_frames, hashes)


def _mask(packed: bytes, reason: str) -> Array:
    if reason:
        raise UnusableFrameError(reason)
    return decode(packed)


class Glance(NamedTuple):
    """What the first few sequences of a source show. Each field is None unless they agree."""

    frame_size: tuple[int, int] | None = None
    # If the frames are taken to be aligned:
    facing: str | None = None
    centre: str | None = None


def glance_at(sequences: list[SourceSequence], stacks: StackChoice) -> Glance:
    """Reads a few sequences. Whatever is wrong with one is reported when its turn comes."""
    sample, sizes, sides = sequences[:_SEQUENCES_OPENED], set(), Counter[str | None]()
    if any(sequence.reader.is_video for sequence in sample):
        return Glance()
    recipe = Recipe(TemplateSettings(aligned=True, size=(64, 64), isolate=False), stacks=stacks)
    medians: list[float] = []
    for place, archived in with_archived_files(sample):
        with suppress(UnusableFrameError, GaitError):
            recording = recording_of(Files(sample[place], archived), recipe)
            frames, times = recording.frames[:_FRAMES_OPENED], recording.times[:_FRAMES_OPENED]
            sizes |= {frame.shape[:2] for frame in frames[:: _FRAMES_OPENED // 4]}
            for run, _ in read_walk(frames, times, recipe.settings).passes:
                sides[facing(run)] += 1
                medians += median_columns(run.sum(1)).tolist()
    clear = sides["left"] + sides["right"]
    agreed = [side for side in ("left", "right") if sides[side] > _MOST_AGREE * clear]
    by_opengait = sum(31.4 < median < 32.6 for median in medians) > _NEARLY_ALL * len(medians)
    return Glance(
        sizes.pop() if len(sizes) == 1 else None,
        agreed[0] if agreed else None,
        "body" if by_opengait else None,
    )


def require_room(recording: Recording, recipe: Recipe) -> None:
    """Refuses a walk whose aligned frames, which are held together, are too many for the memory."""
    settings = recipe.settings
    if settings.size:
        count = len(recording.frames) // settings.frame_step
        needed = 2 * count * settings.size[0] * settings.size[1]  # With a copy, or the templates.
        recipe.memory.require(needed, f"a walk of {count:,} frames", "a smaller `size`")


def walk_of(sequence: SourceSequence, recording: Recording, settings: TemplateSettings) -> Walk:
    """Its usable frames, cleaned, aligned and split into passes."""
    if sequence.finished:
        return finished_walk(recording.frames, recording.times, sequence.framing)
    settings = sequence.framing or settings
    return read_walk(recording.frames, recording.times, settings, kind_of(settings).soft_edges)


def signature_of(sequence: SourceSequence, recording: Recording, walk: Walk) -> bytes:
    """What copies of the sequence are recognised by. An export also counts as its original."""
    shapes = [shape for shape, _ in walk.frame_hashes]
    if recording.picture_hashes:  # A video's masks depend on its range, but its pictures do not.
        shapes += [recording.picture_hashes[place] for place in walk.indices.tolist()]
    inherited = sequence.original.signature if sequence.original else b""
    return signature(shapes, [exact for _, exact in walk.frame_hashes], inherited)


def skips_of(files: Files, recording: Recording, skipped: list[tuple[int, str]]) -> list[Skip]:
    """What was left out, by reason. `skipped` holds places in the recording, with their reasons."""
    strays, broken = files.listed.strays, files.broken_links() if skipped else []
    left_out = defaultdict(list, {NOT_A_FRAME: strays} if strays else {})
    for place, reason in skipped:
        name = str(recording.names[place])
        left_out[BROKEN_LINK if name in broken else reason].append(name)
    path = files.sequence.path
    skips = [Skip(path, why, len(own), as_label(", ".join(own))) for why, own in left_out.items()]
    if recording.missing:
        skips.append(Skip(path, TRUNCATED, recording.missing, files.listed.files[0][0]))
    return skips


def why_unusable(files: Files, recording: Recording, skips: list[Skip], used: int) -> str:
    """The reason to give for a sequence with only `used` usable frames, which are too few."""
    if files.sequence.reader.is_video and recording.found:
        commonest = max(skips, key=lambda skip: skip.frames, default=None)
        if commonest and commonest.frames > used:
            return commonest.reason
        return "too short" if used else NOBODY
    return "too short" if used else "no usable frame" if recording.found else "empty"


def is_too_short(used: int, settings: TemplateSettings) -> bool:
    """`min_frames` counts the frames of the recording, before `frame_step` has thinned them."""
    return used * settings.frame_step < settings.min_frames


# From one sequence's files to its templates. This is what a worker runs.

# Libraries decode and interpolate a little differently from one version to the next.
MADE_WITH = (
    f"gaitcli {__version__}, numpy {np.__version__}, OpenCV {cv2.__version__}, "
    f"Pillow {PIL.__version__}, kornia-rs {kornia_rs.__version__}"
)
_FURTHER = "after the first picture of a finished image"
_NO_TEMPLATES = np.zeros((0, 0, 0), np.float32)


class Task(NamedTuple):
    """One sequence to build."""

    position: int
    sequence: SourceSequence
    contents: list[bytes] | None  # None: still on disk.
    known_keys: tuple[str, ...]


def build_all(recipe: Recipe, tasks: list[Task]) -> list[tuple[int, Built | str]]:
    """A sequence that has been built before gives only its key."""
    # Once it has freed so large a block, glibc keeps freed memory instead of giving it back after
    # every sequence and faulting it in again, which took a third of the time.
    np.empty(24 << 20, np.uint8)
    how = ascii((MADE_WITH, replace(recipe.settings, gabor=False), recipe.stacks))
    return [(task.position, _build(task, recipe, how)) for task in tasks]


def _build(task: Task, recipe: Recipe, how: str) -> Built | str:
    sequence, settings = task.sequence, recipe.settings
    files, original = Files(sequence, task.contents), sequence.original
    listed, fingerprint = files.listed, files.fingerprint()
    facts: dict[str, Any] = {"path": sequence.path}
    facts["fingerprint"] = original.fingerprint if original else fingerprint
    names, broken = [file[0] for file in listed.files], files.broken_links()
    about = (names, list(map(len, files.contents)), listed.strays, broken)
    handling = (sequence.finished, sequence.times, original, sequence.framing)
    key = ascii((fingerprint, how, sequence.path, handling, about))
    facts["build_key"] = xxhash.xxh3_128_hexdigest(key.encode())
    # Nothing tells whether a user's function still does what it did.
    if facts["build_key"] in task.known_keys and not recipe.own_kind:
        return str(facts["build_key"])
    if original and original.skipped:
        return Built(facts | {"skipped": original.skipped}, [], [], _NO_TEMPLATES)
    if broken and len(names) == 1:
        return Built(facts | {"skipped": BROKEN_LINK}, [], [], _NO_TEMPLATES)
    try:
        if settings.kind == "image":
            return _from_picture(facts, names[0], files.contents[0], settings)
        return _from_frames(facts, files, recipe)
    except UnusableFrameError as unusable:
        return Built(facts | {"skipped": str(unusable)}, [], [], _NO_TEMPLATES)
    except GaitError as error:
        raise type(error)(f"{sequence.where}: {error.args[0]}", *error.args[1:]) from error


def _from_picture(
    facts: dict[str, Any], name: str, content: bytes, settings: TemplateSettings
) -> Built:
    first, *further = pictures_in(content)
    facts["frames_found"] = 1 + len(further)
    skips = [Skip(facts["path"], _FURTHER, len(further), as_label(name))] if further else []
    grey = as_grey(first())
    # In 8 bits, so that the same picture saved with 16 is a copy.
    shape, exact = patch_hashes(np.rint(255 * grey).astype(np.uint8))
    facts["signature"] = signature([shape], [exact])
    if settings.size:
        grey = resize(grey, settings.size)
    elif max(grey.shape) > limits.TEMPLATE_SIDE:
        raise GaitError(f"past the limit of {limits.TEMPLATE_SIDE} pixels a side; give `size`")
    return Built(facts | {"frames_used": 1}, skips, [1], grey[None])


def _from_frames(facts: dict[str, Any], files: Files, recipe: Recipe) -> Built:
    settings, kind = recipe.settings, kind_of(recipe.settings)
    recording = recording_of(files, recipe)
    require_room(recording, recipe)
    walk = walk_of(files.sequence, recording, settings)
    skips = skips_of(files, recording, walk.skipped)
    facts["frames_found"] = recording.found
    if is_too_short(walk.frame_count, settings):
        reason = why_unusable(files, recording, skips, walk.frame_count)
        return Built(facts | {"skipped": reason}, skips, [], _NO_TEMPLATES)
    made = templates_of(walk.passes, settings, recipe.own_kind or kind.load())
    facts |= {
        "quality": quality_of(walk, made),
        "signature": signature_of(files.sequence, recording, walk),
        "frames_used": walk.frame_count,
        "passes": len(walk.passes),
        "mirrored_passes": walk.mirrored,
        "cycle_frames": made.cycle_frames,
    }
    return Built(facts, skips, made.frame_counts, made.templates)


def quality_of(walk: Walk, made: WalkTemplates) -> float:
    """Frames without the walker, or with one who enters or stands, do not count against it."""
    spoiled = sum(reason not in (BLANK, CUT, NOT_CROSSING) for _, reason in walk.skipped)
    return quality(made.mean, walk.frame_count, spoiled)


# Following one sequence through the templates stage, to show what became of each frame.


def trace(sequence: SourceSequence, settings: TemplateSettings, options: ReadOptions) -> Trace:
    """Builds the templates of `sequence` as the templates stage does, and keeps all the steps."""
    [(_, archived)] = with_archived_files([sequence])
    files, kind = Files(sequence, archived), kind_of(settings)
    try:
        recording = recording_of(files, Recipe(settings, stacks=options.stacks))
    except UnusableFrameError as unusable:
        raise GaitError(f"{sequence.where}: {unusable}") from unusable
    try:
        walk = walk_of(sequence, recording, settings)
    except UnusableFrameError:
        walk = Walk(skipped=[(place, GREY) for place in range(len(recording.frames))])

    def mask(place: int) -> Array | None:
        try:
            return np.asarray(recording.frames[place])
        except UnusableFrameError:
            return None

    def originals(places: list[int]) -> list[FrameAndMask]:
        if not sequence.reader.is_video:
            return [(mask(place), None) for place in places]
        from gaitcli.video.track import pictures_at

        with files.video() as file:
            pictures = pictures_at(file, [int(recording.names[p]) for p in places], settings)
        return list(zip(pictures, map(mask, places)))

    made = None
    if not is_too_short(walk.frame_count, settings):
        made = templates_of(walk.passes, settings, options.own_kind or kind.load())
    return Trace(
        sequence.path,
        settings,
        list(map(str, recording.names)),
        recording.found,
        recording.times // (1 if sequence.finished else settings.frame_step),
        originals,
        walk,
        made,
        quality_of(walk, made) if made else None,
    )
