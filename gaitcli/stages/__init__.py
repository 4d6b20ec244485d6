"""The stages. Each is a function of its sources, its options and a machine, in a file of its name.

The command line and the Python functions both call a stage inside `started`.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from gaitcli.compute.machine import Machine, allowed_cores
from gaitcli.core.errors import UsageError
from gaitcli.stages.options import Reading, Running

StageOptions = TypeVar("StageOptions", bound=Reading)


class Call(NamedTuple, Generic[StageOptions]):
    """The arguments of a stage."""

    sources: list[Any]
    options: StageOptions
    machine: Machine


@contextmanager
def started(
    sources: Iterable[Any],
    keywords: dict[str, Any],
    options_class: type[StageOptions],
    start_workers_early: bool = True,
) -> Iterator[Call[StageOptions]]:
    """The checked sources and options of one call, and a machine that is given back afterwards.

    With `start_workers_early`, the workers for a folder load their libraries while this process
    loads its own and lists the folder.
    """
    listed = flattened(sources)
    if not listed:
        raise UsageError("give at least one source")
    running = Running.parse({name: keywords.get(name) for name in Running.declared()})
    machine_options: dict[str, Any] = {"jobs": allowed_cores()} | running.given()
    with Machine(**machine_options, preload="gaitcli.stages.walks") as machine:
        paths = [source for source in listed if isinstance(source, str | os.PathLike)]
        if start_workers_early and any(map(os.path.isdir, paths)):
            machine.start_workers()
        from gaitcli.stages.reading import check_files

        options = options_class.parse(keywords)
        check_files(listed, options)
        yield Call(listed, options, machine)


def flattened(sources: Iterable[Any]) -> list[Any]:
    """The sources in one list, whether each was given by itself or in a list."""
    listed: list[Any] = []
    for source in sources:
        listed += source if isinstance(source, list | tuple) else [source]
    return listed
