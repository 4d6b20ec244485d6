"""The names in `gaitcli`: the stages as Python functions, and the classes that go with them.

Each function takes the options of its command as keywords. `takes` writes those into the function's
signature and docstring from their declarations in `stages/options.py`.
"""

import inspect
import os
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias, TypeVar

from gaitcli.compute.console import Console
from gaitcli.core.declarations import Option, Options, did_you_mean
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.parsers import parsed, switch
from gaitcli.methods.base import Method, Raw, parameter
from gaitcli.methods.crossview import CrossView
from gaitcli.methods.han_bhanu import HanBhanu
from gaitcli.methods.lda import LDA, DirectLDA, TwoDLDA
from gaitcli.methods.pca import PCA, TwoDPCA
from gaitcli.methods.robust import Robust
from gaitcli.methods.rsm import RandomSubspaces
from gaitcli.stages import distances as distances_stage
from gaitcli.stages import evaluate as evaluate_stage
from gaitcli.stages import fit as fit_stage
from gaitcli.stages import identify as identify_stage
from gaitcli.stages import info as info_stage
from gaitcli.stages import load as load_stage
from gaitcli.stages import options, started
from gaitcli.stages import plot as plot_stage
from gaitcli.stages import project as project_stage
from gaitcli.stages import silhouettes as silhouettes_stage
from gaitcli.stages.results import Description, DistanceMatrix, Identification, Results
from gaitcli.stages.silhouettes import Silhouettes, WalkFrames
from gaitcli.store.data import Data
from gaitcli.store.imported import import_arrays
from gaitcli.store.model import Model

File: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = File | Data | list[Any] | tuple[Any, ...]
Function = TypeVar("Function", bound=Callable[..., Any])


def takes(options_class: type[Options]) -> Callable[[Function], Function]:
    """Puts the declared options in the place of a function's `**keywords`, and allows no others."""
    declared = {n: o for n, o in options_class.declared().items() if not o.command_only}

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        written = list(signature.parameters.values())[:-1]  # All but **keywords.
        added = {name: o for name, o in declared.items() if name not in signature.parameters}
        keywords = [_parameter(name, o, options_class.runs_sweeps) for name, o in added.items()]
        names = [*(item.name for item in written if item.kind != item.VAR_POSITIONAL), *added]

        @wraps(function)
        def checked(*arguments: Any, **given: Any) -> Any:
            for name in given:
                if name not in names and name.removeprefix("no_") not in names:
                    advice = did_you_mean(name, names)
                    raise UsageError(f"{function.__name__} has no option '{name}'{advice}")
            return function(*arguments, **given)

        vars(checked)["__signature__"] = signature.replace(parameters=written + keywords)
        entries = "".join(_docstring_entry(item, added[item.name]) for item in keywords)
        docstring = inspect.getdoc(function) or ""
        checked.__doc__ = docstring.replace("\n\nReturns\n", f"\n{entries}\nReturns\n")
        return checked

    return decorate


def _parameter(name: str, option: Option, runs_sweeps: bool) -> inspect.Parameter:
    annotation = option.python_type
    if option.sweeps and runs_sweeps and annotation != "Any":
        takes_text = "str" in annotation.split(" | ")
        annotation += f" | Iterable[{annotation}]" + ("" if takes_text else " | str")
    if option.metavar or option.default is not None:
        annotation, default = f"{annotation} | None".replace("Any | None", "Any"), None
    else:
        default = False
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=_Unquoted(annotation))


class _Unquoted(str):
    """An annotation that `help` shows as it would be written."""

    __repr__ = str.__str__


def _docstring_entry(item: inspect.Parameter, option: Option) -> str:
    words = option.description()
    if option.turns_off:
        words = f"If False: {words[0].lower()}{words[1:]}"
    elif option.metavar and option.default is not None:
        words += f" Default: {option.default}."
    body = textwrap.indent(textwrap.fill(words, 92), "    ")
    return f"{item.name} : {item.annotation}\n{body}\n"


@takes(options.TemplatesOptions)
def load(*sources: Source, **keywords: Any) -> Data:
    """Builds templates from raw data, or opens files of templates or features, as one set of data.

    Parameters
    ----------
    *sources : path or Data
        Folders, archives, manifests, or files of templates or features. They are joined.

    Returns
    -------
    Data
    """
    with started(sources, keywords, options.TemplatesOptions) as call:
        return load_stage.load(*call)


