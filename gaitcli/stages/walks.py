"""From one sequence's files to its templates. This is what a worker runs.

`build_all` takes each sequence through these steps:

1. `Files` reads its bytes, and `_build_key` tells whether an update can reuse its templates.
2. `extract_walk` lists its frames (`read_recording`), then cleans and aligns them
   (`masks.walk`), and accounts for the frames that were dropped.
3. `walk_templates` finds the gait cycle (`masks.cycles`) and makes a template of each cycle
   (`templates.energy`). For `--degrade`, the walk is spoiled first (`masks.degradation`).

The command `silhouettes` stops after step 2, and `trace` keeps every step for a plot.
"""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import IO, TYPE_CHECKING, Any, NamedTuple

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
from gaitcli.core.errors import CUT, NOT_CROSSING, TRUNCATED, GaitError, UnusableFrameError
from gaitcli.core.labels import as_label
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.files import BROKEN_LINK, StackChoice
from gaitcli.datasets.frame_order import frame_times
from gaitcli.datasets.images import as_grey, decode, pictures_in
from gaitcli.datasets.sequences import NOT_A_FRAME, SourceSequence, read_archived_files
from gaitcli.masks.align import median_columns, resize
from gaitcli.masks.cycles import cycle_length
from gaitcli.masks.degradation import Degradation
from gaitcli.masks.fragments import quality
from gaitcli.masks.hashes import patch_hashes
from gaitcli.masks.passes import facing
from gaitcli.masks.threshold import BLANK
from gaitcli.masks.walk import Walk, exported_walk, read_walk
from gaitcli.store.spool import BuiltSequence
from gaitcli.templates.energy import FrameAndMask, Trace, WalkTemplates, cycle_templates
from gaitcli.templates.kinds import UserKind, kind_of

if TYPE_CHECKING:  # A worker starts faster without h5py and the methods, which this imports.
    from gaitcli.stages.reading import ReadOptions

# Libraries decode and interpolate a little differently from one version to the next.
MADE_WITH = (
    f"gaitcli {__version__}, numpy {np.__version__}, OpenCV {cv2.__version__}, "
    f"Pillow {PIL.__version__}, kornia-rs {kornia_rs.__version__}"
)
_CHUNK_BYTES = 4 << 20  # A video on disk is hashed in chunks, since it may be huge.

# `glance_at` reads this much, which shows how a source is aligned and costs little.
_GLANCE_SEQUENCES, _GLANCE_FRAMES = 12, 60
_MOST_PASSES, _NEARLY_ALL_FRAMES = 0.8, 0.97  # The shares that must agree.


class Recipe(NamedTuple):
    """How to make the templates."""

    settings: TemplateSettings
    user_kind: UserKind | None = None
    stacks: StackChoice = StackChoice()
    memory: Memory | None = None  # If given, a walk that would not fit is refused.
    degradation: Degradation | None = None


class Task(NamedTuple):
    """One sequence to build."""

    position: int  # Among all the sequences.
    sequence: SourceSequence
    contents: list[bytes] | None  # Its files, if they lie in an archive.
    known_keys: tuple[str, ...]  # The build keys of its earlier templates.


class Files:
    """A sequence's files. All are read at once, except a video on disk, which may be huge."""

    def __init__(self, sequence: SourceSequence, archived: list[bytes] | None) -> None:
        """`archived` holds the files' contents if they lie in an archive."""
        self.sequence = sequence
        self.listed = sequence.frames()
        self.names = [name for name, _, _ in self.listed.files]
        self.is_video = sequence.reader.is_video and bool(self.names)
        self._is_streamed = self.is_video and archived is None
        self.contents = archived or []
        if archived is None and not self._is_streamed:
            self.contents = sequence.read_from_disk(self.listed.files)

    def open_video(self) -> IO[bytes]:
        """The sequence's one file, open for reading."""
        if self._is_streamed:
            return self.sequence.open_on_disk(self.listed.files[0])
        return io.BytesIO(self.contents[0])

    def fingerprint(self) -> str:
        """A hash of the files' bytes, and of the range of frames if that lies inside one file."""
        digest = xxhash.xxh3_128()
        for content in self.contents:
            digest.update(content)
        if self._is_streamed:
            with self.open_video() as file:
                while chunk := file.read(_CHUNK_BYTES):
                    digest.update(chunk)
        if len(self.names) == 1 and self.sequence.span != (None, None):
            digest.update(repr(self.sequence.span).encode())
        return digest.hexdigest()

    def broken_links(self) -> list[str]:
        """The names that lead nowhere. Only files that read as empty are looked up, for speed."""
        empty = (name for name, content in zip(self.names, self.contents or [b""]) if not content)
        return [name for name in empty if self.sequence.is_broken_link(name)]


