"""Which folders or files a pattern describes, and who is heard of when there is no walk."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import save, walk
from PIL import Image

import gaitcli
from gaitcli.cli.app import gaitcli as cli
from gaitcli.compute.machine import Machine
from gaitcli.core.errors import GaitError
from gaitcli.datasets.layouts import named_layout
from gaitcli.datasets.scan import find_sequences

FRAMES = walk(frames=14, size=(60, 90))
PATTERN = "{subject}/{take}"


def write(form, *paths, root="people"):
    """A walk at each path: a file with the ending `form`, or a series of PNGs."""
    for path in (Path(root, path) for path in paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if form == "png":
            save(path.parent, FRAMES, name=f"{path.name}_{{:03}}.png")
        elif form == "gif":
            first, *others = map(Image.fromarray, FRAMES)
            first.save(f"{path}.gif", save_all=True, append_images=others)
        elif form == "npy":
            np.save(path, FRAMES)
        else:
            Path(f"{path}.{form}").touch()


def find(source="people", layout=PATTERN):
    return find_sequences(Path(source), named_layout(layout), None, Machine())


def walks(*arguments):
    return [f"{s.labels['subject']}/{s.labels['take']}" for s in find(*arguments).sequences]


@pytest.mark.parametrize("form", ["mp4", "npy", "pkl", "gif", "png"])
@pytest.mark.parametrize("paths", ["ada/a", "ada/ada", "ada/a ada/b", "ada/a ben/a cy/a"])
def test_no_label_comes_from_the_name_of_the_source(form, paths):
    write(form, *paths.split())
    shutil.make_archive("people", "gztar", ".", "people")
    shutil.make_archive("other", "zip", "people")
    for source in ("people", "people.tar.gz", "other.zip"):
        assert walks(source) == paths.split()


@pytest.mark.parametrize("form", ["mp4", "png"])
@pytest.mark.parametrize("paths", ["ada/a", "ada/a ada/b", "ada/a ben/a"])
def test_a_folder_that_fits_below_the_source_is_the_walk(form, paths):
    write(form, *(f"{path}/clip" for path in paths.split()))
    assert walks() == paths.split()


@pytest.mark.parametrize(("form", "ending"), [("mp4", "*"), ("gif", "gif"), ("png", "png")])
def test_one_person_or_a_wrapping_folder_is_for_the_user_to_say(form, ending):
    write(form, "2024/all/ada/a", "2024/all/ben/a")
    with pytest.raises(GaitError) as refusal:
        find()
    assert f"{PATTERN}/'" in str(refusal.value) and f"{PATTERN}.{ending}'" in str(refusal.value)
    assert walks("people", f"{PATTERN}/") == ["all/ada", "all/ben"]
    assert walks("people", f"{PATTERN}.{ending}") == ["ada/a", "ben/a"]
    write(form, "2024/all/ada/b")
    assert walks() == ["ada/a", "ada/b", "ben/a"]


@pytest.mark.parametrize("form", ["mp4", "png"])
def test_a_walk_that_lies_too_deep_displaces_nobody(form):
    write(form, "ada/a", "ben/a", "cy/a/b/clip")
    assert walks() == ["ada/a", "ben/a"]
    assert [skip.path for skip in find().unmatched] == ["cy/a/b"]


def test_strays_in_a_wrapping_folder_do_not_make_it_a_subject():
    write("png", "all/ada/a/f", "all/ben/a/f", "all/figures/f")
    write("mp4", "all/cy/a", "all/ada/raw")
    assert walks() == ["ada/a", "ben/a", "cy/a"]
    assert [skip.path for skip in find().unmatched] == ["all/ada", "all/figures"]


@pytest.mark.parametrize(
    ("form", "name", "layout"),
    [("png", "001-nm-01-090", "casia-b"), ("pkl", "090", "casia-b"), ("pkl", "090", "opengait")],
)
def test_a_subject_may_be_the_source(form, name, layout):
    write(form, f"001/nm-01/090/{name}", f"001/nm-02/090/{name}")
    shutil.make_archive("001", "gztar", "people", "001")
    for source in ("people", "people/001", "001.tar.gz"):
        assert [s.labels["subject"] for s in find(source, layout).sequences] == ["001", "001"]


def test_several_videos_in_a_folder_get_advice_that_works():
    write("mp4", "ada/a/clip", "ben/a/left", "ben/a/right")
    [skip] = find().unmatched
    assert (skip.path, skip.frames) == ("ben/a/*.mp4", 2) and "add /*" in skip.reason
    assert walks("people", f"{PATTERN}/*") == ["ada/a", "ben/a", "ben/a"]


@pytest.mark.parametrize("source", ["people", "people.zip"])
def test_an_empty_folder_is_counted_unless_it_is_a_known_subjects(source):
    write("npy", "ada/a", "ben/a")
    for folder in ("cy", "di/monday", "ada/spare"):
        Path("people", folder).mkdir(parents=True)
    shutil.make_archive("people", "zip", "people")
    assert [skip[:2] for skip in find(source).unmatched] == [
        ("cy", "empty folder"),
        ("di/monday", "empty folder"),
    ]


@pytest.mark.parametrize(
    "path",
    ["cy/", "cy/a/", "cy/a/bad.npy", "cy/bad.npy", "cy/a/b/deep.npy", "cy/a.h5", "cy.npy", "cy.7z"],
)
def test_a_quiet_update_tells_of_a_person_without_a_template(path, capsys):
    def update():
        arguments = f"templates people --layout {PATTERN} --update --quiet -j 1 -o lab.h5"
        cli.main(arguments.split(), standalone_mode=False)
        return capsys.readouterr().err

    write("npy", "ada/a/clip", "ben/a/clip")
    assert update() == ""
    Path("people", path.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
    Path("people", path).touch()
    for _ in range(2):
        assert ("outside the layout" if path == "cy.npy" else "cy") in update()
    assert set(gaitcli.load("lab.h5").labels["subject"]) == {"ada", "ben"}


def test_archives_listed_by_workers_are_grouped_as_others_are(monkeypatch):
    def as_from_workers(machine, function, items, small):
        return (pickle.loads(pickle.dumps(function(item))) for item in items)

    # Real workers would start too late for so little work.
    monkeypatch.setattr(Machine, "map_in_workers", as_from_workers)
    write("mp4", "all/ada/a", "all/ada/b", "all/ben/a", "all/ben/b")
    for name in ("ada", "ben"):
        shutil.make_archive(f"packed/all/{name}", "tar", "people/all", name)
    assert walks("packed") == ["ada/a", "ada/b", "ben/a", "ben/b"]
