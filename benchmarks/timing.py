"""Timing whole processes. This module stays small, since a child's peak memory starts at ours."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

GAITCLI = str(Path(sys.executable).with_name("gaitcli"))


class Cost(NamedTuple):
    seconds: float
    megabytes: int  # The peak of the largest process.


def measure(command: list[str], folder: Path) -> Cost:
    if hasattr(os, "sync"):
        os.sync()  # The last command's output must not be written on this one's time.
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {shlex.join(command)}")
    unit = 1 << 20 if sys.platform == "darwin" else 1 << 10
    return Cost(time.perf_counter() - start, usage.ru_maxrss // unit)


def best_of(commands: list[list[str]], folder: Path, rounds: int) -> list[Cost]:
    """The commands take turns, so that a busy minute hits all alike. Long ones run once."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, tries in zip(commands, costs):
            if not tries or tries[0].seconds < 30:
                # Commands share this name, and none replaces a file of another kind.
                (folder / "out.h5").unlink(missing_ok=True)
                tries.append(measure(command, folder))
    return [min(tries) for tries in costs]
