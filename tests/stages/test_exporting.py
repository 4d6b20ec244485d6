"""The command `silhouettes`, whose folder is a source again."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import evaluate, printed, read, refused, run, save, walk

import gaitcli
from benchmarks.films import Scene, crossing, filmed, write_video
from benchmarks.walkers import Body
from gaitcli import silhouettes
from gaitcli.core.errors import GaitError
from gaitcli.store.export_folder import FrameFolder


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The arguments that read a folder of videos, and one of masks with a gap and a turn."""
    root = tmp_path_factory.mktemp("sources")
    masks = crossing(Body(), (120, 160))[:56]
    write_video(root / "videos" / "ann_1.mp4", filmed(masks, Scene(shadow=0.3)))
    for take in (1, 2):
        frames = walk(frames=24, noise=1, seed=take)
        numbers = [*range(1, 10), *range(11, 50)]
        save(root / "masks" / f"ann_{take}", np.concatenate([frames, frames[::-1, :, :]]), numbers)
    return {name: (root / name, "--layout {subject}_{take}") for name in ("videos", "masks")}


@cache
def source_templates(*arguments):
    printed("templates", *arguments, "-o source.h5")
    return stored_columns("source.h5")


def stored_columns(path):
    return [read(path, name) for name in ("templates", "subject", "take", "condition", "view")]


@pytest.mark.parametrize(
    "source, kinds", [("videos", ["gei"]), ("masks", ["gei", "agi"])], ids=["videos", "masks"]
)
@pytest.mark.parametrize(
    "form, size, png_shape",
    [
        ("", "", (128, 88)),
        ("--no-align", "", (120, 160)),
        ("--format opengait", "--size 64x64", None),
    ],
)
def test_the_folder_gives_the_templates_of_its_source(
    sources, source, kinds, form, size, png_shape
):
    printed("silhouettes", *sources[source], form, "-o out")
    for kind in kinds:
        printed(f"templates out --kind {kind} -o exported.h5")
        expected = source_templates(*sources[source], size, f"--kind {kind}")
        assert all(map(np.array_equal, stored_columns("exported.h5"), expected))
    if png_shape:
        frames = [cv2.imread(str(path), -1) for path in Path("out").rglob("*.png")]
        assert len(frames) > 30 and {frame.shape for frame in frames} == {png_shape}


def test_whole_masks_are_written_even_if_cleaning_would_drop_them_all():
    frames = [np.roll(frame, -np.nonzero(frame)[1].min(), axis=1) for frame in walk(frames=6)]
    save("data/ann", frames)
    assert "cut by the side" in refused("silhouettes data --layout {subject} -o out")
    printed("silhouettes data --layout {subject} --no-align -o out")
    written = [cv2.imread(str(path), -1) for path in sorted(Path("out").rglob("*.png"))]
    assert np.array_equal(written, frames)


def test_pickles_lie_in_opengait_s_tree_and_keep_the_protocol(small):
    printed("silhouettes", small, "--format opengait -o out")
    frames = pickle.loads(Path("out/001/nm-01/090/090.pkl").read_bytes())
    assert frames.dtype == np.uint8 and frames.shape[1:] == (64, 64)
    options = "--method none"
    assert evaluate("out", options)["probes"] == evaluate(small, "--size 64x64", options)["probes"]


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
    assert len(list(Path("out").rglob("*.png"))) > 30
    printed("templates", *sources["videos"], "-o lab.h5")
    assert "ann" in printed("identify out --enrolled lab.h5 --method none")


def test_templates_and_options_for_templates_are_refused(sources):
    printed("templates", *sources["masks"], "-o made.h5")
    assert "holds no frames" in refused("silhouettes made.h5 -o out")
    assert "--gabor" in refused("silhouettes", *sources["masks"], "--gabor -o out", status=2)
    assert not Path("out").exists()


QUIET = {"jobs": 1, "quiet": True}
FORMS = [{}, {"align": False}, {"format": "opengait"}]
WALK = "001/nm-01/090"


