"""A walk gives the same templates in whatever file or folder it was saved."""

import pickle
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from helpers import refused, run, save, walk
from PIL import Image

import gaitcli
from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.datasets.files import StackChoice, reader_for
from gaitcli.datasets.pickles import pickled_arrays
from gaitcli.store.array_files import holds_arrays

WALKS = {
    f"{subject}-nm-{take}-090": walk(frames=14, seed=seed, size=(60, 90))
    for seed, (subject, take) in enumerate([("001", "01"), ("001", "02"), ("002", "01")])
}
FRAMES = WALKS["001-nm-01-090"]


def as_animation(path, frames):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others)


def as_cells(path, frames):
    cells = np.empty(len(frames), object)
    cells[:] = list(frames)
    scipy.io.savemat(path, {"frames": cells})


SAVERS = {
    "npy": np.save,
    "bool.npy": lambda path, frames: np.save(path, frames > 0),
    "channel.npy": lambda path, frames: np.save(path, frames[:, None] / 255),
    "last.npy": lambda path, frames: np.save(path, frames.transpose(1, 2, 0)),
    "npz": lambda path, frames: np.savez_compressed(path, masks=frames, times=np.arange(14)),
    "mat": lambda path, frames: scipy.io.savemat(path, {"sil": frames.transpose(1, 2, 0)}),
    "rgb.mat": lambda path, f: scipy.io.savemat(path, {"v": np.stack([f.T] * 3, 2).swapaxes(0, 1)}),
    "cells.mat": as_cells,
    "pkl": lambda path, frames: path.write_bytes(pickle.dumps(frames)),
    "dict.pkl": lambda path, frames: path.write_bytes(pickle.dumps({"sils": frames, "fps": 25})),
    "gif": as_animation,
    "tif": as_animation,
}


def load(source="data", **options):
    return gaitcli.load(source, kind="agi", jobs=1, strict=True, **options)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    for name, frames in WALKS.items():
        save(root / f"{name[:3]}/{name[4:9]}/090", frames)
    return load(root)


def assert_same(found, expected):
    for label in ("subject", "condition", "take", "view"):
        assert found.labels[label].tolist() == expected.labels[label].tolist()
    assert np.array_equal(found.array(), expected.array())


@pytest.mark.parametrize("form", SAVERS)
@pytest.mark.parametrize("name", ["{0}-{1}-{2}-{3}", "{0}/{1}-{2}/{3}", "{0}/{1}-{2}/{3}/walk"])
def test_a_walk_may_be_one_file(form, name, expected):
    for labels, frames in WALKS.items():
        path = Path("data", f"{name.format(*labels.split('-'))}.{form.split('.')[-1]}")
        path.parent.mkdir(parents=True, exist_ok=True)
        SAVERS[form](path, frames)
    assert_same(load(), expected)


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("{}-{{:03}}.png", None),
        ("{}-{{:03}}.png", "{subject}-{condition}-{take}-{view}"),
        ("{}-{{}}.png", "{subject}-{condition}-{take}-{view}-*"),
        ("{}_f{{}}.png", "{subject}-{condition}-{take}-{view}_f{frame}.png"),
        ("{{}}_{}.png", "{frame}_{subject}-{condition}-{take}-{view}"),
    ],
)
def test_a_flat_folder_of_frames_is_grouped_into_walks(name, layout, expected):
    for labels, frames in WALKS.items():
        save("data", frames, name=name.format(labels))
    shutil.make_archive("data", "gztar", "data")
    for source in ("data", "data.tar.gz"):
        assert_same(found := load(source, layout=layout), expected)
        assert "frame" not in found.labels


@pytest.mark.parametrize("ending", ["npy", "gif"])
def test_a_loose_pattern_does_not_take_the_source_for_a_subject(ending):
    for name in ("ada/1", "ada/2", "ben/1", "ben/2"):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        SAVERS[ending](Path(f"data/{name}.{ending}"), FRAMES)
    assert list(load(layout="{subject}/{take}").labels["subject"]) == ["ada", "ada", "ben", "ben"]


def test_each_file_of_an_inbox_is_a_walk(expected):
    Path("inbox").mkdir()
    np.save("inbox/early.npy", FRAMES)
    as_animation("inbox/noon.gif", FRAMES)
    SAVERS["mat"]("inbox/late.mat", WALKS["002-nm-01-090"])
    identify = partial(gaitcli.identify, enrolled=expected, method="none", jobs=1)
    named = {walk["sequence"]: walk["match"] for walk in identify("inbox").summary["sequences"]}
    assert named == {"early": "001", "late": "002", "noon": "001"}
    assert identify("inbox/late.mat").summary["sequences"][0]["match"] == "002"


