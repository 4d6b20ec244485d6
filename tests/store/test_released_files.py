"""Files that a release wrote open whole, and give the results that they gave then."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import cv2
import h5py
import pytest
from helpers import ROOT, SAMPLE, evaluate, info, read, refused, run
from PIL import Image

from gaitcli.store.model import read_model

ARCHIVES = sorted((ROOT / "tests" / "released").glob("*.tar.xz"))
METHODS = ("robust", "lda", "pca", "2dpca", "2dlda", "dlda", "rsm", "han-bhanu", "none")
GROUPS = (*METHODS, "others")
# These fit a method anew that has been improved since. Its saved files are not exempt.
REFITS_THAT_CHANGED = {
    ("format-1.tar.xz", "templates.h5 --method robust --components 2"),
    ("format-1.tar.xz", "templates.h5 --method han-bhanu"),
}
# The files were written with OpenCV 5. Under OpenCV 4, the release too fits `robust` differently.
if cv2.__version__.startswith("4."):
    REFITS_THAT_CHANGED.add(("format-2.tar.xz", "templates.h5 --method robust --components 2"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name, scope="module")
def unpacked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released") / request.param.name
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def released_files(unpacked, in_scratch_folder):
    """Links the files into the scratch folder, and gives the archive's name."""
    for path in unpacked.iterdir():
        if path.is_dir():
            Path(path.name).symlink_to(path)
        else:
            os.link(path, path.name)  # An output replaces the link, and so spares the file.
    return unpacked.name


def assert_holds(current, released, where=""):
    """Every result in `released` is still there. Intervals may have grown more cautious."""
    if isinstance(released, dict):
        for key, value in released.items():
            if key == "method_settings":
                # Format 1 listed other methods' parameters too, and methods have gained some.
                for name in current[key].keys() & value.keys():
                    assert current[key][name] == value[name], f"{where}/{key}/{name}"
            elif key == "gaitcli_version":
                continue
            elif key == "differences" and not value:
                continue  # Format 1 compared only runs from different files.
            elif key.endswith("_interval") and value:
                low, high = current[key]
                assert low <= value[0] + 1e-9 and high >= value[1] - 1e-9, f"{where}/{key}"
            else:
                assert_holds(current[key], value, f"{where}/{key}")
    elif isinstance(released, list):
        assert len(current) == len(released), where
        for index, (now, before) in enumerate(zip(current, released)):
            assert_holds(now, before, f"{where}/{index}")
    elif isinstance(released, float):
        assert current == pytest.approx(released, rel=1e-3, abs=1e-5), where
    else:
        assert current == released, where


def group_of(command):
    words = command.replace("-model", " ").replace("-features", " ").replace("-results", " ")
    return next((word for word in words.split() if word in METHODS), "others")


@pytest.mark.parametrize("group", GROUPS)
def test_the_results_are_the_same(group, released_files):
    figures = json.loads(Path("figures.json").read_text())
    commands = [command for command in figures if group_of(command) == group]
    assert commands
    for command in commands:
        current = evaluate(command)
        if (released_files, command.strip()) not in REFITS_THAT_CHANGED:
            assert_holds(current, figures[command], command)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_gives_the_same_features(method):
    run(f"project templates.h5 --model {method}-model.h5 -o again.h5")
    released = read(f"{method}-features.h5", "features")
    assert read("again.h5", "features") == pytest.approx(released, rel=1e-4, abs=1e-4)


def test_every_file_is_described():
    names = sorted(path.name for path in Path().glob("*.h5"))
    assert [record["source"] for record in info(*names)] == names


def test_templates_are_copied_whole():
    run("templates shard-1.h5 shard-2.h5 -o joined.h5")
    for name in ("templates", "subject", "view", "frame_count", "sequences/fingerprint"):
        assert list(map(str, read("joined.h5", name))) == list(map(str, read("templates.h5", name)))


def test_a_shard_that_is_given_twice_does_not_stand_for_the_other():
    assert "shard 2 of 2 is missing" in refused("evaluate shard-1.h5 shard-1.h5 --quiet")


def test_shards_that_name_no_source_are_told_apart_by_their_content(released_files):
    if released_files != "format-1.tar.xz":
        pytest.skip("later formats name the source of a shard")
    shutil.copy("shard-1.h5", "other-1.h5")
    with h5py.File("other-1.h5", "r+") as file:
        file["sequences/fingerprint"][0] = "another recording"
    message = refused("evaluate shard-1.h5 shard-2.h5 other-1.h5 --quiet")
    assert "shard 2 of 2 is missing" in message


def test_a_card_claims_nothing_that_its_release_did_not_record():
    card = read_model(Path("lda-model.h5")).card
    assert (card.split_given, card.metric, card.data_set) == (False, None, None)
    assert card.trained_on == card.value_columns == ()


def test_a_joined_file_names_the_release_that_made_its_templates():
    run("templates shard-1.h5 shard-2.h5 -o joined.h5")
    with h5py.File("templates.h5") as old, h5py.File("joined.h5") as new:
        assert new.attrs["made_with"].startswith(f"gaitcli {old.attrs['gaitcli_version']}")


def test_update_takes_over_from_an_output_and_an_interrupted_run():
    options = "--select 'subject=1 take=1' --size 16x12"
    run("templates", SAMPLE, options, "-o fresh.h5")
    shutil.copy("templates.h5", "finished.h5")
    for output in ("finished.h5", "interrupted.h5"):
        assert "reused" in run("templates", SAMPLE, options, "--update -o", output).stderr
        assert Path(output).read_bytes() == Path("fresh.h5").read_bytes()


def test_an_older_model_asks_whether_unknown_data_is_its_test_set(released_files):
    if released_files == "format-1.tar.xz":
        pytest.skip("format 1 has no model with a test set of other subjects")
    options = "--select 'subject=3-5 view=54,90 condition=nm take=1,5' --model crossview-model.h5"
    assert "--test 'subject=3-4'; if it is other data" in refused("evaluate", SAMPLE, options)
    assert evaluate(SAMPLE, options, "--test subject=*")["gallery"]["subjects"] == 3


def test_an_older_model_knows_a_copy_of_its_training_walks(released_files):
    if released_files == "format-1.tar.xz":
        pytest.skip("format 1 has no hashes of frames")
    for frame in SAMPLE.glob("00[12]/nm-0[15]/090/*"):
        copy = Path("data", *frame.parts[-4:]).with_suffix(".bmp")
        copy.parent.mkdir(parents=True, exist_ok=True)
        Image.open(frame).save(copy)
    split = "--gallery take=5 --probe x:take=1 --axis view"
    assert "was trained on 2 probe" in refused("evaluate data --model lda-model.h5", split)
