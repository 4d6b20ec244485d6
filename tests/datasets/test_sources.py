import os
import pickle
import random
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import info, read, refused, run, save, templates_of, walk

from gaitcli.datasets.frame_order import in_frame_order
from gaitcli.datasets.pickles import pickled_arrays


@pytest.fixture
def expected(small):
    return templates_of(small)


def assert_same(found, expected):
    assert list(found) == list(expected)
    assert all(np.array_equal(found[name], expected[name]) for name in expected)


@pytest.mark.parametrize(
    ("preset", "path", "labels"),
    [
        ("casia-a", "fyc/45_2/", {"subject": "fyc", "take": "2", "view": "45"}),
        (
            "casia-b",
            "001/nm-01/090/",
            {"subject": "001", "condition": "nm", "take": "01", "view": "090"},
        ),
        ("casia-c", "001/fn03/", {"subject": "001", "condition": "fn", "take": "03"}),
        ("ou-isir-a", "00001/probe_2km/", {"subject": "00001", "condition": "probe", "speed": "2"}),
        ("ou-mvlp", "Silhouette_090-00/00001/", {"subject": "00001", "take": "00", "view": "090"}),
        ("tum-gaid", "p003/n05/", {"subject": "003", "condition": "n", "take": "05"}),
        ("usf", "gallery/01/", {"subject": "01", "condition": "gallery"}),
        ("yale", "subject01.happy", {"subject": "01", "condition": "happy"}),
        ("orl", "s1/7.pgm", {"subject": "1", "take": "7"}),
        (
            "casia-b-gei",
            "001/cl-02/000.jpg",
            {"subject": "001", "condition": "cl", "take": "02", "view": "000"},
        ),
    ],
)
def test_presets_are_recognised_below_a_wrapping_folder(preset, path, labels):
    for name in ("001.png", "002.png") if path.endswith("/") else ("",):
        (file := Path("download/Data Set", path + name)).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    Path("download/Data Set/README").touch()
    found = info("download")
    assert (found["layout"], found["sequences"]) == (preset, 1)
    assert found["labels"] == {name: [value] for name, value in labels.items()}


def test_patterns_and_layout_files_give_further_labels():
    save("data/site A/Zoë 李/run03_x", walk())
    templates_of("data --layout 'site {site}/{subject}/{condition}{take}_*'")
    labels = [read("made.h5", name)[0] for name in ("site", "subject", "condition", "take", "view")]
    assert labels == ["A", "Zoë 李", "run", "03", ""]
    Path("mine.toml").write_text("pattern = '{subject}/*/'\naligned = true\n")
    assert info("data --layout mine.toml")["aligned"] == "yes"
    Path("mine.toml").write_text("pattern = '{subject}/*/'\nalined = true\n")
    assert "alined" in refused("info data --layout mine.toml")


def test_a_layout_that_matches_nothing_shows_both_sides(small):
    message = refused("templates", small, "--layout casia-c -o out.h5")
    assert "{subject}/{condition" in message and "/090/001.png" in message
    save("data/x", walk())
    assert "--layout" in refused("templates data -o out.h5")
    assert "no such" in refused("templates nowhere -o out.h5")


@pytest.mark.parametrize("layout", ["", "--layout {subject}/{condition}/{view}"])
def test_a_folder_nested_twice_is_reported(small, layout):
    shutil.copytree(small, "data")
    Path("data/002/nm-01/090").rename("inner")
    Path("data/002/nm-01/090").mkdir()
    Path("inner").rename("data/002/nm-01/090/090")
    assert "002/nm-01/090/090" in run("templates data -o out.h5", layout).stderr
    assert read("out.h5", "sequences/rows").astype(bool).sum() == 11
    assert ("outside the layout", 20) in [
        (s["reason"], s["frames"]) for s in info("out.h5")["skipped"]
    ]


