"""The kinds of template, which settings apply to each, and when two sets can be compared."""

import inspect
import os
import pickle
from collections.abc import Callable
from dataclasses import asdict, replace
from math import isclose
from typing import Any, NamedTuple

import numpy as np

from gaitcli.core import limits, usercode
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.settings import DEFAULT_SIZE, FACTS, TemplateSettings, mention, shown
from gaitcli.templates import energy, motion

_STRETCH_TOLERANCE = 0.03  # 128x88 and 30x21 have the same proportions, but for rounding.

# Settings, grouped by the step that uses them.
_RAW_FRAME_SETTINGS = ("keep_cut", "align", "mirror")
_FRAME_SETTINGS = (
    "aligned",
    "centre",
    "isolate",
    "keep_blank",
    "frame_step",
    "min_frames",
    "mask_level",
)
_CYCLE_SETTINGS = ("cycle_frames", "cycle_overlap")
_VIDEO_SETTINGS = ("video_side", "video_sensitivity")


class Kind(NamedTuple):
    """One kind of template."""

    function: energy.TemplateFunction | None
    per_cycle: bool = False  # A template for each gait cycle, or else one for the sequence.
    is_picture: bool = True  # Whether the template is a picture of the frames' size.
    soft_edges: bool = False  # Whether frames that came aligned keep their grey edges.
    standardises: bool = False  # Whether it scales and centres frames itself, so any will do.
    outlines: Callable[[Array], Array] | None = None  # Draws templates that are not pictures.

    def as_pictures(self, templates: Array) -> Array:
        """From templates (n, ...) to pictures (n, height, width) to look at."""
        return self.outlines(templates) if self.outlines else templates


KINDS = {
    "gei": Kind(energy.mean_image, per_cycle=True),
    "agi": Kind(energy.mean_image),
    "geni": Kind(energy.entropy_image, per_cycle=True),
    "aei": Kind(energy.activity_image, per_cycle=True),
    "motion": Kind(
        motion.motion_template,
        is_picture=False,
        soft_edges=True,
        standardises=True,
        outlines=motion.outlines,
    ),
    "image": Kind(None),  # Each file is a finished template.
}


def kind_of(settings: TemplateSettings) -> Kind:
    """The entry of `KINDS`. A user's kind has no function here, since a file cannot name code."""
    return KINDS.get(settings.kind) or Kind(None, is_picture=False)


def _unused_settings(settings: TemplateSettings) -> dict[str, str]:
    """The settings that play no part, each with the option that rules it out."""
    causes = dict.fromkeys(_RAW_FRAME_SETTINGS, "`aligned`") if settings.aligned else {}
    if settings.segmenter:
        causes["mask_level"] = "videos that are segmented"
    else:
        causes |= dict.fromkeys(_VIDEO_SETTINGS, "frames that are masks already")
    if not settings.align:
        causes["centre"] = "`align=False`"
    if not kind_of(settings).per_cycle:
        causes |= dict.fromkeys(_CYCLE_SETTINGS, f"`kind={settings.kind!r}`")
    if settings.kind == "image":
        causes |= dict.fromkeys(_RAW_FRAME_SETTINGS + _FRAME_SETTINGS, "`kind='image'`")
    return causes


def with_options(settings: TemplateSettings, given: dict[str, Any]) -> TemplateSettings:
    """`settings` changed by the options in `given`. An option without effect is an error."""
    settings, defaults = replace(settings, **given), TemplateSettings()
    for name, cause in _unused_settings(settings).items():
        if name in given and given[name] != getattr(defaults, name):
            raise UsageError(f"{mention(name, given[name])} does not apply with {cause}")
        settings = replace(settings, **{name: getattr(defaults, name)})
    if settings.centre == "upper" and not settings.aligned:
        settings = replace(settings, centre=None)  # One way to say it, so that settings compare.
    if settings.size is None and not settings.aligned and settings.kind != "image":
        return replace(settings, size=DEFAULT_SIZE)
    return settings


def differences(actual: TemplateSettings, expected: TemplateSettings) -> list[str]:
    """Why templates with these two settings cannot be compared, in words. Empty if they can."""
    # Whether frames came aligned, and which segmenter drew them, are facts about their source.
    ignored = {"aligned", "segmenter", *FACTS}
    ignored |= {*_unused_settings(actual), *_unused_settings(expected)}
    if kind_of(actual).is_picture or None in (actual.size, expected.size):
        ignored.add("size")  # The caller compares the templates' shapes instead.
    if kind_of(actual).standardises:
        ignored |= {"size", "centre"}
    if actual.centred_on() == expected.centred_on():
        ignored.add("centre")
    causes = [
        f"{name.replace('_', ' ')} is {shown(value)}, not {shown(getattr(expected, name))}"
        for name, value in asdict(actual).items()
        if value != getattr(expected, name) and name not in ignored
    ]
    if (
        actual.kind == expected.kind
        and len({actual.kind_digest, expected.kind_digest} - {None}) > 1
    ):
        causes.append(
            f"the code of {actual.kind} differs, or the version of Python; "
            "build all templates again"
        )
    if len({actual.facing(), expected.facing()} - {None}) > 1:
        causes.append(
            f"the walkers face {actual.facing()}, not {expected.facing()}; give the frames "
            "themselves, which are then mirrored"
        )
    if not causes and not _same_proportions(actual, expected):
        causes.append(
            "`size` gave the walker other proportions in one than in the other; build the "
            "templates of aligned frames again, without `size`"
        )
    return causes


def _same_proportions(actual: TemplateSettings, expected: TemplateSettings) -> bool:
    """Whether the walker is drawn equally wide. Aligned frames of unknown size are trusted."""
    first, second = actual.stretch(), expected.stretch()
    if first is None or second is None:
        return actual.aligned and expected.aligned
    return isclose(first, second, rel_tol=_STRETCH_TOLERANCE)


class OwnKind:
    """A user's function from float32 frames (frames, height, width) in 0..1 to one template."""

    def __init__(self, given: str | Callable[[Array], Any], digest: str = "") -> None:
        """`given` is the function, or MODULE:FUNCTION or FILE.py:FUNCTION.

        `digest` changes when the function is edited. Only workers are given it; others compute it.
        """
        self._given = given
        if isinstance(given, str):
            self._function, self.name = usercode.load(given), usercode.short_name(given)
        else:
            self._function, self.name = given, usercode.name_of(given)
        if not callable(self._function):
            raise UsageError(f"`kind`: {self.name} is not a function")
        from gaitcli.core.code_digest import code_digest

        with usercode.running(self.name):
            self.digest = digest or code_digest(self._function)

    def takes(self, name: str) -> bool:
        """Whether the function has an argument of this name, after the frames."""
        return name in list(inspect.signature(self._function).parameters)[1:]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker imports a named function itself. Any other, as from a notebook, is pickled."""
        if isinstance(self._given, str):
            module, _, name = self._given.rpartition(":")
            if module.endswith(".py"):
                module = os.path.abspath(module)
            return OwnKind, (f"{module}:{name}", self.digest)
        import cloudpickle

        return _unpickled_kind, (cloudpickle.dumps(self._given), self.digest)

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


def _unpickled_kind(pickled: bytes, digest: str) -> OwnKind:
    return OwnKind(pickle.loads(pickled), digest)
