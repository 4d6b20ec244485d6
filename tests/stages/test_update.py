"""`templates --update` gives what a fresh run gives, and loses no recording unnoticed."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    read,
    refused,
    run,
    run_process,
    save,
    walk,
)


def test_update_pays_only_for_changes_and_reports_what_vanished(small):
    shutil.copytree(small, "data")
    run("templates data --size 32x22 -o out.h5 --gabor --update")
    shutil.rmtree("data/002/bg-01")
    save("data/004/nm-01/090", walk())
    changed = Path("data/001/nm-01/090/003.png")
    times = changed.stat()
    changed.write_bytes(Path("data/003/nm-01/090/003.png").read_bytes())
    os.utime(changed, ns=(times.st_atime_ns, times.st_mtime_ns))
    Path("data/003/nm-02/090/020.png").rename("data/003/nm-02/090/090.png")
    shutil.copy("out.h5", "quiet.h5")
    assert "reused 9 of 12" in run("templates data --size 32x22 -o out.h5 --gabor --update").stderr
    warnings = run("templates data --size 32x22 -o quiet.h5 --gabor --update --quiet").stderr
    assert warnings == "gaitcli: 1 sequence vanished from data: 002/bg-01/090\n"
    run("templates data --size 32x22 -o fresh.h5 --gabor")
    assert Path("out.h5").read_bytes() == Path("fresh.h5").read_bytes()
    assert (
        "reused 0 of" in run("templates data --size 32x22 -o out.h5 --no-isolate --update").stderr
    )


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
    environment = os.environ | {"PYTHONPATH": os.getcwd()}
    update = run_process("templates", small, "--update -j1 -o t.h5", env=environment)
    assert "reused 0" in update.stderr
    assert "OpenCV 0.1" in run("templates t.h5", small, "--quiet -o joined.h5").stderr


def test_update_builds_again_from_another_array_of_the_same_file():
    Path("data").mkdir()
    np.savez("data/ann.npz", left=walk(noise=1, seed=1), right=walk(noise=1, seed=2))
    command = "templates data --layout {subject} --size 32x22"
    run(command, "--array left -o out.h5")
    assert "reused 1 of 1" in run(command, "--array left --update -o out.h5").stderr
    assert "reused 0 of 1" in run(command, "--array right --update -o out.h5").stderr
    run(command, "--array right -o fresh.h5")
    assert Path("out.h5").read_bytes() == Path("fresh.h5").read_bytes()


def test_update_keeps_the_skips_of_a_reused_sequence(small):
    shutil.copytree(small / "001", "data/001")
    Path("data/001/nm-01/090/005.png").write_text("?")
    update = "templates data --size 32x22 --update -o t.h5"
    run(update)
    assert "reused 4 of 4" in run(update).stderr
    assert "005.png" in read("t.h5", "skipped/files")
