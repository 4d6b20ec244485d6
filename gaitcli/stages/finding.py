"""What there is to read in folders, archives and manifests, and how, before any frame is read."""

import os
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gaitcli.compute.machine import Machine
from gaitcli.core.catalog import MEASURES, Catalog, Skip
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.labels import as_label
from gaitcli.core.selectors import Selector
from gaitcli.core.settings import SEGMENTER, TemplateSettings, mention
from gaitcli.core.shards import Shard
from gaitcli.datasets.scan import find_sequences
from gaitcli.datasets.sequences import (
    SourceContents,
    SourceSequence,
    labels_of,
    need_segmenting,
    with_archived_files,
)
from gaitcli.evaluation.protocol import Protocol, named_protocol
from gaitcli.stages import skips as accounting
from gaitcli.stages.reading import ReadOptions, TemplateSpec, chosen
from gaitcli.stages.walks import Files, glance_at
from gaitcli.store.outputs import protect_frames
from gaitcli.templates.kinds import KINDS, kind_of, with_options

# The settings that an exported folder's frames have been through.
_SEGMENTING = ("segmenter", "video_side", "video_sensitivity", "mask_level")
_CLEANING: tuple[str, ...] = (
    "aligned",
    "align",
    "isolate",
    "mirror",
    "keep_blank",
    "keep_cut",
    "frame_step",
)
_CLEANING += ("came_centred", "came_facing", "mirror_to")
_FRAMING = ("size", "window", "centre")


class Found(NamedTuple):
    """The sequences that are to be read."""

    name: str
    sequences: list[SourceSequence]
    catalog: Catalog  # Their paths and labels.
    settings: TemplateSettings
    protocol: Protocol | None
    unmatched: list[Skip]
    shards: tuple[Shard, ...]
    present: set[str]  # The paths of all sequences in the sources, selected or not.
    by_measure: Selector | None  # The terms that can be applied only once the frames are read.
    unselected: frozenset[str]  # The fingerprint of the first sequence, unless that is to be read.


def sequences_to_read(
    paths: list[Path], options: ReadOptions, machine: Machine, like: TemplateSpec | None = None
) -> Found:
    """The selected sequences of the sources, and the settings that give templates like `like`."""
    name, console = ", ".join(map(str, paths)), machine.console
    kind = like.settings.kind if like else None
    contents = [find(path, options, machine, kind) for path in paths]
    protocol = next((named_protocol(found.protocol) for found in contents if found.protocol), None)
    if options.check_protocol:
        options.check_protocol(protocol)
    each = [_settings_for(paths[0], contents[0], options, like)]
    if len(paths) > 1 and not like:  # The first source sets the size and the centre.
        like = TemplateSpec(str(paths[0]), each[0], ())
    each += [_settings_for(*source, options, like) for source in zip(paths[1:], contents[1:])]
    settings = next((one for one in each if one.segmenter), each[0])

    sequences = [
        sequence if options.labelled or len(paths) == 1 else _named_from(path, sequence)
        for path, found, source_settings in zip(paths, contents, each)
        for sequence in _framed(found, source_settings, settings)
    ]
    listed = accounting.with_one_spelling(labels_of(sequences), name, console)
    by_name, by_measure = _parted(options.select, listed)
    wanted, shards = chosen(listed, replace(options, select=by_name), paths, console)
    # Every selection from a source knows its first sequence, and so the source.
    filled = (place for place, one in enumerate(sequences) if one.single or one.folder.frame_count)
    first = [sequences[place] for place in islice(filled, 1) if place not in wanted]
    unselected = frozenset(
        first[0].original.fingerprint if first[0].original else Files(first[0], files).fingerprint()
        for _, files in with_archived_files(first)
    )
    sequences = [sequences[place] for place in wanted]
    for option, value in options.stacks._asdict().items():
        if value and not any(s.reader.whole_sequence and not s.reader.is_video for s in sequences):
            raise UsageError(f"`{option}` does not apply to {name}, which holds no arrays")

    unmatched = [skip for found in contents for skip in found.unmatched]
    catalog, present = listed.take(wanted), set(listed.paths.tolist())
    accounting.report_mixed_masks({one.segmenter for one in each}, console)
    return Found(
        name,
        sequences,
        catalog,
        settings,
        protocol,
        unmatched,
        shards,
        present,
        by_measure,
        unselected,
    )