def test_litter_and_links_change_nothing(small, expected):
    shutil.copytree(small, root := Path("my data/wrapper"))
    folder = root / "001/nm-01/090"
    for name in (".DS_Store", "Thumbs.db", "._001.png", "README", "notes.txt", "desktop.ini"):
        for place in (root, folder, folder.parent):
            (place / name).write_bytes(b"\0\5litter")
    shutil.copytree(root / "002", root / "__MACOSX/002")
    (folder / "004.png").rename(folder / "004.PNG")
    (root / "003").rename("elsewhere")
    (root / "003").symlink_to(Path("elsewhere").absolute())
    for link, target in {
        "loop": ".",
        "up": "../..",
        "self": "self",
        "LICENSE": "gone",
    }.items():
        (root / link).symlink_to(target)
    assert_same(templates_of(Path("my data"), "--strict"), expected)


def pack(name, root, files, mode="w:gz"):
    with tarfile.open(name, mode) as archive:
        for file in files:
            archive.add(file, file.relative_to(root), recursive=False)


def test_archives_give_what_their_folders_give(small, expected):
    Path("packed").mkdir()
    Path("bare").mkdir()
    for subject in small.iterdir():
        pack(f"packed/{subject.name}.tar.gz", small, subject.rglob("*"))
        pack(f"bare/{subject.name}.TGZ", subject, subject.rglob("*"))
    shuffled = random.Random(0).sample(files := list(small.rglob("*")), len(files))
    pack("shuffled.tar.xz", small.parent, shuffled, "w:xz")
    pack("outer.tar", Path(), Path("packed").iterdir(), "w")
    shutil.make_archive("plain", "zip", small)
    shutil.make_archive("nested", "zip", ".", "packed")
    prints = read("made.h5", "sequences/fingerprint")
    for source in ("packed", "bare", "shuffled.tar.xz", "outer.tar", "plain.zip", "nested.zip"):
        assert_same(templates_of(source, "--strict"), expected)
        assert read("made.h5", "sequences/fingerprint") == prints
    shutil.copytree(small / "001", "packed/001")
    assert_same(templates_of("packed"), expected)


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_a_cut_off_archive_is_an_error_and_not_a_smaller_data_set(small, kind):
    path = Path(shutil.make_archive("data", kind, small))
    cut = path.stat().st_size // 2
    if kind == "tar":  # Between two members, where nothing looks wrong.
        with tarfile.open(path) as archive:
            cut = archive.getmembers()[100].offset
    path.write_bytes(path.read_bytes()[:cut])
    assert path.name in refused("templates", path, "-o out.h5")


def test_a_damaged_zip_member_is_one_unreadable_frame(small):
    with zipfile.ZipFile("data.zip", "w") as archive:
        for file in sorted(small.rglob("*.png")):
            archive.write(file, file.relative_to(small))
    content = bytearray(Path("data.zip").read_bytes())
    content[120] ^= 255
    Path("data.zip").write_bytes(content)
    assert "1 unreadable" in run("templates data.zip -o out.h5").stderr


@pytest.mark.parametrize("protocol", range(6))
def test_pickles_of_any_protocol_and_order(protocol):
    frames = np.random.default_rng(0).integers(0, 255, (3, 4, 5), np.uint8)
    transposed = frames.transpose(1, 2, 0).copy().transpose(2, 0, 1)
    by_column = np.asfortranarray(frames)
    for stored in (frames, by_column, transposed, frames.astype(">u2"), list(frames)):
        assert np.array_equal(pickled_arrays(pickle.dumps(stored, protocol))[""], frames)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_opengait_pickles_load_as_aligned_and_never_run_code():
    frames = walk(travel=0, size=(64, 64))
    for subject, stored in (
        ("001", frames),
        ("002", MakesAFolder()),
        ("003", frames.astype(object)),
    ):
        (folder := Path(f"data/{subject}/nm-01/090")).mkdir(parents=True)
        (folder / "090.pkl").write_bytes(pickle.dumps(stored))
    found = templates_of("data --kind agi")
    assert list(found) == ["001/nm-01/090"]
    assert np.allclose(found["001/nm-01/090"], frames.mean(0) / 255, atol=1e-6)
    assert not Path("ran").exists()
    assert {s["reason"] for s in info("made.h5")["skipped"]} == {"not an array of frames"}


