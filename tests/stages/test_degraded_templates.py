"""The spoiled copies of probes, against silhouettes that are spoiled by hand."""

import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import run, save, walk

import gaitcli
from benchmarks.walkers import Body
from gaitcli.compute.machine import Machine
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.selectors import parse_selector
from gaitcli.datasets.layouts import named_layout
from gaitcli.stages.degrade import with_degraded_probes
from gaitcli.stages.load import open_sources
from gaitcli.stages.reading import ReadOptions, TemplateSpec
from gaitcli.templates.energy import activity_image, entropy_image
from gaitcli.templates.gabor import gabor
from gaitcli.templates.kinds import UserKind
from gaitcli.templates.motion import motion_template

LAYOUT = "{subject}/{take}"
SIZE = (32, 22)


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """Two subjects with two walks of three gait cycles each."""
    root = tmp_path_factory.mktemp("degrade") / "raw"
    for number, name in enumerate(["ann/1", "ann/2", "bob/1", "bob/2"]):
        save(root / name, walk(body=Body(), frames=40, size=(60, 160), seed=number))
    return root


@pytest.fixture(scope="module")
def aligned(raw):
    return [each.frames for each in gaitcli.silhouettes(raw, layout=LAYOUT, size=SIZE, jobs=1)]


def reading_with(layout=LAYOUT, **settings):
    return ReadOptions(user_settings={"size": SIZE} | settings, layout=named_layout(layout))


def degraded(sources, reading, probes, degradation, required=None):
    """The data, and its spoiled copies."""
    machine = Machine()
    data = open_sources(sources, reading, machine, required)
    both = with_degraded_probes(
        sources, reading, required, data, np.array(probes), degradation, machine
    )
    count = len(data.catalog)
    assert np.array_equal(both.take(np.arange(count)).array(), data.array())
    assert both.settings == data.settings
    assert both.catalog.walks[count:].tolist() == data.catalog.walks[probes].tolist()
    return data, both.take(np.arange(count, count + len(probes)))


def by_hand(frames):
    """step=2, frames=5, height=16 and hide=0.75-1."""
    frames = frames[::2]
    start = (len(frames) - 5) // 2
    small = [cv2.resize(f, (11, 16), interpolation=cv2.INTER_AREA) for f in frames[start:][:5]]
    spoiled = np.array([cv2.resize(frame, (22, 32)) for frame in small])
    spoiled[:, 24:] = 0
    return spoiled


def brightest(frames):
    return frames.max(0)


@pytest.mark.parametrize(
    ("settings", "template"),
    [
        ({"kind": "gei"}, lambda frames: frames.mean(0) / 255),
        ({"kind": "agi", "min_frames": 20}, lambda frames: frames.mean(0) / 255),
        ({"kind": "geni"}, lambda frames: entropy_image([frames])),
        ({"kind": "aei"}, lambda frames: activity_image([frames])),
        ({"kind": "motion"}, lambda frames: motion_template([frames])),
        ({"gabor": True}, lambda frames: gabor(np.float32([frames.mean(0) / 255]))[0]),
        ({"kind": UserKind(brightest)}, lambda frames: frames.max(0) / 255),
    ],
)
def test_every_kind_is_made_of_the_spoiled_silhouettes(raw, aligned, settings, template):
    reading = reading_with(**settings)
    if isinstance(kind := settings.get("kind"), UserKind):
        reading = ReadOptions({"kind": kind.name, "size": SIZE}, kind, reading.layout)
    everything = {"hide": "0.75-1", "height": 16, "frames": 5, "step": 2}
    _, copies = degraded([raw], reading, [1, 2], everything)
    assert copies.catalog.paths.tolist() == ["ann/2", "bob/1"]
    assert copies.frame_counts.tolist() == [5, 5]
    expected = [template(by_hand(aligned[index])) for index in (1, 2)]
    np.testing.assert_allclose(copies.array(), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["gei", "aei", "motion"])
def test_one_headless_frame_still_gives_a_template(raw, kind):
    _, copies = degraded([raw], reading_with(kind=kind), [3], {"frames": 1, "hide": "0-0.7"})
    assert len(copies) == 1 and np.isfinite(copies.array()).all()


def test_a_degradation_that_changes_nothing_gives_the_clean_templates(raw):
    data, copies = degraded([raw], reading_with(), [0, 3], {"frames": 99, "step": 1, "height": 32})
    assert len(copies) > 2
    assert np.array_equal(copies.array(), data.take(np.array([0, 3])).array())


