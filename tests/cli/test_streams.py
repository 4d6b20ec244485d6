"""Progress on a terminal and in a log, and streams that are closed."""

import os
import subprocess
from types import SimpleNamespace

import pytest
from helpers import (
    clusters,
    run,
    run_process,
    templates_file,
    words,
)

from gaitcli.compute.console import Console

pty = pytest.importorskip("pty")


def test_progress_shows_on_a_terminal_only(small):
    assert run("templates", small, "-o out.h5").stderr == ""
    for option, shown in (("", True), ("--quiet", False)):
        ours, theirs = pty.openpty()
        pytest.importorskip("termios").tcsetwinsize(theirs, (24, 80))
        subprocess.run(
            words("templates", small, "--select subject=1 -j1 -o out.h5", option),
            stderr=theirs,
            check=True,
        )
        os.write(theirs, b"end")
        assert (b"sequences" in os.read(ours, 10000)) == shown


def test_a_long_job_logs_its_progress_and_the_time_left(monkeypatch, capsys):
    clock = iter(range(0, 10_000, 20))  # Each item takes 20 seconds.
    monkeypatch.setattr("gaitcli.compute.console.time", SimpleNamespace(monotonic=clock.__next__))
    assert list(Console().progress(range(100), 100, "folds")) == list(range(100))
    first, *later = capsys.readouterr().err.splitlines()
    assert first == "gaitcli: 2 of 100 folds done; about 33 min left" and len(later) == 9
    list(Console(quiet=True).progress(range(100), 100, "folds"))
    assert not capsys.readouterr().err


@pytest.mark.parametrize("command", ["info {}", "evaluate {} --method none -j1", "evaluate --help"])
def test_a_closed_pipe_is_not_an_error(command):
    templates_file("t.h5", *clusters())
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(words(command.format("t.h5")), stdout=writer, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_closed_standard_output_gets_one_line():
    templates_file("t.h5", *clusters())
    assert "closed" in run_process("info t.h5", status=1, preexec_fn=lambda: os.close(1)).stderr