def _parted(select: Selector | None, listed: Catalog) -> tuple[Selector | None, Selector | None]:
    """The terms on labels, and those on what is measured."""
    measured = select.labels & set(MEASURES) - set(listed.labels) if select else set()
    if not select or not measured:
        return select, None
    return select.only(select.labels - measured), select.only(measured)


def require_names_only(found: Found, command: str) -> None:
    """Refuses a selector on what is measured, for a `command` that builds no templates."""
    if found.by_measure:
        raise UsageError(f"{command} cannot select by {found.by_measure}, which templates measure")


def find(
    path: Path, options: ReadOptions, machine: Machine, kind: str | None = None
) -> SourceContents:
    """The sequences in a folder, archive or manifest, from their names alone."""
    kind = options.given.get("kind", kind)
    found = find_sequences(path, options.layout, kind, machine, options.labelled, options.lone_walk)
    if options.left_out:
        inside = os.path.join(os.path.abspath(options.left_out), "")
        found.sequences = [s for s in found.sequences if not s.folder.on_disk.startswith(inside)]
    folders = (sequence.folder.on_disk for sequence in found.sequences)
    protect_frames(options.outputs, folders, any(s.single for s in found.sequences))
    return found


def _settings_for(
    path: Path, found: SourceContents, options: ReadOptions, like: TemplateSpec | None
) -> TemplateSettings:
    """What the options say, over a model's or a method's settings, over the layout's."""
    start = TemplateSettings(found.kind or "gei", aligned=found.aligned, centre=found.centre)
    if like:
        start = _to_meet(like, found, options)
    elif options.given.get("kind", found.kind) == "image":
        start = TemplateSettings("image")
    elif found.kind != "image":
        start = replace(start, **options.brought)
    settings = _for_these_frames(path, found, start, options.given, bool(like))
    pictures = any(sequence.is_picture for sequence in found.sequences)
    if pictures != (settings.kind == "image"):
        held = "finished pictures; use `kind='image'`" if pictures else "sequences of frames"
        raise GaitError(f"{path}: `kind={settings.kind!r}` does not apply to {held}")
    if like and settings.kind not in KINDS and not options.own_kind:
        raise UsageError(
            f"{like.name} was made with {settings.kind}, and no file can make gaitcli run code; "
            + (f"give `kind={settings.kind!r}`" if ":" in settings.kind else "give features")
        )
    if options.own_kind:
        settings = replace(settings, kind_digest=options.own_kind.digest)
    if settings.aligned and not found.exported:
        glance = glance_at(found.sequences, options.stacks)
        window = settings.window if like else glance.frame_size
        settings = replace(settings, window=window, came_facing=glance.facing)
        settings = replace(settings, came_centred=glance.centre)
        # Frames that came as those of `like` did are not shifted either.
        if like and like.settings.aligned and not like.settings.centre:
            is_alike = "centre" not in options.given and glance.centre == like.settings.came_centred
            settings = replace(settings, centre=None) if is_alike else settings
    if like:
        settings = _turned_like(settings, like.settings)
        gabor = settings.gabor or like.settings.gabor
        like.check(TemplateSpec.planned(str(path), replace(settings, gabor=gabor)))
    return settings


