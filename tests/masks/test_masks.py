"""Masks are read however they were saved, and bad frames are accounted for."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import info, refused, run, save, templates_of, walk
from PIL import Image

picture = Image.fromarray


def palette(mask, colours, **info):
    image = picture(mask // 255).convert("P")
    image.putpalette(colours)
    image.info.update(info)
    return image


def layers(*planes):
    return picture(np.dstack(np.broadcast_arrays(*map(np.uint8, planes))))


FORMS = {
    "one-bit.png": lambda m: picture(m > 0),
    "zero-one.png": lambda m: picture(m // 255),
    "zero-one-16.png": lambda m: picture((m // 255).astype(np.uint16)),
    "full-16.png": lambda m: picture(m.astype(np.uint16) * 257),
    "rgb.png": lambda m: layers(m, m, m),
    "red-on-white.png": lambda m: layers(255, ~m, ~m),
    "palette.png": lambda m: palette(m, [0, 0, 0, 128, 0, 0]),
    "palette-alpha.png": lambda m: palette(m, [0] * 6, transparency=0),
    "grey-opaque.png": lambda m: layers(m, 255),
    "grey-alpha.png": lambda m: layers(m, m),
    "alpha-on-black.png": lambda m: layers(0, 0, 0, m),
    "alpha-on-white.png": lambda m: layers(255, 255, 255, m),
    "inverted.png": lambda m: picture(~m),
    "inverted-bit.png": lambda m: picture(m == 0),
    "grey-ground.png": lambda m: picture(m // 2 + 40),
    "upper.PNG": picture,
    "bitmap.pbm": lambda m: picture(m > 0),
    "grey.pgm": picture,
    "windows.bmp": picture,
    "tagged.tif": picture,
    "floats.tiff": lambda m: picture(m / np.float32(255)),
    "graphics.gif": picture,
    "sizes.png": lambda m: picture(np.pad(m, [(0, int(m.sum()) % 7), (0, int(m.sum()) % 11)])),
    "lossy.jpg": picture,
    "lossy-inverted.jpeg": lambda m: picture(~m),
}


def test_every_way_to_save_a_mask_gives_the_same_template():
    frames = walk(frames=8, noise=1)[:, :, ::-1].copy()
    save("data/clean", frames)
    for name, form in FORMS.items():
        (folder := Path("data", name)).mkdir()
        for number, frame in enumerate(frames):
            form(frame).save(folder / f"{number}{folder.suffix}")
    templates = templates_of("data --layout {subject} --kind agi --strict")
    for name in FORMS:
        assert abs(templates[name] - templates["clean"]).mean() <= (
            0.002 if "lossy" in name else 0
        ), name


@pytest.mark.parametrize("black_on_white", [False, True])
def test_shadows_along_the_border_turn_no_frame_inside_out(black_on_white):
    frames = walk(travel=0, size=(64, 44))
    frames[::3, -2:] = 255
    frames[1, :, [0, -1]] = frames[1, -1] = 255
    save("data/a", ~frames if black_on_white else frames)
    templates = templates_of("data --layout {subject} --aligned --kind agi")
    assert np.allclose(templates["a"], frames.mean(0) / 255, atol=1e-6)


def test_a_flash_is_no_walker():
    frames = walk()
    flash = np.full_like(frames[0], 255)
    flash[50:56, 70:74] = 0
    save("data/clean", frames)
    save("data/flash", [*frames, flash])
    templates = templates_of("data --layout {subject} --kind agi")
    assert np.array_equal(templates["flash"], templates["clean"])


def test_softened_edges_are_still_a_mask():
    frames = [
        cv2.resize(f, (44, 64), interpolation=cv2.INTER_AREA)
        for f in walk(travel=0, size=(180, 124))
    ]
    save("data/a", frames)
    templates = templates_of("data --layout {subject} --aligned --kind agi --strict")
    assert np.allclose(templates["a"], np.mean(np.array(frames) > 127, axis=0), atol=1e-6)


@pytest.mark.parametrize("kind", ["gei", "photograph"])
def test_grey_pictures_are_refused_with_a_pointer(kind):
    noise = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8)
    grey = walk(travel=0).mean(0).astype(np.uint8) if kind == "gei" else cv2.resize(noise, (90, 90))
    save("data/a", [grey] * 5)
    message = refused("templates data --layout {subject} -o out.h5")
    assert "--kind image" in message and "data: the frames of a " in message
    assert not Path("out.h5").exists()
    run("templates data --layout {subject} --mask-level 0.5 --aligned -o out.h5")


def test_bad_frames_and_sequences_are_skipped_counted_and_listed():
    frames = walk(frames=30)
    frames[3], frames[8] = 0, 255
    save("data/good", frames)
    save("data/short", frames[:2])
    Path("data/empty").mkdir()
    Path("data/good/015.png").write_bytes(Path("data/good/015.png").read_bytes()[:100])
    Path("data/good/020.png").write_text("not a picture")
    Path("data/good/025.png").write_bytes(b"")
    Path("data/good/preview.png").write_bytes(Path("data/good/001.png").read_bytes())
    warning, summary = run("templates data --layout {subject} -o out.h5").stderr.splitlines()
    assert "2 subjects" in warning and "empty" in warning and "short" in warning
    assert "2 sequences" in summary and "6 frames" in summary
    assert {(s["path"], s["reason"], *s["files"]) for s in info("out.h5")["skipped"]} == {
        ("empty", "empty"),
        ("short", "too short"),
        ("good", "blank", "004.png"),
        ("good", "all white", "009.png"),
        ("good", "unreadable", "015.png", "020.png", "025.png"),
        ("good", "not a numbered frame", "preview.png"),
    }
    assert "all white" in run("info out.h5").stdout
    assert run("templates data --layout {subject} -o out.h5 --quiet").stderr == f"{warning}\n"
    assert "--strict" in refused("templates data --layout {subject} --strict -o no.h5")
    assert "nothing usable" in refused(
        "templates data --layout {subject} --select subject=short -o no.h5"
    )
    assert sorted(path.name for path in Path().iterdir()) == ["data", "out.h5"]
