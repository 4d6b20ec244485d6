"""Zip and tar archives give what their folders give, or say why not."""

import bz2
import io
import random
import shutil
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import read, refused, run, save, templates_of, walk
from source_trees import assert_same, find, folders, peak_bytes_until, touch

from gaitcli.core.errors import GaitError
from gaitcli.datasets.archives import Tar, members_of, open_archive, unpack


def pack(name, root, files, mode="w:gz"):
    with tarfile.open(name, mode) as archive:
        for file in files:
            archive.add(file, file.relative_to(root), recursive=False)


def test_archives_give_what_their_folders_give(small):
    expected = templates_of(small)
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


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_member_that_fails_its_crc_is_not_used(method):
    """The member is a sound picture, so that only the CRC can show the damage."""
    save("frames", frames := walk(frames=12, travel=0))
    with zipfile.ZipFile("data.zip", "w", method) as archive:
        for file in sorted(Path("frames").iterdir()):
            archive.write(file, f"001/fn00/{file.name}")
        crc = archive.infolist()[-1].CRC.to_bytes(4, "little")
    touch("data.zip", content=Path("data.zip").read_bytes().replace(crc, bytes(4)))
    [template] = templates_of("data.zip --aligned --kind agi").values()
    assert np.allclose(255 * template, frames[:-1].mean(0), atol=1e-3)
    assert "012.png: unreadable" in refused("templates data.zip --strict -o out.h5")


def test_a_tar_with_a_wrong_checksum_or_a_second_archive_is_refused():
    folders("data/001/fn00")
    content = Path(shutil.make_archive("a", "gztar", "data")).read_bytes()
    touch("wrong.tar.gz", content=content[:-8] + bytes(4) + content[-4:])
    touch("twice.tar.gz", content=content * 2)
    for name, cause in (("wrong.tar.gz", "CRC"), ("twice.tar.gz", "a second archive")):
        with pytest.raises(GaitError, match=cause):
            find(name)


def test_interleaved_and_repeated_files_are_read_in_one_pass(monkeypatch):
    monkeypatch.setattr("gaitcli.datasets.archives._TAR_BUFFER_BYTES", 1024)
    contents = [random.Random(seed).randbytes(20_000) for seed in range(4)]
    for number, content in enumerate(contents):
        touch(f"data/{number}.png", content=content)
    chain = ((shutil.make_archive("a", "gztar", "data"), 0, 0),)
    with open_archive(chain) as archive:
        files = [(name, *extent) for name, extent in members_of(archive, chain).files.items()]
    monkeypatch.setattr("gzip._GzipReader._rewind", lambda _: pytest.fail("a step back"))
    groups = [[3, 1], [], [2, 1, 0]]
    unpacked = unpack([chain] * 3, lambda group: [files[index] for index in groups[group]])
    assert dict(unpacked) == {
        group: [contents[index] for index in indices] for group, indices in enumerate(groups)
    }


def test_a_link_in_a_tar_may_come_before_its_target():
    save("data/store", frames := walk(frames=12, travel=0))
    Path("data/001/fn00").mkdir(parents=True)
    for frame in Path("data/store").iterdir():
        Path("data/001/fn00", frame.name).symlink_to(f"../../store/{frame.name}")
    shutil.make_archive("data", "gztar", "data")
    found = templates_of("data.tar.gz --layout casia-c --aligned --kind agi")
    assert np.allclose(255 * found["001/fn00"], frames.mean(0), atol=1e-3)


def password_zip(name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("002/nm-01/090/1.png", b"")
        archive.infolist()[0].flag_bits |= 1


def test_a_password_zip_stops_only_a_strict_run():
    save("data/002/nm-01/090", walk())
    password_zip("data/002.zip")
    assert "password" in run("templates data -o out.h5").stderr
    assert "002: unreadable archive" in refused("templates data --strict -o out.h5")
    assert "password: unpack it first" in refused("info data/002.zip")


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
        offsets = [offset for _, offset, _, _ in archive.members()]
        assert archive.read(offsets[0], 2304) == bytes(range(256)) * 9
        tracemalloc.start()
        content, peak = archive.read(offsets[1], 100), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert content == b"" and peak < 40 << 20


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_and_any_size_are_read_in_each_tar_format(form, monkeypatch):
    monkeypatch.setattr("gaitcli.datasets.archives._TAR_BUFFER_BYTES", 3000)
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
        assert {name: archive.read(offset, size) for name, offset, size, _ in members} == contents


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


@pytest.mark.parametrize("style", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_plain_and_unusual_tar_headers_are_listed_as_tarfile_lists_them(style):
    names = ["a.png", "x" * 100, f"{'deep/' * 25}b.png", "é/c.png", "d.png"] * 40
    with tarfile.open("mixed.tar", "w", format=style) as archive:
        for number, name in enumerate(names):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = 128 * (number % 7), number / 2
            archive.addfile(entry, io.BytesIO(bytes(entry.size)))
    with tarfile.open("mixed.tar") as archive:
        expected = [(each.name, each.offset_data, each.size, "") for each in archive]
    with open("mixed.tar", "rb") as file:
        assert list(Tar(file).members()) == expected

    content = bytearray(Path("mixed.tar").read_bytes())
    content[expected[4][1] - 512] ^= 1  # A letter of a plain name, which spoils the checksum.
    with pytest.raises(tarfile.ReadError):
        list(Tar(io.BytesIO(content)).members())
