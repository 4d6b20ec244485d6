"""The template settings for each source of raw data, so that its templates can meet the others'.

Precedence: the user's options, then the templates to be met (a model's, the enrolled ones, or the
first source's), then what the method prefers, then the layout.

Whether frames came aligned is a fact about their source. Raw frames are drawn at the size and
centre that are wanted. Aligned frames are cut, shifted, resized and mirrored to get there.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.settings import SEGMENTER, TemplateSettings, mention
from gaitcli.datasets.sequences import SourceContents, SourceSequence, videos_need_segmenting
from gaitcli.stages.reading import ReadOptions, TemplateSpec
from gaitcli.stages.walks import glance_at
from gaitcli.templates.kinds import KINDS, kind_of, with_options

# The settings that an export's frames have been through, step by step.
_SEGMENTING = ("segmenter", "video_side", "video_sensitivity", "mask_level")
_CLEANING = ("aligned", "align", "isolate", "keep_blank", "keep_cut", "frame_step", "came_centred")
_MIRRORING = ("mirror", "came_facing", "mirror_to")
_FRAMING = ("size", "window", "centre")


def settings_of_sources(
    paths: list[Path],
    contents: list[SourceContents],
    options: ReadOptions,
    like: TemplateSpec | None,
) -> list[TemplateSettings]:
    """The settings for each source. Without `like`, the first source is the one to meet."""
    first = _settings_for(paths[0], contents[0], options, like)
    like = like or TemplateSpec(str(paths[0]), first, ())
    others = zip(paths[1:], contents[1:])
    return [first, *(_settings_for(path, source, options, like) for path, source in others)]


def framed_sequences(
    source: SourceContents, settings: TemplateSettings, recorded: TemplateSettings
) -> list[SourceSequence]:
    """A source's sequences, told how to align their frames where `recorded` does not say it.

    `settings` are the source's own, and `recorded` are those that the templates file will hold.
    """
    exported = source.exported
    if exported and exported.align:  # Its frames are finished, and are changed only if need be.
        if _geometry(settings) == _geometry(exported):
            return source.sequences
        window = settings.window or settings.size
        settings = replace(settings, centre=settings.centred_on(), window=window)
    elif replace(settings, segmenter=recorded.segmenter) == recorded:
        return source.sequences
    return [replace(sequence, framing=settings) for sequence in source.sequences]


def _geometry(settings: TemplateSettings) -> tuple[Any, ...]:
    return settings.size, settings.window or settings.size, settings.centred_on(), settings.facing()


def _settings_for(
    path: Path, source: SourceContents, options: ReadOptions, like: TemplateSpec | None
) -> TemplateSettings:
    defaults = _to_meet(like, source, options) if like else _by_layout(source, options)
    if function := options.user_kind:
        defaults = (function.meeting(like.settings) if like else function).settings(defaults)
    if source.exported:
        settings = _for_export(path, source.exported, defaults, options.user_settings, bool(like))
    else:
        settings = _for_frames(path, source, defaults, options.user_settings)

    are_pictures = any(sequence.is_picture for sequence in source.sequences)
    if are_pictures != (settings.kind == "image"):
        held = "finished pictures; use `kind='image'`" if are_pictures else "sequences of frames"
        raise GaitError(f"{path}: `kind={settings.kind!r}` does not apply to {held}")
    if like and not options.user_kind and settings.kind not in KINDS:
        remedy = f"give `kind={settings.kind!r}`" if ":" in settings.kind else "give features"
        raise UsageError(
            f"{like.name} was made with {settings.kind}, and no file can make gaitcli run code; "
            f"{remedy}"
        )

    if settings.aligned and not source.exported:
        settings = _with_facts_of_aligned_frames(settings, source, options, like)
    if like:
        settings = _facing_like(settings, like.settings)
        gabor = settings.gabor or like.settings.gabor
        like.check(TemplateSpec.planned(str(path), replace(settings, gabor=gabor)))
    return settings


def _by_layout(source: SourceContents, options: ReadOptions) -> TemplateSettings:
    """The defaults for a source that has nothing to meet."""
    if options.user_settings.get("kind", source.kind) == "image":
        return TemplateSettings("image")
    settings = TemplateSettings(source.kind or "gei", aligned=source.aligned, centre=source.centre)
    return settings if source.kind == "image" else replace(settings, **options.method_settings)


def _to_meet(like: TemplateSpec, source: SourceContents, options: ReadOptions) -> TemplateSettings:
    """The defaults that bring a source's frames to the size and centre of `like`'s."""
    wanted = replace(like.settings, kind=source.kind or like.settings.kind)
    if wanted.kind == "image":
        return wanted
    size, centre = like.frame_size, wanted.centred_on()
    window = None if wanted.stretch() is None else wanted.window or size
    if kind_of(wanted).standardises:  # Such a kind scales and centres any frames itself.
        centre = source.centre
        if wanted.stretch() == 1:
            size = window = None
    return replace(
        wanted,
        aligned=_counts_as_aligned(source, like, options),
        size=size,
        window=window,
        centre=centre,
        came_centred=None,
        came_facing=None,
        mirror_to=None,
    )


def _counts_as_aligned(source: SourceContents, like: TemplateSpec, options: ReadOptions) -> bool:
    """Frames of the very size at which `like`'s came aligned need no option to say so."""
    if "aligned" in options.user_settings:
        return bool(options.user_settings["aligned"])
    if source.aligned or source.exported or not like.settings.aligned:
        return source.aligned
    size = glance_at(source.sequences, options.stacks).frame_size
    if size is None:
        return False
    expected = like.settings.window or like.frame_size
    if like.settings.stretch() is None or not expected:
        return size[0] >= size[1]  # The size is not recorded, but a scene is wider than tall.
    return size == expected


