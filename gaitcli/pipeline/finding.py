"""What there is to read in folders, archives and manifests, and how, before any frame is read."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gaitcli.core.catalog import MEASURES, Catalog, Skip
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.labels import as_label
from gaitcli.core.selectors import Selector
from gaitcli.core.settings import SEGMENTER, TemplateSettings, mention
from gaitcli.core.shards import Shard
from gaitcli.datasets.discovery import find_sequences
from gaitcli.datasets.sampling import need_segmenting
from gaitcli.datasets.sequences import Sequence, SourceContents, labels_of
from gaitcli.pipeline import accounting
from gaitcli.pipeline.reading import ReadOptions, TemplateSpec, chosen
from gaitcli.protocols.protocol import Protocol, named_protocol
from gaitcli.runtime.machine import Machine
from gaitcli.store.overwriting import protect_frames
from gaitcli.templates.kinds import KINDS, kind_of, with_options

# The settings that an exported folder's frames have been through.
_SEGMENTING = ("segmenter", "video_side", "video_sensitivity", "mask_level")
_CLEANING = (
    "size",
    "aligned",
    "align",
    "centre",
    "isolate",
    "mirror",
    "keep_blank",
    "keep_cut",
    "frame_step",
)


class Found(NamedTuple):
    """The sequences that are to be read."""

    name: str
    sequences: list[Sequence]
    catalog: Catalog  # Their paths and labels.
    settings: TemplateSettings
    protocol: Protocol | None
    unmatched: list[Skip]
    shards: tuple[Shard, ...]
    present: set[str]  # The paths of all sequences in the sources, selected or not.
    by_measure: Selector | None  # The terms that can be applied only once the frames are read.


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
    specs = [
        TemplateSpec(str(path), _settings_for(path, found, options, like), ())
        for path, found in zip(paths, contents)
    ]
    for spec in specs[1:]:
        specs[0].check(spec)

    sequences = [
        sequence if options.labelled or len(paths) == 1 else _named_from(path, sequence)
        for path, found in zip(paths, contents)
        for sequence in found.sequences
    ]
    listed = accounting.with_one_spelling(labels_of(sequences), name, console)
    by_name, by_measure = _parted(options.select, listed)
    wanted, shards = chosen(listed, replace(options, select=by_name), paths, console)
    sequences = [sequences[place] for place in wanted]
    for option, value in options.stacks._asdict().items():
        if value and not any(s.reader.whole_sequence and not s.reader.is_video for s in sequences):
            raise UsageError(f"`{option}` does not apply to {name}, which holds no arrays")

    unmatched = [skip for found in contents for skip in found.unmatched]
    catalog, present = listed.take(wanted), set(listed.paths.tolist())
    settings = next((own for own in specs if own.settings.segmenter), specs[0]).settings
    accounting.report_mixed_masks({spec.settings.segmenter for spec in specs}, console)
    return Found(
        name, sequences, catalog, settings, protocol, unmatched, shards, present, by_measure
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
        start = like.settings if found.kind is None else replace(like.settings, kind=found.kind)
        if kind_of(start).standardises:  # A model from aligned frames serves raw ones too.
            start = replace(start, aligned=found.aligned, size=None, centre=found.centre)
    elif options.given.get("kind", found.kind) == "image":
        start = TemplateSettings("image")
    elif found.kind != "image":
        start = replace(start, **options.brought)
    settings = _for_these_frames(path, found, start, options.given)
    pictures = any(sequence.is_picture for sequence in found.sequences)
    if pictures != (settings.kind == "image"):
        held = "finished pictures; use `kind='image'`" if pictures else "sequences of frames"
        raise GaitError(f"{path}: `kind={settings.kind!r}` does not apply to {held}")
    if like and settings.kind not in KINDS and not options.own_kind:
        raise UsageError(
            f"{like.name} was made with {settings.kind}, and no file can make gaitcli run code; "
            + (f"give `kind={settings.kind!r}`" if ":" in settings.kind else "give features")
        )
    if like:
        gabor = settings.gabor or like.settings.gabor
        like.check(TemplateSpec.planned(str(path), replace(settings, gabor=gabor)))
    return settings


def _for_these_frames(
    path: Path, found: SourceContents, start: TemplateSettings, given: dict[str, Any]
) -> TemplateSettings:
    """`start` with the options that were `given`, and with what the frames have been through."""
    if made := found.exported:
        done = list(_SEGMENTING) + (list(_CLEANING) if made.align else [])
        # The frames are aligned, so saying that changes nothing.
        given = {k: v for k, v in given.items() if k != "aligned" or not made.align}
        for name in done:
            if name in given and given[name] != getattr(made, name):
                raise UsageError(
                    f"{mention(name, given[name])} does not apply to {path}, whose frames were "
                    "made without it; give it to the command silhouettes"
                )
        return with_options(replace(start, **{name: getattr(made, name) for name in done}), given)

    if "segmenter" in given and not any(own.reader.is_video for own in found.sequences):
        raise UsageError(f"`segmenter` does not apply to {path}, which holds no videos")
    segmenter = SEGMENTER if "segmenter" not in given and need_segmenting(found.sequences) else None
    settings = with_options(replace(start, segmenter=segmenter), given)
    if settings.segmenter and settings.aligned:
        raise GaitError(f"{path}: videos of a scene cannot be used as frames that came aligned")
    return settings


def _named_from(source: Path, sequence: Sequence) -> Sequence:
    """Without labels, only its source tells one folder `090` from another."""
    above = source.parent if sequence.path.split("/")[0] == source.name else source
    return replace(sequence, path=as_label((above / sequence.path).as_posix()))