class Recording(NamedTuple):
    """A sequence's frames before cleaning. A video gives the masks of its non-empty frames."""

    names: list[str] | range  # File names or frame numbers, for messages.
    times: Array  # (frames,), in frames.
    frames: Frames
    frames_found: int  # In the files, with a video's empty frames.
    frames_missing: int = 0  # From a video that was cut off.
    picture_hashes: tuple[int, ...] = ()  # Of a video's pictures, one for each mask.


class Extraction(NamedTuple):
    """A sequence's walk, and an account of what was dropped on the way."""

    recording: Recording | None  # None if the sequence is one file, which cannot be read.
    walk: Walk
    frames_found: int  # 0 if the sequence was rejected as a whole.
    skips: list[Skip]  # The dropped frames, by reason.
    skip_reason: str  # Why the sequence gives no template. Empty if it gives one.


def build_all(recipe: Recipe, tasks: list[Task]) -> list[tuple[int, BuiltSequence | str]]:
    """Each task's position and templates. A sequence that was built before gives its build key."""
    # Once it has freed so large a block, glibc keeps freed memory instead of giving it back after
    # every sequence and faulting it in again, which took a third of the time.
    np.empty(24 << 20, np.uint8)
    # Gabor filters are applied later, to the stored templates.
    recipe_key = ascii((MADE_WITH, replace(recipe.settings, gabor=False), recipe.stacks))
    return [(task.position, _build(task, recipe, recipe_key)) for task in tasks]


def _build(task: Task, recipe: Recipe, recipe_key: str) -> BuiltSequence | str:
    sequence, original = task.sequence, task.sequence.original
    files = Files(sequence, task.contents)
    fingerprint = files.fingerprint()
    build_key = _build_key(files, fingerprint, recipe_key)
    # Nothing tells whether a user's function still does what it did, so that is always run.
    if build_key in task.known_keys and not recipe.user_kind:
        return build_key

    if original and original.skipped:  # An export remembers the walks that gave no frames.
        built = _skipped(original.skipped)
    elif len(files.names) == 1 and files.broken_links():
        built = _skipped(BROKEN_LINK)
    else:
        with errors_naming(sequence):
            if recipe.settings.kind == "image":
                built = _build_from_picture(files, recipe)
            else:
                built = _build_from_frames(files, recipe)
    fingerprint = original.fingerprint if original else fingerprint
    built.facts.update(path=sequence.path, fingerprint=fingerprint, build_key=build_key)
    return built


def _build_key(files: Files, fingerprint: str, recipe_key: str) -> str:
    """A hash of all that a sequence's templates and skips depend on."""
    sequence, sizes = files.sequence, [len(content) for content in files.contents]
    handling = (sequence.finished, sequence.times, sequence.original, sequence.framing)
    listing = (files.names, sizes, files.listed.strays, files.broken_links())
    key = ascii((fingerprint, recipe_key, sequence.path, handling, listing))
    return xxhash.xxh3_128_hexdigest(key.encode())


def _build_from_frames(files: Files, recipe: Recipe) -> BuiltSequence:
    recording, walk, frames_found, skips, skip_reason = extract_walk(files, recipe)
    if recording is None or skip_reason:
        return _skipped(skip_reason, frames_found, skips)
    if recipe.degradation:
        walk = replace(walk, passes=recipe.degradation.of_passes(walk.passes))
    result = walk_templates(walk, recipe)
    facts = {
        "frames_found": frames_found,
        "frames_used": walk.frame_count,
        "passes": len(walk.passes),
        "mirrored_passes": walk.mirrored,
        "cycle_frames": result.cycle_frames,
        "quality": _quality(walk, result.mean),
        "signature": walk_signature(files.sequence, recording, walk),
    }
    return BuiltSequence(facts, skips, result.frame_counts, result.templates)


