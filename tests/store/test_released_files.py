"""Files that a release wrote open whole, and give the figures that they gave then."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from helpers import ROOT, SAMPLE, evaluate, info, read, refused, run
from PIL import Image

ARCHIVES = sorted((ROOT / "tests" / "released").glob("*.tar.xz"))
METHODS = ("robust", "lda", "pca", "2dpca", "2dlda", "dlda", "rsm", "han-bhanu", "none")
GROUPS = (*METHODS, "others")
# These fit a method anew that has been improved since. Its saved files are not exempt.
REFITS_THAT_CHANGED = {
    ("format-1.tar.xz", "templates.h5 --method robust --components 2"),
    ("format-1.tar.xz", "templates.h5 --method han-bhanu"),
}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name, autouse=True)
def released_files(request, in_scratch_folder):
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")
    return request.param.name


def assert_holds(found, then, where=""):
    """Every figure of then is still there. Intervals may have grown more cautious."""
    if isinstance(then, dict):
        for key, value in then.items():
            if key == "method_settings":
                # Format 1 listed other methods' parameters too, and methods have gained some.
                for name in found[key].keys() & value.keys():
                    assert found[key][name] == value[name], f"{where}/{key}/{name}"
            elif key == "gaitcli_version":
                continue
            elif key == "differences" and not value:
                continue  # Format 1 compared only runs from different files.
            elif key.endswith("_interval") and value:
                low, high = found[key]
                assert low <= value[0] + 1e-9 and high >= value[1] - 1e-9, f"{where}/{key}"
            else:
                assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(then, list):
        assert len(found) == len(then), where
        for place, (mine, theirs) in enumerate(zip(found, then)):
            assert_holds(mine, theirs, f"{where}/{place}")
    elif isinstance(then, float):
        assert found == pytest.approx(then, rel=1e-3, abs=1e-5), where
    else:
        assert found == then, where


def group_of(command):
    words = command.replace("-model", " ").replace("-features", " ").replace("-results", " ")
    return next((word for word in words.split() if word in METHODS), "others")


@pytest.mark.parametrize("group", GROUPS)
def test_the_figures_are_the_same(group, released_files):
    figures = json.loads(Path("figures.json").read_text())
    commands = [command for command in figures if group_of(command) == group]
    assert commands
    for command in commands:
        found = evaluate(command)
        if (released_files, command.strip()) not in REFITS_THAT_CHANGED:
            assert_holds(found, figures[command], command)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_gives_the_same_features(method):
    run(f"project templates.h5 --model {method}-model.h5 -o again.h5")
    then = read(f"{method}-features.h5", "features")
    assert read("again.h5", "features") == pytest.approx(then, rel=1e-4, abs=1e-4)


def test_every_file_is_described():
    names = sorted(path.name for path in Path().glob("*.h5"))
    assert [record["source"] for record in info(*names)] == names


def test_templates_are_copied_whole():
    run("templates shard-1.h5 shard-2.h5 -o joined.h5")
    for name in ("templates", "subject", "view", "frame_count", "sequences/fingerprint"):
        assert list(map(str, read("joined.h5", name))) == list(map(str, read("templates.h5", name)))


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
