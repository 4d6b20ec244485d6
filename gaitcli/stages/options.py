"""Every option, declared once: first the groups, and then each stage with the groups that it takes.

This module loads before the worker processes are started, so it must not import numpy. That is why
the parsers at its top import what they need when they are called.
"""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitcli.core import parsers
from gaitcli.core.declarations import Option, Options, flag, option, switch
from gaitcli.core.errors import UsageError
from gaitcli.core.limits import MOST_REPEATS
from gaitcli.core.parsers import number, one_of, several, text, unchanged, whole
from gaitcli.core.settings import CENTRES, DEFAULT_SIZE, SEGMENTER, TemplateSettings, shown
from gaitcli.core.usercode import is_reference

if TYPE_CHECKING:
    from gaitcli.core.selectors import Selector
    from gaitcli.datasets.layouts import Layout
    from gaitcli.evaluation.protocol import Protocol
    from gaitcli.templates.kinds import UserKind

FORMATS = ("text", "json", "csv", "markdown", "latex")
DEFAULT_TOP = 5


def _kinds() -> list[str]:
    from gaitcli.templates.kinds import KINDS

    return list(KINDS)


def _methods() -> list[str]:
    from gaitcli.methods import METHODS

    return list(METHODS)


def _classifiers() -> list[str]:
    from gaitcli.methods.gallery import CLASSIFIERS

    return list(CLASSIFIERS)


def _metrics() -> list[str]:
    from gaitcli.methods.metrics import METRICS

    return list(METRICS)


def _figures() -> list[str]:
    from gaitcli.reports.figures import FIGURES

    return list(FIGURES)


def _table_names() -> list[str]:
    from gaitcli.reports.tables import TABLE_NAMES

    return list(TABLE_NAMES)


def _layouts() -> list[str]:
    from gaitcli.datasets.layouts import presets

    return list(presets())


def _protocols() -> list[str]:
    from gaitcli.evaluation.protocol import built_in_protocols

    return list(built_in_protocols())


def _selector(value: Any) -> Selector:
    from gaitcli.core.selectors import parse_selector

    return parse_selector(text(value))


def _layout(value: Any) -> Layout:
    from gaitcli.datasets.layouts import named_layout

    return named_layout(text(value))


def _protocol(value: Any) -> Protocol:
    from gaitcli.evaluation.protocol import named_protocol

    return named_protocol(text(value))


def _split_lists(value: Any) -> dict[str, list[str]]:
    from gaitcli.evaluation.protocol import read_split

    return read_split(Path(value))


def _kind(value: Any) -> str | UserKind:
    from gaitcli.templates.kinds import UserKind

    if not isinstance(value, str) or is_reference(value):
        return UserKind(value)
    if value.lower() not in _kinds():
        names = ", ".join(_kinds())
        raise ValueError(f"expected FILE.py:FUNCTION, MODULE:FUNCTION or one of {names}")
    return value.lower()


def _method(value: Any) -> Any:
    """A user's class is loaded later, when `param` is known too."""
    return "+".join(parsers.steps(value, _methods())) if isinstance(value, str) else value


def _degradations(value: Any) -> dict[str, list[Any]]:
    from gaitcli.masks.degradation import parse_degradations

    return parse_degradations(value)


def _tables(value: Any) -> list[str]:
    from gaitcli.reports.tables import parse_table_names

    return parse_table_names(value)


def _probe_sets(value: Any) -> dict[str, Selector]:
    """From a dictionary of selectors by name, or from one or several texts NAME:SELECTOR."""
    if isinstance(value, dict):
        return {str(name): _selector(terms) for name, terms in value.items()}
    sets = {}
    for typed in [value] if isinstance(value, str) else value:
        name, colon, terms = typed.partition(":")
        is_unnamed = not colon or ("=" in name and "=" not in terms)
        if is_unnamed:
            name = terms = typed
        if name in sets or not name:
            raise UsageError(f"`probe={typed!r}`: each probe set needs a name of its own")
        sets[name] = _selector(terms)
    return sets


def _selector_option(help: str, default: str | None = None) -> Any:
    return option("SELECTOR", _selector, help, default=default, only_once=True)


def _count_option(help: str, default: Any = None, low: int = 1, high: int = parsers.MOST) -> Any:
    return option("N", whole(low, high), help, python_type="int", default=default)


