import contextlib
import os
import shutil
import signal
import struct
import subprocess
import tarfile
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

import h5py
import psutil
import pytest
from helpers import SAMPLE, read, refused, run, save, walk, words

from gaitcli.compute.console import Console

resource = pytest.importorskip("resource")
pty = pytest.importorskip("pty")


def limited(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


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
    run("templates", small, "-o out.h5")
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

    again = "--size 256x176 --select subject=1-2"
    assert "reused 0" not in (notes := run("templates", SAMPLE, again, "-o out.h5 --update").stderr)
    assert "reused" in notes
    run("templates", SAMPLE, again, "-o fresh.h5")
    assert Path("out.h5").read_bytes() == Path("fresh.h5").read_bytes()
    assert leftovers() == []


@pytest.mark.parametrize(
    ("command", "room"),
    [
        ("templates {small}", 100_000),
        ("templates {small} --gabor", 2_000_000),
        ("fit {templates}", 500_000),
        ("evaluate {templates} --method none", 20_000),
        ("plot {templates}", 20_000),
    ],
)
def test_a_full_disk_leaves_the_old_output(small, sample_templates, command, room):
    output = Path("out.png" if "plot" in command else "out.h5")
    output.write_text("old")
    command = command.format(small=small, templates=sample_templates)
    message = refused(command, "-o", output, **limited(resource.RLIMIT_FSIZE, room))
    assert f"{output}: cannot write" in message
    assert output.read_text() == "old"
    assert leftovers() == []


def test_two_runs_to_one_output_leave_one_whole_file(small):
    commands = [("templates", small, f"--gabor --kind {kind} -o") for kind in ("gei", "agi")]
    racing = [subprocess.Popen(words(*command, "out.h5")) for command in commands]
    assert [process.wait(60) for process in racing] == [0, 0]
    for number, command in enumerate(commands):
        run(*command, f"{number}.h5")
    assert Path("out.h5").read_bytes() in (Path("0.h5").read_bytes(), Path("1.h5").read_bytes())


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


def test_update_pays_only_for_changes_and_reports_what_vanished(small):
    shutil.copytree(small, "data")
    run("templates data -o out.h5 --gabor --update")
    shutil.rmtree("data/002/bg-01")
    save("data/004/nm-01/090", walk())
    changed = Path("data/001/nm-01/090/003.png")
    times = changed.stat()
    changed.write_bytes(Path("data/003/nm-01/090/003.png").read_bytes())
    os.utime(changed, ns=(times.st_atime_ns, times.st_mtime_ns))
    Path("data/003/nm-02/090/020.png").rename("data/003/nm-02/090/090.png")
    shutil.copy("out.h5", "quiet.h5")
    assert "reused 9 of 12" in run("templates data -o out.h5 --gabor --update").stderr
    said = run("templates data -o quiet.h5 --gabor --update --quiet").stderr
    assert said == "gaitcli: 1 sequence vanished from data: 002/bg-01/090\n"
    run("templates data -o fresh.h5 --gabor")
    assert Path("out.h5").read_bytes() == Path("fresh.h5").read_bytes()
    assert "reused 0 of" in run("templates data -o out.h5 --no-isolate --update").stderr


@pytest.mark.parametrize("method", ["robust", "lda --gabor"])
def test_the_same_bytes_whatever_the_jobs(method):
    outputs = []
    for jobs in (1, 5):
        quiet = f"--jobs {jobs} --quiet"
        said = [
            run("templates", SAMPLE, "--select view=90 -o t.h5", quiet),
            run(f"fit t.h5 --method {method} -o m.h5", quiet),
            run("project t.h5 --model m.h5 -o f.h5", quiet),
            run("evaluate f.h5 -o r.h5", quiet),
        ]
        assert not any(done.stdout or done.stderr for done in said)
        outputs.append([zlib.crc32(Path(f"{name}.h5").read_bytes()) for name in "tmfr"])
    assert outputs[0] == outputs[1]


def test_progress_shows_on_a_terminal_only(small):
    assert run("templates", small, "-o out.h5").stderr == ""
    for option, shown in (("", True), ("--quiet", False)):
        ours, theirs = pty.openpty()
        pytest.importorskip("termios").tcsetwinsize(theirs, (24, 80))
        subprocess.run(words("templates", small, "-o out.h5", option), stderr=theirs, check=True)
        os.write(theirs, b"end")
        assert (b"sequences" in os.read(ours, 10000)) == shown


@pytest.mark.parametrize("command", ["info {}", "evaluate {} --method none", "evaluate --help"])
def test_a_closed_pipe_is_not_an_error(sample_templates, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        words(command.format(sample_templates)), stdout=writer, stderr=subprocess.PIPE
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_file_that_does_not_suit_gets_one_line(small):
    run("templates", small, "-o t.h5")
    run("fit t.h5 --method pca -o m.h5")
    Path("cut.h5").write_bytes(Path("t.h5").read_bytes()[:50_000])
    Path("text.h5").write_text("hello")
    h5py.File("foreign.h5", "w").close()
    for name in ("newer.h5", "holed.h5"):
        shutil.copy("t.h5", name)
    with h5py.File("newer.h5", "r+") as newer, h5py.File("holed.h5", "r+") as holed:
        newer.attrs["format_version"] = 99
        del holed["templates"]
    causes = {
        "cut": "truncated",
        "text": "not an HDF5",
        "foreign": "not one that",
        "newer": "99",
        "holed": "damaged",
        "m": "a model file",
    }
    for name, cause in causes.items():
        message = refused(f"fit {name}.h5 -o out.h5")
        assert f"{name}.h5" in message and cause in message
    for option, difference in {
        "--size 64x44": "64x44, not 128x88",
        "--kind agi": "agi, not gei",
        "--gabor": "gabor is on",
    }.items():
        run("templates", small, option, "-o other.h5")
        message = refused("project other.h5 --model m.h5 -o out.h5")
        assert all(text in message for text in ("other.h5", "m.h5", difference))


def png_chunk(kind, content):
    return (
        struct.pack(">I", len(content))
        + kind
        + content
        + struct.pack(">I", zlib.crc32(kind + content))
    )


@pytest.mark.parametrize("excess", ["8-bit frame", "1-bit frame", "frames", "member"])
def test_input_past_a_limit_is_refused_under_a_memory_cap(excess):
    (folder := Path("data/a")).mkdir(parents=True)
    if excess.endswith("frame"):
        header = struct.pack(">IIBBBBB", 60_000, 60_000, int(excess[0]), 0, 0, 0, 0)
        chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", zlib.compress(bytes(9999)))
        (folder / "1.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks + png_chunk(b"IEND", b""))
    elif excess == "frames":
        for number in range(20_001):
            (folder / f"{number}.png").touch()
    else:
        member = tarfile.TarInfo("b/1.png")
        member.size = 4 << 30
        Path("data/b.tar").write_bytes(member.tobuf() + bytes(10240))
    cap = limited(resource.RLIMIT_AS, 2 << 30)
    assert "past the limit" in refused("templates data --layout {subject} -o out.h5 -j 1", **cap)


def test_shards_together_give_what_one_run_gives(small):
    run("templates", small, "-o whole.h5")
    for index in range(1, 8):
        run("templates", small, f"--shard {index}/7 -o part{index}.h5")
    parts = " ".join(f"part{index}.h5" for index in range(7, 0, -1))
    run("templates", parts, "-o joined.h5")
    assert (read("joined.h5", "templates") == read("whole.h5", "templates")).all()
    assert (
        run("evaluate", parts, "--format json").stdout
        == run("evaluate whole.h5 --format json").stdout
    )
    assert "shard 7 of 7 is missing" in refused("fit", parts.removeprefix("part7.h5"), "-o m.h5")
    assert "counts from 1" in refused("templates", small, "--shard 0/7 -o x.h5", status=2)


def test_a_long_job_logs_its_progress_and_the_time_left(monkeypatch, capsys):
    clock = iter(range(0, 10_000, 20))  # Each item takes 20 seconds.
    monkeypatch.setattr("gaitcli.compute.console.time", SimpleNamespace(monotonic=clock.__next__))
    assert list(Console().progress(range(100), 100, "folds")) == list(range(100))
    first, *later = capsys.readouterr().err.splitlines()
    assert first == "gaitcli: 2 of 100 folds done; about 33 min left" and len(later) == 9
    list(Console(quiet=True).progress(range(100), 100, "folds"))
    assert not capsys.readouterr().err