def from_arrays(
    *,
    features: Any = None,
    templates: Any = None,
    embeddings: Any = None,
    distances: Any = None,
    quiet: bool = False,
    **labels: Any,
) -> Data:
    """Makes data of arrays from elsewhere. They are copied.

    Parameters
    ----------
    features : array (n, ...)
        Features, which are matched as they are. Give one of these four arrays.
    templates : array (n, height, width)
        Templates, which a method is fitted to.
    embeddings : array (n, channels, parts)
        OpenGait's embeddings, with its `labels`, `types` and `views`.
    distances : array (n, n), or DistanceMatrix with its labels
        From each sequence as a probe (row) to each as enrolled (column). NaN where not computed.
    quiet : bool
        Print no notes.
    **labels : array (n,), or one value for all rows
        `subject` and any other labels. Rows with the same `sequence` are matched together.

    Returns
    -------
    Data
    """
    if isinstance(distances, DistanceMatrix):
        distances, labels = distances.values, distances.labels | labels
    arrays = {"features": features, "templates": templates, "embeddings": embeddings}
    arrays |= {"distances": distances} | labels
    arrays = {name: array for name, array in arrays.items() if array is not None}
    for name in options.TemplatesOptions.declared():
        # One value alone would label every row alike, which is not what an option means.
        if isinstance(arrays.get(name), str | int | float | os.PathLike):
            raise UsageError(
                f"`{name}` is no option of from_arrays; give it to the function that takes the "
                "data. A label of that name needs a value for each row"
            )
    return import_arrays(arrays, "the arrays", Console(parsed("quiet", quiet or False, switch)))


@takes(options.FitOptions)
def fit(*sources: Source, **keywords: Any) -> Model:
    """Learns a model from the training set. `method` may also be a class or an estimator.

    Parameters
    ----------
    *sources : path or Data
        Raw data, templates or features. They are joined.

    Returns
    -------
    Model
    """
    with started(sources, keywords, options.FitOptions) as call:
        return fit_stage.fit(*call)


def load_model(path: File) -> Model:
    """Opens a model file.

    Parameters
    ----------
    path : str or path
        A file that `fit` or `Model.save` wrote.

    Returns
    -------
    Model
    """
    return fit_stage.as_model(path)


@takes(options.ProjectOptions)
def project(source: Source, model: Model | File, **keywords: Any) -> Data:
    """Turns templates into features with a model.

    Parameters
    ----------
    source : path or Data, or a list of them
        Raw data or templates. Raw data gets the template settings that the model remembers.
    model : Model or path
        What `fit` returned or wrote.

    Returns
    -------
    Data
    """
    with started([source], keywords | {"model": model}, options.ProjectOptions) as call:
        return project_stage.project(*call)


@takes(options.EvaluateOptions)
def evaluate(*sources: Source | Results, **keywords: Any) -> Results:
    """Scores probes against a gallery, or compares runs. Lists of values make a sweep.

    Parameters
    ----------
    *sources : path, Data or Results
        They are joined, unless some are results or `names` has a name for each.

    Returns
    -------
    Results
    """
    with started(sources, keywords, options.EvaluateOptions) as call:
        return evaluate_stage.evaluate(*call)


@takes(options.IdentifyOptions)
def identify(*sources: Source, enrolled: Source, **keywords: Any) -> Identification:
    """Ranks the enrolled subjects for each new sequence. A match is a candidate, not a proof.

    Parameters
    ----------
    *sources : path or Data
        The new walks, which need no labels.
    enrolled : path or Data, or a list of them
        The known subjects. Without `model`, the method is fitted to them.

    Returns
    -------
    Identification
    """
    with started(sources, keywords | {"enrolled": enrolled}, options.IdentifyOptions) as call:
        return identify_stage.identify(*call)


@takes(distances_stage.DistancesOptions)
def distances(probes: Source, enrolled: Source, **keywords: Any) -> DistanceMatrix:
    """The distance from each probe sequence to each enrolled one, by the method's own matching.

    Parameters
    ----------
    probes : path or Data, or a list of them
        Raw data, templates or features, which need no labels. They give the rows.
    enrolled : path or Data, or a list of them
        They give the columns.

    Returns
    -------
    DistanceMatrix
    """
    keywords |= {"enrolled": enrolled}
    with started([probes], keywords, distances_stage.DistancesOptions) as call:
        return distances_stage.distances(*call)


@takes(options.InfoOptions)
def info(*sources: Source | Model | Results, **keywords: Any) -> Description:
    """Says what each source holds.

    Parameters
    ----------
    *sources : path, Data, Model or Results
        Raw data is described from the names of its files, unless `sequences` is given.

    Returns
    -------
    Description
    """
    with started(sources, keywords, options.InfoOptions, start_workers_early=False) as call:
        return info_stage.info(*call)


@takes(options.PlotOptions)
def plot(*sources: Source | Model | Results, ax: Any = None, **keywords: Any) -> Any:
    """Draws one walk, templates, the axes of a model, features or results.

    Parameters
    ----------
    *sources : path, Data, Model or Results
        What to draw. Several results are drawn together.
    ax : matplotlib Axes
        Where to draw. A figure of several panels takes the place of these axes.

    Returns
    -------
    matplotlib Figure
    """
    with started(sources, keywords, options.PlotOptions) as call:
        return plot_stage.plot(*call, ax=ax)


@takes(options.SilhouettesOptions)
def silhouettes(*sources: File, **keywords: Any) -> Silhouettes:
    """Gives the cleaned, aligned frames of videos or masks. With `output`, they are kept there.

    Parameters
    ----------
    *sources : path
        Folders, archives, manifests or single walks.

    Returns
    -------
    Silhouettes
    """
    with started(sources, keywords, options.SilhouettesOptions) as call:
        return silhouettes_stage.silhouettes(*call)