def _output(help: str, writes: str, required: bool = True, metavar: str = "FILE") -> Any:
    details = {"writes": writes, "command_requires": required}
    return option(metavar, Path, help, python_type="File", short="-o", **details)


def _model(required: bool = False) -> Any:
    help = "Use this model, which fit wrote."
    return option("FILE", unchanged, help, python_type="Model | File", required=required)


def _table_format(command_only: bool = True) -> Any:
    details = {"choices": lambda: FORMATS, "default": "text", "command_only": command_only}
    return option("NAME", one_of(FORMATS), "The format of the result: {}.", **details)


class Running(Options):
    """The cores, memory and messages of a call. They never change a result."""

    heading = "Running"

    jobs: int | None = option(
        "N", whole(1, 1024), "Cores to use.", python_type="int", default="all allowed", short="-j"
    )
    memory: int | None = option(
        "SIZE",
        parsers.memory,
        "The memory to work in, such as 500M.",
        python_type="int | str",
        default="1G",
    )
    scheduler: str | None = option("ADDRESS", text, "Run the work on this Dask scheduler.")
    quiet: bool = flag(
        "Print no progress and no notes, and no text table that went to a file.", short="-q"
    )


class Finding(Options):
    """Which sequences a source holds, and which of them to use."""

    heading = "Finding sequences"

    layout: Layout | None = option(
        "LAYOUT",
        _layout,
        "How paths give labels: a preset, a TOML file or a pattern like '{subject}/{take}'.",
        python_type="File",
        default="the preset that fits",
        choices=_layouts,
    )
    select: Selector | None = _selector_option(
        "Use only these sequences, as in 'condition=nm take=1-4'."
    )
    values: list[str] | None = option(
        "COLUMNS",
        parsers.names,
        "The columns of a CSV file that are values, by name or as FIRST:LAST. "
        "All others are labels.",
        python_type="str | Iterable[str]",
    )
    array: str | None = option(
        "NAME", text, "The array that holds the frames, in files with several."
    )
    frame_axis: str | None = option(
        "AXIS",
        one_of(("first", "last")),
        "Whether time is the 'first' or the 'last' axis of an array of frames.",
        default="the one that shows people",
    )
    strict: bool = flag("Fail on any file left unread, and on any listed value left unmatched.")


class Building(Options):
    """How frames become templates. Each is the field of that name in `TemplateSettings`."""

    heading = "Building templates from frames"

    kind: str | UserKind | None = option(
        "KIND",
        _kind,
        "The template: {}, or your own FILE.py:FUNCTION.",
        python_type="str | Callable[..., Any]",
        default=f"the preset's or the method's, or else {TemplateSettings.kind}",
        choices=_kinds,
        sweeps=True,
    )
    gabor: bool = flag("Replace each template by its 40 Gabor magnitudes.")
    size: tuple[int, int] | None = option(
        "HxW",
        parsers.size,
        "The height and width of a template.",
        python_type="tuple[int, int] | str",
        default=f"{shown(DEFAULT_SIZE)}, or that of aligned frames and images",
        sweeps=True,
        parse_list=parsers.sizes,
    )
    aligned: bool | None = switch(
        "The frames are already cropped and centred, so do not clean, shift or mirror them.", False
    )
    centre: str | None = option(
        "PART",
        one_of(CENTRES),
        "Centre each frame, even an aligned one, on this part of the body: {}.",
        default="upper for raw frames",
        choices=lambda: CENTRES,
    )
    isolate: bool | None = switch("Keep specks, and frames that show only a fragment.", True)
    keep_blank: bool | None = switch("Count blank frames in the average.", False)
    keep_cut: bool | None = switch("Keep walkers who are cut by the side of the picture.", False)
    align: bool | None = switch("Scale the whole frame instead of the walker.", True)
    mirror: bool | None = switch("Leave walkers facing the way they walked.", True)
    cycle_frames: int | None = _count_option(
        "Fix the length of a gait cycle, in frames used.", "measured", low=2
    )
    cycle_overlap: float | None = option(
        "X",
        number(0, 1),
        "Let cycles overlap by this share.",
        python_type="float",
        default=TemplateSettings.cycle_overlap,
    )
    frame_step: int | None = option(
        "N",
        whole(),
        "Use every Nth frame.",
        python_type="int",
        default=TemplateSettings.frame_step,
        sweeps=True,
        ranges=True,
    )
    min_frames: int | None = _count_option(
        "Skip sequences with fewer usable frames.", TemplateSettings.min_frames
    )
    mask_level: float | None = option(
        "X",
        number(0.001, 1),
        "Accept soft masks, and cut them at this share of their contrast.",
        python_type="float",
    )


