"""Nothing that a model or a gallery has seen may pass for a probe."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLE, clusters, evaluate, read, refused, run, templates_file
from PIL import Image


def test_a_copy_of_a_walk_is_that_walk(small):
    shutil.copytree(small, "data")
    for subject in ("001", "002"):
        (folder := Path(f"data/{subject}/nm-06/090")).mkdir(parents=True)
        for number, frame in enumerate(sorted(Path(f"data/{subject}/nm-01/090").iterdir())[1:]):
            Image.open(frame).save(folder / f"{number}.bmp")
    run("templates data --kind agi -o t.h5")
    run("fit t.h5 --method lda -o m.h5")
    for options in ("--method lda", "--model m.h5"):
        result = evaluate("t.h5", options)["probes"]["nm"]
        assert (result["count"], result["copies_of_training"]) == (3, 2)
    result = evaluate("t.h5 --select take=1,6 --method none --protocol leave-one-out")
    assert result["held_out_together"] == {"sequences": 8, "walks": 6}
    assert "trained on 2 probe" in refused("evaluate t.h5 --select take=2,6 --model m.h5")


@pytest.fixture
def filmed_thrice():
    """Walks that say nothing about their subject, each filmed by three cameras that agree."""
    random = np.random.default_rng(0)
    rows = random.random((40, 1, 6, 5)) + 0.01 * random.random((40, 3, 6, 5))
    takes = np.tile(np.arange(4), 10).repeat(3)
    subjects = np.arange(10).repeat(12)
    return templates_file("t.h5", rows.reshape(-1, 6, 5), subjects, take=takes, view=[0, 1, 2] * 40)


@pytest.mark.parametrize("method", ["none", "pca", "2dlda"])
@pytest.mark.parametrize(("split", "count"), [("", 120), ("--per-subject 2 --repeats 5", 300)])
def test_the_cameras_of_a_walk_are_held_out_together(filmed_thrice, method, split, count):
    result = evaluate(filmed_thrice, "--method", method, split)
    assert result["probes"]["all"]["count"] == count
    assert result["probes"]["all"]["rank1"] < 0.3


def test_a_users_split_keeps_a_probe_from_its_own_walk(filmed_thrice):
    result = evaluate(filmed_thrice, "--method none --gallery view=0 --probe x:view=1,2")
    assert (result["probes"]["x"]["count"], result["probes_with_walk_enrolled"]) == (80, 80)
    assert result["probes"]["x"]["rank1"] < 0.3
    assert "only mate is its own walk" in refused(
        "evaluate t.h5 --method none --select take=0 --gallery view=0 --probe x:view=1"
    )
    Path("p.toml").write_text("gallery='view=0'\nmatch_same_walk=true\n[probes]\nx='view=1,2'")
    assert evaluate("t.h5 --method none --protocol p.toml")["probes"]["x"]["hits"] == 80


def test_a_users_split_excludes_both_the_walk_and_the_camera(filmed_thrice):
    Path("p.toml").write_text("gallery='*'\nexclude_same='view'\n[probes]\nx='*'")
    run("evaluate t.h5 --method none --protocol p.toml -o r.h5")
    rows, places = read("t.h5", "templates").reshape(120, -1), np.arange(120)
    distances = np.linalg.norm(rows[:, None] - rows, axis=2)
    same_subject, same_walk, same_view = (
        labels[:, None] == labels for labels in (places // 12, places // 3, places % 3)
    )
    expected = np.where(same_subject & ~same_walk & ~same_view, distances, np.inf).min(1)
    assert read("r.h5", "runs/0/trials/mate_distance") == pytest.approx(expected, rel=1e-5)


def test_any_other_label_tells_the_walks_of_a_users_split_apart():
    rows, subjects = clusters(5, 2, spread=0.01)
    templates_file("t.h5", rows, subjects, take=[1] * 9, role=list("ababababa"))
    result = evaluate("t.h5 --method none --gallery role=a --probe x:role=b")
    assert result["probes"]["x"]["hits"] == 4


def test_one_walk_a_subject_cannot_be_split(filmed_thrice):
    for split in ("", "--per-subject 1"):
        assert "each subject has one walk" in refused("evaluate t.h5 --select take=0", split)


def test_the_cross_view_guard_needs_no_axis(sample_templates):
    split = "--gallery 'take=1-4 condition=nm view=54' --probe 'x:take=5-6 view=90' --probe "
    split += "'y:take=5-6 view=54' --method lda"
    result = evaluate(sample_templates, split, "--train 'condition=nm take=1-4'")["probes"]
    assert [(p["count"], p["withheld"]) for p in result.values()] == [(0, 20), (20, 0)]
    result = evaluate(sample_templates, split)["probes"]
    assert [(p["count"], p["withheld"]) for p in result.values()] == [(20, 0), (20, 0)]


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("subject,view", "{subject:d},{view:d}", "--select take=3-6"),
        ("subject", "person {subject}", ""),
    ],
)
def test_the_cross_view_guard_sees_through_other_labels(sample_templates, header, row, options):
    rows = [
        f"{path},{row.format(subject=int(path.parts[-3]), view=int(path.name))}"
        for path in SAMPLE.glob("00[1-3]/nm-0[12]/*")
    ]
    Path("list.csv").write_text("\n".join([f"path,{header}", *rows]))
    run("fit list.csv --method lda --size 64x44 -o m.h5")
    run("templates", sample_templates, "--select subject=1-3 -o t.h5")
    result = evaluate("t.h5 --model m.h5", options)["probes"]["nm"]
    assert (result["rank1_cross_view"], result["count"], result["withheld"]) == (None, 18, 36)


def test_a_model_that_saw_the_test_subjects_at_the_probes_view_gives_no_cross_view_figure(
    sample_templates,
):
    run("fit", sample_templates, "--method lda --train 'condition=nm take=1-4' -o m.h5")
    result = evaluate(sample_templates, "--model m.h5")["probes"]["bg"]
    assert result["rank1_cross_view"] is None and result["rank1_same_view"] > 0.5
    assert result["count"] == 60
    assert "saw test subjects" in run("evaluate", sample_templates, "--model m.h5").stdout


def test_probes_that_trained_the_model_are_refused_wherever_they_have_moved(small):
    run("fit", small, "--method lda --train condition=nm -o m.h5")
    shutil.copytree(small, "moved")
    for subject in Path("moved").iterdir():
        subject.rename(f"moved/1{subject.name}")
    for source in (small, "moved"):
        assert "trained on 3 probe sequences" in refused("evaluate", source, "--model m.h5")
    assert "trained on" in refused("evaluate", small, "--train condition=nm")
    # The same paths with other content are other walks.
    result = evaluate(SAMPLE, "--select 'subject=1-3 view=90 take=1,5-6' --model m.h5")
    assert result["probes"]["nm"]["count"] == 6


def test_a_copy_is_never_its_originals_match():
    rows, subjects = clusters(4, 3, spread=5)
    rows[1] = rows[0]
    templates_file("t.h5", rows, subjects)
    result = evaluate("t.h5 --method pca --gallery take=1 --probe p:take=2")["probes"]["p"]
    assert (result["count"], result["copies_of_training"]) == (3, 1)
    for options in ("--method pca", "--method none", "--method none --gallery '' --probe all:"):
        run("evaluate t.h5 -o r.h5", options)
        assert read("r.h5", "runs/0/trials/best_distance").min() > 1
