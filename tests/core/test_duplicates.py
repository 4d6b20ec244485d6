"""Which sequences are one recording, and which are one walk."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import evaluate, read, run, save, walk
from PIL import Image
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

import gaitcli
from benchmarks.films import Scene, filmed, there_and_back, write_video
from benchmarks.walkers import Body
from gaitcli.core import duplicates
from gaitcli.core.arrays import texts
from gaitcli.core.duplicates import walk_keys
from gaitcli.masks.hashes import shape_hashes

COPIES = {
    "re-saved": (slice(None), "bmp", "RGB"),
    "one bit": (slice(None), "tif", "1"),
    "without its first frame": (slice(1, None), "png", "L"),
    "every second frame": (slice(None, None, 2), "png", "L"),
    "its last frames": (slice(-5, None), "gif", "L"),
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_in_another_format_or_of_some_frames_is_the_same_recording(small, how):
    span, ending, mode = COPIES[how]
    shutil.copytree(small / "001/nm-01/090", "data/a/1")
    shutil.copytree(small / "001/nm-02/090", "data/a/2")
    Path("data/a/3").mkdir()
    for number, frame in enumerate(sorted(Path("data/a/1").iterdir())[span]):
        Image.open(frame).convert(mode).save(f"data/a/3/{number}.{ending}")
    data = gaitcli.load("data", layout="{subject}/{take}", kind="agi", jobs=1, quiet=True)
    assert data.catalog.recordings.tolist() == [0, 1, 0]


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
    result = evaluate("data --layout {subject}/{take} --kind agi --method none -j1", options)
    assert result["held_out_together"] == {"sequences": 6, "walks": 4}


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
    monkeypatch.setattr(duplicates, "_HASHES_PER_BATCH", 50)
    random = np.random.default_rng(seed)
    frames = random.integers(0, 2**63, 400).tolist()
    held = [frames[start : start + random.integers(4, 15)] for start in random.integers(0, 390, 50)]
    shared = coo_matrix([[len(set(a) & set(b)) >= 3 for a in held] for b in held])
    expected = connected_components(shared)[1]
    result = duplicates.linked(
        50, duplicates.overlapping(texts(map(duplicates.signature, held, held)))
    )
    assert 5 < len(set(expected)) < 45
    assert ((result[:, None] == result) == (expected[:, None] == expected)).all()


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
    assert duplicates.linked(len(paths), duplicates.equal_pairs(keys)).tolist() == expected
