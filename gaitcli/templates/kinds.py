"""The table of template kinds, and which settings apply to each."""

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from math import isclose
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from gaitcli.core import limits, usercode
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.settings import DEFAULT_SIZE, FACTS, TemplateSettings, mention, shown


class Kind(NamedTuple):
    """One kind of template.

    `function` is MODULE:NAME, imported when it is first needed. It takes a list of unbroken runs
    of aligned frames, each uint8 (frames, height, width), and returns one 2D template.
    """

    function: str
    per_cycle: bool = False  # A template for each gait cycle, or else one for the sequence.
    is_picture: bool = True  # Whether the template is a picture of the frames' own size.
    soft_edges: bool = False  # Whether frames that came aligned keep their grey edges.
    standardises: bool = False  # Whether it scales and centres frames itself, so any will do.
    outlines: str = ""  # MODULE:NAME of what makes pictures of templates that are none.

    def as_pictures(self, templates: Any) -> Any:
        """From its templates (n, ...) to pictures (n, height, width) to look at."""
        return _resolved(self.outlines)(templates) if self.outlines else templates

    def load(self) -> Callable[..., Any]:
        """The function itself."""
        return _resolved(self.function)


_resolved = cache(resolve_name)


KINDS = {
    "gei": Kind("gaitcli.templates.energy:mean_image", per_cycle=True),
    "agi": Kind("gaitcli.templates.energy:mean_image"),
    "geni": Kind("gaitcli.templates.energy:entropy_image", per_cycle=True),
    "aei": Kind("gaitcli.templates.energy:activity_image", per_cycle=True),
    "motion": Kind(
        "gaitcli.templates.motion:motion_template",
        is_picture=False,
        soft_edges=True,
        standardises=True,
        outlines="gaitcli.templates.motion:outlines",
    ),
    "image": Kind(""),  # Each file is a finished template.
}
_USERS_OWN = Kind("", is_picture=False)

_ROUNDING_OF_SIZES = 0.03  # 128x88 and 30x21 have the same proportions but for this.
_CLEANING = ("keep_cut", "align", "mirror")
_CYCLES = ("cycle_frames", "cycle_overlap")
_VIDEO = ("video_side", "video_sensitivity")
_FRAMES = ("aligned", "centre", "isolate", "keep_blank", "frame_step", "min_frames", "mask_level")


def kind_of(settings: TemplateSettings) -> Kind:
    """The table's entry. A user's own kind has no function here: a file cannot name code."""
    return KINDS.get(settings.kind, _USERS_OWN)


def unused(settings: TemplateSettings) -> dict[str, str]:
    """The settings that play no part, each with the option that rules it out."""
    causes = dict.fromkeys(_CLEANING, "`aligned`") if settings.aligned else {}
    if settings.segmenter:
        causes["mask_level"] = "videos that are segmented"
    else:
        causes |= dict.fromkeys(_VIDEO, "frames that are masks already")
    if not settings.align:
        causes["centre"] = "`align=False`"
    if not kind_of(settings).per_cycle:
        causes |= dict.fromkeys(_CYCLES, f"`kind={settings.kind!r}`")
    if settings.kind == "image":
        causes |= dict.fromkeys(_CLEANING + _FRAMES, "`kind='image'`")
    return causes


def with_options(settings: TemplateSettings, given: dict[str, Any]) -> TemplateSettings:
    """`settings` changed by the options in `given`, none of which may be without effect."""
    settings, defaults = replace(settings, **given), TemplateSettings()
    for name, cause in unused(settings).items():
        if name in given and given[name] != getattr(defaults, name):
            raise UsageError(f"{mention(name, given[name])} does not apply with {cause}")
        settings = replace(settings, **{name: getattr(defaults, name)})
    if settings.centre == "upper" and not settings.aligned:
        settings = replace(settings, centre=None)  # One way to say it, so that settings compare.
    if settings.size is None and not settings.aligned and settings.kind != "image":
        return replace(settings, size=DEFAULT_SIZE)
    return settings


