"""The kinds of template, which settings apply to each, and when two sets can be compared."""

import inspect
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from math import isclose, isfinite
from typing import Any, NamedTuple

import numpy as np

from gaitcli.core import parsers, usercode
from gaitcli.core.arrays import Array
from gaitcli.core.errors import UsageError
from gaitcli.core.settings import (
    DEFAULT_SIZE,
    FACTS,
    FunctionSettings,
    TemplateSettings,
    mention,
    shown,
)
from gaitcli.templates import energy, motion
from gaitcli.templates.returned import returned_templates

_STRETCH_TOLERANCE = 0.03  # 128x88 and 30x21 have the same proportions, but for rounding.
_CYCLES = "cycles"  # The argument by which a user's function asks for the gait cycles.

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
    channels: int = 1  # The pictures that lie one below the other in a template.

    def as_pictures(self, templates: Array) -> Array:
        """From templates (n, ...) to pictures (n, height, width) to look at.

        Channels are put side by side, since they would make a very tall picture.
        """
        if self.outlines:
            return self.outlines(templates)
        if templates.ndim == 4:  # (n, channels, height, width), as the function gave them.
            return np.concatenate(list(templates.swapaxes(0, 1)), axis=2)
        if self.channels > 1:
            return np.concatenate(np.split(templates, self.channels, axis=1), axis=2)
        return templates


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
    per_cycle = isinstance(settings, FunctionSettings) and settings.per_cycle
    users_kind = Kind(None, per_cycle, is_picture=False, channels=settings.channels)
    return KINDS.get(settings.kind, users_kind)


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
        why = "" if settings.kind in KINDS else f", which has no argument named {_CYCLES}"
        causes |= dict.fromkeys(_CYCLE_SETTINGS, f"`kind={settings.kind!r}`{why}")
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
    ignored = {"aligned", "segmenter", "param", *FACTS}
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
        if name not in ignored and value != getattr(expected, name)
    ]
    if actual.kind == expected.kind:
        causes += _param_differences(actual.function_param(), expected.function_param())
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


def _param_differences(actual: dict[str, Any], expected: dict[str, Any]) -> list[str]:
    pairs = {
        name: [param.get(name, "its default") for param in (actual, expected)]
        for name in actual | expected
    }
    return [f"param {name} is {a}, not {b}" for name, (a, b) in pairs.items() if a != b]


def _same_proportions(actual: TemplateSettings, expected: TemplateSettings) -> bool:
    """Whether the walker is drawn equally wide. Aligned frames of unknown size are trusted."""
    first, second = actual.stretch(), expected.stretch()
    if first is None or second is None:
        return actual.aligned and expected.aligned
    return isclose(first, second, rel_tol=_STRETCH_TOLERANCE)


class UserKind:
    """A user's template function, with the arguments that it is to be given.

    Its first argument takes a walk's frames, as float32 (frames, height, width) in 0..1. An
    argument named `cycles`, even the first, takes a list of such arrays, one for each gait cycle.
    """

    def __init__(self, given: str | Callable[..., Any], digest: str = "") -> None:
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
        self._arguments: list[inspect.Parameter] = []
        with suppress(ValueError):  # A compiled function may have no signature.
            self._arguments = list(inspect.signature(self._function).parameters.values())
        self.param: dict[str, Any] = {}  # As files record it: see `_recorded`.

    def param_names(self) -> list[str]:
        """The names of its arguments, other than those for the frames and the cycles."""
        named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        return [a.name for a in self._arguments[1:] if a.kind in named and a.name != _CYCLES]

    def takes(self, name: str) -> bool:
        """Whether `param` can give the function an argument of this name."""
        return name in self.param_names()

    def with_param(self, values: dict[str, Any]) -> "UserKind":
        """A copy that gives the function those of `values` that it takes."""
        param = {name: _recorded(name, values[name]) for name in values if self.takes(name)}
        return self._with_recorded(param)

    def meeting(self, settings: TemplateSettings) -> "UserKind":
        """A copy that takes each argument it was not given from templates with these settings."""
        remembered = settings.function_param() if settings.kind == self.name else {}
        return self._with_recorded(remembered | self.param)

    def _with_recorded(self, param: dict[str, Any]) -> "UserKind":
        bound = object.__new__(UserKind)  # `copy` would pickle the function, or load it again.
        vars(bound).update(vars(self), param=dict(sorted(param.items())))
        return bound

    def settings(self, frames: TemplateSettings) -> FunctionSettings:
        """The settings `frames`, with all that describes this function and its arguments."""
        for argument in self._arguments:
            name = argument.name
            if self.takes(name) and argument.default is argument.empty and name not in self.param:
                raise UsageError(f"{self.name} needs a value for {name}; give it with `param`")
        per_cycle = any(argument.name == _CYCLES for argument in self._arguments)
        settings = FunctionSettings(**asdict(frames))
        return replace(settings, kind_digest=self.digest, param=self.param, per_cycle=per_cycle)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker imports a named function itself. Any other, as from a notebook, is pickled."""
        state = {"param": self.param}
        if isinstance(self._given, str):
            module, _, name = self._given.rpartition(":")
            if module.endswith(".py"):
                module = os.path.abspath(module)
            return UserKind, (f"{module}:{name}", self.digest), state
        import cloudpickle

        return _unpickled_kind, (cloudpickle.dumps(self._given), self.digest), state

    def templates(self, runs: list[Array], cycles: list[Array]) -> Array:
        """The templates of a walk: float32 (n, height, width) or (n, channels, height, width).

        Each of `runs` and `cycles` is uint8 (frames, height, width). Without cycles, the whole
        walk stands for one, as it does for a GEI.
        """
        frames = np.concatenate(runs) / np.float32(255)
        first: Any = frames
        with usercode.running(self.name, usercode.seed_for(frames)):
            keywords = {name: _restored(value) for name, value in self.param.items()}
            for position, argument in enumerate(self._arguments):
                if argument.name == _CYCLES:
                    scaled = [cycle / np.float32(255) for cycle in cycles] or [frames.copy()]
                    if position:
                        keywords[_CYCLES] = scaled
                    else:
                        first = scaled
            return returned_templates(self._function(first, **keywords), self.name)


def _unpickled_kind(pickled: bytes, digest: str) -> UserKind:
    return UserKind(pickle.loads(pickled), digest)


def _recorded(name: str, value: Any) -> Any:
    """An argument as a JSON value, from which `_restored` gives the very same back.

    Text, and what JSON would change, such as a tuple, is recorded as it is typed after NAME=.
    """
    if isinstance(value, int | None) or (isinstance(value, float) and isfinite(value)):
        return value
    for typed in (str(value), repr(value)):
        with suppress(ValueError, TypeError):
            restored = _restored(typed)
            if type(restored) is type(value) and restored == value:
                return typed
    raise UsageError(
        f"`param`: the value of {name} cannot be recorded with the templates; give finite numbers, "
        "text, or tuples, lists or dictionaries of those, or bind it with functools.partial"
    )


def _restored(recorded: Any) -> Any:
    if not isinstance(recorded, str):
        return recorded
    [value] = parsers.arguments(f"value={recorded}")["value"]
    return value
