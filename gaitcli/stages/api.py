"""The public functions. Each imports its work late, so that its workers start first."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from gaitcli.compute.console import Console
from gaitcli.compute.machine import Machine, allowed_cores
from gaitcli.core.errors import UsageError
from gaitcli.core.parsers import one_of, parsed, switch
from gaitcli.stages import options as groups
from gaitcli.stages.options import Group, parse_options

if TYPE_CHECKING:
    from gaitcli.stages.job import Job
    from gaitcli.stages.results import Identification, Results
    from gaitcli.store.data import Data
    from gaitcli.store.model import Model

File: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = "File | Data | list[Any] | tuple[Any, ...]"


@contextmanager
def started(
    sources: tuple[Any, ...], given: dict[str, Any], allowed: Group, writes: str = ""
) -> Iterator["Job"]:
    """The job for one call, on a machine that is given back when the call ends."""
    options, parameters = parse_options(given, allowed)
    listed = _listed(sources)
    if not listed:
        raise UsageError("give at least one source")
    running = {name: options[name] for name in groups.RUNNING if name in options}
    running.setdefault("jobs", allowed_cores())
    with Machine(**running, preload="gaitcli.stages.walks") as machine:
        paths = [source for source in listed if isinstance(source, str | os.PathLike)]
        if "size" in allowed and "sequences" not in allowed and any(map(os.path.isdir, paths)):
            machine.start_workers()
        from gaitcli.stages.job import Job

        if "values" in options:
            _require_table([*listed, *_listed([options.get("enrolled")])])
        yield Job(listed, options, parameters, machine, writes)


def _listed(sources: Iterable[Any]) -> list[Any]:
    return [item for s in sources for item in (s if isinstance(s, list | tuple) else [s])]


def _require_table(sources: list[Any]) -> None:
    from gaitcli.store.array_files import is_table

    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    # A path that does not exist gets its own error.
    if all(map(os.path.exists, paths)) and not any(map(is_table, paths)):
        raise UsageError("`values` applies only to a CSV file of features, and no source is one")


def load(*sources: Source, **options: Any) -> "Data":
    """Reads folders, archives, manifests or files of templates or features, as one set of data.

    The options are those of `gaitcli templates`, such as `kind="agi"` or `select="view=90"`. With
    `output`, it also writes that templates file.
    """
    with started(
        sources, options, groups.READING | groups.BUILDING | groups.OUTPUT, "templates"
    ) as job:
        from gaitcli.stages.job import as_source
        from gaitcli.stages.load import open_sources

        if "output" not in job.options:
            job.refuse(["update"], "without `output`")
            data = job.data()
            return replace(data, protocol=job.protocol(data.protocol))
        from gaitcli.store.data import read_data, write_data
        from gaitcli.store.holders import report_holders, subjects_in
        from gaitcli.store.spool import spool_beside

        output = job.options["output"]
        with spool_beside(output) as spool:
            listed = list(map(as_source, job.sources))
            data = open_sources(listed, job.reading(), job.machine, spool=spool)
            if data.card:
                raise UsageError(f"{data.name} holds features, where templates are expected")
            before = subjects_in(output) if "update" in job.options else []
            write_data(output, replace(data, protocol=job.protocol(data.protocol)), job.machine)
        if removed := sorted(set(before) - set(data.catalog.subjects[0])):
            report_holders(output, removed, job.machine.console)
        return read_data(output)


def from_arrays(*, quiet: bool = False, **arrays: Any) -> "Data":
    """Data from `features` (n, ...) or `templates` (n, height, width), and labels of length n.

    Labels are keywords too, such as `subject=...` and `view=...`. OpenGait's `embeddings`,
    `labels`, `types` and `views` are taken as well. The arrays are copied. `quiet` turns notes off.
    """
    from gaitcli.store.imported import import_arrays

    given = {name: array for name, array in arrays.items() if array is not None}
    for name in groups.READING | groups.BUILDING | groups.OUTPUT:
        # One value alone would label every row alike.
        if isinstance(given.get(name), str | int | float | os.PathLike):
            raise UsageError(
                f"`{name}` is no option of from_arrays; give it to the function that takes the "
                "data. A label of that name needs a value for each row"
            )
    return import_arrays(given, "the arrays", Console(parsed("quiet", quiet or False, switch)))


def fit(*sources: Source, **options: Any) -> "Model":
    """Learns a model from the training set of the sources, which may be templates or features.

    `method` is a name or an estimator. The other options are those of `gaitcli fit`, such as
    `components=20` or `train="take=1-4"`.
    """
    allowed = groups.READING | groups.LEARNING | groups.SPLITTING | groups.OUTPUT
    with started(sources, options, allowed, "model") as job:
        from gaitcli.evaluation.folds import Plan
        from gaitcli.evaluation.protocol import TRAIN_SET
        from gaitcli.stages.fit import fit_model
        from gaitcli.stages.skips import require_whole

        method, output = job.method(), job.options.get("output")
        if output:
            from gaitcli.store.model import require_saveable

            require_saveable(method)
        job.check_protocol()
        data = job.data(method, lists=[TRAIN_SET])
        require_whole(data)
        if data.card and "method" not in job.options:
            method = job.method(for_features=True)
        protocol = job.protocol_for(data, data.card)
        job.check_selectors(protocol.own_selectors() if protocol else [], data)
        if protocol and Plan.applies(protocol, data.catalog):
            job.suggest_method(Plan(protocol, data.catalog), data)
        return fit_model(data, method, protocol, job.machine, output)


def project(source: Source, model: "Model | File", **options: Any) -> "Data":
    """The features that `model` makes of `source`. The options are those of `gaitcli project`."""
    allowed = groups.READING | groups.MODEL | groups.OUTPUT
    with started((source,), options | {"model": model}, allowed, "features") as job:
        from gaitcli.stages import project as projecting

        fitted = job.model()
        if fitted is None:
            raise UsageError("project needs a `model`")
        data = job.data(model=fitted)
        return projecting.project(data, fitted, job.machine, job.options.get("output"))


def evaluate(*sources: "Source | Results", **options: Any) -> "Results":
    """Scores probes against a gallery, or sets several results side by side.

    The options are those of `gaitcli evaluate`, such as `method="lda"` or `protocol="casia-c"`.
    Lists of methods or components make a sweep.
    """
    allowed = groups.READING | groups.LEARNING | groups.MODEL | groups.SPLITTING | groups.PROBING
    allowed |= groups.MATCHING | groups.REPORTING | groups.OUTPUT
    with started(sources, options, allowed, "results") as job:
        from gaitcli.stages.evaluate import evaluate_job

        return evaluate_job(job)


def identify(*sources: Source, enrolled: Source, **options: Any) -> "Identification":
    """Ranks the `enrolled` subjects for each sequence of the sources, which need no labels.

    The options are those of `gaitcli identify`, such as `model`, `top` or `fpir`.
    """
    allowed = groups.READING | groups.LEARNING | groups.MODEL | groups.MATCHING | groups.IDENTIFYING
    allowed |= groups.OUTPUT | {"format": one_of(("text", "json", "csv", "markdown", "latex"))}
    with started(sources, options | {"enrolled": enrolled}, allowed, "text") as job:
        from gaitcli.stages.identify import identify_job

        return identify_job(job)
