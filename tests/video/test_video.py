"""Video as a source, on rendered films whose true masks are known."""

import io
import sys
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import evaluate, info, printed, read, refused, run, save, templates_of, walk

from benchmarks.films import Scene, crossing, filmed, shaken, there_and_back, write_video
from benchmarks.walkers import Body
from gaitcli.core.errors import GaitError
from gaitcli.core.settings import TemplateSettings
from gaitcli.video.background import _pixel_medians
from gaitcli.video.track import masks_in

SIZE = (120, 160)
TRUTH = there_and_back(Body(), SIZE)
CROSSING = TRUTH[6 : len(TRUTH) // 2]  # The first of the two, with the empty scene around it.
LAYOUT = "--layout {subject}"


def read_masks(path, span=(None, None)):
    with open(path, "rb") as file:
        return masks_in(file, TemplateSettings(segmenter="median"), span)


def masks_of(video):
    usable = (s for s in video.sightings if not s.reason)
    return {s.number: cv2.imdecode(np.frombuffer(s.mask, "u1"), 0) > 0 for s in usable}


def overlaps(video, truth):
    """Intersection over union in each frame that shows the whole walker."""
    masks, scores = masks_of(video), []
    for number, true in enumerate(truth > 0, 1):
        if true.sum() > 500 and not true[:, [0, -1]].any():
            mask = masks.get(number, ~true)
            scores.append((mask & true).sum() / (mask | true).sum())
    return np.array(scores)


def sequences(*arguments):
    printed("templates", *arguments, "-o made.h5")
    return {row["subject"]: row for row in info("made.h5 --sequences")["sequences"]}


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    path = tmp_path_factory.mktemp("film") / "ann.mp4"
    write_video(path, filmed(TRUTH, Scene()), movflags="faststart")
    return path


@pytest.fixture(scope="module")
def film_templates(film, tmp_path_factory):
    path = tmp_path_factory.mktemp("templates") / "ann.h5"
    run("templates", film.parent, LAYOUT, "-o", path)
    return path


def test_the_quick_median_is_the_median():
    stack = np.random.default_rng(0).integers(0, 256, (31, 2, 9, 7), np.uint8)
    assert np.array_equal(_pixel_medians(stack), np.median(stack, 0))


SCENES = {
    "shadow": Scene(shadow=0.4),
    "drifting light": Scene(drift=0.25),
    "shake": Scene(shake=0.012),
    "all three": Scene(shadow=0.3, drift=0.2, shake=0.008, noise=3, seed=1),
    "light clothes": Scene(coat=(240, 240, 235), seed=2),
    "a coat as bright as the wall": Scene(coat=(90, 200, 90), texture=4),
    "a bare wall": Scene(texture=0, noise=0),
}


@pytest.mark.parametrize("name", SCENES)
def test_masks_match_the_truth(name):
    masks = CROSSING[:70]
    write_video("a.mp4", filmed(masks, SCENES[name]))
    video = read_masks("a.mp4")
    truth = np.array([shaken(mask, SCENES[name], n) for n, mask in enumerate(masks)]) > 127
    scores = overlaps(video, truth)
    assert np.median(scores) > 0.8 and scores.min() > 0.6
    assert all(masks[number - 1].any() for number in masks_of(video))
    assert (video.frame_count, video.missing_frames) == (len(masks), 0)


def test_each_crossing_is_a_pass_and_the_template_is_that_of_the_true_masks(film_templates):
    (row,) = sequences(film_templates).values()
    assert row["passes"] == 2 and row["cycle"] == pytest.approx(25 * Body().cycle_seconds, abs=1)
    filmed_mean = read(film_templates, "templates").mean(0)
    save("true/ann", TRUTH)
    (true,) = templates_of("true", LAYOUT).values()
    assert np.corrcoef(filmed_mean.ravel(), true.mean(0).ravel())[0, 1] > 0.97


def treadmill():
    return filmed(walk(frames=50, fps=25, travel=0), Scene())


def two_people():
    there, back = crossing(Body(), SIZE), crossing(Body(leg=0.53), SIZE, False, 1)
    return filmed(there | back, Scene())


def a_cart():
    masks = np.zeros((100, *SIZE), np.uint8)
    for number, mask in enumerate(masks):
        mask[30:95, max(0, 2 * number - 30) : 2 * number] = 255
    return filmed(masks, Scene())


NO_WALK = {
    "empty": (
        lambda: filmed(0 * TRUTH[:50], Scene(drift=0.2, shake=0.01)),
        "nobody in the picture",
    ),
    "treadmill": (treadmill, "as on a treadmill"),
    "two people": (two_people, "several people at once"),
    "cart": (a_cart, "something other than a walker"),
    "pan": (lambda: filmed(walk(frames=50, fps=25, travel=0), Scene(pan=0.45)), "camera moves"),
    "empty pan": (lambda: filmed(0 * TRUTH[:50], Scene(pan=0.2, texture=3)), "camera moves"),
    "zoom": (lambda: filmed(0 * TRUTH[:50], Scene(zoom=0.15)), "camera moves"),
}


@pytest.mark.parametrize("name", NO_WALK)
def test_a_video_without_a_usable_walk_is_a_skip_that_names_its_cause(name):
    frames, reason = NO_WALK[name]
    write_video("set/bob.mp4", frames())
    write_video("set/ann.mp4", CROSSING[20:30])  # Masks, which need no segmenting.
    done = run("templates set", LAYOUT, "--segmenter median -o made.h5")
    assert set(read("made.h5", "subject")) == {"ann"}
    assert any("bob" in line and reason in line for line in done.stderr.splitlines()), done.stderr


def test_somebody_who_stood_there_at_first_leaves_no_ghost():
    steps = crossing(Body(), SIZE)
    start = len(steps) // 3
    truth = np.concatenate([steps[[start] * 200], steps[start:], 0 * TRUTH])
    write_video("a.mp4", filmed(truth, Scene()))
    masks = masks_of(read_masks("a.mp4"))
    assert len(masks) > 30
    for number, mask in masks.items():
        assert number > 185 and (mask & (truth[number - 1] > 0)).sum() > 0.5 * mask.sum()


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phone_s_rotation_is_applied(turns):
    frames = CROSSING[40:45]
    write_video("a.mp4", np.rot90(frames, -turns, (1, 2)), rotation=90 * turns)
    assert overlaps(read_masks("a.mp4"), frames).min() > 0.95


def test_a_variable_frame_rate_invents_no_frames_and_keeps_their_times():
    times = [time for time in range(len(TRUTH)) if time % 7 != 3]
    write_video("a.mp4", TRUTH[times], times=times)
    video = read_masks("a.mp4")
    assert video.missing_frames == 0
    shown = [time for time in times if TRUTH[time].any()]
    assert (video.times() - video.times()[0]).tolist() == [time - shown[0] for time in shown]


@pytest.mark.parametrize(
    "name, options",
    [("a.mp4", {"movflags": "faststart"}), ("a.avi", {"codec": "rawvideo"}), ("a.mkv", {})],
)
def test_a_truncated_file_is_reported(name, options):
    path = Path("set", name)
    write_video(path, CROSSING, **options)
    assert "truncated" not in run("templates set", LAYOUT, "-o whole.h5").stderr
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert "truncated" in run("templates set", LAYOUT, "-o cut.h5").stderr
    video = read_masks(path)
    assert video.frame_count + video.missing_frames == pytest.approx(len(CROSSING), abs=5)


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile ann.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nann.mp4\n#EXT-X-ENDLIST\n",
        "not a video",
        "",
    ],
)
def test_a_playlist_or_other_text_under_a_video_s_name_is_not_followed(text):
    write_video("ann.mp4", CROSSING[20:30])
    Path("bob.mp4").write_text(text)
    done = run("templates .", LAYOUT, "-o made.h5")
    assert set(read("made.h5", "subject")) == {"ann"} and "unreadable video" in done.stderr