def export(source, output="out", **options):
    silhouettes(source, output=output, **QUIET | options)


def load(source, **options):
    return gaitcli.load(source, kind="agi", **QUIET | options)


def everything_in(folder):
    return {
        path.relative_to(folder): path.is_file() and path.read_bytes()
        for path in Path(folder).rglob("*")
    }


def hidden_folders():
    return [name for name in os.listdir() if name.startswith(".")]


@pytest.fixture(scope="module")
def six_walks(tmp_path_factory):
    root = tmp_path_factory.mktemp("six_walks")
    for number in (1, 2, 3):
        for take in (1, 5):
            frames = walk(frames=6, noise=1, seed=10 * number + take)
            save(root / f"00{number}/nm-0{take}/090", frames)
    return root


@pytest.fixture
def data(six_walks):
    """Three people with a gallery walk and a probe, in CASIA-B's folders."""
    return shutil.copytree(six_walks, "data")


def first_frame(folder="out"):
    return min(Path(folder, WALK).iterdir())


def replace_in(path, old, new):
    Path(path).write_bytes(Path(path).read_bytes().replace(old, new))


def link_in_place(path):
    path.symlink_to(path.rename("moved").resolve())


CHANGES = {
    "a frame": lambda: shutil.copy(first_frame(), f"out/{WALK}/000900.png"),
    "a pickle": lambda: Path("out/network.pkl").write_text("weights"),
    "a hidden file": lambda: Path("out/001/.notes").write_text("mine"),
    "an empty folder": lambda: Path("out/009").mkdir(),
    "a broken link": lambda: Path("out/link").symlink_to("nowhere"),
    "a link for a frame": lambda: link_in_place(first_frame()),
    "a link for a folder": lambda: link_in_place(Path("out/002")),
    "an edit of equal size": lambda: replace_in(first_frame(), b"IEND", b"IENE"),
    "a deleted frame": lambda: first_frame().unlink(),
    "a label": lambda: replace_in("out/manifest.csv", b",001,", b",Ada,"),
    "the record": lambda: replace_in("out/silhouettes.json", b'"casia-b"', b'"casia-c"'),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_stops_the_replacement(data, change):
    export(data)
    CHANGES[change]()
    before = everything_in("out")
    with pytest.raises(GaitError, match="choose another name"):
        export(data)
    assert everything_in("out") == before and not hidden_folders()


@pytest.mark.parametrize("form", FORMS)
def test_a_copy_of_an_export_is_replaced_and_a_folder_of_folders_is_not(data, form):
    export(data, "first", **form)
    shutil.copytree("first", "out", copy_function=shutil.copyfile)
    export(data, select="subject=2")
    assert sorted(os.listdir("out")) == ["002", "manifest.csv", "silhouettes.json"]
    Path("mine/plans").mkdir(parents=True)
    with pytest.raises(GaitError, match="holds plans"):
        export(data, "mine")


@pytest.mark.parametrize("owner, step", [(FrameFolder, "finish"), (Path, "chmod")])
def test_a_file_that_is_added_during_the_run_is_kept(data, monkeypatch, owner, step):
    export(data)
    expected, proceed = everything_in("out") | {Path("late.png"): b"mine"}, getattr(owner, step)
    add = Path("out/late.png").write_bytes
    monkeypatch.setattr(owner, step, lambda *given: (add(b"mine"), proceed(*given)))
    with pytest.raises(GaitError, match=r"late\.png"):
        export(data, select="subject=1")
    assert everything_in("out") == expected and not hidden_folders()


KILLED = """
import os, sys
from gaitcli import silhouettes
name, calls = sys.argv[1], iter(range(int(sys.argv[2])))
proceed = getattr(os, name)
setattr(os, name, lambda *a, **k: os._exit(9) if next(calls, None) is None else proceed(*a, **k))
silhouettes("data", output="out", select="subject=1", jobs=1, quiet=True)
"""


@pytest.mark.parametrize(
    "call, after, subjects",
    [("rename", 0, 3), ("rename", 1, 3), ("rename", 2, 1), ("unlink", 9, 1)],
)
def test_a_kill_leaves_one_whole_export_after_the_next_run(data, call, after, subjects):
    export(data)
    assert subprocess.run([sys.executable, "-c", KILLED, call, str(after)]).returncode == 9
    assert hidden_folders()
    with pytest.raises(GaitError, match="matches nothing"):
        export(data, select="subject=77")
    assert not hidden_folders() and len(load("out", strict=True)) == 2 * subjects


@pytest.mark.parametrize("way", ["manifest", "unselected", "folder link", "frame links", "part"])
def test_an_input_inside_the_output_stops_the_replacement(data, way):
    export(data, align=False)
    Path("list.csv").write_text(f"path,subject\nout/{WALK},a\ndata/002/nm-01/090,b\n")
    source = {"manifest": "list.csv", "unselected": "list.csv", "part": "out/001"}.get(way, data)
    if way == "folder link":
        Path("data/004").symlink_to("../out/001")
    elif way == "frame links":
        Path("data", WALK, "900.png").symlink_to(first_frame().resolve())
    before = everything_in("out")
    with pytest.raises(GaitError, match="overwrite an input"):
        export(source, **({"select": "subject=b"} if way == "unselected" else {}))
    assert everything_in("out") == before


def test_an_output_beside_the_walks_of_its_source_is_replaced(data):
    export(data, "data/out")
    first = everything_in("data/out")
    export(data, "data/out", strict=True)
    export(data, "data/out", strict=True, layout="casia-b")
    assert everything_in("data/out") == first


def test_an_export_without_a_record_of_its_files_is_read_but_not_replaced(data):
    export(data)
    expected, file = load("out").array(), Path("out/silhouettes.json")
    record = json.loads(file.read_text())
    kept = ("gaitcli_version", "settings", "finished", "protocol")
    file.write_text(json.dumps({key: record[key] for key in kept} | {"runs": {}}))
    assert np.array_equal(load("out", strict=True).array(), expected)
    with pytest.raises(GaitError, match="no record of its files"):
        export(data)


@pytest.mark.parametrize("first", FORMS)
def test_exports_of_exports_keep_the_identity_and_the_lost_walks(data, first):
    for frame in sorted(Path("data/002/nm-01/090").iterdir())[2:]:
        frame.unlink()
    export(data, "first", **first)
    export("first", "second", format="opengait")
    source = load(data).catalog
    for name in ("first", "second"):
        catalog = load(name).catalog
        for fact in ("path", "fingerprint", "skipped", "rows"):
            assert catalog.facts[fact].tolist() == source.facts[fact].tolist()
        probes = evaluate(name, "--kind agi --method none --unmated miss -j 1")["probes"]
        assert probes["nm"]["count"] == 3
        with pytest.raises(GaitError, match="002/nm-01/090: too short"):
            load(name, strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_an_export_is_a_copy_of_its_source_even_if_that_is_saved_again(data, form):
    export(data, **form)
    for frame in Path(data).rglob("*.png"):
        cv2.imwrite(str(frame.with_suffix(".bmp")), cv2.imread(str(frame), 0))
        frame.unlink()
    copies = load("out").catalog.copies_in(load(data, select="take=5").catalog)
    assert copies.tolist() == [False, True] * 3


def test_edited_and_moved_walks_keep_their_originals(data):
    export(data)
    cv2.imwrite(str(first_frame()), cv2.imread(str(first_frame()), 0)[:, ::-1])
    Path("out/002").rename("out/Ada")
    replace_in("out/manifest.csv", b"\n002/", b"\nAda/")
    source, catalog = load(data).catalog, load("out", strict=True).catalog
    assert catalog.copies_in(source).all()
    assert np.isin(catalog.fingerprints, source.fingerprints).tolist() == [False] + [True] * 5


def test_what_is_added_to_an_export_is_counted_until_the_manifest_lists_it(data):
    export(data, select="subject=1,2")
    shutil.copytree("data/003", "out/003")
    np.save("out/walk.npy", np.zeros((4, 8, 8)))
    counted = {skip.path: skip.frames for skip in load("out").skips}
    assert counted == {".": 1, "003/nm-01/090": 6, "003/nm-05/090": 6}
    with pytest.raises(GaitError, match="not in the export's manifest"):
        load("out", strict=True)
    Path("out/walk.npy").unlink()
    with open("out/manifest.csv", "a") as file:
        file.writelines(f"003/nm-{take}/090,003,nm,{take},090\n" for take in ("01", "05"))
    assert np.array_equal(load("out", strict=True).array(), load(data).array())


def test_a_protocol_of_the_user_s_travels_with_the_export(data):
    Path("split.toml").write_text('gallery = "take=5"\n[probes]\n"früh" = "take=1 subject=1,2"')
    Path("lab.toml").write_text('pattern = "{subject}/nm-{take}/{view}"\nprotocol = "split.toml"')
    export(data, "first", layout="lab.toml")
    options = "--kind agi --method none -j 1"
    expected = evaluate(data, "--layout lab.toml", options)["probes"]
    Path("split.toml").unlink()
    export("first")
    assert evaluate("out", options)["probes"] == expected and expected["früh"]["count"] == 2
    export("first")


def test_walks_outside_the_layout_are_written_and_counted(data):
    save("data/unsorted", walk(frames=12))
    export(data)
    exported = load("out")
    assert len(exported) == 6 and [skip.path for skip in exported.skips] == ["unsorted"]


@pytest.mark.parametrize("shape", [(128, 88), (32, 22), (128, 128), (64, 100)])
@pytest.mark.parametrize("size", [(64, 64), (96, 48)])
@pytest.mark.parametrize("through_png", [False, True])
def test_aligned_frames_keep_their_proportions_in_pickles(shape, size, through_png):
    (height, width), frames = shape, np.zeros((5, *shape), np.uint8)
    frames[:, :, width // 2 - height // 8 : width // 2 + height // 8] = 255
    save("data/00001/gallery_2km", frames)
    if through_png:
        export("data", "png")
    given = {} if size == (64, 64) else {"size": size}
    export("png" if through_png else "data", format="opengait", **given)
    [file] = Path("out").rglob("*.pkl")
    expected = np.zeros((5, *size), bool)
    expected[:, :, size[1] // 2 - size[0] // 8 : size[1] // 2 + size[0] // 8] = True
    assert np.array_equal(pickle.loads(file.read_bytes()) > 127, expected)
    assert load("out").array().shape == (1, *size)


def test_frames_that_were_taken_at_almost_one_time_are_all_written():
    save("data/001/nm-01/090", walk(frames=12), [*range(100, 1200, 100), 1101], "{:05}.png")
    export("data")
    assert len(list(Path("out").rglob("*.png"))) == 12
    export("data")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("way", ["part", "parent", "links", "manifest", "mixed", "zip", "gztar"])
def test_exported_walks_are_recognised_however_they_are_reached(data, form, way):
    Path("all").mkdir()
    export(data, "all/out", **form)
    source = {"part": "all/out/001", "parent": "all", "links": "links"}.get(way, "list.csv")
    Path("links").mkdir()
    Path("links/001").symlink_to("../all/out/001")
    other = f"{'data' if way == 'mixed' else 'all/out'}/001/nm-05/090"
    Path("list.csv").write_text(f"path,subject\nall/out/{WALK},1\n{other},1\n")
    if way in ("zip", "gztar"):
        source = shutil.make_archive("packed", way, "all")
    reached = load(source, select="subject=1")
    original = load(data, select="subject=1", **({"size": "64x64"} if "format" in form else {}))
    assert reached.catalog.fingerprints.tolist() == original.catalog.fingerprints.tolist()
    assert way == "mixed" or np.array_equal(reached.array(), original.array())