def test_several_arrays_or_an_unclear_order_say_how_to_choose(expected):
    Path("data").mkdir()
    np.savez("data/001-nm-01-090.npz", masks=FRAMES, depth=FRAMES[::-1] // 2)
    assert "--array, which may be masks (14x60x90), depth" in refused("templates data -o o.h5")
    assert np.array_equal(load(array="masks").array()[0], expected.array()[0])

    boxes = np.zeros((20, 30, 25), np.uint8)
    boxes[5:12, 8:15, 6:13] = 255
    np.savez("data/001-nm-01-090.npz", boxes)
    assert "--frame-axis first" in refused("templates data -o o.h5")
    for axis, size in (("first", (30, 25)), ("last", (20, 30))):
        found = gaitcli.load("data", frame_axis=axis, aligned=True, jobs=1, quiet=True)
        assert found.array().shape[1:] == size


def test_the_options_for_arrays_do_not_apply_to_pictures(small):
    assert "--array does not apply" in refused("templates", small, "--array a -o o.h5", status=2)


@pytest.mark.parametrize("ending", ["npy", "npz", "mat", "pkl"])
def test_a_cut_off_file_is_a_counted_skip(ending):
    Path("data").mkdir()
    for name, frames in WALKS.items():
        SAVERS[ending](path := Path(f"data/{name}.{ending}"), frames)
    path.write_bytes(path.read_bytes()[:-300])
    assert "skipped 1 sequence" in run("templates data -o o.h5").stderr


def test_an_array_of_objects_is_not_loaded_and_a_huge_one_is_not_allocated():
    np.save("objects.npy", np.array([print] * 8, object).reshape(2, 2, 2))
    with pytest.raises(UnusableFrameError):
        reader_for(".npy").frames(Path("objects.npy").read_bytes())
    with open("huge.npy", "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10_000, 4000, 4000)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(GaitError, match="past the limit"):
        reader_for(".npy").frames(Path("huge.npy").read_bytes())


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_a_large_pickle_is_read_in_place_and_rightly(protocol):
    frames = np.random.default_rng(0).integers(0, 255, (66, 40, 30), np.uint8)
    for stored in (frames, np.asfortranarray(frames), frames.astype(">u2")):
        content = pickle.dumps(stored, protocol)
        assert np.array_equal(pickled_arrays(content)[""], frames)
    content = pickle.dumps(frames, protocol)
    assert np.shares_memory(pickled_arrays(content)[""], np.frombuffer(content, np.uint8))


def frames_in(path, array=None):
    return reader_for(path).frames(Path(path).read_bytes(), StackChoice(array, None))


TWO_WALKS = list(WALKS.values())[:2]


def test_walks_in_structs_and_cells_are_listed_and_can_be_chosen():
    ada, ben = (frames.transpose(1, 2, 0) for frames in TWO_WALKS)
    cells = np.empty(2, object)
    cells[0], cells[1] = ada, ben
    scipy.io.savemat("a.mat", {"masks": {"ada": ada, "more": {"ben": ben}}, "walks": cells})
    with pytest.raises(GaitError, match=r"masks.ada \(60x90x14\), masks.more.ben .* walks.1"):
        frames_in("a.mat")
    for name, index in {"masks.ada": 0, "ben": 1, "walks.2": 1}.items():
        assert np.array_equal(frames_in("a.mat", name), TWO_WALKS[index])
    assert not holds_arrays(Path("a.mat"))


@pytest.mark.parametrize("path", ["a.npy", "a.pkl"])
def test_arrays_that_were_written_in_turn_are_all_seen(path):
    with open(path, "wb") as file:
        for frames in TWO_WALKS:
            np.save(file, frames) if path == "a.npy" else pickle.dump(frames, file)
    with pytest.raises(GaitError, match="several arrays"):
        frames_in(path)
    assert np.array_equal(frames_in(path, "2"), TWO_WALKS[1])


@pytest.mark.parametrize("count", [2, 3, 6])
@pytest.mark.parametrize("axis", [0, 3])
def test_an_axis_of_walks_is_not_taken_for_channels(count, axis):
    walks = np.stack([np.roll(FRAMES > 0, shift, 0) for shift in range(count)], axis)
    np.save("a.npy", walks)
    with pytest.raises(UnusableFrameError, match="several walks"):
        frames_in("a.npy")
    np.savez("a.npz", first=FRAMES, others=walks)
    with pytest.raises(GaitError, match="several arrays"):
        frames_in("a.npz")


def test_a_coloured_mask_is_one_walk():
    coloured = (FRAMES > 0)[..., None] * np.array([200, 0, 90], np.uint8)
    np.save("a.npy", coloured)
    assert np.array_equal(frames_in("a.npy"), coloured)


def test_python_objects_beside_a_walk_are_named_if_they_could_be_walks():
    np.savez("a.npz", first=FRAMES, settings={"fps": 25})
    assert np.array_equal(frames_in("a.npz"), FRAMES)
    np.savez("a.npz", first=FRAMES, others=np.array([FRAMES, FRAMES[1:]], object))
    with pytest.raises(GaitError, match=r"others \(Python objects"):
        frames_in("a.npz")
