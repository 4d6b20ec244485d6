"""Every file in a source is used, or counted with its reason."""

import bz2
import io
import os
import pickle
import shutil
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import info, read, refused, run, save, templates_of, walk
from PIL import Image

from gaitcli.compute.machine import Machine
from gaitcli.core.errors import GaitError, UnusableFrameError
from gaitcli.datasets.archives import open_archive
from gaitcli.datasets.layouts import named_layout
from gaitcli.datasets.pickles import pickled_arrays
from gaitcli.datasets.scan import find_sequences


def find(source, layout=None, kind=None, labelled=True):
    return find_sequences(Path(source), layout and named_layout(layout), kind, Machine(), labelled)


def unread(source, *arguments):
    return {skip.path: skip.reason for skip in find(source, *arguments).unmatched}


def touch(*paths, content=b""):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def folders(*paths):
    touch(*(f"{path}/{frame}.png" for path in paths for frame in (1, 2, 3)))


def password_zip(name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("002/nm-01/090/1.png", b"")
        archive.infolist()[0].flag_bits |= 1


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


def test_a_link_in_a_tar_may_come_before_its_target():
    save("data/store", frames := walk(frames=12, travel=0))
    Path("data/001/fn00").mkdir(parents=True)
    for frame in Path("data/store").iterdir():
        Path("data/001/fn00", frame.name).symlink_to(f"../../store/{frame.name}")
    shutil.make_archive("data", "gztar", "data")
    found = templates_of("data.tar.gz --layout casia-c --aligned --kind agi")
    assert np.allclose(255 * found["001/fn00"], frames.mean(0), atol=1e-3)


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


def test_a_password_zip_stops_only_a_strict_run():
    save("data/002/nm-01/090", walk())
    password_zip("data/002.zip")
    assert "password" in run("templates data -o out.h5").stderr
    assert "002: unreadable archive" in refused("templates data --strict -o out.h5")
    assert "password: unpack it first" in refused("info data/002.zip")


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


def test_unlabelled_probes_are_not_one_person():
    folders("raw/train/7/abc", "raw/test/probe/def")
    touch("pickled/00001/01/abc/abc.pkl", "pickled/probe/03/def/def.pkl")
    for source, layout in (("raw", "{subject}/{take}"), ("pickled", None)):
        assert list(unread(source, layout).values()) == ["in a folder of unlabelled probes"]
        assert len(find(source, layout, labelled=False).sequences) == 2


def test_new_walks_need_not_fit_the_layout():
    folders("new/001/nm-01/090", "new/visitor")
    for layout, subjects in (("casia-b", ["001", None]), ("casia-c", [None, None])):
        found = find("new", layout, labelled=False)
        assert [s.path for s in found.sequences] == ["001/nm-01/090", "visitor"]
        assert [s.labels.get("subject") for s in found.sequences] == subjects
        assert not found.unmatched


def test_padded_folder_names_fit_a_layout():
    folders("data/ all /001 /nm-01 / 090")
    [sequence] = find("data").sequences
    assert sequence.path == "001 /nm-01 / 090"
    assert list(sequence.labels.values()) == ["001", "nm", "01", "090"]


def peak_bytes_until(error, message, function, *arguments):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=message):
            function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_that_repeats_one_array_is_refused_in_little_memory(protocol):
    content = pickle.dumps([np.zeros((1000, 1000), np.uint8)] * 600, protocol)
    assert peak_bytes_until(GaitError, "repeats", pickled_arrays, content) < 100 << 20


def test_a_pickle_of_endless_small_objects_is_refused():
    content = pickle.EMPTY_LIST * 900_000 + pickle.dumps(np.zeros((2, 2, 2), np.uint8))
    with pytest.raises(UnusableFrameError):
        pickled_arrays(content)


@pytest.mark.parametrize("record", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE, tarfile.XGLTYPE])
def test_a_huge_tar_header_is_refused_in_little_memory(record):
    entry = tarfile.TarInfo("x")
    entry.type, entry.size = record, 256 << 20
    zeros = bz2.compress(bytes(1 << 20))
    touch("a.tar.bz2", content=bz2.compress(entry.tobuf(tarfile.GNU_FORMAT)) + zeros * 257)
    assert peak_bytes_until(GaitError, "past the limit", find, "a.tar.bz2") < 20 << 20


