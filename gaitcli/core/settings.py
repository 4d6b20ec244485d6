"""The settings of the templates stage, and how any settings are written out."""

from dataclasses import dataclass, fields, replace
from typing import Any

STANDARD_LABELS = ("subject", "condition", "take", "view")
DEFAULT_SIZE = (128, 88)
CENTRES = {"upper": 2, "head": 6}  # The top half of the body, and its top sixth.
SEGMENTER = "median"  # The one that gaitcli has.


@dataclass(frozen=True)
class TemplateSettings:
    """How frames become templates. Each field is the option of that name.

    A file that is older than a field gets its default, so a new field's default must be what
    gaitcli did without it.
    """

    kind: str = "gei"
    gabor: bool = False
    size: tuple[int, int] | None = None  # Of the aligned frames. None: as they are.
    aligned: bool = False
    isolate: bool = True
    keep_blank: bool = False
    keep_cut: bool = False
    align: bool = True
    mirror: bool = True
    cycle_frames: int | None = None
    cycle_overlap: float = 0.0
    frame_step: int = 1
    min_frames: int = 4
    mask_level: float | None = None
    centre: str | None = None  # None: raw frames on their upper half, and aligned ones as they are.
    segmenter: str | None = None  # What found the walker in videos. None: the frames were masks.
    video_side: int = 240
    video_sensitivity: float = 1.0

    @staticmethod
    def from_record(record: dict[str, Any]) -> "TemplateSettings":
        """The inverse of `asdict` followed by JSON."""
        settings = TemplateSettings(**record)
        return replace(settings, size=settings.size and (settings.size[0], settings.size[1]))

    def chosen(self) -> dict[str, Any]:
        """The kind, and the settings that are not at their defaults."""
        changed = [
            field.name for field in fields(self) if getattr(self, field.name) != field.default
        ]
        return {name: getattr(self, name) for name in ("kind", *changed)}


def shown(value: Any) -> str:
    """A setting's value in a sentence or on a command line."""
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    if value is None or isinstance(value, bool):
        return {None: "unset", True: "on", False: "off"}[value]
    return str(value)


def mention(name: str, value: Any = None) -> str:
    """An option as an error's text refers to it. See `GaitError`."""
    return f"`{name}=False`" if value is False else f"`{name}`"


def as_words(settings: dict[str, Any]) -> list[str]:
    """Settings as they would be typed, which is also how tables show them."""
    words = []
    for name, value in settings.items():
        option = f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
        if isinstance(value, dict):
            words += [word for key in value for word in (option, f"{key}={value[key]}")]
        else:
            words += [option] if isinstance(value, bool) else [option, shown(value)]
    return words