class Segmenting(Options):
    """How the walker is found in a video. These are fields of `TemplateSettings` too."""

    heading = "Finding the walker in videos"

    segmenter: str | None = option(
        "NAME",
        one_of((SEGMENTER, "none")),
        "'median' subtracts the background, and 'none' takes the frames as masks.",
        default="by what the first frames show",
    )
    video_side: int | None = _count_option(
        "Scale the shorter side down to N pixels.", TemplateSettings.video_side, 60, 1080
    )
    video_sensitivity: float | None = option(
        "X",
        number(0.1, 10),
        "A higher value finds fainter clothes, and more noise.",
        python_type="float",
        default=TemplateSettings.video_sensitivity,
    )


class UserCode(Options):
    """What goes to a user's template function or method."""

    heading = "Your own code"

    param: dict[str, Any] | None = option(
        "NAME=VALUE",
        parsers.arguments,
        "An argument for each of your own functions and classes that takes one of this name.",
        python_type="dict[str, Any] | str | Iterable[str]",
        keyed=True,
        repeatable=True,
    )


class Reading(Finding, Building, Segmenting, UserCode, Running):
    """What every stage takes, since each can start from raw data."""

    def template_param_names(self) -> list[str]:
        """The names in `param` that a template function among the listed kinds takes."""
        functions = [kind for kind in self.listed("kind") if not isinstance(kind, str)]
        return [name for name in self.param or {} if any(kind.takes(name) for kind in functions)]


class Learning(Reading):
    """What to fit. Each parameter of a built-in method is an option too."""

    heading = "Learning"

    method: Any = option(
        "METHOD",
        _method,
        "What to learn: {}, or your own FILE.py:CLASS or MODULE:CLASS. "
        "A+B is a chain, in which B learns from the features of A.",
        python_type="Any",
        default="robust, or lda on features",
        choices=_methods,
        sweeps=True,
    )
    components: int | float | str | None = option(
        "K",
        parsers.components,
        "Axes to keep: a count such as 20, or a share of the eigenvalue sum such as 0.95. "
        "A chain takes one for each step, as in 20+10.",
        python_type="float | str",
        default="the method's",
        sweeps=True,
        ranges=True,
    )
    seed: int | None = option(
        "N",
        whole(0, 2**63 - 1),
        "The seed of all that is drawn at random.",
        python_type="int",
        default="a saved model's, or else 0",
        sweeps=True,
        ranges=True,
    )

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """With the parameters of the methods, which declare them themselves."""
        declared = super().declared()
        return declared | {n: o for n, o in _method_parameters().items() if n not in declared}

    def fitting_options(self) -> list[str]:
        """The names of the options that only a new fit can use."""
        is_for_methods = set(self.param or {}) - set(self.template_param_names())
        return ["method", "components", *(["param"] if is_for_methods else []), *self.parameters]


def _method_parameters() -> dict[str, Option]:
    from gaitcli.methods import METHODS, method_class

    owners: dict[str, dict[str, Any]] = {}  # By parameter, the field of each method that has it.
    for method in METHODS:
        for parameter in fields(method_class(method)):
            if "help" in parameter.metadata:
                owners.setdefault(parameter.name, {})[method] = parameter

    options = {}
    for name, by_method in owners.items():
        first = next(iter(by_method.values()))
        is_switch = isinstance(first.default, bool)
        users = [
            method if is_switch or item.default is None else f"{method} (default {item.default})"
            for method, item in by_method.items()
        ]
        options[name] = Option(
            f"{first.metadata['help']} For {', '.join(users)}.",
            unchanged,  # The method checks it.
            metavar="" if is_switch else "VALUE",
            python_type="bool" if is_switch else "float",
            default=first.default if is_switch else None,
            sweeps=True,
            ranges=True,
            group=Learning.heading,
        )
    return options


