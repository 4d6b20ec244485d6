"""Following one sequence through the templates stage, to show what became of each frame."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.errors import GREY, GaitError, UnusableFrameError
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.sequences import Sequence, with_archived_files
from gaitcli.pipeline.building import quality_of
from gaitcli.pipeline.loading import Files, Recipe, is_too_short, recording_of, walk_of
from gaitcli.pipeline.reading import ReadOptions
from gaitcli.silhouettes.walk import Walk
from gaitcli.templates.energy import WalkTemplates, templates_of
from gaitcli.templates.kinds import kind_of

# A frame as it came, if it can be read, and the mask that was found in it, if it is of a video.
Original = tuple[Array | None, Array | None]


class Trace(NamedTuple):
    """One sequence at each step."""

    path: str
    settings: TemplateSettings
    names: list[str]  # Of its frames; of a video, those in which something is seen.
    found: int
    times: Array  # (frames,), in frames used.
    originals: Callable[[list[int]], list[Original]]  # For the frames at some places.
    walk: Walk
    made: WalkTemplates | None  # None if too few frames were usable.
    quality: float | None


def trace(sequence: Sequence, settings: TemplateSettings, options: ReadOptions) -> Trace:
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

    def originals(places: list[int]) -> list[Original]:
        if not sequence.reader.is_video:
            return [(mask(place), None) for place in places]
        from gaitcli.video.masks import pictures_at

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
