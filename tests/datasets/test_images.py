"""Picture files are decoded within the limit, and may hold several pictures."""

from pathlib import Path

import numpy as np
import pytest
from helpers import info, read, save, templates_of, walk
from PIL import Image

from gaitcli.core.errors import GaitError
from gaitcli.datasets.images import decode


def save_as_one(path, frames):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, lossless=True)


@pytest.mark.parametrize("ending", ["tif", "gif", "png", "webp"])
def test_every_picture_in_a_file_is_a_frame(ending):
    frames = walk(frames=40)
    save("data/001/fn00", frames)
    save_as_one(f"data/002/fn00/walk.{ending}", frames)
    save_as_one(f"data/003/fn00/1.{ending}", frames[:15])
    save_as_one(f"data/003/fn00/2.{ending}", frames[15:])
    plain, *others = templates_of("data --strict").values()
    Path("list.csv").write_text(f"path,subject\ndata/002/fn00/walk.{ending},a\n")
    others += templates_of("list.csv --strict").values()
    assert len(others) == 3 and all(np.array_equal(plain, other) for other in others)


def test_a_range_counts_the_pictures_in_a_file_and_a_finished_image_has_one():
    save_as_one("walk.tif", frames := walk(frames=20, travel=0))
    Path("list.csv").write_text("path,subject,first,last\nwalk.tif,a,3,16\n")
    [template] = templates_of("list.csv --aligned --kind agi").values()
    assert np.allclose(255 * template, frames[2:16].mean(0), atol=1e-3)
    templates_of("list.csv --kind image")
    assert [skip["frames"] for skip in info("made.h5")["skipped"]] == [19]
    assert read("made.h5", "sequences/frames_used").tolist() == [1]


@pytest.mark.parametrize("name", ["a.png", "a.bmp"])
def test_a_picture_past_the_limit_is_refused_by_either_decoder(name, monkeypatch):
    monkeypatch.setattr("gaitcli.core.limits.FRAME_PIXELS", 12)
    Image.new("L", (4, 3), 7).save(name)
    assert np.array_equal(decode(Path(name).read_bytes()), np.full((3, 4), 7))
    Image.new("L", (4, 4)).save(name)
    with pytest.raises(GaitError, match="past the limit"):
        decode(Path(name).read_bytes())
