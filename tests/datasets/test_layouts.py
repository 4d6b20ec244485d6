"""Presets, patterns and layout files turn paths into labels."""

import shutil
from pathlib import Path

import pytest
from helpers import info, read, refused, run, save, templates_of, walk
from source_trees import find, folders, touch, unread

from gaitcli.core.errors import GaitError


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


def test_unlabelled_probes_are_not_one_person():
    folders("raw/train/7/abc", "raw/test/probe/def")
    touch("pickled/00001/01/abc/abc.pkl", "pickled/probe/03/def/def.pkl")
    for source, layout in (("raw", "{subject}/{take}"), ("pickled", None)):
        assert list(unread(source, layout).values()) == ["in a folder of unlabelled probes"]
        assert len(find(source, layout, labelled=False).sequences) == 2


def test_another_data_set_has_unlabelled_walks_only_if_its_layout_says_so():
    folders("data/ada/1", "data/Probe/1")
    assert unread("data", "{subject}/{take}") == {}
    Path("mine.toml").write_text("pattern = '{subject}/{take}'\nunlabelled = 'probe'\n")
    assert unread("data", "mine.toml") == {"Probe/1": "in a folder of unlabelled probes"}


def test_a_preset_must_fit_over_half_of_the_frames():
    folders("data/001/fn00", "data/other")
    with pytest.raises(GaitError, match="no preset fits"):
        find("data")
    touch("data/001/fn00/4.png")
    assert find("data").layout == "casia-c"


def test_of_an_archive_and_its_unpacked_copy_the_fuller_one_is_used():
    folders("data/001/fn00")
    shutil.make_archive("data/001", "zip", "data", "001")
    Path("data/001/fn00/3.png").unlink()
    contents = find("data")
    assert [sequence.folder.frame_count for sequence in contents.sequences] == [3]
    assert [skip[:3] for skip in contents.unmatched] == [
        ("001/fn00", "in a second copy of a sequence", 2)
    ]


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