@pytest.mark.parametrize("inverted", [False, True])
def test_a_video_of_silhouettes_is_read_as_such(inverted):
    frames = walk(frames=60, fps=25, travel=0)  # No segmenter would take a treadmill.
    write_video("film/ann.avi", 255 - frames if inverted else frames, "ffv1")
    save("files/ann", frames)
    (filmed_rows,), (rows,) = (templates_of(name, LAYOUT).values() for name in ("film", "files"))
    assert np.array_equal(filmed_rows, rows)


def test_without_pyav_one_line_says_how_to_install_it(film, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(GaitError, match=r"gaitcli\[video\]"):
        read_masks(film)


def test_memory_does_not_grow_with_an_empty_video_s_length():
    empty = list(filmed(np.zeros((5, 36, 48), np.uint8), Scene(size=(36, 48))))
    peaks = []
    for seconds in (12, 20):  # Both are longer than the background's window.
        write_video("a.mp4", empty * 5 * seconds)
        file = io.BytesIO(Path("a.mp4").read_bytes())
        tracemalloc.start()
        assert masks_in(file, TemplateSettings(segmenter="median"), (None, None)).sightings == []
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_a_manifest_takes_a_part_of_a_video(film):
    Path("list.csv").write_text(f"path,subject,first,last\n{film},ann,1,{len(TRUTH) // 2}\n")
    assert sequences("list.csv")["ann"]["passes"] == 1


def test_the_segmenter_s_settings_are_stored_and_not_mixed(film_templates):
    write_video("set/bob.mp4", filmed(CROSSING[10:60], Scene()))
    printed("templates set", LAYOUT, "--video-sensitivity 1.5 -o a.h5")
    assert "--video-sensitivity 1.5" in printed("info a.h5")
    assert "sensitivity" in refused("templates a.h5", film_templates, "-o both.h5")


def test_people_are_enrolled_evaluated_and_identified_from_video():
    for number, name in enumerate(("ann", "bob", "cyd")):
        body = Body().varied(np.random.default_rng(number), 1.5)
        for take in (1, 2):
            scene = Scene(shadow=0.2, drift=0.1, seed=take)
            write_video(
                f"lab/{name}_{take}.mp4",
                filmed(crossing(body, SIZE, take == 1, take)[20:65], scene),
            )
    printed("templates lab --layout {subject}_{take} -o lab.h5")
    result = evaluate("lab.h5 --gallery take=1 --probe again:take=2 --method none")
    assert result["probes"]["again"]["hits"] == 3
    printed("templates lab.h5 --select take=1 -o enrolled.h5")
    Path("lab/bob_2.mp4").rename("door.mp4")
    assert "bob" in printed("identify door.mp4 --enrolled enrolled.h5 --method none --top 1")
    printed("plot door.mp4 --figure walk -o walk.png")
    assert cv2.imread("walk.png").std() > 20