class NamingProtocol(Options):
    """The one option of a split that a templates file can store."""

    heading = "Splitting into training set, gallery and probes"

    protocol: Protocol | None = option(
        "PROTOCOL",
        _protocol,
        "The split: a built-in protocol or a TOML file.",
        python_type="File",
        default="the model's or the data set's, or else leave-one-out",
        choices=_protocols,
    )


class Splitting(NamingProtocol):
    """Which sequences train the model, and which are enrolled."""

    heading = NamingProtocol.heading

    split: dict[str, list[str]] | None = option(
        "FILE",
        _split_lists,
        "A JSON file with the lists TRAIN_SET, TEST_SET and PROBE_SET.",
        python_type="File",
    )
    train: Selector | None = _selector_option(
        "The sequences to learn from.", "the protocol's, or else the gallery"
    )
    gallery: Selector | None = _selector_option("The enrolled sequences, in place of a protocol.")
    test: Selector | None = _selector_option("Limit the gallery and the probes to these.")


class Probing(Options):
    """Which sequences are the probes, and what each is matched against."""

    heading = NamingProtocol.heading

    probe: dict[str, Selector] | None = option(
        "NAME:SELECTOR",
        _probe_sets,
        "A set of probes to go with `gallery`.",
        python_type="dict[str, str] | str | Iterable[str]",
        repeatable=True,
    )
    axis: str | None = option(
        "LABEL",
        lambda value: text(value).lower(),
        "Match against each value of this label separately, as in a view table.",
    )
    unmated: str | None = option(
        "RULE",
        one_of(("leave-out", "miss")),
        "Whether to 'leave-out' a probe whose subject is not enrolled, or count it as a 'miss'.",
        default="the protocol's",
    )
    per_subject: int | None = _count_option(
        "Split at random, with N walks of each subject enrolled.", 3, high=MOST_REPEATS
    )
    repeats: int | None = _count_option("How many random splits to make.", 10, high=MOST_REPEATS)


class Matching(Options):
    """How features give a distance from a probe to a subject."""

    heading = "Matching"

    classifier: str | None = option(
        "NAME",
        lambda value: one_of(_classifiers())(value),
        "How a subject's gallery templates give one distance: {}.",
        default="the method's",
        choices=_classifiers,
        sweeps=True,
    )
    metric: str | None = option(
        "NAME",
        lambda value: one_of(_metrics())(value),
        "The distance between two features: {}.",
        default="the method's",
        choices=_metrics,
        sweeps=True,
    )


class Experimenting(Options):
    """What `evaluate` does beyond scoring each run once."""

    heading = "Tuning, fusion and robustness"

    tune: bool = flag(
        "Choose among a method's listed settings by cross-validation within the training set."
    )
    fuse: bool = flag("Add a run that averages the standardised distances of the others.")
    degrade: dict[str, Any] | None = option(
        "NAME=VALUE",
        _degradations,
        "Spoil the probes alone, by frames=N, step=N, height=N or hide=TOP-BOTTOM.",
        python_type="dict[str, Any] | str | Iterable[str]",
        keyed=True,
        repeatable=True,
    )


class TemplatesOptions(Reading, NamingProtocol):
    """Of the command `templates`, which is `load` in Python."""

    output: Path | None = _output("The templates file to write.", "templates")
    update: bool = flag("Reuse the unchanged sequences of the last or an interrupted run.")
    shard: tuple[int, int] | None = option(
        "I/N",
        parsers.shard,
        "Build only share I of N, counting from 1, to be joined later.",
        python_type="tuple[int, int] | str",
    )


class FitOptions(Splitting, Learning):
    """Of `fit`."""

    output: Path | None = _output("The model file to write.", "model")


class ProjectOptions(Reading):
    """Of `project`."""

    model: Any = _model(required=True)
    output: Path | None = _output("The features file to write.", "features")


