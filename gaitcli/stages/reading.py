"""What every stage knows about its sources: their kinds, how to read them, and what to select."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.console import Console
from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import MEASURES, Catalog
from gaitcli.core.declarations import did_you_mean
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.selectors import Selector
from gaitcli.core.settings import TemplateSettings, mention, shown
from gaitcli.core.shards import Shard, hashed, in_shard
from gaitcli.datasets.files import StackChoice
from gaitcli.datasets.layouts import Layout
from gaitcli.datasets.sequences import SourceContents
from gaitcli.evaluation.protocol import Protocol
from gaitcli.stages import flattened
from gaitcli.stages.options import Building, Learning, Reading, Segmenting
from gaitcli.stages.skips import report_unmatched
from gaitcli.store.array_files import holds_arrays, is_table
from gaitcli.store.data import Data
from gaitcli.store.model import Model
from gaitcli.store.outputs import check_outputs, protect_frames
from gaitcli.templates.kinds import UserKind, differences, kind_of

Source = Path | Data
# The kinds of source, beside those of gaitcli's own files.
RAW = "silhouettes"  # A folder, archive or manifest of frames, videos or finished pictures.
IMPORTED = "imported"  # A file of features, templates or distances that another program wrote.


def as_source(source: Any) -> Source:
    """A path or data, or else an error that says what a source is."""
    if isinstance(source, Data):
        return source
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"a source is a path or what gaitcli.load returns, not a {type(source).__name__}; "
            "for arrays, use gaitcli.from_arrays"
        )
    return Path(source)


def kind_of_source(source: Source, values: list[str] | None = None) -> str:
    """`RAW`, `IMPORTED`, or the kind of one of gaitcli's own files.

    With the option `values`, a CSV file is a table of features and never a manifest.
    """
    if isinstance(source, Data):
        return source.kind
    if not os.path.exists(source):
        raise GaitError(f"{source}: no such file or folder")
    if not source.is_file():
        return RAW
    if (values and is_table(source)) or holds_arrays(source):
        return IMPORTED
    with source.open("rb") as file:
        if source.suffix.lower() not in (".h5", ".hdf5") and file.read(4) != b"\x89HDF":
            return RAW
    from gaitcli.store import hdf5  # h5py is slow to import, and a folder does not need it.

    return hdf5.kind_of(source)


def check_files(sources: list[Any], options: Reading) -> None:
    """Refuses, before any work is done, an output that may not be replaced."""
    check_outputs(output_files(options), input_files(sources, options))
    paths = _paths_among([*sources, *flattened([options.as_given.get("enrolled")])])
    # A path that does not exist gets an error of its own later.
    if options.values and all(map(os.path.exists, paths)) and not any(map(is_table, paths)):
        raise UsageError("`values` applies only to a CSV file of features, and no source is one")


def output_files(options: Reading) -> list[tuple[Path, str]]:
    """Each file that the options ask for, with its kind."""
    kinds = {name: option.writes for name, option in options.declared().items()}
    return [(path, kinds[name]) for name, path in options.given().items() if kinds[name]]


def input_files(sources: list[Any], options: Reading) -> list[Path]:
    """Every file or folder that the sources and the options name."""
    as_given = options.as_given
    named = flattened(as_given.get(n) for n in ("model", "enrolled", "pictures", "layout", "split"))
    for code in flattened(as_given.get(name) for name in ("method", "kind")):
        if isinstance(code, str):  # FILE.py:NAME, or a list of those with commas.
            named += [item.strip().rpartition(":")[0] for item in code.split(",") if ":" in item]
    given = options.given()
    for value in (*given.values(), *given.get("probe", {}).values()):
        if isinstance(value, Selector | Protocol):
            named += value.files
    return _paths_among([*sources, *named])


def _paths_among(values: list[Any]) -> list[Path]:
    return [Path(value) for value in values if isinstance(value, str | os.PathLike)]


@dataclass(frozen=True)
class ReadOptions:
    """How to read sources: first what the user asked for, and then what the stage needs."""

    user_settings: dict[str, Any] = field(default_factory=dict)  # Fields of `TemplateSettings`.
    user_kind: UserKind | None = None
    layout: Layout | None = None
    select: Selector | None = None
    stacks: StackChoice = StackChoice()
    values: list[str] | None = None
    strict: bool = False
    shard: tuple[int, int] | None = None
    updates: Path | None = None  # The output whose unchanged sequences are reused.
    outputs: tuple[Path, ...] = ()  # None of these may turn out to be a frame.

    method_settings: dict[str, Any] = field(default_factory=dict)  # What the method prefers.
    labelled: bool = True  # Whether every sequence needs a subject.
    lone_walk: bool = False  # Whether a source that is a single walk may do without one.
    needs_rows: bool = True  # Whether it is an error if no sequence gives a template.
    takes_distances: bool = False  # Whether a matrix of distances may be the source.
    left_out: Path | None = None  # A folder of output, whose frames are no input.
    most_sequences: int | None = None  # They are spread evenly over the source.
    # Called with the layout's protocol as soon as that is known, to fail before a long read.
    check_protocol: Callable[[Protocol | None], None] | None = None

    @staticmethod
    def of(options: Reading, **needs: Any) -> "ReadOptions":
        """From a stage's options. `needs` are further fields."""
        settings = options.given(*Building.declared(), *Segmenting.declared())
        user_kind = options.kind if isinstance(options.kind, UserKind) else None
        if not isinstance(options, Learning):  # There, a method may take the other names.
            _require_taken(options.param or {}, user_kind)
        if user_kind:
            user_kind = user_kind.with_param(options.param or {})
            settings["kind"] = user_kind.name
        if options.segmenter == "none":
            settings["segmenter"] = None
        return ReadOptions(
            user_settings=settings,
            user_kind=user_kind,
            layout=options.layout,
            select=options.select,
            stacks=StackChoice(options.array, options.frame_axis),
            values=options.values,
            strict=options.strict,
            outputs=tuple(path for path, _ in output_files(options)),
            **needs,
        )

    def for_raw_data_only(self) -> list[str]:
        """The options that were given and that stored rows cannot take, as errors mention them."""
        settings = [mention(n, value) for n, value in self.user_settings.items() if n != "gabor"]
        others = {"layout": self.layout, "update": self.updates, **self.stacks._asdict()}
        return settings + [mention(name) for name, value in others.items() if value]

    def for_stored_rows(self) -> "ReadOptions":
        """Without the options that only raw data can take."""
        settings = {"gabor": True} if self.user_settings.get("gabor") else {}
        return replace(
            self, user_settings=settings, layout=None, stacks=StackChoice(), updates=None
        )

    def refuse_for(self, source: Any, kind: str) -> None:
        """Models and results hold no sequences, so they take none of these options."""
        others = {"gabor": self.user_settings.get("gabor"), "select": self.select}
        given = [
            mention(name) for name, value in (others | {"strict": self.strict}).items() if value
        ]
        for option in self.for_raw_data_only() + given:
            raise UsageError(f"{option} does not apply to {source}, which is a {kind} file")