@pytest.mark.parametrize(
    ("name", "headers", "times", "cause"),
    [
        ("9" * 5000 + ".png", {}, 1, "a name is past"),
        ("a" * 4000, {}, 10_000, "limit of names"),
        ("1.png", {"GNU.sparse.map": "0,0"}, 1, "sparse"),
    ],
    ids=["long name", "many names", "sparse"],
)
def test_tar_members_that_cannot_be_listed_safely_are_refused(name, headers, times, cause):
    entry = tarfile.TarInfo(name)
    entry.pax_headers = headers
    batch = bz2.compress(entry.tobuf() * min(times, 500))
    touch("a.tar.bz2", content=batch * (1 + times // 500) + bz2.compress(bytes(10240)))
    with pytest.raises(GaitError, match=cause):
        find("a.tar.bz2")


def test_a_zip_member_unpacks_no_further_than_it_declares():
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_BZIP2, compresslevel=1) as file:
        file.writestr("sound.png", bytes(range(256)) * 9)
        file.writestr("lying.png", bytes(80 << 20))
        file.infolist()[1].file_size = 100
    touch("a.zip", content=packed.getvalue())
    with open_archive((("a.zip", 0, 0),)) as archive:
        places = [place for _, place, _, _ in archive.members()]
        assert archive.read(places[0], 2304) == bytes(range(256)) * 9
        tracemalloc.start()
        content, peak = archive.read(places[1], 100), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert content == b"" and peak < 40 << 20


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_is_listed_and_read_as_tarfile_does(form, monkeypatch):
    monkeypatch.setattr("gaitcli.datasets.archives._WINDOW_BYTES", 3000)
    random = np.random.default_rng(form)
    contents = {}
    with tarfile.open("a.tar.gz", "w:gz", format=form) as archive:
        for number in range(200):
            folder = random.choice(["a", "é", "b" * 90, "c" * 120])
            entry = tarfile.TarInfo(f"{folder}/{number:0{random.integers(1, 12)}}.png")
            contents[entry.name] = content = random.bytes(random.choice([0, 1, 512, 700, 9000]))
            entry.size, entry.mtime = len(content), random.choice([5, 5.5]).item()
            archive.addfile(entry, io.BytesIO(content))
    with open_archive((("a.tar.gz", 0, 0),)) as archive:
        members = list(archive.members())
        assert {name: archive.read(place, size) for name, place, size, _ in members} == contents


@pytest.mark.parametrize("source", ["data", "data.zip", "data.tar.gz"])
def test_hdf5_files_are_counted_unless_gaitcli_wrote_them(source, sample_templates):
    folders("data/001/nm-01/090")
    shutil.copy(sample_templates, "data/templates.h5")
    with h5py.File("data/001/walk.hdf5", "w") as file:
        file["frames"] = walk(frames=3)
    for form in ("zip", "gztar"):
        shutil.make_archive("data", form, "data")
    reason = "in a format that is not read (.hdf5: save the frames with numpy.save)"
    assert unread(source) == {"001/walk.hdf5": reason}


def test_no_part_of_a_split_archive_is_taken_for_the_whole():
    folders("data/001/nm-01/090", "more/002/nm-01/090")
    content = bytearray(Path(shutil.make_archive("more", "zip", "more")).read_bytes())
    content[-18] = 2  # The end record says that this is the third part.
    parts = ("a.zip", "a.z01", "a.z02", "b.zip.001", "c.tar.gz.aa")
    touch(*(f"data/{name}" for name in parts), content=content)
    found = find("data")
    assert len(found.sequences) == 1 and len(found.unmatched) == len(parts)
    assert all("join" in skip.reason for skip in found.unmatched)
    for name in parts:
        with pytest.raises(GaitError, match="join"):
            find(f"data/{name}")


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_names_in_a_zip_without_the_flag_for_utf8(encoding):
    stored = "Müller".encode(encoding)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(f"{'#' * len(stored)}/1/1.png", b"")
    touch("a.zip", content=packed.getvalue().replace(b"#" * len(stored), stored))
    assert find("a.zip", "{subject}/{take}").sequences[0].labels["subject"] == "Müller"
