"""An output appears whole or not at all, and costs the user no other file."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import h5py
import pytest
from helpers import (
    clusters,
    refused,
    run,
    run_process,
    templates_file,
    words,
)

from gaitcli.store.outputs import companion, whole_or_nothing

resource = pytest.importorskip("resource")


def test_an_output_never_replaces_an_input(small):
    shutil.copytree(small, "data")
    run("templates data -o t.h5")
    Path("link.h5").symlink_to("t.h5")
    Path("p.toml").write_text("split = 'leave-one-out'\n")
    before = Path("t.h5").read_bytes()
    for command in (
        "templates t.h5 --gabor -o ./t.h5",
        "fit t.h5 -o link.h5",
        "evaluate t.h5 --report t.h5",
        "evaluate t.h5 --protocol p.toml --matches p.toml",
        "plot data -o data/001/nm-01/090/001.png",
    ):
        assert "overwrite an input" in refused(command, status=2)
    assert Path("t.h5").read_bytes() == before
    assert "regular file" in refused("fit t.h5 -o data")


def test_an_output_replaces_only_the_same_kind_and_no_frame(small):
    shutil.copytree(small, "data")
    run("templates data --size 32x22 -o t.h5")
    h5py.File("theirs.h5", "w").close()
    for command in ("fit data -o t.h5", "evaluate data --report t.h5", "fit t.h5 -o theirs.h5"):
        assert "delete it or choose another name" in refused(command, status=2)
    frame = "data/001/nm-01/090/001.png"
    Path("list.csv").write_text("path,subject\ndata/001/nm-01/090,a\n")
    Path("data/002/nm-01/090/001.png").rename("real.png")
    Path("data/002/nm-01/090/001.png").symlink_to(Path("real.png").absolute())
    for command in (f"plot list.csv -o {frame}", "plot data -o real.png", f"fit t.h5 -o {frame}"):
        refused(command, status=2)
    assert Path(frame).read_bytes() == (small / "001/nm-01/090/001.png").read_bytes()
    Path("sheet.png").write_text("an earlier picture")
    run("plot list.csv -o sheet.png")
    assert Path("sheet.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link", "log"])
def test_an_output_never_replaces_the_log_that_is_printed_to(name):
    templates_file("t.h5", *clusters())
    Path("log").write_text("earlier nights\n")
    Path("link").symlink_to("/dev/stdout")
    standard_output = os.dup(1)
    try:
        with open("log", "a") as log:
            os.dup2(log.fileno(), 1)
        message = refused("evaluate t.h5 --method none --matches", name, status=2)
    finally:
        os.dup2(standard_output, 1)
        os.close(standard_output)
    assert "open stream" in message
    assert Path("log").read_text() == "earlier nights\n"


def test_work_on_a_private_output_is_private():
    Path("out").touch(0o640)
    with whole_or_nothing(Path("out")) as path:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(Path("out").stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("command", "room"),
    [
        ("templates {small}", 100_000),
        ("templates {small} --size 32x22 --gabor", 200_000),
        ("fit {templates} --method pca --select subject=1-2", 50_000),
        ("evaluate {templates} --method none", 20_000),
        ("plot {templates} --select take=6", 5_000),
    ],
)
def test_a_full_disk_leaves_the_old_output(small, sample_templates, command, room):
    output = Path("out.png" if "plot" in command else "out.h5")
    output.write_text("old")
    command = command.format(small=small, templates=sample_templates)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    message = refused(command, "-j1 -o", output, runner=run_process, preexec_fn=limit_file_size)
    assert f"{output}: cannot write" in message
    assert output.read_text() == "old"
    assert not list(Path().glob(".*"))


def test_two_runs_to_one_output_leave_one_whole_file(small):
    commands = [
        ("templates", small, f"--size 32x22 --gabor --kind {kind} -j1 -o")
        for kind in ("gei", "agi")
    ]
    racing = [subprocess.Popen(words(*command, "out.h5")) for command in commands]
    assert [process.wait(60) for process in racing] == [0, 0]
    for number, command in enumerate(commands):
        run(*command, f"{number}.h5")
    assert Path("out.h5").read_bytes() in (Path("0.h5").read_bytes(), Path("1.h5").read_bytes())


def test_only_the_work_files_of_dead_runs_on_this_machine_are_removed():
    prefix = companion(Path("out"), "partial").name.rpartition("-")[0]
    dead, alive = f"{prefix}-{2**31 - 1}.partial", f"{prefix}-{os.getppid()}.partial"
    on_another_machine = f".out.00000000-{2**31 - 1}.partial"
    for name in (dead, alive, on_another_machine):
        Path(name).touch()
    with whole_or_nothing(Path("out")):
        pass
    assert set(os.listdir()) == {"out", alive, on_another_machine}