class EvaluateOptions(Splitting, Probing, Experimenting, Matching, Learning):
    """Of `evaluate`."""

    runs_sweeps = True

    model: Any = _model()
    format: str | None = _table_format()
    tables: list[str] | None = option(
        "LIST",
        _tables,
        "The tables to print: {}, or all.",
        choices=_table_names,
        python_type="str | Iterable[str]",
        default="the headline, with the views or the differences",
    )
    names: list[str] | None = option(
        "LIST",
        parsers.names,
        "A name for each run, or for each source, as in 'LDA,Ours'.",
        python_type="str | Iterable[str]",
        default="the method and what differs",
    )
    ranks: list[int] | None = option(
        "LIST",
        several(whole(), ranges=True),
        "The ranks to report.",
        python_type="int | str | Iterable[int]",
        default="the protocol's, or else 1,5",
    )
    ranks_only: bool = flag("Leave out mAP, mINP, verification and intervals.")
    output: Path | None = _output(
        "A results file, for later tables, figures and comparisons.", "results", required=False
    )
    report: Path | None = option(
        "FILE", Path, "Write a self-contained HTML page.", python_type="File", writes="text"
    )
    pictures: Any = option(
        "FILE",
        unchanged,
        "Take the pictures of `report` from these templates, if the source has none.",
        python_type="Data | File",
    )
    matches: Path | None = option(
        "FILE", Path, "Write each probe's best matches as CSV.", python_type="File", writes="text"
    )
    top: int | None = _count_option(
        "How many matches `matches` lists. Saved results and comparisons allow only 1.",
        f"{DEFAULT_TOP}, or for those the best match and the probe's own subject",
    )
    scores: Path | None = option(
        "FOLDER", Path, "Write the scores for pyeer and bob.measure.", python_type="File"
    )


class IdentifyOptions(Matching, Learning):
    """Of `identify`."""

    enrolled: Any = option(
        "FILE",
        unchanged,
        "The known subjects: raw data, templates or features.",
        python_type="Source",
        required=True,
    )
    model: Any = _model()
    fpir: float | None = option(
        "RATE",
        number(1e-6, 1),
        "Turn strangers away, but for this share of their walks, as in 0.01.",
        python_type="float",
    )
    threshold: float | None = option(
        "X", number(0), "Answer 'no match' beyond this distance.", python_type="float"
    )
    top: int | None = _count_option("How many subjects to list.", DEFAULT_TOP)
    allow_empty: bool = flag("Succeed without a word if a folder holds no walk.")
    output: Path | None = _output(
        "Also write the answers, in `format` or else by the file's ending.", "text", required=False
    )
    format: str | None = _table_format(command_only=False)


class InfoOptions(Reading):
    """Of `info`."""

    sequences: bool = flag("List each sequence with its frames, passes, cycle and quality.")
    holding: list[str] | None = option(
        "SUBJECTS",
        several(str),
        "Say which of the files hold these people.",
        python_type="str | Iterable[str]",
    )
    format: str | None = _table_format()


class PlotOptions(Reading):
    """Of `plot`."""

    figure: str | None = option(
        "NAME",
        lambda value: one_of(_figures())(value),
        "What to draw: {}.",
        default="the one that suits the source",
        choices=_figures,
    )
    probe_set: str | None = option("NAME", text, "Draw only this probe set.", default="all")
    ranks: tuple[int, int] | None = option(
        "FIRST-LAST",
        parsers.span,
        "The ranks that a CMC curve shows.",
        python_type="tuple[int, int] | str",
    )
    x_axis: str | None = option(
        "SETTING", text, "The swept setting on the x axis of a sweep.", default="the only one"
    )
    count: int | None = _count_option(
        "How many templates or eigenfaces to draw.", "the figure's", high=1000
    )
    inches: tuple[float, float] | None = option(
        "WxH",
        parsers.inches,
        "The width and height of the figure, as in 3.5x2.5.",
        python_type="tuple[float, float] | str",
        default="the figure's",
    )
    title: str | None = option("TEXT", text, "The figure's title, or '' for none.")
    output: Path | None = _output("The picture to write: .png, .svg or .pdf.", "picture")


class SilhouettesOptions(Reading):
    """Of `silhouettes`. Its output is a folder, which the stage protects itself."""

    output: Path | None = _output("The folder to write.", "", metavar="FOLDER")
    format: str | None = option(
        "NAME",
        one_of(("png", "opengait")),
        "'png' writes a folder of pictures for each walk, and 'opengait' OpenGait's pickles.",
        default="png",
    )


BY_COMMAND: dict[str, type[Reading]] = {
    "info": InfoOptions,
    "silhouettes": SilhouettesOptions,
    "templates": TemplatesOptions,
    "fit": FitOptions,
    "project": ProjectOptions,
    "evaluate": EvaluateOptions,
    "plot": PlotOptions,
    "identify": IdentifyOptions,
}
