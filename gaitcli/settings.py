"""The settings of each stage. Light enough for `--help` to import."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, TypeVar

from gaitcli.errors import UsageError

KINDS = ("gei", "agi", "geni", "aei", "image")
CLASSIFIERS = ("nearest", "class-mean")
METRICS = ("euclidean", "cosine", "columns")
STANDARD_LABELS = ("subject", "condition", "take", "view")
DEFAULT_SIZE = (128, 88)
DEFAULT_METHOD = "robust"
MOST_REPEATS = 10_000

_CLEANING = ("keep_cut", "align", "mirror")
_CYCLES = ("cycle_frames", "cycle_overlap")
_FRAMES = ("aligned", "isolate", "keep_blank", "frame_step", "min_frames", "mask_level")


@dataclass(frozen=True)
class TemplateSettings:
    kind: str = "gei"
    gabor: bool = False
    size: tuple[int, int] | None = None  # None: the default, or as they are if aligned.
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

    def unused(self) -> dict[str, str]:
        """The settings that play no part, each with the option that rules it out."""
        unused: dict[str, str] = {}
        if self.aligned:
            unused |= dict.fromkeys(_CLEANING, "--aligned")
        if self.kind == "agi":
            unused |= dict.fromkeys(_CYCLES, "--kind agi")
        if self.kind == "image":
            unused |= dict.fromkeys(_CLEANING + _CYCLES + _FRAMES, "--kind image")
        return unused

    def with_options(self, given: dict[str, Any]) -> "TemplateSettings":
        settings = replace(self, **given)
        for name, cause in settings.unused().items():
            if given.get(name, getattr(_DEFAULTS, name)) != getattr(_DEFAULTS, name):
                raise UsageError(f"{as_option(name, given[name])} does not apply with {cause}")
        if settings.size is None and not settings.aligned and settings.kind != "image":
            return replace(settings, size=DEFAULT_SIZE)
        return settings

    def differences(self, other: "TemplateSettings") -> list[str]:
        """What makes templates incomparable. Sizes are compared on the rows themselves."""
        unused = self.unused() | other.unused()
        return [
            f"{name.replace('_', ' ')} is {_shown(mine)}, not {_shown(theirs)}"
            for name, mine in asdict(self).items()
            if mine != (theirs := getattr(other, name)) and name != "size" and name not in unused
        ]


_DEFAULTS = TemplateSettings()


@dataclass(frozen=True)
class MethodSettings:
    method: str = DEFAULT_METHOD
    components: int | float | None = None  # A count, or a share of the eigenvalue sum.
    shrinkage: float | None = None
    whiten: bool = True
    between_axes: int | None = None
    pca_components: int | None = None
    parts: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class MethodTraits:
    options: tuple[str, ...]
    classifier: str
    metric: str
    shrinkage: float | None = None


METHODS = {
    "robust": MethodTraits(("components", "shrinkage"), "class-mean", "cosine", 0.15),
    "lda": MethodTraits(("components", "shrinkage", "pca_components"), "nearest", "cosine", 1.0),
    "pca": MethodTraits(("components",), "nearest", "euclidean"),
    "2dpca": MethodTraits(("components",), "nearest", "euclidean"),
    "2dlda": MethodTraits(("components", "shrinkage"), "nearest", "cosine", 1e-4),
    "dlda": MethodTraits(
        ("components", "shrinkage", "whiten", "between_axes"), "nearest", "cosine", 0.0
    ),
    "rsm": MethodTraits(("components", "shrinkage", "parts"), "class-mean", "euclidean", 1e-4),
    "han-bhanu": MethodTraits(
        ("components", "shrinkage", "pca_components"), "class-mean", "euclidean", 1.0
    ),
    "none": MethodTraits((), "nearest", "euclidean"),
}


@dataclass(frozen=True)
class MatchSettings:
    classifier: str
    metric: str

    @staticmethod
    def for_method(method: str, classifier: str | None, metric: str | None) -> "MatchSettings":
        traits = METHODS[method]
        return MatchSettings(classifier or traits.classifier, metric or traits.metric)


def method_settings(methods: list[str], given: dict[str, Any], seed: int) -> list[MethodSettings]:
    """Each method takes the options that it has; one that none of them has is an error."""
    for name, value in given.items():
        if not any(name in METHODS[method].options for method in methods):
            option = as_option(name, value)
            raise UsageError(f"{option} does not apply to --method {','.join(methods)}")
    return [
        replace(
            MethodSettings(method, shrinkage=METHODS[method].shrinkage, seed=seed),
            **{name: value for name, value in given.items() if name in METHODS[method].options},
        )
        for method in methods
    ]


def as_option(name: str, value: Any = None) -> str:
    return f"--{'no-' if value is False else ''}{name.replace('_', '-')}"


def as_words(name: str, value: Any) -> list[str]:
    """A setting as it is typed."""
    return [as_option(name, value), *([] if isinstance(value, bool) else [_shown(value)])]


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    if value is None or isinstance(value, bool):
        return {None: "unset", True: "on", False: "off"}[value]
    return str(value)


Settings = TypeVar("Settings", TemplateSettings, MethodSettings)


def from_record(kind: type[Settings], record: dict[str, Any]) -> Settings:
    """The inverse of `asdict` followed by JSON.

    A setting that is newer than the record takes its default, so a new setting's default must be
    what gaitcli did without it.
    """
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in record.items()
    }
    return kind(**values)


def as_command_line(settings: TemplateSettings | MethodSettings) -> str:
    """The first setting, which names the kind or method, and those not at their defaults."""
    return " ".join(
        word
        for position, field in enumerate(fields(settings))
        if (value := getattr(settings, field.name)) != field.default or position == 0
        for word in as_words(field.name, value)
    )
