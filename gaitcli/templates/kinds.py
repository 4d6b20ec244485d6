"""The table of template kinds, and which settings apply to each."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

from gaitcli.core.errors import UsageError
from gaitcli.core.settings import DEFAULT_SIZE, TemplateSettings, mention, shown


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
    # Masks may have come from this segmenter or from any other, so that is only warned of.
    ignored = {"segmenter", *unused(mine), *unused(theirs)}
    if kind_of(mine).is_picture or None in (mine.size, theirs.size):
        ignored.add("size")  # It shows in the rows themselves.
    if kind_of(mine).standardises:
        ignored |= {"aligned", "size", "centre"}
    return [
        f"{name.replace('_', ' ')} is {shown(value)}, not {shown(getattr(theirs, name))}"
        for name, value in asdict(mine).items()
        if value != getattr(theirs, name) and name not in ignored
    ]
