"""Nothing that a model or a gallery has seen may pass for a probe."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLE, clusters, evaluate, read, refused, run, save, templates_file, walk
from PIL import Image
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

import gaitcli
from benchmarks.films import Scene, filmed, there_and_back, write_video
from benchmarks.walkers import Body
from gaitcli.core import duplicates as copies
from gaitcli.core.arrays import texts
from gaitcli.core.duplicates import walk_keys
from gaitcli.core.labels import canonical
from gaitcli.silhouettes.hashes import shape_hashes

COPIES = {
    "re-saved": (slice(None), "bmp", "RGB"),
    "one bit": (slice(None), "tif", "1"),
    "without its first frame": (slice(1, None), "png", "L"),
    "every second frame": (slice(None, None, 2), "png", "L"),
    "its last frames": (slice(-5, None), "gif", "L"),
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_of_a_walk_is_that_walk(small, how):
    shutil.copytree(small, "data")
    span, ending, mode = COPIES[how]
    for subject in ("001", "002"):
        (folder := Path(f"data/{subject}/nm-06/090")).mkdir(parents=True)
        for number, frame in enumerate(sorted(Path(f"data/{subject}/nm-01/090").iterdir())[span]):
            Image.open(frame).convert(mode).save(folder / f"{number}.{ending}")
    run("templates data --kind agi -o t.h5")
    run("fit t.h5 --method lda -o m.h5")
    for options in ("--method lda", "--model m.h5"):
        found = evaluate("t.h5", options)["probes"]["nm"]
        assert (found["count"], found["copies_of_training"]) == (3, 2)
    found = evaluate("t.h5 --select take=1,6 --method none --protocol leave-one-out")
    assert found["held_out_together"] == {"sequences": 8, "walks": 6}
    assert "trained on 2 probe" in refused("evaluate t.h5 --select take=2,6 --model m.h5")


MOVED = {
    "mirrored": np.fliplr,
    "padded": lambda frame: np.pad(frame, ((3, 9), (7, 2))),
    "mirrored and cropped": lambda frame: frame[4:, ::-1],
}


@pytest.mark.parametrize("how", MOVED)
@pytest.mark.parametrize("options", ["", "--aligned --size 32x22"])
def test_a_mirrored_or_padded_walk_is_a_copy(how, options):
    for subject in range(2):
        frames, other = (walk(seed=[subject, take], noise=1, frames=12) for take in (1, 2))
        save(f"data/{subject}/1", frames)
        save(f"data/{subject}/2", [MOVED[how](frame) for frame in frames[::2]])
        save(f"data/{subject}/3", other)
    found = evaluate("data --layout {subject}/{take} --kind agi --method none -j1", options)
    assert found["held_out_together"] == {"sequences": 6, "walks": 4}


@pytest.mark.parametrize("seed", range(5))
def test_a_shape_hash_ignores_place_and_side_and_nothing_else(seed):
    frames = np.random.default_rng(seed).integers(0, 2, (20, 9, 7), np.uint8) * np.uint8(255)
    hashes = shape_hashes(frames)
    assert len(set(hashes)) == 20
    assert shape_hashes(np.pad(frames[:, :, ::-1], ((0, 0), (2, 1), (0, 5)))) == hashes
    assert [shape_hashes(frame[None])[0] for frame in frames] == hashes


def test_overlapping_ranges_of_a_video_are_one_walk():
    truth = there_and_back(Body(), (120, 160))
    write_video(Path("film.mp4"), filmed(truth, Scene()))
    half = len(truth) // 2
    spans = [(1, half), (6, half - 3), (half + 1, len(truth))]
    rows = [f"film.mp4,ada,{take},{first},{last}" for take, (first, last) in enumerate(spans)]
    Path("list.csv").write_text("\n".join(["path,subject,take,first,last", *rows]))
    catalog = gaitcli.load("list.csv", jobs=1, quiet=True).catalog
    assert catalog.recordings.tolist() == [0, 0, 2]


def test_overlapping_ranges_are_one_walk_and_separate_ranges_are_two(small):
    def walks(second):
        rows = [
            f"{small / s / 'nm-01/090'},{s},{span}"
            for s in ("001", "002")
            for span in ("1,10", second)
        ]
        rows += [f"{small / s / 'nm-02/090'},{s},," for s in ("001", "002")]
        Path("list.csv").write_text("\n".join(["path,subject,first,last", *rows]))
        return evaluate("list.csv --method none")["held_out_together"]

    assert walks("7,20") == {"sequences": 6, "walks": 4}
    assert walks("11,20") is None


def test_a_picture_saved_in_another_format_is_a_copy():
    Path("faces").mkdir()
    for subject in range(3):
        faces = np.random.default_rng(subject).integers(0, 256, (2, 16, 12), np.uint8)
        Image.fromarray(faces[0]).save(f"faces/{subject}_1.png")
        Image.fromarray(faces[1]).save(f"faces/{subject}_2.png")
        Image.fromarray(faces[0].astype(np.uint16) * 257).save(f"faces/{subject}_3.tif")
    run("evaluate faces --layout {subject}_{take} --kind image --method none -o r.h5")
    assert read("r.h5", "runs/0/trials/best_distance").min() > 1


@pytest.mark.parametrize("seed", range(5))
def test_sequences_are_linked_as_a_literal_comparison_links_them(seed, monkeypatch):
    monkeypatch.setattr(copies, "_HASHES_PER_BATCH", 50)
    random = np.random.default_rng(seed)
    frames = random.integers(0, 2**63, 400).tolist()
    held = [frames[start : start + random.integers(4, 15)] for start in random.integers(0, 390, 50)]
    shared = coo_matrix([[len(set(a) & set(b)) >= 3 for a in held] for b in held])
    expected = connected_components(shared)[1]
    found = copies.linked(50, copies.overlapping(texts(map(copies.signature, held, held))))
    assert 5 < len(set(expected)) < 45
    assert ((found[:, None] == found) == (expected[:, None] == expected)).all()


@pytest.mark.parametrize(
    ("same", "other"),
    [
        (["090", "90", " 90 ", "90.0", "９０"], "900"),
        (["NM-01", "nm-1", "Nm-001."], "nm-10"),
        (["0", "000", "0.00"], ""),
        (["1.05", "01.050"], "1.5"),
        (["Zoë  Li", "zoe\u0308 li"], "Zoe Li"),
    ],
)
def test_when_labels_are_the_same(same, other):
    assert len(set(map(canonical, same))) == 1
    assert canonical(other) != canonical(same[0])


@pytest.mark.parametrize(
    ("paths", "labels", "pictures", "expected"),
    [
        ("a/1/0 a/1/90 a/2/0", {"take": "112", "view": "090"}, False, [0, 0, 2]),
        ("a/1/x a/1/y a/2/x", {"walk": "112", "sensor": "xyx"}, False, [0, 0, 2]),
        ("cam1/w1 cam2/w1 cam1/w2 cam2/w2", {"camera": "1212"}, False, [0, 0, 2, 2]),
        ("a/left a/right", {"view": "12"}, False, [0, 0]),
        ("a/w1 a/w2", {}, False, [0, 1]),
        ("a/1.png a/2.png", {}, True, [0, 1]),
        ("a/w1/1.png a/w1/2.png a/w2/1.png", {}, True, [0, 0, 2]),
        ("a_n_1.png a_n_2.png a_b_1.png", {"condition": "nnb"}, True, [0, 0, 2]),
        ("a/1/1 a/2/1", {"session": "12", "take": "11"}, False, [0, 1]),
    ],
)
def test_which_sequences_are_one_walk(paths, labels, pictures, expected):
    paths = texts(paths.split())
    columns = {name: texts(values) for name, values in labels.items()}
    columns["subject"] = texts("a" * len(paths))
    keys = walk_keys(columns, paths, np.full(len(paths), pictures))
    assert copies.linked(len(paths), copies.equal_pairs(keys)).tolist() == expected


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
    found = evaluate(filmed_thrice, "--method", method, split)
    assert found["probes"]["all"]["count"] == count
    assert found["probes"]["all"]["rank1"] < 0.3


def test_a_users_split_keeps_a_probe_from_its_own_walk(filmed_thrice):
    found = evaluate(filmed_thrice, "--method none --gallery view=0 --probe x:view=1,2")
    assert (found["probes"]["x"]["count"], found["probes_with_walk_enrolled"]) == (80, 80)
    assert found["probes"]["x"]["rank1"] < 0.3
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
    found = evaluate("t.h5 --method none --gallery role=a --probe x:role=b")
    assert found["probes"]["x"]["hits"] == 4


def test_one_walk_a_subject_cannot_be_split(filmed_thrice):
    for split in ("", "--per-subject 1"):
        assert "each subject has one walk" in refused("evaluate t.h5 --select take=0", split)


def test_the_cross_view_guard_needs_no_axis(sample_templates):
    split = "--gallery 'take=1-4 condition=nm view=54' --probe 'x:take=5-6 view=90' --probe "
    split += "'y:take=5-6 view=54' --method lda"
    found = evaluate(sample_templates, split, "--train 'condition=nm take=1-4'")["probes"]
    assert [(p["count"], p["withheld"]) for p in found.values()] == [(0, 20), (20, 0)]
    found = evaluate(sample_templates, split)["probes"]
    assert [(p["count"], p["withheld"]) for p in found.values()] == [(20, 0), (20, 0)]


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("subject,view", "{subject:d},{view:d}", "--select take=3-6"),
        ("subject", "person {subject}", ""),
    ],
)
def test_the_cross_view_guard_sees_through_other_labels(header, row, options):
    rows = [
        f"{path},{row.format(subject=int(path.parts[-3]), view=int(path.name))}"
        for path in SAMPLE.glob("00[1-3]/nm-0[12]/*")
    ]
    Path("list.csv").write_text("\n".join([f"path,{header}", *rows]))
    run("fit list.csv --method lda --size 32x22 -o m.h5")
    run("templates", SAMPLE, "--size 32x22 --select subject=1-3 -o t.h5")
    found = evaluate("t.h5 --model m.h5", options)["probes"]["nm"]
    assert (found["rank1_cross_view"], found["count"], found["withheld"]) == (None, 18, 36)


def test_runs_are_paired_only_on_the_same_random_splits():
    templates_file("t.h5", *clusters(8, 5, spread=0.9))
    runs = {"a": "--seed 0", "b": "--seed 0 --method pca", "c": "--seed 1"}
    for name, options in runs.items():
        run(f"evaluate t.h5 --method lda --per-subject 2 --repeats 3 {options} -o {name}.h5")
    run("evaluate t.h5 --method lda -o d.h5")
    found = evaluate("a.h5 b.h5 c.h5 d.h5")
    assert [(d["first"], d["second"]) for d in found["differences"]] == [(0, 1)]
    assert len(found["unpaired"]) == 5
    assert "different random splits" in run("evaluate a.h5 c.h5").stdout


def test_the_split_given_to_fit_holds(sample_templates):
    split = "--train subject=1-5 --test subject=6-10"
    run("fit", sample_templates, "--method lda --seed 3", split, "-o m.h5")
    expected = evaluate(sample_templates, "--method lda --seed 3", split)
    assert evaluate(sample_templates, "--model m.h5") == expected
    for options, subjects in {
        "--protocol casia-b": 5,
        "--gallery take=1 --probe p:take=2": 5,
        "--test view=90": 5,
        "--select subject=6-9": 4,
        "--test subject=9-10": 2,
    }.items():
        found = evaluate(sample_templates, "--model m.h5", options)
        assert found["gallery"]["subjects"] == subjects
    run("fit", sample_templates, "--method lda --train subject=1-3 --test subject=6-7 -o m.h5")
    run("project", sample_templates, "--select subject=4-10 --model m.h5 -o f.h5")
    assert evaluate("f.h5")["gallery"]["subjects"] == 2


def test_a_gallery_given_to_fit_is_the_gallery(small):
    run("fit", small, "--method lda --gallery 'condition=nm take=1-2' -o m.h5")
    run("project", small, "--model m.h5 -o f.h5")
    found = evaluate("f.h5 -o r.h5")
    assert (found["gallery"]["sequences"], found["probes"]["others"]["count"]) == (6, 6)
    assert evaluate("r.h5") == found
    assert evaluate("f.h5 --probe bag:condition=bg")["probes"]["bag"]["count"] == 3


def test_a_model_for_each_view_finds_views_that_are_spelled_differently(small):
    run("fit", small, "--method lda -o m.h5")
    shutil.copytree(small, "data")
    for folder in Path("data").glob("*/*/090"):
        folder.rename(folder.with_name("90"))
    assert evaluate("data --model m.h5")["probes"]["nm"]["count"] == 3


def test_no_threshold_is_applied_to_features_too_short_to_reject_strangers(small):
    run("templates", small, "--select subject=1-2 -o two.h5")
    command = f"identify {small}/003/nm-01/090 --enrolled two.h5 --method lda"
    assert "no --threshold can" in refused(command, "--threshold 0.001")
    found = json.loads(run(command, "--format json").stdout)
    assert found["sequences"][0]["candidates"][0]["distance"] > 0
