"""From one sequence's files to its templates: what an update reuses, and what is skipped."""

from pathlib import Path

import numpy as np
import pytest
from helpers import read, refused, run, save, templates_of, walk
from PIL import Image

from gaitcli.core import limits

SOURCE = "data --layout {subject} --kind agi"


def assert_an_update_builds_again(before, after):
    [old] = templates_of(SOURCE, before).values()
    assert "reused 1 of 1" in run("templates", SOURCE, before, "--update -o made.h5").stderr
    [updated] = templates_of(SOURCE, after, "--update").values()
    [fresh] = templates_of(SOURCE, after).values()
    assert np.array_equal(updated, fresh) and not np.array_equal(updated, old)


def test_an_update_with_another_array_builds_again():
    Path("data").mkdir()
    np.savez("data/ann.npz", side=walk(frames=8), front=walk(frames=8, view=0))
    assert_an_update_builds_again("--array side", "--array front")


def test_an_update_with_another_frame_axis_builds_again():
    Path("data").mkdir()
    block = np.zeros((24, 24, 24), np.uint8)  # It shows a mask whichever axis is time.
    block[4:20, 2:22, 8:14] = 255
    np.save("data/ann.npy", block)
    assert_an_update_builds_again("--frame-axis first", "--frame-axis last")


def test_min_frames_counts_the_frames_before_they_are_thinned():
    save("data/enough", walk(frames=8))
    save("data/short", walk(frames=6))
    assert list(templates_of(SOURCE, "--frame-step 2 --min-frames 8")) == ["enough"]
    assert read("made.h5", "sequences/skipped") == ["", "too short"]
    assert read("made.h5", "sequences/frames_found").tolist() == [8, 6]


def test_only_damaged_frames_lower_the_quality():
    frames = walk(frames=24)
    save("data/blank", [*frames, *(0 * frames[:8])])
    save("data/damaged", frames)
    save("data/sound", frames)
    for number in range(25, 33):
        Path(f"data/damaged/{number:03}.png").write_text("not a picture")
    templates_of(SOURCE)
    blank, damaged, sound = read("made.h5", "sequences/quality")
    assert blank == sound > 0.9 and damaged == pytest.approx(sound * 24 / 32)


@pytest.mark.parametrize("command", ["templates", "silhouettes"])
def test_an_error_names_its_sequence_once(command, monkeypatch):
    monkeypatch.setattr(limits, "SEQUENCE_FRAMES", 4)
    Path("data/ann").mkdir(parents=True)
    first, *further = map(Image.fromarray, walk(frames=3))
    for name in ("1.gif", "2.gif"):
        first.save(f"data/ann/{name}", save_all=True, append_images=further)
    message = refused(command, "data --layout {subject}/ -o out")
    assert "6 frames" in message and message.count("ann") == 1
