"""Features and templates that were made elsewhere."""

import csv
import os
import pickle
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import scipy.io
import xxhash
from helpers import clusters, evaluate, info, printed, read, refused, run

import gaitcli
from gaitcli.datasets.pickles import pickled_arrays
from gaitcli.store.array_files import StoredArray, holds_arrays, read_arrays

ROWS, OWNERS = clusters(spread=0.9)
FEATURES = ROWS.reshape(len(ROWS), -1)
SUBJECTS, TAKES = np.array([f"Zoë {s:02}" for s in OWNERS]), np.arange(29) % 5
SPLIT = {"gallery": "take=0-1", "probe": "p:take=2-4"}


def as_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array.astype(object) if array.dtype.kind == "U" else array


def as_csv(path, delimiter=",", encoding="utf-8", names=None, **arrays):
    features = arrays.pop("features")
    with open(path, "w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["", *arrays, *(names or [f"f{i}" for i in range(features.shape[1])])])
        for number, (values, *labels) in enumerate(zip(features.tolist(), *arrays.values())):
            point = "," if delimiter == ";" else "."
            writer.writerow([number, *labels, *(repr(v).replace(".", point) for v in values)])


WRITERS = {
    "a.npz": np.savez,
    "chars.mat": lambda path, **arrays: scipy.io.savemat(path, arrays),
    "cells.mat": lambda path, **arrays: scipy.io.savemat(
        path, {**arrays, "subject": arrays["subject"].astype(object), "take": 1.0 * arrays["take"]}
    ),
    "a.h5": as_hdf5,
    "a.pkl": lambda path, **arrays: Path(path).write_bytes(pickle.dumps(arrays)),
    "a.csv": as_csv,
    "german.csv": lambda path, **arrays: as_csv(path, ";", "utf-8-sig", **arrays),
    "named.tsv": lambda path, **arrays: as_csv(
        path, "\t", names=[f"Joint {i // 3} ({i % 3})" for i in range(63)], **arrays
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows_and_labels(name):
    WRITERS[name](name, features=FEATURES, subject=SUBJECTS, take=TAKES)
    data = gaitcli.load(name)
    assert np.array_equal(data.array(), FEATURES)
    assert list(data.labels["subject"]) == list(SUBJECTS)
    assert list(data.labels["take"]) == list(map(str, TAKES))


def test_features_are_matched_as_they_are_unless_a_method_is_given():
    np.savez("f.npz", features=FEATURES, subject=SUBJECTS, take=TAKES)
    np.savez("t.npz", templates=ROWS, subject=SUBJECTS, take=TAKES)
    split = "--gallery take=0-1 --probe p:take=2-4"
    assert evaluate("f.npz", split)["probes"] == evaluate("t.npz --method none", split)["probes"]
    assert evaluate("t.npz", split)["method"] == "robust"
    with_lda = evaluate("f.npz --method lda", split)["probes"]
    assert with_lda == evaluate("t.npz --method lda", split)["probes"]
    run("fit f.npz --train take=0-1 -o m.h5")
    assert evaluate("f.npz --model m.h5", split)["probes"] == with_lda
    assert (info("f.npz")["kind"], info("t.npz")["row_shape"]) == ("features", "9x7")
    new, known = gaitcli.from_arrays(features=FEATURES[7:8] + 0.01), "f.npz"
    assert gaitcli.identify(new, enrolled=known).summary["sequences"][0]["match"] == "Zoë 01"


def test_pictures_in_eight_bits_are_scaled_and_a_sequence_may_have_several_rows():
    pictures = (255 * ROWS.clip(0, 1)).astype(np.uint8)
    names = [f"{s}/{t % 2}" for s, t in zip(OWNERS, TAKES)]
    data = gaitcli.from_arrays(templates=pictures, subject=OWNERS, sequence=names)
    assert data.catalog.counts() == {"subjects": 6, "sequences": 12, "templates": 29}
    assert np.allclose(data.array()[:3], pictures[[0, 2, 4]] / 255)


@pytest.mark.parametrize("width", [2, 63])
def test_a_copy_of_a_training_row_is_no_probe(width):
    copied = FEATURES[:, :width].copy()
    copied[2] = copied[0]
    data = gaitcli.from_arrays(features=copied, subject=OWNERS, take=TAKES)
    result = gaitcli.evaluate(data, method="pca", **SPLIT).summary["probes"]["p"]
    assert result["copies_of_training"] == 1


def test_a_large_npz_file_gives_the_same_rows_from_any_position(monkeypatch):
    monkeypatch.setattr("gaitcli.store.array_files._HELD_BYTES", 100)
    monkeypatch.setattr("gaitcli.store.imported._BLOCK_VALUES", 200)
    np.savez("f.npz", subject=SUBJECTS, features=FEATURES.astype(">f8"), take=TAKES)
    assert isinstance(read_arrays(Path("f.npz"))["features"], StoredArray)
    assert np.array_equal(gaitcli.load("f.npz").array(), FEATURES)


def test_opengaits_types_of_an_unknown_data_set_are_conditions_and_takes():
    data = gaitcli.from_arrays(features=FEATURES[:3], labels="ann", types=["run-02", "7", "fast"])
    assert list(data.labels["condition"]) == ["run", "7", "fast"]
    assert list(data.labels["take"]) == ["02", "7", ""]


def test_a_dataset_that_leads_into_another_file_is_not_read():
    as_hdf5("other.h5", features=FEATURES)
    with h5py.File("f.h5", "w") as file:
        file.update(subject=OWNERS, features=h5py.ExternalLink("other.h5", "features"))
    assert "but found subject" in refused("info f.h5")


def nearest_neighbour_hits(rows, owners):
    """Leave-one-out, where a tie counts against the probe and a subject's equal rows never meet."""
    distances = np.linalg.norm(rows[:, None].astype(float) - rows, axis=2)
    mates = owners[:, None] == owners
    nearest_mate = np.where(mates & (distances > 0), distances, np.inf).min(1)
    return (nearest_mate < np.where(mates, np.inf, distances).min(1)).sum()


SHORT = {
    "floats": FEATURES[:, :3],
    "bits": (FEATURES[:, :5] > 0.5).astype(np.uint8),
    "whole numbers": (2 * FEATURES[:, :2]).round(),
}


@pytest.mark.parametrize("kind", SHORT)
def test_short_rows_of_two_files_are_known_by_their_values(kind):
    rows = SHORT[kind]
    halves = [TAKES < 2, (TAKES >= 2) & (TAKES < 4)]  # Both number their rows alike.
    for name, half in zip("ab", halves):
        np.savez(name, features=rows[half], subject=OWNERS[half])
    # Only a row that has the same values at the same place in both files is given twice.
    kept = np.r_[
        np.flatnonzero(halves[0]),
        np.flatnonzero(halves[1])[(rows[halves[0]] != rows[halves[1]]).any(1)],
    ]
    result = evaluate("a.npz b.npz")["probes"]["all"]
    assert result["count"] == len(kept)
    assert result["hits"] == nearest_neighbour_hits(rows[kept], OWNERS[kept])
    assert evaluate("a.npz b.npz a.npz")["probes"]["all"] == result


def test_a_code_that_two_people_share_is_a_rival_and_no_copy():
    codes = np.array([[0, 0], [0, 1], [0, 0], [5, 5], [9, 9], [9, 8]])
    data = gaitcli.from_arrays(features=codes, subject=list("aabbcc"))
    result = gaitcli.evaluate(data).summary["probes"]["all"]
    assert (result["count"], result["hits"]) == (6, 2)


def test_a_model_knows_short_rows_under_other_names():
    rows = FEATURES[:, :4]
    model = gaitcli.fit(gaitcli.from_arrays(features=rows, subject=OWNERS), method="pca")
    renamed = gaitcli.from_arrays(features=rows[::-1], subject=SUBJECTS[::-1], take=TAKES)
    with pytest.raises(gaitcli.GaitError, match="was trained on"):
        gaitcli.evaluate(renamed, model=model, **SPLIT)


def test_a_model_that_knows_short_rows_by_name_is_not_scored_on_them():
    np.savez("f.npz", features=FEATURES[:, :4], subject=OWNERS, take=TAKES)
    printed("fit f.npz -o m.h5")
    with h5py.File("m.h5", "r+") as file:  # As format 2 had them.
        table = file["training/sequences"]
        table["fingerprint"][:] = list(map(xxhash.xxh3_128_hexdigest, table["path"]))
    with pytest.raises(gaitcli.GaitError, match="fit it again"):
        gaitcli.evaluate("f.npz", model="m.h5", **SPLIT)


def test_ou_mvlps_embeddings_get_its_labels_and_protocol():
    walks = [(s, t, v) for s in ("00002", "10307") for t in ("00", "01") for v in ("000", "270")]
    labels, types, views = map(list, zip(*walks))
    data = gaitcli.from_arrays(embeddings=ROWS[:8], labels=labels, types=types, views=views)
    assert data.protocol.name == "ou-mvlp"
    assert list(zip(*(data.labels[name] for name in ("subject", "take", "view")))) == walks


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("container", [dict, OrderedDict])
def test_sound_pickles_are_read(container, protocol):
    for features in (FEATURES, list(FEATURES), FEATURES.tolist()):
        content = container(
            features=features,
            subject=list(SUBJECTS),
            take=np.array(list(TAKES), object),
            view=np.int64(90),
            condition=[np.str_("")] * 29,
        )
        Path("f.pkl").write_bytes(pickle.dumps(content, protocol))
        data = gaitcli.load("f.pkl")
        assert np.array_equal(data.array(), FEATURES)
        assert list(data.labels["subject"]) == list(SUBJECTS)
        assert list(data.labels["take"]) == list(map(str, TAKES))
        assert set(data.labels["view"]) == {"90"}
    one_walk = pickle.dumps(container(inner=container(frames=ROWS)), protocol)
    assert np.array_equal(pickled_arrays(one_walk)["inner.frames"], ROWS)


def test_a_pickle_from_python_2_is_read():
    def text(content):
        return "S'" + "".join(f"\\x{byte:02x}" for byte in content) + "'\n"

    values = np.array([[255, 128], [0, 200]], np.uint8)
    array = (
        "cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(L2L\nL2L\nt"
        "cnumpy\ndtype\n(S'u1'\nI0\nI1\ntR(I3\nS'|'\nNNNI-1\nI-1\nI0\ntbI00\n"
        f"{text(values.tobytes())}tb"
    )
    names = f"(l{text('Zoë'.encode())}aS'Ben'\na"
    Path("f.pkl").write_text(f"(dp0\nS'features'\n{array}sS'subject'\n{names}s.")
    data = gaitcli.load("f.pkl")
    assert np.array_equal(data.array(), values) and list(data.labels["subject"]) == ["Zoë", "Ben"]


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_that_is_not_read_is_not_called_damaged(protocol):
    for content, cause in (
        (SimpleNamespace(features=FEATURES), "types.SimpleNamespace"),
        ({"features": FEATURES, "subject": {1, 2}}, "set"),
        ({"features": FEATURES * 1j}, "an array of the type"),
    ):
        Path("f.pkl").write_bytes(pickle.dumps(content, protocol))
        with pytest.raises(gaitcli.GaitError, match=f"not read: it holds .*{cause}"):
            gaitcli.load("f.pkl")


def test_a_mat_file_with_a_struct_of_walks_is_no_features_however_large(monkeypatch):
    monkeypatch.setattr("gaitcli.core.limits.FILE_BYTES", 100)
    scipy.io.savemat("walks.mat", {"masks": {"ada": ROWS, "ben": ROWS}})
    scipy.io.savemat("rows.mat", {"features": FEATURES, "settings": {"size": 3}})
    assert not holds_arrays(Path("walks.mat")) and holds_arrays(Path("rows.mat"))


@pytest.fixture
def opengait(sample_templates):
    """What OpenGait's evaluator is given, in shuffled order: a sequence's mean GEI in 8 parts."""
    rows, names = read(sample_templates, "templates"), np.array(read(sample_templates, "sequence"))
    paths = np.random.default_rng(0).permutation(np.unique(names))
    embeddings = np.array([rows[names == path].mean(0).reshape(8, -1).T for path in paths])
    labels, types, views = zip(*(path.split("/") for path in paths.tolist()))
    return {
        "embeddings": embeddings,
        "labels": list(labels),
        "types": list(types),
        "views": list(views),
    }


def test_opengaits_embeddings_are_matched_part_by_part(opengait):
    Path("e.pkl").write_bytes(pickle.dumps(opengait))
    result = evaluate("e.pkl")
    assert (result["protocol"]["name"], result["metric"]) == ("casia-b", "parts")
    embeddings, labels, types, views = map(np.array, opengait.values())
    for down, probe_view in enumerate(("054", "090", "126")):
        for across, gallery_view in enumerate(("054", "090", "126")):
            probes = np.char.startswith(types, "cl") & (views == probe_view)
            gallery = np.isin(types, ["nm-01", "nm-02", "nm-03", "nm-04"]) & (views == gallery_view)
            table = np.linalg.norm(embeddings[probes, None] - embeddings[gallery], axis=2).mean(2)
            hits = (labels[gallery][table.argmin(1)] == labels[probes]).sum()
            assert result["probes"]["cl"]["table"]["hits"][down][across] == hits


@pytest.mark.parametrize("split", ["", "--per-subject 2 --repeats 2"])
def test_runs_on_different_sources_are_paired_by_their_labels(opengait, sample_templates, split):
    np.savez("e.npz", **opengait | {"labels": list(map(int, opengait["labels"]))})
    theirs = evaluate("e.npz -o theirs.h5", split)["probes"]
    ours = evaluate(sample_templates, "--method lda -o ours.h5", split)["probes"]
    differences = evaluate("theirs.h5 ours.h5")["differences"]
    assert [d["probes"] for d in differences] == list(ours)
    for difference in differences:
        name = difference["probes"]
        assert difference["count"] == ours[name]["count"]
        assert difference["rank1"] == pytest.approx(ours[name]["rank1"] - theirs[name]["rank1"])


def test_runs_that_cannot_be_paired_say_why():
    def results(features, **labels):
        return gaitcli.evaluate(gaitcli.from_arrays(features=features, **labels))

    first = results(FEATURES, subject=OWNERS, take=TAKES)
    for other, cause in (
        (results(FEATURES + 1, subject=OWNERS), "do not tell their probes apart"),
        (results(FEATURES + 1, subject=SUBJECTS, take=TAKES), "no probe has the same"),
    ):
        assert cause in gaitcli.evaluate(first, other).table()


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_faulty_arrays_are_named_with_their_row():
    holed = FEATURES.copy()
    holed[11, 3] = np.nan
    ragged = np.array([np.ones(3), np.ones(4)], object)
    cases = {
        "features: row 11 holds NaN": {"features": holed, "subject": SUBJECTS},
        "subject has shape (28,), but there are 29": {
            "features": FEATURES,
            "subject": SUBJECTS[1:],
        },
        "features is an array of Python objects": {"features": ragged, "subject": ["a", "b"]},
        "subject is an array of Python objects": {
            "features": FEATURES,
            "subject": SUBJECTS.astype(object),
        },
        "take: row 0 holds nan": {
            "features": FEATURES,
            "subject": SUBJECTS,
            "take": TAKES * np.nan,
        },
        "needs the label 'subject'": {"features": FEATURES},
        "found x, y": {"x": FEATURES, "y": SUBJECTS},
    }
    for cause, arrays in cases.items():
        np.savez("bad.npz", **arrays)
        message = refused("evaluate bad.npz")
        assert "bad.npz" in message and cause in message
    with pytest.raises(gaitcli.GaitError, match=r"features: row 1 has shape \(4,\)"):
        gaitcli.from_arrays(features=list(ragged), subject=["a", "b"])
    as_csv("bad.csv", features=holed, subject=SUBJECTS)
    assert "bad.csv, line 13: f3 is 'nan'" in refused("evaluate bad.csv")
    Path("bad.pkl").write_bytes(pickle.dumps({"embeddings": MakesAFolder(), "labels": ["a"]}))
    assert "could run code" in refused("evaluate bad.pkl") and not Path("ran").exists()
    Path("bad.mat").write_text("no MATLAB file")
    assert "damaged" in refused("evaluate bad.mat")


@pytest.mark.parametrize(
    "text",
    [
        "f0,f1,take,subject\n0.5,2,1,a\n3,4,2,b\n",
        "subject,take,f0,f1,remarks\na,1,0.5,2,checked\nb,2,3,4,\n",
        "subject,take,f0,f1,remarks\na,1,0.5,2,\nb,2,3,4,late\n",
        ",0,1,subject,take\n0,0.5,2,a,1\n1,3,4,b,2\n",
    ],
)
def test_labels_may_follow_the_values(text):
    Path("f.csv").write_text(text)
    data = gaitcli.load("f.csv")
    assert data.array().tolist() == [[0.5, 2], [3, 4]]
    assert list(data.labels["subject"]) == ["a", "b"] and list(data.labels["take"]) == ["1", "2"]
