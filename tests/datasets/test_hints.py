"""A source that fits no layout gets advice that works on it."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import save, walk

from gaitcli.compute.machine import Machine
from gaitcli.core.errors import GaitError
from gaitcli.datasets.layouts import named_layout
from gaitcli.datasets.scan import find_sequences

MASKS = walk(frames=6)
GREY = np.random.default_rng(0).integers(0, 255, (3, 40, 30), np.uint8)


def find(layout=None, kind=None):
    return find_sequences(Path("data"), layout and named_layout(layout), kind, Machine())


def advice(layout=None):
    with pytest.raises(GaitError) as refusal:
        find(layout)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("tree", "pattern"),
    [
        ("all/{}/walk{}", "{subject}/{take}"),
        ("cam_{1}/{0}/masks", "*_{view}/{subject}/*"),
        ("day{1}/{0}", "{take}/{subject}"),
        ("{}_walking_{}.avi", "{subject}_*_{take}.*"),
    ],
)
@pytest.mark.parametrize("wrong_layout", [None, "casia-b"])
def test_the_offered_pattern_finds_the_subjects(tree, pattern, wrong_layout):
    for subject, number in product(("Ada", "Ben", "Cy"), (1, 2)):
        save(f"data/{tree.format(subject, number)}", MASKS)
    message = advice(wrong_layout)
    assert f"`layout='{pattern}'`" in message and "kind" not in message
    subjects = sorted(sequence.labels["subject"] for sequence in find(pattern).sequences)
    assert subjects == ["Ada", "Ada", "Ben", "Ben", "Cy", "Cy"]


@pytest.mark.parametrize("name", ["Ada/{}.png", "Ada_{}.png", "Ada.{}"])
def test_grey_pictures_are_offered_kind_image(name):
    for subject in ("Ada", "Ben"):
        path = Path("data", name.replace("Ada", subject))
        save(path.parent, GREY, name=path.name)
    pattern = re.search(r"`layout='(.*)'` `kind='image'`", advice())[1]
    subjects = [sequence.labels["subject"] for sequence in find(pattern, "image").sequences]
    assert subjects == ["Ada"] * 3 + ["Ben"] * 3


@pytest.mark.parametrize("layout", [None, "casia-c"])
def test_many_walks_in_one_folder_are_offered_a_pattern(layout):
    for subject, take in product(("Ada", "Ben"), (1, 2)):
        save("data", MASKS, name=f"{subject}-{take}-{{}}.png")
    assert "`layout='{subject}-{take}'`" in advice(layout)
    assert len(find("{subject}-{take}").sequences) == 4


def test_a_tree_that_no_pattern_fits_is_pointed_to_a_manifest():
    for folder in ("Ada", "Ben/monday", "Cy/2024/may"):
        save(f"data/{folder}", MASKS)
    message = advice()
    assert "manifest" in message and "`layout" not in message
