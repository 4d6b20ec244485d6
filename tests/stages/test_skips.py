"""What is found or listed is either used or reported."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import (
    clusters,
    evaluate,
    refused,
    run,
    templates_file,
)

from gaitcli import __version__


def test_labels_spelled_two_ways_are_one_with_a_warning(small):
    shutil.copytree(small, "data")
    Path("data/001/bg-01").rename("data/001/BG-1")
    Path("data/002/nm-05/090").rename("data/002/nm-05/90")
    done = run("evaluate data --size 32x22 --quiet --strict --format json")
    assert "'bg' and 'BG'" in done.stderr and "'090' and '90'" in done.stderr
    assert json.loads(done.stdout)["probes"] == evaluate(small, "--size 32x22")["probes"]
    shutil.copytree("data/002", "data/1")
    assert "'001' and '1' count as one name" in refused("evaluate data")


@pytest.mark.parametrize(
    "options",
    [
        "--test subject=@list.txt",
        "--select subject=@list.txt",
        "--protocol mine.toml",
        "--gallery 'take=1 subject=1,2,O3,7-9' --probe p:take=2",
    ],
)
def test_listed_values_that_match_nothing_are_reported(options):
    templates_file("t.h5", *clusters())
    Path("list.txt").write_text("1\n002\nO3\n7-9\n")
    Path("mine.toml").write_text("split = 'leave-one-out'\ntest = 'subject=@list.txt'\n")
    warnings = run("evaluate t.h5 --method none --quiet", options).stderr
    assert "2 listed values: subject=O3, subject=7-9" in warnings
    assert "--strict" in refused("evaluate t.h5 --method none --strict", options)


def test_a_result_counts_what_its_split_left_unused_and_names_its_input():
    rows, subjects = clusters(6, 5)
    templates_file("t.h5", rows, subjects)
    split = "--gallery take=1 --probe p:take=2 --method pca"
    result = evaluate("t.h5", split, "--train take=3")
    assert (result["sequences_unused"], result["gaitcli_version"]) == (11, __version__)
    assert "17 sequences in no training set" in run("evaluate t.h5", split).stdout
    rows[0, 0, 0] += 1
    templates_file("changed.h5", rows, subjects)
    digests = [evaluate(name, split)["input_digest"] for name in ("t.h5", "changed.h5")]
    assert digests[0] == result["input_digest"] != digests[1]


def test_few_probes_and_one_subject_say_little():
    templates_file("t.h5", *clusters(4, 3, spread=0.01))
    split = "t.h5 --method none --gallery take=1 --probe p:take=2"
    result = evaluate(split)["probes"]["p"]
    assert result["hits"] == result["count"] == 4
    # Agresti and Coull: 6 of 8, less 1.96 standard errors.
    assert result["rank1_interval"] == pytest.approx([0.75 - 1.96 * (0.1875 / 8) ** 0.5, 1], 1e-4)
    assert "Only one subject" in run("evaluate", split, "--select subject=0").stdout


def test_options_of_identify_reach_an_enrolled_folder(small):
    for subject in ("001", "002", "003"):
        for take in (1, 2):
            shutil.copytree(small / subject / f"nm-0{take}/090", f"lab/p{subject}/walk{take}")
    command = f"identify {small}/002/nm-05/090 --enrolled lab --layout p{{subject}}/walk{{take}}"
    result = json.loads(run(command, "--select subject=1-2 --format json").stdout)
    assert (result["sequences"][0]["match"], result["enrolled_subjects"]) == ("002", 2)
    Path("lab/p001/walk1/005.png").write_text("?")
    assert "--strict" in refused(command, "--strict")
