"""The additions that docs/development.md describes work, when made to a copy of the source."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, blocks, read, shell, walk

KIND = """
def first(runs):
    return runs[0][0] / 255
"""
METRIC = """
class City(Metric):
    def between(self, probes, enrolled):
        return abs(probes[:, None] - enrolled).sum(2)

METRICS["city"] = City
"""
READER = """
def raw_arrays(content):
    return {"": np.frombuffer(content, "u1").reshape(5, 120, -1)}
"""


def append(module, code):
    with Path("tree/gaitcli", module).open("a", encoding="utf-8") as file:
        file.write(code)


def insert_after(module, start, line):
    path = Path("tree/gaitcli", module)
    code = path.read_text("utf-8")
    assert code.count(start) == 1
    path.write_text(code.replace(start, f"{start}\n{line}"), "utf-8")


def test_a_method_a_kind_a_metric_and_a_reader_each_take_their_code_and_an_entry():
    shutil.copytree(ROOT / "gaitcli", "tree/gaitcli")
    example = next(code for code in blocks("own-work.md", "python") if "class FisherPixels" in code)
    example = example.replace("import gaitcli", "from gaitcli.methods import base")
    append(
        "methods/fisher.py", example.replace("(gaitcli.", "(base.").replace("= gaitcli.", "= base.")
    )
    insert_after("methods/__init__.py", "import CrossView", "from .fisher import FisherPixels")
    insert_after("methods/__init__.py", "type[Method]] = {", '"fisher": FisherPixels,')
    append("templates/energy.py", KIND)
    insert_after("templates/kinds.py", "KINDS = {", '"first": Kind(energy.first),')
    append("methods/metrics.py", METRIC)
    append("datasets/stacks.py", READER)
    reader = 'Reader((".raw",), stacks.raw_arrays, whole_sequence=True),'
    insert_after("datasets/files.py", "READERS = (", reader)

    for subject, take in np.ndindex(3, 3):
        folder = Path(f"data/{subject}/{take}")
        folder.mkdir(parents=True)
        walk(frames=5, noise=1, seed=[subject, take], size=(120, 160)).tofile(folder / "walk.raw")
    source = "data --layout '{subject}/{take}' --kind first -j1"
    done = shell(
        "gaitcli fit --help\n"
        f"gaitcli fit {source} --method fisher --pixels 9 --gallery take=0 -o m.h5\n"
        f"gaitcli project {source} --model m.h5 -o f.h5\n"
        "gaitcli evaluate f.h5 --metric city -o r.h5",
        PYTHONPATH=os.path.abspath("tree"),
    )

    assert "How many pixels to keep" in done.stdout
    features = read("f.h5", "features")
    assert features.shape == (9, 9)
    expected = abs(features[1] - features[0]).sum()
    assert read("r.h5", "runs/0/trials/mate_distance")[0] == pytest.approx(expected, rel=1e-5)