def _to_meet(like: TemplateSpec, found: SourceContents, options: ReadOptions) -> TemplateSettings:
    """The settings that bring the frames in `found` to the size, centre and side of `like`'s."""
    wanted = replace(like.settings, kind=found.kind or like.settings.kind)
    if wanted.kind == "image":
        return wanted
    size, aligned = like.frame_size, options.given.get("aligned", found.aligned)
    if wanted.aligned and not aligned and not found.exported and "aligned" not in options.given:
        # Frames of the very size at which the model's came aligned need no option to say so.
        came_at, here = wanted.window or size, glance_at(found.sequences, options.stacks).frame_size
        is_unknown = wanted.stretch() is None or not came_at
        aligned = here is not None and (here[0] >= here[1] if is_unknown else here == came_at)
    window = None if wanted.stretch() is None else wanted.window or size
    centre = wanted.centred_on()
    if kind_of(wanted).standardises:  # It scales and centres any frames itself.
        centre = found.centre
        if wanted.stretch() == 1:
            size = window = None
    return replace(
        wanted,
        aligned=aligned,
        size=size,
        window=window,
        centre=centre,
        came_centred=None,
        came_facing=None,
        mirror_to=None,
    )


def _turned_like(settings: TemplateSettings, wanted: TemplateSettings) -> TemplateSettings:
    """`settings` with the mirroring that makes walkers face as they do under `wanted`."""
    side, now = wanted.facing(), settings.facing()
    # Aligned frames stay as they came if `wanted`'s did, unless they all face the other way.
    were_turned = not wanted.aligned or wanted.mirror_to
    needs_turning = now not in (None, side) or (settings.aligned and were_turned)
    return replace(settings, mirror_to=side) if needs_turning and side else settings


def _for_these_frames(
    path: Path,
    found: SourceContents,
    start: TemplateSettings,
    given: dict[str, Any],
    meets_others: bool,
) -> TemplateSettings:
    """`start` with the options that were `given`, and with what the frames have been through."""
    if found.exported:
        return _for_export(path, found.exported, start, given, meets_others)
    if "segmenter" in given and not any(own.reader.is_video for own in found.sequences):
        raise UsageError(f"`segmenter` does not apply to {path}, which holds no videos")
    segmenter = SEGMENTER if "segmenter" not in given and need_segmenting(found.sequences) else None
    settings = with_options(replace(start, segmenter=segmenter), given)
    if settings.segmenter and settings.aligned:
        raise GaitError(f"{path}: videos of a scene cannot be used as frames that came aligned")
    return settings


def _for_export(
    path: Path,
    made: TemplateSettings,
    start: TemplateSettings,
    given: dict[str, Any],
    meets_others: bool,
) -> TemplateSettings:
    """The steps that an export's frames have been through cannot be taken in another way."""
    done = _SEGMENTING + (_CLEANING + _FRAMING if made.align else ())
    if made.align:  # The frames are aligned, so saying that changes nothing.
        given = {name: value for name, value in given.items() if name != "aligned"}
    is_sized = start.size is not None
    if meets_others and made.align and made.stretch() == 1 and is_sized:
        done = _SEGMENTING + _CLEANING  # They can still be shifted and resized.
    for name in done:
        if name in given and given[name] != getattr(made, name):
            raise UsageError(
                f"{mention(name, given[name])} does not apply to {path}, whose frames were "
                "made without it; give it to the command silhouettes"
            )
    return with_options(replace(start, **{name: getattr(made, name) for name in done}), given)


def _framed(
    found: SourceContents, settings: TemplateSettings, shared: TemplateSettings
) -> list[SourceSequence]:
    """The sequences of a source that is read with `settings`, where templates record `shared`."""
    framing = None if replace(settings, segmenter=shared.segmenter) == shared else settings
    if (made := found.exported) and made.align:
        window = settings.window or settings.size
        same_size = (settings.size, window) == (made.size, made.window or made.size)
        framing = replace(settings, centre=settings.centred_on(), window=window)
        if same_size and (settings.centred_on(), settings.facing()) == (
            made.centred_on(),
            made.facing(),
        ):
            framing = None
    if framing is None:
        return found.sequences
    return [replace(sequence, framing=framing) for sequence in found.sequences]


def _named_from(source: Path, sequence: SourceSequence) -> SourceSequence:
    """Without labels, only its source tells one folder `090` from another."""
    above = source.parent if sequence.path.split("/")[0] == source.name else source
    return replace(sequence, path=as_label((above / sequence.path).as_posix()))