def _build_from_picture(files: Files, recipe: Recipe) -> BuiltSequence:
    """The kind `image`: the file is the template."""
    settings = recipe.settings
    first, *further = pictures_in(files.contents[0])
    try:
        grey = as_grey(first())
    except UnusableFrameError as unusable:
        return _skipped(str(unusable), 1 + len(further))
    # Hashed in 8 bits, so that the same picture saved with 16 is a copy.
    shape_hash, exact_hash = patch_hashes(np.rint(255 * grey).astype(np.uint8))
    if settings.size:
        grey = resize(grey, settings.size)
    elif max(grey.shape) > limits.TEMPLATE_SIDE:
        raise GaitError(f"past the limit of {limits.TEMPLATE_SIDE} pixels a side; give `size`")
    facts: dict[str, Any] = {"frames_found": 1 + len(further), "frames_used": 1}
    facts["signature"] = signature([shape_hash], [exact_hash])
    reason = "after the first picture of a finished image"
    skip = Skip(files.sequence.path, reason, len(further), as_label(files.names[0]))
    templates = recipe.degradation.of_pictures(grey[None]) if recipe.degradation else grey[None]
    return BuiltSequence(facts, [skip] if further else [], [1], templates)


def _skipped(reason: str, frames_found: int = 0, skips: list[Skip] | None = None) -> BuiltSequence:
    facts = {"skipped": reason, "frames_found": frames_found}
    return BuiltSequence(facts, skips or [], [], np.zeros((0, 0, 0), np.float32))


@contextmanager
def errors_naming(sequence: SourceSequence) -> Iterator[None]:
    """Starts the message of any error with the sequence's path, unless it does so already."""
    try:
        yield
    except GaitError as error:
        message = error.args[0].removeprefix(f"{sequence.where}: ")
        raise type(error)(f"{sequence.where}: {message}", *error.args[1:]) from error