def differences(mine: TemplateSettings, theirs: TemplateSettings) -> list[str]:
    """What makes two sets of templates incomparable, in words."""
    # Whether frames came aligned, and which segmenter drew them, are facts about their source.
    ignored = {"aligned", "segmenter", *FACTS, *unused(mine), *unused(theirs)}
    if kind_of(mine).is_picture or None in (mine.size, theirs.size):
        ignored.add("size")  # It shows in the rows themselves.
    if kind_of(mine).standardises:
        ignored |= {"size", "centre"}
    if mine.centred_on() == theirs.centred_on():
        ignored.add("centre")
    causes = [
        f"{name.replace('_', ' ')} is {shown(value)}, not {shown(getattr(theirs, name))}"
        for name, value in asdict(mine).items()
        if value != getattr(theirs, name) and name not in ignored
    ]
    if mine.kind == theirs.kind and len({mine.kind_digest, theirs.kind_digest} - {None}) > 1:
        causes.append(
            f"the code of {mine.kind} differs, or the version of Python; build all templates again"
        )
    if len({mine.facing(), theirs.facing()} - {None}) > 1:
        causes.append(
            f"the walkers face {mine.facing()}, not {theirs.facing()}; give the frames themselves, "
            "which are then mirrored"
        )
    if not causes and not same_proportions(mine, theirs):
        causes.append(
            "`size` gave the walker other proportions in one than in the other; build the "
            "templates of aligned frames again, without `size`"
        )
    return causes


def same_proportions(mine: TemplateSettings, theirs: TemplateSettings) -> bool:
    """Whether the walker is drawn equally wide. Aligned frames of unknown size may well be."""
    first, second = mine.stretch(), theirs.stretch()
    if first is None or second is None:
        return mine.aligned and theirs.aligned
    return isclose(first, second, rel_tol=_ROUNDING_OF_SIZES)


# A user's own kind of template.


class OwnKind:
    """A function from float32 frames (frames, height, width) in 0..1 to one template."""

    def __init__(self, given: str | Callable[[Array], Any], digest: str = "") -> None:
        """`given` is the function, or MODULE:FUNCTION or FILE.py:FUNCTION.

        `digest` changes when the function is edited. It is worked out, unless a worker is sent it.
        """
        self._given = given
        self._function = usercode.load(given) if isinstance(given, str) else given
        self.name = (
            usercode.short_name(given) if isinstance(given, str) else usercode.name_of(given)
        )
        if not callable(self._function):
            raise UsageError(f"`kind`: {self.name} is not a function")
        from gaitcli.core.code_digest import code_digest

        with usercode.running(self.name):
            self.digest = digest or code_digest(self._function)

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers load a reference themselves. A function, perhaps a notebook's, is sent whole."""
        if isinstance(self._given, str):
            module, _, name = self._given.rpartition(":")
            place = os.path.abspath(module) if module.endswith(".py") else module
            return OwnKind, (f"{place}:{name}", self.digest)
        import cloudpickle

        return _received, (cloudpickle.dumps(self._given), self.digest)

    def __call__(self, runs: list[Array]) -> Array:
        """The template (height, width) of `runs` of uint8 frames. A vector becomes one row."""
        frames = np.concatenate(runs) / np.float32(255)
        with usercode.running(self.name, usercode.seed_for(frames)):
            template = np.asarray(self._function(frames))
        if template.dtype.kind not in "biuf" or template.ndim not in (1, 2) or not template.size:
            raise GaitError(
                f"{self.name} gave {template.dtype} values of shape {template.shape}, where a "
                "template is numbers of shape (height, width) or (values,)"
            )
        if template.size > limits.TEMPLATE_SIDE**2:
            raise GaitError(f"{self.name} is past the limit of {limits.TEMPLATE_SIDE**2:,} values")
        if not np.isfinite(template).all():
            raise GaitError(f"{self.name} gave values that are not finite numbers")
        return np.atleast_2d(template)


def _received(pickled: bytes, digest: str) -> OwnKind:
    import pickle

    return OwnKind(pickle.loads(pickled), digest)
