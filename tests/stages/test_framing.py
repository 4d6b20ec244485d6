"""A model of one kind of source serves any other."""

import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import printed, refused, run, save, walk

import gaitcli
from benchmarks.walkers import Body
from gaitcli.masks.passes import facing

QUIETLY = {"layout": "{subject}/{take}", "jobs": 1, "quiet": True}


def pretreated(frames, size):
    """Scaled to the height and cut around the median column, as OpenGait's frames are."""
    height, width = size
    for frame in frames:
        rows = np.flatnonzero(frame.any(1))
        body = frame[rows[0] : rows[-1] + 1]
        body = cv2.resize(body, (round(body.shape[1] * height / len(body)), height))
        middle = np.searchsorted(body.sum(0).cumsum(), body.sum() / 2)
        yield np.pad(body, ((0, 0), (width, width)))[:, middle + width // 2 :][:, :width]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Four people who walk to the right, twice, in every form that a source may have."""
    root = tmp_path_factory.mktemp("sources")
    for subject in range(4):
        body = Body().varied(np.random.default_rng(subject), 0.4)
        for take in (1, 2):
            frames = walk(body=body, frames=30, fps=25, seed=[subject, take])[:, :, ::-1]
            save(root / f"raw/{subject}/{take}", frames)
            save(root / f"aligned/{subject}/{take}", list(pretreated(frames, (96, 66))))
            (folder := root / f"pickles/{subject}/{take}").mkdir(parents=True)
            stack = np.array(list(pretreated(frames, (64, 64))))
            (folder / "walk.pkl").write_bytes(pickle.dumps(stack))
    printed("silhouettes", root / "raw", "--layout {subject}/{take} -j1 -o", root / "export")
    return root


FORMS = [
    ("raw", {}),
    ("pickles", {}),
    ("pickles", {"size": "64x44"}),
    ("aligned", {"aligned": True}),
    ("export", {}),
]


@pytest.mark.parametrize(("enrolled_form", "options"), FORMS)
@pytest.mark.parametrize("kind", ["agi", "motion"])
def test_every_source_meets_every_other(sources, enrolled_form, options, kind):
    enrolled = gaitcli.load(sources / enrolled_form, kind=kind, **options, **QUIETLY)
    model = gaitcli.fit(enrolled, method="none", quiet=True)
    expected = enrolled.array().reshape(8, -1)
    between_people = np.linalg.norm(expected[::2] - np.roll(expected[::2], 1, 0), axis=1).min()
    for form in ("raw", "pickles", "aligned", "export"):
        aligned = {"aligned": True} if form == "aligned" != enrolled_form else {}
        rows = gaitcli.project(sources / form, model, **aligned, **QUIETLY).array().reshape(8, -1)
        error = np.linalg.norm(rows - expected, axis=1).max()
        assert error == 0 if form == enrolled_form else error < between_people, form


def test_sources_of_one_command_are_brought_to_the_first(sources):
    shutil.copytree(sources / "raw/0", "raw/0")
    shutil.copytree(sources / "pickles/1", "pickles/1")
    together = gaitcli.load("pickles", "raw", kind="agi", **QUIETLY).array()
    expected = gaitcli.load(sources / "pickles", kind="agi", **QUIETLY).array()[:4]
    assert np.array_equal(together[2:], expected[2:])
    assert abs(together[:2] - expected[:2]).mean() < 0.015


@pytest.mark.parametrize(
    ("options", "cause"), [({"size": "64x64"}, "face right, not left"), ({"size": "64x44"}, "face")]
)
def test_stored_templates_that_cannot_meet_are_refused(sources, options, cause):
    model = gaitcli.fit(sources / "raw", method="none", **options, **QUIETLY)
    with pytest.raises(gaitcli.GaitError, match=cause):
        gaitcli.project(gaitcli.load(sources / "pickles", **options, **QUIETLY), model)


def test_squeezed_templates_do_not_meet_plain_ones(sources):
    options = {"size": "64x44", **QUIETLY}
    model = gaitcli.fit(sources / "raw", method="none", mirror=False, **options)
    with pytest.raises(gaitcli.GaitError, match="other proportions"):
        gaitcli.project(gaitcli.load(sources / "pickles", **options), model)


@pytest.mark.parametrize("view", [54, 90, 126])
def test_the_feet_show_which_way_aligned_frames_face(view):
    frames = np.array(list(pretreated(walk(view=view, frames=40, fps=25), (64, 64))))
    assert (facing(frames), facing(frames[:, :, ::-1])) == ("left", "right")
    assert facing(frames[:1].repeat(9, 0)) is None


def test_templates_of_an_edited_function_are_not_mixed(small):
    Path("k.py").write_text("def f(frames):\n    return frames.mean(0)\n")
    run("templates", small, "--kind k.py:f --size 16x12 -o old.h5")
    run("fit old.h5 --method pca -o m.h5")
    run("project", small, "--kind k.py:f --model m.h5 -o f.h5")
    Path("k.py").write_text("def f(frames):\n    return frames.std(0)\n")
    run("templates", small, "--kind k.py:f --size 16x12 -o new.h5")
    for command in (f"evaluate {small} --kind k.py:f --model m.h5", "evaluate old.h5 new.h5"):
        assert "the code of k.py:f differs" in refused(command)


def test_a_walk_too_long_for_the_memory_is_refused_with_what_it_needs():
    save("data/ada", walk(frames=12))
    command = "templates data --layout {subject} --size 2000x2000 -j1 -o t.h5"
    assert "a walk of 12 frames needs --memory 192M" in refused(command, "--memory 100M")
