"""The command `silhouettes`, whose folder is a source again."""

import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import SAMPLE, evaluate, printed, read, refused, run, save, walk

from benchmarks.films import Scene, filmed, there_and_back, write_video
from benchmarks.walkers import Body


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The arguments that read a folder of videos, and one of masks with a gap and a turn."""
    root = tmp_path_factory.mktemp("sources")
    for take in (1, 2):
        masks = there_and_back(Body(), (120, 160), take)
        write_video(root / "videos" / f"ann_{take}.mp4", filmed(masks, Scene(shadow=0.3)))
        frames = walk(frames=70, fps=25, noise=1, seed=take)
        numbers = [*range(1, 40), *range(41, 142)]
        save(root / "masks" / f"ann_{take}", np.concatenate([frames, frames[::-1, :, :]]), numbers)
    return {name: (root / name, "--layout {subject}_{take}") for name in ("videos", "masks")}


def same_templates(first, second):
    printed("templates", *first, "-o first.h5")
    printed("templates", *second, "-o second.h5")
    names = ("templates", "subject", "take", "condition", "view")
    return all(np.array_equal(read("first.h5", name), read("second.h5", name)) for name in names)


@pytest.mark.parametrize("source", ["videos", "masks"])
@pytest.mark.parametrize(
    "written, shape", [("", ""), ("--no-align", ""), ("--format opengait", "--size 64x64")]
)
def test_the_folder_gives_the_templates_of_its_source(sources, source, written, shape):
    printed("silhouettes", *sources[source], written, "-o out")
    for kind in ("gei", "agi"):
        options = f"--kind {kind}"
        assert same_templates((*sources[source], shape, options), ("out", options))


def test_frames_are_aligned_or_whole(sources):
    printed("silhouettes", *sources["videos"], "-o aligned")
    printed("silhouettes", *sources["videos"], "--no-align -o whole")
    for folder, shape in (("aligned", (128, 88)), ("whole", (120, 160))):
        frames = [cv2.imread(str(path), -1) for path in Path(folder).rglob("*.png")]
        assert len(frames) > 100 and {frame.shape for frame in frames} == {shape}


def test_pickles_lie_in_opengait_s_tree_and_keep_the_protocol():
    printed("silhouettes", SAMPLE, "--format opengait -o out")
    frames = pickle.loads(Path("out/001/nm-01/090/090.pkl").read_bytes())
    assert frames.dtype == np.uint8 and frames.shape[1:] == (64, 64)
    options = "--method none"
    assert evaluate("out", options)["probes"] == evaluate(SAMPLE, "--size 64x64", options)["probes"]


def test_a_run_replaces_an_earlier_one_but_no_other_folder(sources):
    printed("silhouettes", *sources["masks"], "-o out")
    printed("silhouettes", *sources["masks"], "--select take=1 -o out")
    assert len({path.parent for path in Path("out").rglob("*.png")}) == 1
    Path("mine").mkdir()
    Path("mine/thesis.tex").write_text("years of work")
    assert "mine" in refused("silhouettes", *sources["masks"], "-o mine", status=(1, 2))
    assert [path.name for path in Path("mine").iterdir()] == ["thesis.tex"]


def test_a_lone_video_needs_no_labels(sources):
    run("silhouettes", sources["videos"][0] / "ann_1.mp4", "-o out")
    assert len(list(Path("out").rglob("*.png"))) > 50
    printed("templates", *sources["videos"], "-o lab.h5")
    assert "ann" in printed("identify out --enrolled lab.h5 --method none")


def test_templates_and_options_for_templates_are_refused(sources):
    printed("templates", *sources["masks"], "-o made.h5")
    assert "holds no frames" in refused("silhouettes made.h5 -o out")
    assert "--gabor" in refused("silhouettes", *sources["masks"], "--gabor -o out", status=2)
    assert not Path("out").exists()
