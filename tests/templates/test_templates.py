"""Each kind of template against its definition."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import info, read, refused, run, save, templates_of, walk
from PIL import Image
from scipy.signal import fftconvolve

from gaitcli.templates.gabor import gabor

ALIGNED = "data --layout {subject} --aligned"


def literal_gabor(image):
    height, width = image.shape
    y, x = np.mgrid[1 - height : height, 1 - width : width]
    delta = 2 * np.pi

    def tile(scale, orientation):
        k, angle = np.pi * 2 ** (-(scale + 2) / 2), np.pi * orientation / 8
        wave = np.exp(1j * k * (np.cos(angle) * x + np.sin(angle) * y)) - np.exp(-(delta**2) / 2)
        kernel = k**2 / delta**2 * np.exp(-(k**2) * (x**2 + y**2) / (2 * delta**2)) * wave
        return abs(fftconvolve(image.astype(float), kernel, "same"))[::2, ::2]

    return np.block([[tile(scale, turn) for turn in range(8)] for scale in range(5)])


@pytest.mark.parametrize("shape", [(128, 88), (61, 80), (32, 22), (3, 2)])
def test_gabor_is_the_convolution_of_its_definition(shape):
    images = np.random.default_rng(0).random((3, *shape), np.float32)
    images[1], images[2] = 1, images[2] > 0.5
    for image, result in zip(images, gabor(images)):
        expected = literal_gabor(image)
        assert abs(result - expected).max() < 1e-5 * expected.max()


@pytest.fixture
def frames():
    frames = walk(frames=30, travel=0, size=(60, 44))
    save("data/a", frames, name="f{}.png")  # Unpadded, so f10 must follow f9.
    return frames / 255


def entropy(cycle):
    p = cycle.mean(0).clip(1e-30, 1 - 1e-16)
    return -p * np.log2(p) - (1 - p) * np.log2(1 - p)


@pytest.mark.parametrize(
    ("kind", "definition"),
    [
        ("gei", lambda c: c.mean(0)),
        ("geni", entropy),
        ("aei", lambda c: abs(np.diff(c, axis=0)).mean(0)),
    ],
)
def test_cycle_templates_follow_their_definitions(frames, kind, definition):
    rows = templates_of(ALIGNED, f"--kind {kind} --cycle-frames 13")["a"]
    assert np.allclose(rows, [definition(frames[:13]), definition(frames[13:26])], atol=1e-6)
    assert read("made.h5", "frame_count").tolist() == [13, 13]


def test_overlap_frame_step_and_agi(frames):
    rows = templates_of(ALIGNED, "--cycle-frames 12 --cycle-overlap 0.5")["a"]
    assert np.allclose(rows, [frames[s : s + 12].mean(0) for s in (0, 6, 12, 18)], atol=1e-6)
    assert np.allclose(templates_of(ALIGNED, "--kind agi")["a"], frames.mean(0), atol=1e-6)
    rows = templates_of(ALIGNED, "--kind agi --frame-step 4")["a"]
    assert np.allclose(rows, frames[::4].mean(0), atol=1e-6)


def test_a_cycle_may_end_on_the_last_frame_but_not_after_it(frames):
    assert len(templates_of(ALIGNED, "--cycle-frames 15")["a"]) == 2
    Path("data/a/f30.png").unlink()
    assert len(templates_of(ALIGNED, "--cycle-frames 15")["a"]) == 1


def test_the_table_of_kinds_does_not_import_opencv():
    code = "import sys, gaitcli.templates.kinds; assert 'cv2' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_too_short_for_a_cycle_gives_the_agi_and_says_so(frames):
    assert np.allclose(templates_of(ALIGNED, "--cycle-frames 31")["a"], frames.mean(0), atol=1e-6)
    assert read("made.h5", "cycle_frames").tolist() == [0]
    assert info("made.h5")["without_cycle"] == 1


def test_gabor_rows_keep_the_unfiltered_ones_beside_them(frames):
    direct = templates_of(ALIGNED, "--kind agi --gabor")["a"]
    assert np.allclose(read("made.h5", "unfiltered")[0], frames.mean(0), atol=1e-6)
    assert np.allclose(direct[0], literal_gabor(frames.mean(0)), atol=1e-5 * direct.max())
    run("templates", ALIGNED, "--kind agi -o plain.h5")
    assert np.array_equal(templates_of("plain.h5 --gabor")["a"], direct)


def test_images_are_scaled_by_their_type_and_nothing_else():
    grey = np.random.default_rng(0).integers(20, 200, (12, 10), np.uint8)
    Path("faces").mkdir()
    Image.fromarray(grey).save("faces/a.1.pgm")
    Image.fromarray(grey.astype(np.uint16) * 257).save("faces/b.1.png")
    Image.fromarray(grey).convert("RGB").save("faces/c.1.BMP")
    Image.fromarray(grey).save("faces/d.1", "GIF")
    options = "faces --kind image --layout {subject}.{take}"
    templates = templates_of(options)
    assert len(templates) == 4
    assert np.allclose(list(templates.values()), grey / 255, atol=1e-6)
    halved = grey.reshape(6, 2, 5, 2).mean((1, 3)) / 255
    assert np.allclose(templates_of(options, "--size 6x5")["d.1"], halved, atol=1e-6)
    Image.fromarray(grey[1:]).save("faces/e.1.png")
    assert "11x10" in refused("templates", options, "-o out.h5")


def test_gaps_and_turns_start_passes_but_two_dropped_frames_do_not():
    left = walk(frames=20)
    right = left[:, :, ::-1].copy()
    save("data/left", left)
    save("data/gap", [*left, *right], [*range(1, 21), *range(24, 44)])
    save("data/turn", [*left, *right])
    save("data/dropped", np.delete(left, [5, 6], 0), [n for n in range(1, 21) if n not in (6, 7)])
    save("data/milliseconds", left, range(0, 800, 40))
    templates = templates_of("data --layout {subject} --cycle-frames 13")
    passes = dict(zip(read("made.h5", "sequences/path"), read("made.h5", "sequences/passes")))
    assert passes == {"left": 1, "gap": 2, "turn": 2, "dropped": 1, "milliseconds": 1}
    # Forty frames would hold three cycles if one could span the two passes.
    assert len(templates["gap"]) == len(templates["turn"]) == 2
    assert np.allclose(templates["gap"], templates["left"], atol=0.02)
    assert abs(templates["turn"] - templates["left"]).mean() < 0.01
    assert read("made.h5", "frame_count")[0] == 11


@pytest.mark.parametrize(
    ("options", "blamed"),
    [
        ("--aligned --no-mirror", "--no-mirror"),
        ("--kind agi --cycle-frames 20", "--cycle-frames"),
        ("--size 128", "--size"),
        ("--cycle-overlap nan", "--cycle-overlap"),
    ],
)
def test_options_that_cannot_apply_are_wrong_command_lines(small, options, blamed):
    assert blamed in refused("templates", small, options, "-o out.h5", status=2)
