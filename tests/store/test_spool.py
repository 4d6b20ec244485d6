"""A run that is cut short loses neither the old output nor its finished sequences."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import (
    SAMPLE,
    run,
    words,
)

from gaitcli.core.catalog import Skip
from gaitcli.store.spool import BuiltSequence, Spool

pytest.importorskip("resource", reason="signals and process groups need POSIX")


def leftovers():
    return [path.suffix for path in Path().glob(".*")]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def under_way():
    """A run over the sample data, once it has finished some sequences but far from all."""
    command = words("templates", SAMPLE, "-o out.h5 --jobs 2 --size 256x176")
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # Tests that were started in the background would pass on that Ctrl-C is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: any(path.stat().st_size > 2e6 for path in Path().glob(".*.resume")))
    return process, psutil.Process(process.pid).children(recursive=True)


@pytest.mark.parametrize("how", ["kill", "terminate", "ctrl-c", "dead worker"])
def test_a_cut_short_run_leaves_the_old_output_and_can_be_resumed(small, how):
    run("templates", small, "--select subject=1 --size 32x22 -o out.h5")
    old = Path("out.h5").read_bytes()
    process, children = under_way()
    workers = [child for child in children if "serve(" in " ".join(child.cmdline())]
    assert workers
    if how == "dead worker":
        workers[0].kill()
    elif how == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        getattr(process, how)()
    errors = process.communicate(timeout=60)[1]
    assert (
        process.returncode == {"kill": -9, "terminate": 143, "ctrl-c": 130, "dead worker": 1}[how]
    )
    assert errors.count("\n") == (how != "kill"), errors
    wait_for(lambda: all(map(is_gone, children)))
    assert Path("out.h5").read_bytes() == old
    assert leftovers() == [".resume"]

    again = "--size 256x176 --select 'subject=1 condition=bg'"
    notes = run("templates", SAMPLE, again, "-o out.h5 --update").stderr
    assert "reused" in notes and "reused 0" not in notes
    run("templates", SAMPLE, again, "-o fresh.h5")
    assert Path("out.h5").read_bytes() == Path("fresh.h5").read_bytes()
    assert leftovers() == []


@pytest.mark.parametrize("damage", ["cut off", "changed"])
def test_a_spool_is_read_up_to_its_last_sound_record(damage):
    skips, templates = [Skip("a", "empty", 1, "1.png")], np.ones((2, 3, 4), np.float32)
    with open("spool", "w+b") as file:
        spool = Spool(file)
        for path in ("a", "b"):
            spool.append(
                BuiltSequence({"path": path, "signature": b"\xff"}, skips, [5, 6], templates)
            )
        file.truncate(file.seek(-1, os.SEEK_END))
        if damage == "changed":
            file.write(b"\0")
        [(_, built)] = spool.records()
    assert built[:3] == ({"path": "a", "signature": b"\xff"}, skips, [5, 6])
    assert np.array_equal(built.templates, templates)
