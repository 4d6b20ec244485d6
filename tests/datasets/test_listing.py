"""Every file in a source is used, or counted with its reason."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from helpers import clusters, refused, save, templates_file, templates_of, walk
from source_trees import assert_same, find, folders, touch, unread

from gaitcli.core.errors import GaitError


def test_litter_and_links_change_nothing(small):
    expected = templates_of(small)
    shutil.copytree(small, root := Path("my data/wrapper"))
    folder = root / "001/nm-01/090"
    for name in (".DS_Store", "Thumbs.db", "._001.png", "README", "notes.txt", "desktop.ini"):
        for parent in (root, folder, folder.parent):
            (parent / name).write_bytes(b"\0\5litter")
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


@pytest.mark.parametrize("source", ["data", "data.tar"])
def test_links_that_hide_data_are_counted(source):
    folders("data/001/nm-01/090")
    links = {"002": "unmounted", "003.tar.gz": "gone", "004": "001", "001/up": "..", "self": "self"}
    for link, target in links.items():
        Path("data", link).symlink_to(target)
    shutil.make_archive("data", "tar", ".", "data")
    expected = {"002": "broken link", "003": "broken link", "004": "second link to a folder"}
    assert unread(source) == expected


def test_a_frame_behind_a_broken_link_is_counted_in_its_sequence():
    save("data/001/fn00", walk())
    Path("data/001/fn00/099.png").symlink_to("gone")
    assert "001/fn00/099.png: broken link" in refused("templates data --strict -o out.h5")


def test_a_folder_that_cannot_be_listed_is_counted(monkeypatch):
    folders("data/001/nm-01/090", "data/002/nm-01/090")
    scandir = os.scandir

    def guarded(path):  # Permissions do not bind root, who may run the tests.
        if path.endswith("002"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert unread("data") == {"002": "unreadable folder (Permission denied)"}


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("a.PT", "numpy"),
        ("a.7z", "unpack"),
        ("a.7z.001", "unpack"),
        ("a.xyz", "PNG"),
    ],
)
def test_formats_without_a_reader_are_named_wherever_they_lie(name, remedy):
    touch(f"alone/{name}", f"data/001/nm-01/090/{name}", f"faces/s1/{name}", "faces/s1/1.pgm")
    folders("data/001/nm-01/090")
    shutil.make_archive("data", "zip", "data")
    expected = f"{Path(name).suffixes[0].lower()}: "
    for source in ("data", "data.zip", "faces"):
        [reason] = unread(source).values()
        assert expected in reason and remedy in reason
    for source in ("alone", f"alone/{name}"):
        with pytest.raises(GaitError, match=f"{expected}.*{remedy}"):
            find(source)


@pytest.mark.parametrize(
    ("names", "used"),
    [
        ("02-000-LiDAR-PCDs_sils 05-000-Camera-Sils_raw 06-000-Camera-Sils_aligned", 2),
        ("000-aligned-rgbs 000-aligned-sils 000-a-sils", 1),
        ("pose 000", 1),
        ("00-000-LiDAR-PCDs 02-000-LiDAR-PCDs_sils", None),
        ("walk1 walk2", None),
    ],
)
def test_one_of_several_pickles_is_read_only_if_its_name_is_clear(names, used):
    files = [f"{name}.pkl" for name in names.split()]
    touch("data/001/nm/000/000.pkl", *(f"data/002/nm/000/{file}" for file in files))
    found = find("data")
    chosen = [file[0] for file in found.sequences[1].frames().files]
    assert chosen == ([] if used is None else [files[used]])
    assert sum(skip.frames for skip in found.unmatched) == len(files) - len(chosen)


def test_a_source_with_only_unclear_pickles_is_not_read_by_guessing():
    content = pickle.dumps(walk(frames=3))
    touch("data/001/nm/000/a.pkl", "data/001/nm/000/b.pkl", content=content)
    with pytest.raises(GaitError, match=r"layout|manifest"):
        find("data")


def test_pickles_beside_pictures_are_counted_and_so_is_a_preview():
    folders("data/001/nm-01/090")
    touch("data/001/nm-01/090/a.pkl", "data/002/nm-01/090/a.pkl", "data/002/nm-01/090/gei.png")
    assert list(unread("data")) == ["001/nm-01/090/a.pkl", "002/nm-01/090/gei.png"]


@pytest.mark.parametrize("source", ["data", "data.zip", "data.tar.gz"])
def test_hdf5_files_are_counted_unless_gaitcli_wrote_them(source):
    folders("data/001/nm-01/090")
    templates_file("data/templates.h5", *clusters())
    with h5py.File("data/001/walk.hdf5", "w") as file:
        file["frames"] = walk(frames=3)
    for form in ("zip", "gztar"):
        shutil.make_archive("data", form, "data")
    reason = "in a format that is not read (.hdf5: save the frames with numpy.save)"
    assert unread(source) == {"001/walk.hdf5": reason}


def test_listing_imports_no_decoder():
    code = "import sys, gaitcli.datasets.scan; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"kornia_rs", "PIL", "imageio", "cv2", "scipy", "av", "tarfile"} & set(modules)
