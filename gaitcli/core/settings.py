"""The settings of the templates stage, and how any settings are written out."""

from dataclasses import dataclass, field, fields
from typing import Any

STANDARD_LABELS = ("subject", "condition", "take", "view")
DEFAULT_SIZE = (128, 88)
CENTRES = ("upper", "head", "body")
SEGMENTER = "median"  # The one that gaitcli has.
# The fields of `TemplateSettings` and `FunctionSettings` that are no options.
FACTS = (
    *("window", "kind_digest", "came_centred", "came_facing", "mirror_to"),
    *("per_cycle", "channels"),
)


@dataclass(frozen=True)
class TemplateSettings:
    """How frames become templates. `stages/options.py` explains each field that is an option.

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
    # The remaining fields are no options. They follow from the source, and from what it must meet.
    # The part of an aligned frame that is resized to `size`. Only its proportions matter.
    window: tuple[int, int] | None = None
    kind_digest: str | None = None  # Of the code of a user's own kind.
    came_centred: str | None = None  # "body", if frames came aligned by OpenGait's rule.
    came_facing: str | None = None  # "left" or "right", if frames came aligned and all face so.
    mirror_to: str | None = None  # Set where walkers are turned to meet another source.

    channels = 1  # A field only in `FunctionSettings`.

    @staticmethod
    def from_record(record: dict[str, Any]) -> "TemplateSettings":
        """The inverse of `asdict` followed by JSON."""
        sizes: dict[str, Any] = {
            name: tuple(value) for name, value in record.items() if isinstance(value, list)
        }
        return (FunctionSettings if "param" in record else TemplateSettings)(**record | sizes)

    def stretch(self) -> float | None:
        """How many times as wide as in life the walker is drawn.

        None where aligned frames were resized from a size that is not recorded, or from several.
        """
        if self.size and self.window:
            return self.size[1] * self.window[0] / (self.size[0] * self.window[1])
        return None if self.size and self.aligned else 1

    def centred_on(self) -> str | None:
        """The part of the body that lies in the middle of the templates, if that is known."""
        return self.centre or (self.came_centred if self.aligned else "upper")

    def facing(self) -> str | None:
        """The side that the walkers face in the templates, if it is one side."""
        if self.kind == "image" or self.mirror_to:
            return self.mirror_to
        if self.aligned:
            return self.came_facing
        return "left" if self.mirror else None

    def chosen(self) -> dict[str, Any]:
        """The kind, and the settings that are not at their defaults."""
        options = [item for item in fields(TemplateSettings) if item.name not in FACTS]
        changed = [item.name for item in options if getattr(self, item.name) != item.default]
        return {name: getattr(self, name) for name in ("kind", *changed)}

    def function_param(self) -> dict[str, Any]:
        """The recorded arguments of a user's template function. A built-in kind has none."""
        return {}


@dataclass(frozen=True)
class FunctionSettings(TemplateSettings):
    """With the settings that only a user's template function has."""

    param: dict[str, Any] = field(default_factory=dict, hash=False)  # See `UserKind.param`.
    per_cycle: bool = False  # Whether the function is given the gait cycles.
    channels: int = 1  # They lie one below the other. Their number is known once one is built.

    def chosen(self) -> dict[str, Any]:
        """The kind, the settings that are not at their defaults, and the function's arguments."""
        return super().chosen() | ({"param": self.param} if self.param else {})

    def function_param(self) -> dict[str, Any]:
        """The field `param`."""
        return self.param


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