def test_the_cycle_is_measured_in_what_is_left(raw, aligned):
    data, copies = degraded([raw], reading_with(), [0], {"frames": 15, "hide": "0.3-1"})
    assert 0 < data.catalog.facts["cycle_frames"][0] < 15  # So one cycle would have fitted.
    assert copies.frame_counts.tolist() == [15]


def test_a_fixed_cycle_lasts_as_long_at_a_lower_frame_rate(raw, aligned):
    _, copies = degraded([raw], reading_with(cycle_frames=18), [0], {"step": 3})
    expected = [aligned[0][start : start + 18 : 3].mean(0) / 255 for start in (0, 18)]
    np.testing.assert_allclose(copies.array(), expected, atol=1e-6)


def test_archives_and_pickles_give_what_folders_give(raw):
    for folder in raw.glob("*/*"):
        frames = np.array([cv2.imread(str(file), 0) for file in sorted(folder.iterdir())])
        file = Path("pickles", folder.relative_to(raw), "frames.pkl")
        file.parent.mkdir(parents=True)
        file.write_bytes(pickle.dumps(frames))
    sources = raw, "pickles", shutil.make_archive("packed", "gztar", raw)
    first, *others = (degraded([each], reading_with(), [1], {"frames": 7})[1] for each in sources)
    assert all(np.array_equal(other.array(), first.array()) for other in others)


def test_sources_with_the_same_paths_are_told_apart_and_nothing_is_said_twice(raw, aligned, capsys):
    shutil.copytree(raw / "ann/1", "more/bob/2")
    shutil.copytree(raw / "ann/2", "more/Bob/3")
    Path("more/bob/2/041.png").write_text("broken")
    reading = ReadOptions(
        {"size": SIZE, "kind": "agi"}, None, named_layout(LAYOUT), parse_selector("take=2")
    )
    open_sources([raw, "more"], reading, Machine())
    said_once = capsys.readouterr().err
    data, copies = degraded([raw, "more"], reading, [1, 2], {"step": 2})
    assert data.catalog.paths.tolist() == ["ann/2", "bob/2", "bob/2"]
    expected = [aligned[index][::2].mean(0) / 255 for index in (3, 0)]
    np.testing.assert_allclose(copies.array(), expected, atol=1e-6)
    assert "spells" in said_once and capsys.readouterr().err == said_once


def test_a_stored_gallery_sets_the_size_but_cannot_be_spoiled(raw, aligned):
    run("templates", raw, f"--layout {LAYOUT} --size 32x22 --kind agi --select take=1 -o old.h5")
    shutil.copytree(raw / "bob/2", "new/bob/2")
    reading = ReadOptions(layout=named_layout(LAYOUT))
    data, copies = degraded(["old.h5", "new"], reading, [2], {"step": 2})
    np.testing.assert_allclose(copies.array()[0], aligned[3][::2].mean(0) / 255, atol=1e-6)
    _, like_a_model = degraded(["new"], reading, [0], {"step": 2}, TemplateSpec.of(data))
    assert np.array_equal(like_a_model.array(), copies.array())
    for sources, options in ((["old.h5", "new"], reading), (["old.h5"], ReadOptions())):
        with pytest.raises(UsageError, match=r"old\.h5, which already holds templates"):
            degraded(sources, options, [0], {"step": 2})


def test_finished_pictures_take_hide_but_have_no_frames():
    picture = np.random.default_rng(0).integers(1, 256, SIZE, np.uint8)
    save("faces/ann", [picture, picture[::-1]], name="{}.png")
    reading = reading_with("{subject}/{take}.png", kind="image")
    _, copies = degraded(["faces"], reading, [0], {"hide": "0-0.5"})
    picture[:16] = 0
    np.testing.assert_allclose(copies.array()[0], picture / 255, atol=1e-6)
    with pytest.raises(UsageError, match="only height and hide"):
        degraded(["faces"], reading, [0], {"frames": 3})


def test_a_probe_that_changed_meanwhile_is_an_error(raw):
    shutil.copytree(raw / "ann", "set/ann")
    reading, machine = reading_with(), Machine()
    data = open_sources(["set"], reading, machine)
    Path("set/ann/2/007.png").unlink()
    with pytest.raises(GaitError, match="ann/2 changed"):
        with_degraded_probes(["set"], reading, None, data, np.array([1]), {"step": 2}, machine)
