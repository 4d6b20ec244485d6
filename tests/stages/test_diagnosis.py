"""From a low rate to its cause: the table of sequences, doubts, and the figure of one walk."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLE, info, refused, run, save, walk

import gaitcli
from gaitcli.compute.machine import Machine
from gaitcli.core.settings import TemplateSettings
from gaitcli.reports.figures import draw
from gaitcli.stages.reading import ReadOptions
from gaitcli.stages.templates import take_inventory
from gaitcli.stages.walks import trace


@pytest.fixture
def mixed():
    frames, random = walk(frames=30), np.random.default_rng(0)
    patches = random.random((30, frames.shape[1] // 4 + 1, frames.shape[2] // 4 + 1)) < 0.55
    holed = frames * patches.repeat(4, 1).repeat(4, 2)[:, : frames.shape[1], : frames.shape[2]]
    legless = frames.copy()
    rows = np.flatnonzero(frames.any((0, 2)))
    legless[:, rows[len(rows) // 2] :] = 0
    for name, entry in {
        "sound": frames,
        "holed": holed,
        "legless": legless,
        "short": frames[:2],
    }.items():
        save(f"data/{name}/fn00", entry)


def test_each_sequence_has_a_row_and_ruined_ones_are_flagged(mixed):
    rows = {entry["subject"]: entry for entry in info("data --sequences")["sequences"]}
    assert rows["sound"]["quality"] > 0.9 and rows["sound"]["flags"] == ""
    assert (rows["sound"]["frames"], rows["sound"]["passes"]) == (30, 1)
    assert all("low quality" in rows[name]["flags"] for name in ("holed", "legless"))
    assert (rows["short"]["quality"], rows["short"]["flags"]) == (None, "too short")
    assert len(run("info data --sequences --format csv").stdout.splitlines()) == 5


def test_selectors_name_what_was_measured(mixed):
    gaitcli.load("data", output="all.h5", quiet=True)
    for source in ("data", "all.h5"):
        for terms, expected in (("quality>=0.6", {"sound"}), ("quality<0.6 subject=h*", {"holed"})):
            assert set(gaitcli.load(source, select=terms, quiet=True).labels["subject"]) == expected
    assert "add --sequences" in refused("info data --select 'frames>3'", status=2)


def test_misfiled_walks_are_pointed_out():
    for subject, take in np.ndindex(6, 4):
        shutil.copytree(SAMPLE / f"00{subject + 1}/nm-0{take + 1}/090", f"data/{subject}/fn0{take}")
    assert info("data --sequences")["doubts"] == []
    shutil.copytree("data/0/fn00", "data/1/fn07")
    shutil.copytree(SAMPLE / "002/nm-05/090", "data/4/fn08")
    run("templates data -o t.h5")
    doubts = [
        (entry["kind"], entry["sequences"], entry["subjects"]) for entry in info("t.h5")["doubts"]
    ]
    assert doubts == [
        ("copy", ["0/fn00", "1/fn07"], ["0", "1"]),
        ("nearer", ["4/fn08"], ["4", "1"]),
    ]


def test_routine_skips_do_not_drown_lost_sequences():
    frames = walk(frames=12)
    frames[0] = 0
    for subject in range(15):
        save(f"data/{subject}/fn00", frames if subject != 7 else frames[:3])
    assert "no template from 7/fn00" in run("templates data -o t.h5").stderr
    assert run("info t.h5").stdout.partition("skipped:\n")[2].splitlines()[:2] == [
        "  7/fn00: too short (the sequence)",
        "  blank: 15 frames in 15 sequences, most in 0/fn00",
    ]


def test_the_figure_of_a_walk_shows_its_frames_cycles_and_templates():
    frames = walk(frames=40)
    frames[20] = 0
    save("lone", frames)
    options = ReadOptions(lone_walk=True)
    [sequence] = take_inventory([Path("lone")], options, Machine()).sequences
    traced = trace(sequence, TemplateSettings(size=(128, 88)), options)
    built = gaitcli.load("lone", layout="{subject}", quiet=True).array()
    assert np.array_equal(traced.made.templates, built)

    figure = draw("walk", traced)
    assert any(text.get_text() == "dropped: blank" for axes in figure.axes for text in axes.texts)
    [signal] = [axes for axes in figure.axes if axes.get_xlabel()]
    bounds = [line for line in signal.lines if line.get_linestyle() == ":"]
    assert len(bounds) == len(built) + 1
    run("plot lone -o lone.png")
    assert info("lone")["sequences"] == 1
    assert "shows one walk" in refused("plot", SAMPLE, "--figure walk -o w.png", status=2)
