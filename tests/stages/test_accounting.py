"""What is found or listed is used or counted, and no output costs the user anything."""

import json
import os
import shutil
import stat
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import clusters, evaluate, read, refused, run, templates_file, words

from gaitcli import __version__
from gaitcli.store.outputs import whole_or_nothing


def test_labels_spelled_two_ways_are_one_and_said_so(small):
    shutil.copytree(small, "data")
    Path("data/001/bg-01").rename("data/001/BG-1")
    Path("data/002/nm-05/090").rename("data/002/nm-05/90")
    done = run("evaluate data --quiet --strict --format json")
    assert "'bg' and 'BG'" in done.stderr and "'090' and '90'" in done.stderr
    assert json.loads(done.stdout)["probes"] == evaluate(small)["probes"]
    shutil.copytree("data/002", "data/1")
    assert "'001' and '1' count as one name" in refused("evaluate data")


@pytest.mark.parametrize(
    "options",
    [
        "--test subject=@list.txt",
        "--select subject=@list.txt",
        "--protocol mine.toml",
        "--gallery 'take=1 subject=1,2,O3,7-9' --probe p:take=2",
    ],
)
def test_listed_values_that_match_nothing_are_reported(options):
    templates_file("t.h5", *clusters())
    Path("list.txt").write_text("1\n002\nO3\n7-9\n")
    Path("mine.toml").write_text("split = 'leave-one-out'\ntest = 'subject=@list.txt'\n")
    said = run("evaluate t.h5 --method none --quiet", options).stderr
    assert "2 listed values: subject=O3, subject=7-9" in said
    assert "--strict" in refused("evaluate t.h5 --method none --strict", options)


def test_a_result_counts_what_its_split_left_unused_and_names_its_input():
    rows, subjects = clusters(6, 5)
    templates_file("t.h5", rows, subjects)
    split = "--gallery take=1 --probe p:take=2 --method pca"
    found = evaluate("t.h5", split, "--train take=3")
    assert (found["sequences_unused"], found["gaitcli_version"]) == (11, __version__)
    assert "17 sequences in no training set" in run("evaluate t.h5", split).stdout
    rows[0, 0, 0] += 1
    templates_file("changed.h5", rows, subjects)
    digests = [evaluate(name, split)["input_digest"] for name in ("t.h5", "changed.h5")]
    assert digests[0] == found["input_digest"] != digests[1]


def test_few_probes_and_one_subject_say_little():
    templates_file("t.h5", *clusters(4, 3, spread=0.01))
    split = "t.h5 --method none --gallery take=1 --probe p:take=2"
    found = evaluate(split)["probes"]["p"]
    assert found["hits"] == found["count"] == 4
    # Agresti and Coull: 6 of 8, less 1.96 standard errors.
    assert found["rank1_interval"] == pytest.approx([0.75 - 1.96 * (0.1875 / 8) ** 0.5, 1], 1e-4)
    assert "Only one subject" in run("evaluate", split, "--select subject=0").stdout


def test_a_missing_shard_is_missed_whatever_is_joined_to_it(small):
    for source, subjects in {"A": ["001", "002"], "B": ["003"]}.items():
        for subject in subjects:
            shutil.copytree(small / subject, f"{source}/{subject}")
        for number in (1, 2):
            run(f"templates {source} --size 32x22 --shard {number}/2 -o {source}{number}.h5")
    assert evaluate("A1.h5 B2.h5 A2.h5 B1.h5 --method none")["subjects"] == 3
    run("templates A1.h5 A2.h5 -o A.h5")
    for sources in ("A1.h5 A2.h5 B1.h5", "A1.h5 B2.h5", "A.h5 B1.h5"):
        assert "shard 2 of 2 is missing" in refused("evaluate", sources)
    assert "is missing" in refused("templates A1.h5 --shard 1/1 -o x.h5")
    Path("A").rename("elsewhere")
    run("templates elsewhere --size 32x22 --shard 2/2 -o A2.h5")
    assert evaluate("A1.h5 A2.h5 --method none")["subjects"] == 2


