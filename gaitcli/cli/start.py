"""Starting a command: its workers first, so that they import while this process does."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from gaitcli.runtime import messages
from gaitcli.runtime.machine import Machine, allowed_cores

if TYPE_CHECKING:
    from gaitcli.cli.invocation import Invocation


@contextmanager
def invocation(options: dict[str, Any], writes: str = "") -> Iterator["Invocation"]:
    messages.quiet = options["quiet"]
    jobs = options["jobs"] or allowed_cores()
    with closing(Machine(jobs, options["memory"], options["scheduler"])) as machine:
        # Only commands that can build templates have the option --gabor.
        if "gabor" in options and any(source.is_dir() for source in options["sources"]):
            machine.start_workers()
        from gaitcli.cli.invocation import Invocation

        yield Invocation(options, machine, writes)