@pytest.mark.parametrize(
    ("names", "numbers", "strays"),
    [
        ("f9 f10 f8", [8, 9, 10], []),
        ("a_2_cam1 a_1_cam1", [1, 2], []),
        ("1 2 3 4 2~-~Copy cover", [1, 2, 3, 4], ["2 - Copy.png", "cover.png"]),
        ("1 2 1~(1) 2~(1)", [1, 2], ["1 (1).png", "2 (1).png"]),
        ("b a c", [0, 1, 2], []),
    ],
)
def test_frame_numbers_come_from_names(names, numbers, strays):
    found = in_frame_order([f"{name.replace('~', ' ')}.png" for name in names.split()])
    assert (found.numbers, found.strays) == (numbers, strays)


MANIFEST = "path,subject,take,first,last\nwalks/é,007,01,1,14\nwalks/é,008,02,15,\n"


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST.encode(),
        MANIFEST.replace("\n", "\r\n").replace(",", ";").replace("/", "\\").encode("utf-8-sig"),
        MANIFEST.replace(",", "\t").encode("utf-16"),
        (
            "My walks,,\n\n" + MANIFEST.replace("path,subject", " Path , SUBJECT") + ",,,,\n"
        ).encode(),
        MANIFEST.encode("utf-32"),
        MANIFEST.replace("007", "007\xa0").encode(),
        MANIFEST.replace("14", "14.0").replace("é", "e\u0301").encode(),
    ],
)
def test_a_manifest_gives_labels_and_ranges_however_it_was_saved(content):
    save("set/walks/é", frames := walk(frames=30, travel=0))
    Path("set/list.csv").write_bytes(content)
    rows = np.concatenate(list(templates_of("set/list.csv --aligned --kind agi").values()))
    assert np.allclose(255 * rows, [frames[:14].mean(0), frames[14:].mean(0)], atol=1e-3)
    assert (read("made.h5", "subject"), read("made.h5", "take")) == (["007", "008"], ["01", "02"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("x,1,,", "does not exist"),
        ("a,,,", "subject"),
        ("a,1,1.234,", "1.234"),
        ("a,1,9,2", "after"),
        pytest.param(f"a,1,{'9' * 4000},", "plain digits", id="long frame number"),
        pytest.param(f"a,{'9' * 5000},,", "past the limit", id="long label"),
        ("a,1,,,7", "no name"),
    ],
)
def test_a_faulty_manifest_row_is_named(row, cause):
    save("a", walk())
    Path("list.csv").write_text(f"path,subject,first,last\n{row}\n")
    message = refused("templates list.csv -o out.h5")
    assert "list.csv, line 2" in message and cause in message


@pytest.mark.parametrize("name", ["串拦风坎串拦风坎", "Vuno 👩‍💻 ✅", "Zoë\xa0Núñez"])
def test_labels_in_any_script_are_read_as_typed(name):
    save("a", walk())
    Path("list.csv").write_text(f"path,subject,first\na,Zoë,1\na,{name},2\n", "utf-8")
    assert set(info("list.csv")["labels"]["subject"]) == {"Zoë", name.replace("\xa0", " ")}


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("7", "'007' in line 2"),
        ("7.0", "'007' in line 2"),
        ("007.", "'007' in line 2"),
        ("0\0007", "not plain text"),
    ],
)
def test_a_subject_spelled_two_ways_is_refused(other, cause):
    save("a", walk())
    Path("list.csv").write_text(f"path,subject,first\na,007,1\na,{other},2\n")
    assert cause in refused("info list.csv")


def test_a_manifest_in_a_code_page_is_refused_and_not_garbled():
    save("a", walk())
    Path("list.csv").write_bytes("path,subject\na,Łukasz\n".encode("cp1250"))
    assert "line 2: unknown encoding; save it as UTF-8" in refused("info list.csv")


def test_only_first_and_last_cut_frames():
    save("a", walk(frames=20, travel=0))
    Path("list.csv").write_text("path,subject,start,end,first_frame,last_frame\na,1,9,14,2,x\n")
    templates_of("list.csv")
    assert read("made.h5", "sequences/frames_found").tolist() == [20]
    assert (read("made.h5", "start")[0], read("made.h5", "last_frame")[0]) == ("9", "x")
