"""How sources are to be read: which sequences, and into what templates."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.console import Console
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError
from gaitcli.core.selectors import Selector
from gaitcli.core.settings import TemplateSettings, mention, shown
from gaitcli.core.shards import Shard, hashed, in_shard
from gaitcli.datasets.files import StackChoice
from gaitcli.datasets.layouts import Layout
from gaitcli.evaluation.protocol import Protocol
from gaitcli.stages.skips import report_unmatched
from gaitcli.store.data import Data
from gaitcli.store.model import Model
from gaitcli.templates.kinds import OwnKind, differences, kind_of


@dataclass(frozen=True)
class ReadOptions:
    """`given` holds the template settings that the user gave."""

    given: dict[str, Any] = field(default_factory=dict)
    own_kind: OwnKind | None = None
    brought: dict[str, Any] = field(default_factory=dict)  # The settings that a method brings.
    layout: Layout | None = None
    select: Selector | None = None
    stacks: StackChoice = StackChoice()  # noqa: RUF009  It is immutable.
    values: list[str] | None = None  # The columns of a CSV file that are values.
    strict: bool = False
    shard: tuple[int, int] | None = None
    update: bool = False
    labelled: bool = True
    needs_rows: bool = True  # Whether it is an error if no sequence gives a template.
    left_out: Path | None = None  # A folder of output, whose frames are no input.
    lone_walk: bool = False  # Whether a source that is one walk may do without labels.
    most: int | None = None  # Sequences, spread evenly.
    outputs: tuple[Path, ...] = ()  # None of these may turn out to be a frame.
    # Called with the layout's protocol as soon as that is known, to fail before a long read.
    check_protocol: Callable[[Protocol | None], None] | None = None

    def for_folders_only(self) -> list[str]:
        """The options that were given and that stored rows cannot take, as errors mention them."""
        others = {"layout": self.layout, "update": self.update, **self.stacks._asdict()}
        given = [mention(name, value) for name, value in self.given.items() if name != "gabor"]
        return given + [mention(name) for name, value in others.items() if value]

    def for_stored_rows(self) -> "ReadOptions":
        """Without the options that only a folder can take."""
        given = {name: value for name, value in self.given.items() if name == "gabor"}
        return replace(self, given=given, layout=None, stacks=StackChoice(), update=False)


@dataclass(frozen=True)
class TemplateSpec:
    """The settings and shape of the templates behind something that has a `name`."""

    name: str
    settings: TemplateSettings
    shape: tuple[int, ...]  # Empty while it is unknown.

    @staticmethod
    def of(source: Data | Model) -> "TemplateSpec":
        """Those that a model was fitted to, or that some data is or was made from."""
        if isinstance(source, Data) and not source.card:
            return TemplateSpec(source.name, source.settings, source.unfiltered.shape)
        assert source.card
        return TemplateSpec(source.name, source.card.templates, source.card.template_shape)

    @staticmethod
    def planned(name: str, settings: TemplateSettings) -> "TemplateSpec":
        """Those that are about to be built."""
        size = settings.size if kind_of(settings).is_picture else None
        return TemplateSpec(name, settings, size or ())

    @property
    def frame_size(self) -> tuple[int, int] | None:
        """The size of the aligned frames that the templates were made of, if that is known."""
        shown_by_rows = kind_of(self.settings).is_picture and len(self.shape) == 2
        by_rows = (self.shape[0], self.shape[1]) if shown_by_rows and all(self.shape) else None
        return self.settings.size or self.settings.window or by_rows

    def unfiltered(self) -> "TemplateSpec":
        """The same before any Gabor filtering."""
        return replace(self, settings=replace(self.settings, gabor=False))

    def check(self, other: "TemplateSpec") -> None:
        """Refuses `other` unless its templates can be compared with these."""
        found = differences(other.settings, self.settings)
        if (
            self.shape
            and other.shape
            and all(self.shape + other.shape)
            and self.shape != other.shape
        ):
            found.append(f"size is {shown(other.shape)}, not {shown(self.shape)}")
        if found:
            raise GaitError(f"{other.name} does not fit {self.name}: {'; '.join(found)}")


def chosen(
    catalog: Catalog, options: ReadOptions, sources: list[Path], console: Console
) -> tuple[Array, tuple[Shard, ...]]:
    """The places of the sequences to use, and the shard that they make, if one was asked for."""
    mask, select = np.ones(len(catalog), bool), options.select
    if select:
        mask = select.select(catalog.selectable)
        if not mask.any():
            raise GaitError(f"`select={select.brief()!r}`: no sequence fits all its terms")
        report_unmatched([select], catalog, options.strict, console)
    shards: tuple[Shard, ...] = ()
    if options.shard:
        place = hashed([*map(os.path.realpath, sources), str(select)])
        shards = (Shard(*options.shard, hashed(catalog.paths[mask].tolist()), place),)
        mask &= in_shard(catalog.paths, *options.shard)
    places = np.flatnonzero(mask)
    if options.most and len(places) > options.most:
        places = places[np.linspace(0, len(places) - 1, options.most).round().astype(int)]
    return places, shards
