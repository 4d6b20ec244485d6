"""Accuracy on public data sets, which GAITCLI_DATA points to."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import evaluate, info, read, run, templates_of

PLAIN = "--classifier nearest --metric euclidean"


def percents(result, key="rank1"):
    return np.array([100 * p[key] for p in result["probes"].values() if p["count"]])


def test_casia_c(real):
    run("templates", real / "casia-c", "-o t.h5")
    cycles, conditions = (
        read("t.h5", "sequences/cycle_frames"),
        np.array(read("t.h5", "sequences/labels/condition")),
    )
    assert [np.median(cycles[conditions == c]) for c in ("fq", "fn", "fs")] == pytest.approx(
        [24, 26, 31], abs=1
    )
    found = evaluate("t.h5 --gabor")
    assert [p["count"] for p in found["probes"].values()] == [28, 49, 54, 58]
    assert (percents(found) >= [100, 100, 100, 98]).all()
    assert (percents(evaluate("t.h5 --gabor --method lda")) >= [98, 98, 98, 92]).all()
    assert (percents(evaluate("t.h5 --gabor --method 2dlda")) >= 96).all()
    one_walk = (
        "t.h5 --gallery 'condition=fn take=0' --probe fs:condition=fs --probe fb:condition=fb"
    )
    assert (percents(evaluate(one_walk)) >= 97).all()


def test_rsm_is_not_misled_by_bags(real):
    assert evaluate(real / "casia-c", "--method rsm")["probes"]["fb"]["rank1"] >= 0.95


def test_casia_a(real):
    table = evaluate(real / "casia-a", "--kind agi --method none")["probes"]["all"]["table"]
    assert (np.diag(table["hits"]) >= [73, 75, 73]).all()


def test_casia_b_geis(real):
    run("templates", real / "casia-b-gei", "-o t.h5")
    raw = evaluate("t.h5 --method none")
    assert percents(raw, "rank1_same_view") == pytest.approx([99.5, 77.9, 45.4], abs=0.5)
    assert percents(raw, "rank1_cross_view") == pytest.approx([34.1, 23.2, 20.1], abs=0.5)
    assert (percents(evaluate("t.h5 --gabor"), "rank1_same_view") >= [99, 97, 90]).all()
    unseen = evaluate("t.h5 --gabor --train subject=1-10 --test subject=11-20")
    assert (percents(unseen, "rank1_cross_view") >= [81, 69, 60]).all()


def test_usf(real):
    run("templates", real / "usf-small", "-o t.h5")
    assert (percents(evaluate("t.h5 --gabor")) >= [97, 90, 43]).all()
    assert (percents(evaluate("t.h5 --method han-bhanu")) >= [95, 85, 40]).all()


def test_yale(real):
    run("templates", real / "yale", "--size 61x80 -o t.h5")
    runs = evaluate("t.h5 --method none,2dpca,2dlda,dlda,lda", PLAIN)["runs"]
    runs.append(evaluate("t.h5 --method pca --components 30"))
    assert [r["probes"]["all"]["hits"] for r in runs] == pytest.approx(
        [131, 131, 155, 148, 159, 130], abs=3
    )


def test_the_other_sets_load_untouched(real):
    run("templates", real / "kth", "--layout person{subject}_walking_{condition}_* -o kth.h5")
    found = info("kth.h5")
    assert found["sequences"] == {"found": 14, "used": 14}
    assert 0.3 < found["passes"]["mirrored"] / found["passes"]["all"] < 0.7
    assert [len(templates_of(real / name)) for name in ("orl", "casia-b")] == [400, 220]


def test_packed_and_unpacked_casia_b_are_equal(real):
    for path in (real / "casia-b-packed").iterdir():
        with tarfile.open(path) as archive:
            archive.extractall("casia-b-packed", filter="data")  # A file records its source's name.
    run("templates", real / "casia-b-packed", "-o packed.h5")
    run("templates casia-b-packed -o unpacked.h5")
    assert evaluate("packed.h5")["galleries_of_one_subject"] == ["000"]
    assert Path("packed.h5").read_bytes() == Path("unpacked.h5").read_bytes()


def test_kth_from_video(real):
    split = "--gallery condition=d1 --probe other:condition=d3,d4"
    found = evaluate(real / "kth-video", "--layout person{subject}_walking_{condition}_*", split)
    assert found["probes"]["other"]["count"] == 19 and found["probes"]["other"]["hits"] >= 14