def _for_frames(
    path: Path, source: SourceContents, defaults: TemplateSettings, user_settings: dict[str, Any]
) -> TemplateSettings:
    segmenter = None
    if "segmenter" in user_settings:
        if not any(sequence.reader.is_video for sequence in source.sequences):
            raise UsageError(f"`segmenter` does not apply to {path}, which holds no videos")
    elif videos_need_segmenting(source.sequences):
        segmenter = SEGMENTER
    settings = with_options(replace(defaults, segmenter=segmenter), user_settings)
    if settings.segmenter and settings.aligned:
        raise GaitError(f"{path}: videos of a scene cannot be used as frames that came aligned")
    return settings


def _for_export(
    path: Path,
    exported: TemplateSettings,
    defaults: TemplateSettings,
    user_settings: dict[str, Any],
    meets_others: bool,
) -> TemplateSettings:
    """The steps that an export's frames have been through cannot be taken again in another way."""
    fixed = list(_SEGMENTING)
    if exported.align:
        fixed += _CLEANING + _MIRRORING
        can_be_reframed = meets_others and defaults.size and exported.stretch() == 1
        if not can_be_reframed:
            fixed += _FRAMING
        # The frames are aligned, so saying so changes nothing.
        user_settings = {name: value for name, value in user_settings.items() if name != "aligned"}
    for name in fixed:
        if name in user_settings and user_settings[name] != getattr(exported, name):
            raise UsageError(
                f"{mention(name, user_settings[name])} does not apply to {path}, whose frames "
                "were made without it; give it to the command silhouettes"
            )
    settings = replace(defaults, **{name: getattr(exported, name) for name in fixed})
    return with_options(settings, user_settings)


def _with_facts_of_aligned_frames(
    settings: TemplateSettings,
    source: SourceContents,
    options: ReadOptions,
    like: TemplateSpec | None,
) -> TemplateSettings:
    """Records how the frames came, so that other sources can later be brought to them."""
    glance = glance_at(source.sequences, options.stacks)
    settings = replace(settings, came_centred=glance.centre, came_facing=glance.facing)
    if not like:
        return replace(settings, window=glance.frame_size)
    were_left_unshifted = like.settings.aligned and not like.settings.centre
    came_alike = glance.centre == like.settings.came_centred
    if were_left_unshifted and came_alike and "centre" not in options.user_settings:
        return replace(settings, centre=None)
    return settings


def _facing_like(settings: TemplateSettings, wanted: TemplateSettings) -> TemplateSettings:
    """`settings` with the mirroring that makes walkers face as they do under `wanted`."""
    side = wanted.facing()
    faces_other_way = settings.facing() not in (None, side)
    # Where the wanted frames were turned pass by pass, aligned frames are turned that way too.
    were_turned = not wanted.aligned or wanted.mirror_to
    if side and (faces_other_way or (settings.aligned and were_turned)):
        return replace(settings, mirror_to=side)
    return settings