@pytest.mark.parametrize("damage", ["emptied", "garbled", "unmounted"])
def test_update_keeps_the_templates_of_a_recording_that_cannot_be_read(small, damage):
    shutil.copytree(small, "data")
    Path("data/002").rename("disk")
    Path("data/002").symlink_to("../disk")
    run("templates data --size 32x22 -o t.h5")
    before = Path("t.h5").read_bytes()
    for frame in Path("disk/bg-01/090").iterdir():
        frame.unlink() if damage == "emptied" else frame.write_text("?")
    if damage == "unmounted":
        shutil.rmtree("disk")
    update = "templates data --size 32x22 --update --quiet -o t.h5"
    assert "002/bg-01/090" in refused(update)
    assert Path("t.h5").read_bytes() == before
    Path("data/002").unlink()
    assert "4 sequences vanished" in run(update).stderr
    assert set(read("t.h5", "subject")) == {"001", "003"}


def test_update_tells_of_a_frame_that_went_bad_once(small):
    shutil.copytree(small, "data")
    update = "templates data --size 32x22 --update --quiet -o t.h5"
    run(update)
    Path("data/001/nm-01/090/005.png").write_text("?")
    assert "001/nm-01/090" in run(update).stderr
    assert run(update).stderr == ""


def test_templates_of_other_library_versions_are_neither_reused_nor_joined_silently(small):
    run("templates", small, "--select subject=1 -o t.h5")
    Path("sitecustomize.py").write_text("import cv2\ncv2.__version__ = '0.1'\n")
    other = {"env": os.environ | {"PYTHONPATH": os.getcwd()}}
    assert "reused 0" in run("templates", small, "--update -o t.h5", **other).stderr
    assert "OpenCV 0.1" in run("templates t.h5", small, "--quiet -o joined.h5").stderr


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link", "log"])
def test_an_output_never_replaces_the_log_that_is_printed_to(name):
    templates_file("t.h5", *clusters())
    Path("log").write_text("earlier nights\n")
    Path("link").symlink_to("/dev/stdout")
    with open("log", "a") as log:
        command = words("evaluate t.h5 --method none --matches", name)
        assert subprocess.run(command, stdout=log, stderr=subprocess.PIPE).returncode == 2
    assert Path("log").read_text() == "earlier nights\n"


def test_an_output_replaces_only_its_own_kind_and_no_frame(small):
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
    for _ in range(2):
        run("plot list.csv -o sheet.png")


def test_work_on_a_private_output_is_private():
    Path("out").touch(0o640)
    with whole_or_nothing(Path("out")) as path:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(Path("out").stat().st_mode) == 0o640


def test_options_of_identify_reach_an_enrolled_folder(small):
    for subject in ("001", "002", "003"):
        for take in (1, 2):
            shutil.copytree(small / subject / f"nm-0{take}/090", f"lab/p{subject}/walk{take}")
    command = f"identify {small}/002/nm-05/090 --enrolled lab --layout p{{subject}}/walk{{take}}"
    found = json.loads(run(command, "--select subject=1-2 --format json").stdout)
    assert (found["sequences"][0]["match"], found["enrolled_subjects"]) == ("002", 2)
    Path("lab/p001/walk1/005.png").write_text("?")
    assert "--strict" in refused(command, "--strict")


@pytest.mark.parametrize("method", ["2dlda", "rsm", "lda", "han-bhanu"])
@pytest.mark.parametrize("seed", range(3))
def test_a_scatter_of_zero_asks_for_shrinkage(method, seed):
    faces = np.random.default_rng(seed).integers(40, 200, (4, 16, 12)) / 255
    templates_file("t.h5", faces.repeat(3, 0), np.arange(4).repeat(3))
    assert "--shrinkage" in refused(f"fit t.h5 --method {method} --shrinkage 0 -o m.h5")
    run(f"fit t.h5 --method {method} --shrinkage 1e-30 -o m.h5", status=(0, 1))


@pytest.mark.parametrize(
    "option",
    [
        *("--frame-step", "--cycle-frames", "--min-frames", "--components", "--seed", "--ranks"),
        *("--repeats", "--per-subject", "--shrinkage", "--pca-components"),
    ],
)
def test_a_huge_number_is_a_wrong_command(option):
    assert option in refused("evaluate . --method lda", option, "9" * 30, status=2)


def test_a_closed_standard_output_and_an_unknown_method_get_one_line():
    templates_file("t.h5", *clusters())
    assert "closed" in run("info t.h5", status=1, preexec_fn=lambda: os.close(1)).stderr
    run("fit t.h5 --method pca -o m.h5")
    with h5py.File("m.h5", "r+") as file:
        file.attrs["method_settings"] = file.attrs["method_settings"].replace("pca", "new", 1)
    assert "'new'" in refused("project t.h5 --model m.h5 -o f.h5")