def _require_taken(param: dict[str, Any], kind: UserKind | None) -> None:
    for name in param:
        if kind is None:
            raise UsageError("`param` does not apply unless `kind` names a function of your own")
        if not kind.takes(name):
            hint = did_you_mean(name, kind.param_names()) if kind.param_names() else ""
            raise UsageError(f"`param`: {kind.name} has no parameter '{name}'{hint}")


@dataclass(frozen=True)
class TemplateSpec:
    """The settings and the shape of some templates, which others must share to be compared."""

    name: str  # Of their source or their model, for messages.
    settings: TemplateSettings
    shape: tuple[int, ...]  # Empty while it is unknown.

    @staticmethod
    def of(source: Data | Model) -> "TemplateSpec":
        """Of the templates that a model was fitted to, or that some data is or was made from."""
        if isinstance(source, Data) and not source.card:
            return TemplateSpec(source.name, source.settings, source.unfiltered.shape)
        assert source.card
        return TemplateSpec(source.name, source.card.templates, source.card.template_shape)

    @staticmethod
    def planned(name: str, settings: TemplateSettings) -> "TemplateSpec":
        """Of the templates that are about to be built with `settings`."""
        size = settings.size if kind_of(settings).is_picture else None
        return TemplateSpec(name, settings, size or ())

    @property
    def has_shape(self) -> bool:
        """False before templates are built, and where no sequence gave one."""
        return bool(self.shape) and all(self.shape)

    @property
    def shape_by_channel(self) -> tuple[int, ...]:
        """(channels, height, width) if there are several channels, and otherwise `shape`."""
        channels = self.settings.channels
        return (channels, self.shape[0] // channels, self.shape[1]) if channels > 1 else self.shape

    @property
    def frame_size(self) -> tuple[int, int] | None:
        """The size of the aligned frames that the templates were made of, if that is known."""
        size = self.settings.size or self.settings.window
        if not size and kind_of(self.settings).is_picture and self.has_shape:
            return self.shape[0], self.shape[1]
        return size

    def unfiltered(self) -> "TemplateSpec":
        """The same before any Gabor filtering."""
        return replace(self, settings=replace(self.settings, gabor=False))

    def check(self, other: "TemplateSpec") -> None:
        """Refuses `other` unless its templates can be compared with these."""
        causes = differences(other.settings, self.settings)
        if self.has_shape and other.has_shape:
            actual, expected = other.shape_by_channel, self.shape_by_channel
            if actual != expected:
                causes.append(f"size is {shown(actual)}, not {shown(expected)}")
        if causes:
            raise GaitError(f"{other.name} does not fit {self.name}: {'; '.join(causes)}")


def scan(
    path: Path, options: ReadOptions, machine: Machine, kind: str | None = None
) -> SourceContents:
    """The sequences in a folder, archive or manifest, from their names alone."""
    from gaitcli.datasets.scan import find_sequences  # Stored files do without it.

    kind = options.user_settings.get("kind", kind)
    contents = find_sequences(
        path, options.layout, kind, machine, options.labelled, options.lone_walk
    )
    if options.left_out:
        inside = os.path.join(os.path.abspath(options.left_out), "")
        contents.sequences = [
            each for each in contents.sequences if not each.folder.on_disk.startswith(inside)
        ]
    folders = (each.folder.on_disk for each in contents.sequences)
    protect_frames(options.outputs, folders, any(each.single for each in contents.sequences))
    return contents


def split_selector(
    select: Selector | None, catalog: Catalog
) -> tuple[Selector | None, Selector | None]:
    """The terms on labels, and those on what is measured in the frames, such as the quality."""
    if not select:
        return None, None
    measured = select.labels & set(MEASURES) - set(catalog.labels)
    if not measured:
        return select, None
    return select.only(select.labels - measured), select.only(measured)


def selected(
    catalog: Catalog, options: ReadOptions, sources: list[Path], console: Console
) -> tuple[Array, tuple[Shard, ...]]:
    """The indices of the sequences to use, and the shard that they make, if one was asked for."""
    mask, select = np.ones(len(catalog), bool), options.select
    if select:
        mask = select.select(catalog.selectable)
        if not mask.any():
            raise GaitError(f"`select={select.brief()!r}`: no sequence fits all its terms")
        report_unmatched([select], catalog, options.strict, console)
    shards: tuple[Shard, ...] = ()
    if options.shard:
        location = hashed([*map(os.path.realpath, sources), str(select)])
        shards = (Shard(*options.shard, hashed(catalog.paths[mask].tolist()), location),)
        mask &= in_shard(catalog.paths, *options.shard)
    indices, most = np.flatnonzero(mask), options.most_sequences
    if most and len(indices) > most:
        indices = indices[np.linspace(0, len(indices) - 1, most).round().astype(int)]
    return indices, shards