def extract_walk(files: Files, recipe: Recipe) -> Extraction:
    """The sequence's usable frames, cleaned, aligned and split into passes."""
    sequence, settings, recording = files.sequence, recipe.settings, None
    try:
        recording = read_recording(files, recipe)
        _require_memory(len(recording.frames) // settings.frame_step, recipe)
        if sequence.finished:
            walk = exported_walk(recording.frames, recording.times, sequence.framing)
        else:
            cleaning = sequence.framing or settings
            soft_edges = kind_of(cleaning).soft_edges
            walk = read_walk(recording.frames, recording.times, cleaning, soft_edges)
    except UnusableFrameError as unusable:  # Its one file is unreadable, or it shows no masks.
        frame_count = len(recording.frames) if recording else 0
        walk = Walk(skipped=[(index, str(unusable)) for index in range(frame_count)])
        return Extraction(recording, walk, 0, [], str(unusable))
    skips, skip_reason = count_skips(files, recording, walk.skipped, walk.frame_count, settings)
    return Extraction(recording, walk, recording.frames_found, skips, skip_reason)


def walk_templates(walk: Walk, recipe: Recipe) -> WalkTemplates:
    """A template for each gait cycle, or one for the whole walk, as the kind requires."""
    settings, kind = recipe.settings, kind_of(recipe.settings)
    function = recipe.user_kind.meeting(settings) if recipe.user_kind else kind.function
    assert function, "a kind that is not in the table comes with the user's function"
    cycle_frames = None
    if kind.per_cycle:
        cycle_frames = settings.cycle_frames or cycle_length(walk.passes)
        if settings.cycle_frames and recipe.degradation:  # The same time holds fewer frames.
            cycle_frames = max(1, settings.cycle_frames / recipe.degradation.step)
    return cycle_templates(walk.passes, function, cycle_frames, settings.cycle_overlap)


def read_recording(files: Files, recipe: Recipe) -> Recording:
    """Raises `UnusableFrameError` if the sequence is one file, which cannot be read."""
    sequence = files.sequence
    if files.is_video:
        return _video_recording(files, recipe.settings)
    if len(files.contents) == 1:
        frames = sequence.reader.frames(files.contents[0], recipe.stacks)
        if len(frames) != 1 or sequence.reader.whole_sequence:
            return _stack_recording(sequence, frames)
    return _folder_recording(files)


def _folder_recording(files: Files) -> Recording:
    """A file for each frame. The frames are decoded only when they are used."""
    sequence, numbers = files.sequence, files.listed.numbers
    file_times = numbers if sequence.finished else frame_times(numbers)
    names, times, decoders = [], [], []
    delay = 0  # A file with several pictures makes all later files that much later.
    for name, time, content in zip(files.names, file_times, files.contents):
        pictures = pictures_in(content)
        for index, decoder in enumerate(pictures):
            names.append(f"{name}[{index + 1}]" if len(pictures) > 1 else name)
            times.append(time + delay + index)
            decoders.append(decoder)
        if len(pictures) > 1:
            delay += len(pictures) - 1
            sequence.check_size(len(decoders), 0)
    return Recording(names, np.array(times, np.int64), LazyFrames(decoders), len(names))


def _stack_recording(sequence: SourceSequence, frames: Frames) -> Recording:
    """All frames in one file, such as an array or a GIF. The span counts them from 1."""
    first, last = sequence.span
    span = slice(max((first or 1) - 1, 0), last)
    numbers = range(1, len(frames) + 1)[span]
    times = np.array(sequence.times[span]) if sequence.times else np.arange(len(numbers))
    return Recording(numbers, times, frames[span], len(numbers))


def _video_recording(files: Files, settings: TemplateSettings) -> Recording:
    from gaitcli.video.track import Sighting, masks_in

    def mask(sighting: Sighting) -> Array:
        if sighting.reason:
            raise UnusableFrameError(sighting.reason)
        return decode(sighting.mask)

    with files.open_video() as file:
        video = masks_in(file, settings, files.sequence.span)
    return Recording(
        names=[str(sighting.number) for sighting in video.sightings],
        times=video.times(),
        frames=LazyFrames([partial(mask, sighting) for sighting in video.sightings]),
        frames_found=video.frame_count,
        frames_missing=video.missing_frames,
        picture_hashes=tuple(sighting.picture_hash for sighting in video.sightings),
    )


def _require_memory(frame_count: int, recipe: Recipe) -> None:
    """A walk's aligned frames are held together, with a copy or the templates beside them."""
    if recipe.memory and recipe.settings.size:
        height, width = recipe.settings.size
        needed = 2 * frame_count * height * width
        recipe.memory.require(needed, f"a walk of {frame_count:,} frames", "a smaller `size`")


def count_skips(
    files: Files,
    recording: Recording,
    dropped: list[tuple[int, str]],
    frames_used: int,
    settings: TemplateSettings,
) -> tuple[list[Skip], str]:
    """The dropped frames by reason, and why too few are left. That is empty if enough are.

    `dropped` holds indices into the recording, each with its reason.
    """
    names_by_reason = defaultdict(list)
    if files.listed.strays:
        names_by_reason[NOT_A_FRAME] = files.listed.strays
    broken_links = files.broken_links() if dropped else []
    for index, reason in dropped:
        name = str(recording.names[index])
        names_by_reason[BROKEN_LINK if name in broken_links else reason].append(name)
    path = files.sequence.path
    skips = [
        Skip(path, reason, len(names), as_label(", ".join(names)))
        for reason, names in names_by_reason.items()
    ]
    if recording.frames_missing:
        skips.append(Skip(path, TRUNCATED, recording.frames_missing, files.names[0]))

    # `min_frames` counts the frames of the recording, before `frame_step` has thinned them.
    if frames_used * settings.frame_step >= settings.min_frames:
        return skips, ""
    if not recording.frames_found:
        return skips, "empty"
    if files.is_video:
        commonest = max(skips, key=lambda skip: skip.frames, default=None)
        if commonest and commonest.frames > frames_used:
            return skips, commonest.reason
    if frames_used:
        return skips, "too short"
    return skips, "nobody in the picture" if files.is_video else "no usable frame"


def walk_signature(sequence: SourceSequence, recording: Recording, walk: Walk) -> bytes:
    """What copies of the sequence are recognised by. An export also counts as its original."""
    shape_hashes = [shape for shape, _ in walk.frame_hashes]
    exact_hashes = [exact for _, exact in walk.frame_hashes]
    if recording.picture_hashes:  # A video's masks depend on its range, but its pictures do not.
        shape_hashes += [recording.picture_hashes[index] for index in walk.indices.tolist()]
    inherited = sequence.original.signature if sequence.original else b""
    return signature(shape_hashes, exact_hashes, inherited)


def _quality(walk: Walk, mean_frame: Array) -> float:
    """Frames without the walker, or with one who enters or stands, do not count against it."""
    spoiled = sum(reason not in (BLANK, CUT, NOT_CROSSING) for _, reason in walk.skipped)
    return quality(mean_frame, walk.frame_count, spoiled)


def trace(sequence: SourceSequence, settings: TemplateSettings, options: "ReadOptions") -> Trace:
    """Builds the templates of `sequence`, and keeps every step for the plot of one walk."""
    [(_, archived)] = read_archived_files([sequence])
    files, recipe = Files(sequence, archived), Recipe(settings, options.user_kind, options.stacks)
    recording, walk, _, _, skip_reason = extract_walk(files, recipe)
    if recording is None:
        raise GaitError(f"{sequence.where}: {skip_reason}")
    templates = None if skip_reason else walk_templates(walk, recipe)
    return Trace(
        path=sequence.path,
        settings=settings,
        names=[str(name) for name in recording.names],
        frames_found=recording.frames_found,
        times=recording.times // (1 if sequence.finished else settings.frame_step),
        originals=partial(_raw_frames, files, recording, settings),
        walk=walk,
        made=templates,
        quality=_quality(walk, templates.mean) if templates else None,
    )


def _raw_frames(
    files: Files, recording: Recording, settings: TemplateSettings, indices: list[int]
) -> list[FrameAndMask]:
    frames: list[Array | None] = []
    for index in indices:
        try:
            frames.append(np.asarray(recording.frames[index]))
        except UnusableFrameError:
            frames.append(None)
    if not files.is_video:
        return [(frame, None) for frame in frames]
    from gaitcli.video.track import pictures_at

    with files.open_video() as file:
        pictures = pictures_at(file, [int(recording.names[index]) for index in indices], settings)
    return list(zip(pictures, frames))


class Glance(NamedTuple):
    """How a source of aligned frames was aligned. A field is None unless the sample agrees."""

    frame_size: tuple[int, int] | None = None
    facing: str | None = None  # "left" or "right".
    centre: str | None = None  # "body", if the frames are centred by OpenGait's rule.


def glance_at(sequences: list[SourceSequence], stacks: StackChoice) -> Glance:
    """Reads the first few sequences. A faulty one is ignored here, and reported when built."""
    sample = sequences[:_GLANCE_SEQUENCES]
    if any(sequence.reader.is_video for sequence in sample):
        return Glance()
    recipe = Recipe(TemplateSettings(aligned=True, size=(64, 64), isolate=False), stacks=stacks)
    sizes, sides = set(), Counter[str | None]()
    columns: list[float] = []
    for index, archived in read_archived_files(sample):
        with suppress(UnusableFrameError, GaitError):
            recording = read_recording(Files(sample[index], archived), recipe)
            frames, times = recording.frames[:_GLANCE_FRAMES], recording.times[:_GLANCE_FRAMES]
            sizes |= {frame.shape[:2] for frame in frames[:: _GLANCE_FRAMES // 4]}
            for aligned, _ in read_walk(frames, times, recipe.settings).passes:
                sides[facing(aligned)] += 1
                columns += median_columns(aligned.sum(1)).tolist()
    clear_passes = sides["left"] + sides["right"]
    agreed = [side for side in ("left", "right") if sides[side] > _MOST_PASSES * clear_passes]
    # OpenGait puts the median of the whole body on column 32 of 64.
    like_opengait = sum(31.4 < column < 32.6 for column in columns)
    return Glance(
        frame_size=sizes.pop() if len(sizes) == 1 else None,
        facing=agreed[0] if agreed else None,
        centre="body" if like_opengait > _NEARLY_ALL_FRAMES * len(columns) else None,
    )
