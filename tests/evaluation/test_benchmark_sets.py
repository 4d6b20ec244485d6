"""Each public benchmark's trees and protocol, against a slow and literal scorer."""

import csv
import json
import pickle
from itertools import product
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pytest
from helpers import evaluate, refused, run, save

import gaitcli
from gaitcli.core.errors import GaitError
from gaitcli.datasets.layouts import presets
from gaitcli.store.array_files import StoredArray, read_arrays

AS_THEY_ARE = {"method": "none", "metric": "euclidean", "classifier": "nearest", "jobs": 1}
SMALL = {"kind": "agi", "size": "16x12", "jobs": 1, "quiet": True}


class Walk(NamedTuple):
    """OpenGait's three folders, and the folder of raw frames."""

    label: str
    type: str
    view: str
    raw: str


def gait3d():
    for label, camera, take in product(("0000", "0002", "0003", "0011"), (3, 33), (0, 1)):
        names = label, f"camid{camera}_videoid2", f"seq{take}"
        yield Walk(*names, "/".join(("2D_Silhouettes", *names)))
    yield Walk("0012", "camid3_videoid2", "seq0", "2D_Silhouettes/0012/camid3_videoid2/seq0")


def grew():
    for number, take in product(range(1, 8), (1, 2)):
        label, code = f"{number:05}", f"{take}XPn5Z2{number}"
        if number < 3:
            trained = f"t{code[1:-1]}{take}"
            yield Walk(f"{label}train", "00", trained, f"train/{label}/{trained}")
        yield Walk(label, f"{take:02}", code, f"test/gallery/{label}/{code}")


def ccpg():
    outfits = ("U0_D0", "U0_D0_BG", "U0_D3", "U1_D0", "U1_D1", "U2_D2", "U3_D3")
    for names in product(("099", "100", "101", "199"), outfits, ("01_0", "01_1", "02_0")):
        if names != ("101", "U0_D3", "02_0"):  # Its probes at camera 01 are left without a mate.
            yield Walk(*names, "/".join(names))


def sustech1k():
    labels, views = ("0000", "0002", "0003", "0011"), ("000", "270-far")
    for names in product(labels, ("00-nm", "01-nm", "01-bg-nt", "02-cr-ub"), views):
        if names != ("0003", "00-nm", "000"):
            yield Walk(*names, "/".join((*names, "Sils_aligned")))


def casia_e():
    walks = [("H", "scene1", "nm", "1"), ("L", "scene1", "nm", "2"), ("H", "scene1", "bg", "1")]
    walks += [("H", "scene2", "nm", "1"), ("L", "scene3_s", "bg", "2"), ("L", "scene3", "cl", "1")]
    for label, walk, view in product(("200", "201", "202", "1014"), walks, ("000", "090", "270")):
        raw = "/".join(("forTrain", label, *walk[:3], view, walk[3]))
        yield Walk(label, "-".join(walk), view, raw)


def ou_lp():
    for label, take, view in product(("0000024", "0000031", "6218964"), "01", ("55", "65", "85")):
        folder = f"OULP-C1V1_NormalizedSilhouette(88x128)/Seq0{take}/{label}"
        yield Walk(label, f"Seq0{take}", view, folder)


SETS = {"gait3d": gait3d, "grew": grew, "ccpg": ccpg, "sustech1k": sustech1k}
SETS |= {"casia-e": casia_e, "ou-lp": ou_lp}
TRAINING = {"0000", "00001train", "00002train", "099", "200"}
PROBES = [f"{label}-camid33_videoid2-seq0" for label in ("0002", "0003", "0011")]
PROBES += ["0012-camid3_videoid2-seq0"]
RANGES = {"55": (1, 5), "65": (3, 7), "85": (6, 10)}  # Neighbouring views share frames.


def retrieval(probe, gallery, distance):
    """The first mate's rank, the average precision and the inverse negative penalty."""
    ordered = sorted(gallery, key=lambda walk: distance(probe, walk))
    ranks = [rank for rank, walk in enumerate(ordered, 1) if walk.label == probe.label]
    if not ranks:
        return None
    precision = np.mean([mates / rank for mates, rank in enumerate(ranks, 1)])
    return ranks[0], precision, len(ranks) / ranks[-1]


def as_retrieval(probes, gallery_for, distance, ranks):
    scores = [retrieval(probe, gallery_for(probe), distance) for probe in probes]
    firsts, precisions, penalties = np.array([score for score in scores if score]).T
    rates = {f"rank{rank}": np.mean(firsts <= rank) for rank in ranks}
    return rates | {"map": precisions.mean(), "minp": penalties.mean(), "count": len(firsts)}


def as_view_table(probes, gallery, distance, ranks):
    """Probes without a mate are misses."""
    rates, views = {}, sorted({walk.view for walk in gallery})
    for rank in ranks:
        cells = []
        for down, across in product(views, views):
            enrolled = [walk for walk in gallery if walk.view == across]
            scores = [retrieval(p, enrolled, distance) for p in probes if p.view == down]
            if down != across:
                cells.append(np.mean([bool(score) and score[0] <= rank for score in scores]))
        rates[f"rank{rank}_cross_view"] = np.mean(cells)
    return rates


def literal(name, features):
    """The benchmark's rates by probe set, from each test walk's feature (values, parts)."""
    walks = [walk for walk in features if walk.label not in TRAINING]

    def distance(first, second):
        return np.linalg.norm(features[first].astype(float) - features[second], axis=0).mean()

    def of(*types):
        return [walk for walk in walks if walk.type in types]

    def having(*pieces):
        return [walk for walk in walks if any(piece in walk.type for piece in pieces)]

    if name == "gait3d":
        probes = [walk for walk in walks if "-".join(walk[:3]) in PROBES]
        gallery = [walk for walk in walks if walk not in probes]
        return {"all": as_retrieval(probes, lambda _: gallery, distance, (1, 5, 10))}
    if name == "grew":
        return {"all": as_retrieval(of("02"), lambda _: of("01"), distance, (1, 5, 10, 20))}
    if name == "ccpg":

        def between(probes, gallery):
            def elsewhere(probe):
                own = probe.label, probe.view[:2]
                return [walk for walk in gallery if (walk.label, walk.view[:2]) != own]

            return as_retrieval(probes, elsewhere, distance, [1])

        return {
            "CL": between(of("U0_D0", "U0_D0_BG"), of("U1_D1", "U2_D2", "U3_D3")),
            "UP": between(of("U3_D3"), of("U0_D3")),
            "DN": between(of("U1_D0"), of("U1_D1")),
            "BG": between(of("U0_D0_BG"), of("U0_D0")),
        }
    if name == "sustech1k":
        sets = {"normal": ["01-nm"], "bag": ["bg"], "night": ["nt"], "umbrella": ["ub"]}
        sets |= {"carrying": ["cr"], "overall": ["01", "02", "03", "04"]}
        return {n: as_view_table(having(*sets[n]), of("00-nm"), distance, (1, 5)) for n in sets}
    if name == "casia-e":
        walks = [walk for walk in walks if walk.view != "270"]
        gallery = having("scene1-nm")
        walks = having("scene2", "scene3")
        return {n: as_view_table(having(n), gallery, distance, [1]) for n in ("nm", "bg", "cl")}
    return {"all": as_view_table(of("Seq01"), of("Seq00"), distance, (1, 5))}


def assert_literal(summary, name, features):
    assert summary["protocol"]["name"] == name
    for probe_set, rates in literal(name, features).items():
        result = summary["probes"][probe_set]
        assert {key: result[key] for key in rates} == pytest.approx(rates, abs=1e-6)


def split_for(name):
    if name not in ("gait3d", "sustech1k"):
        return {}
    lists = {"TRAIN_SET": ["0000"], "TEST_SET": ["0002", "0003", "0011"]}
    if name == "gait3d":
        lists |= {"PROBE_SET": PROBES, "TEST_SET": [*lists["TEST_SET"], "0012"]}
    Path("split.json").write_text(json.dumps(lists))
    return {"split": "split.json"}


def masks(seed, count=4):
    """Upright bodies with ragged edges."""
    random, frames = np.random.default_rng(seed), np.zeros((count, 32, 24), np.uint8)
    lefts, rights = random.integers(6, 10, (count, 28)), random.integers(14, 18, (count, 28))
    columns = np.arange(24)
    frames[:, 2:30] = 255 * ((columns >= lefts[..., None]) & (columns < rights[..., None]))
    return frames


def dump(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(pickle.dumps(content))


def write_pickled(name, walks):
    """Returns each walk's path."""
    for number, walk in enumerate(walks):
        folder, frames = Path("data", *walk[:3]), masks(number)
        if name == "sustech1k":
            dump(folder / f"06-{walk.view}-Camera-Sils_aligned.pkl", frames)
            for other in ("02-{}-LiDAR-PCDs_sils", "14-sync-{}-Camera-Sils_aligned"):
                dump(folder / f"{other.format(walk.view)}.pkl", frames[:1])
        else:
            dump(folder / f"{walk.view}{'-aligned-sils' * (name == 'ccpg')}.pkl", frames)
    return ["/".join(walk[:3]) for walk in walks]


def write_raw(name, walks):
    """Returns each walk's path."""
    if name == "ou-lp":
        return write_ou_lp(walks)
    for number, walk in enumerate(walks):
        folder = Path("data", walk.raw)
        save(folder, masks(number))
        if name == "grew":
            save(folder, masks(0, 1), name=f"{folder.name}_gei.png")
        elif name == "sustech1k":
            save(folder.with_name("PCDs_sils"), masks(0, 5))
        elif name == "gait3d":
            dump(Path("data/3D_SMPLs", *walk[:3], "human_crop_f00001.npz"), None)
    return [walk.raw.removeprefix("2D_Silhouettes/").removeprefix("forTrain/") for walk in walks]


def write_ou_lp(walks):
    lists = Path("data/OULP-C1V1_SubjectIDList(FormatVersion1.0)")
    lists.mkdir(parents=True)
    paths = []
    for number, walk in enumerate(walks):
        if not Path("data", walk.raw).exists():
            save(Path("data", walk.raw), masks(number, 11), name="{:08}.png")
        role = "Gallery" if walk.type == "Seq00" else "Probe"
        with (lists / f"IDList_OULP-C1V1-A-{walk.view}_{role}.csv").open("a") as file:
            csv.writer(file).writerow([walk.label, walk.type[-1], *RANGES[walk.view], 1, 23])
        paths.append(f"{walk.raw}/{walk.view}-{role.lower()}")
    return paths


def embeddings_of(name):
    walks = list(SETS[name]())
    random = np.random.default_rng(1)
    centres = {walk.label: random.normal(size=(8, 3)) for walk in walks}
    features = {w: (centres[w.label] + 2 * random.normal(size=(8, 3))).astype("f4") for w in walks}
    labels, types, views, _ = zip(*walks)
    arrays = {"embeddings": np.array(list(features.values()))}
    return features, arrays | {"labels": list(labels), "types": list(types), "views": list(views)}


@pytest.mark.parametrize("write", [write_raw, write_pickled])
@pytest.mark.parametrize("name", SETS)
def test_trees_are_recognised_and_scored_as_the_benchmark_does(name, write):
    walks = list(SETS[name]())
    paths = write(name, walks)
    data = gaitcli.load("data", strict=True, **SMALL)
    assert sorted(data.catalog.paths) == sorted(paths)
    rows = dict(zip(data.catalog.paths, data.array()))
    features = {walk: rows[path].reshape(-1, 1) for walk, path in zip(walks, paths)}
    summary = gaitcli.evaluate(data, **AS_THEY_ARE, **split_for(name)).summary
    assert_literal(summary, name, features)
    folders = [walk.raw if write is write_raw else "/".join(walk[:3]) for walk in walks]
    fitting = {n for n, own in presets().items() if own.recognise and any(map(own.match, folders))}
    assert fitting == {name}


@pytest.mark.parametrize("name", SETS)
def test_embeddings_are_scored_as_the_benchmark_does(name):
    features, arrays = embeddings_of(name)
    np.savez("e.npz", **arrays)
    gaitcli.evaluate("e.npz", output="r.h5", jobs=1, **split_for(name))
    summary = gaitcli.evaluate("r.h5", jobs=1).summary
    assert_literal(summary, name, features)
    quick = gaitcli.evaluate("e.npz", ranks_only=True, jobs=1, **split_for(name)).summary
    for probe_set, rates in quick["probes"].items():
        assert rates["cmc"] == summary["probes"][probe_set]["cmc"] and "map" not in rates


@pytest.mark.parametrize("name", ["gait3d", "ccpg", "ou-lp"])
def test_a_saved_model_keeps_the_split_and_no_probe_is_withheld(name):
    write_raw(name, list(SETS[name]()))
    gaitcli.load("data", output="t.h5", **SMALL)
    options = {"method": "pca", "components": 2, "jobs": 1, **split_for(name)}
    direct = gaitcli.evaluate("t.h5", **options).summary
    gaitcli.fit("t.h5", output="m.h5", **options)
    Path("split.json").unlink(missing_ok=True)
    assert gaitcli.evaluate("t.h5", model="m.h5", jobs=1).summary["probes"] == direct["probes"]
    assert direct["training"]["subjects"] == (3 if name == "ou-lp" else 1)
    assert not any(p["withheld"] or p["copies_of_training"] for p in direct["probes"].values())


def test_ou_lps_views_are_the_listed_frames_and_faulty_lists_are_named():
    write_ou_lp(list(ou_lp()))
    data = gaitcli.load("data", kind="agi", select="subject=24 condition=gallery", jobs=1)
    expected = [masks(0, 11)[first - 1 : last].mean(0) / 255 for first, last in RANGES.values()]
    assert np.allclose(data.array(), expected, atol=1e-6)
    file = next(Path("data").glob("*/*55_Probe.csv"))
    rows = file.read_text()
    file.write_text("ID;Seq;First;Last\n\n" + rows.replace(",", ";").replace("0000031", "77"))
    skips = gaitcli.load("data", **SMALL).skips
    assert [skip.reason for skip in skips] == ["in a list of ranges, but not there"]
    for more, cause in (("24,1,2,6", "already has a range"), ("5,1,x,6", "4 whole numbers")):
        file.write_text(rows + more)
        with pytest.raises(GaitError, match=f"line 4: .*{cause}"):
            gaitcli.load("data", **SMALL)
    file.parent.rename("elsewhere")
    with pytest.raises(GaitError, match="no file that lists them"):
        gaitcli.load("data", **SMALL)


def test_grews_unlabelled_probes_are_a_counted_skip():
    write_raw("grew", list(grew()))
    save("data/test/probe/etaGVnWf", masks(0))
    _, arrays = embeddings_of("grew")
    arrays["labels"][0], arrays["types"][0] = "probe", "03"
    for data in (gaitcli.load("data", **SMALL), gaitcli.from_arrays(**arrays)):
        assert [skip.reason for skip in data.skips] == ["in a folder of unlabelled probes"]
        assert {"00001", "00001train"} < set(data.labels["subject"])
        assert "probe" not in data.labels["subject"]


def test_a_named_protocol_serves_embeddings_that_no_preset_fits():
    features, arrays = embeddings_of("grew")
    arrays["views"] = [code[:3] for code in arrays["views"]]
    data = gaitcli.from_arrays(**arrays)
    assert data.protocol is None
    assert_literal(gaitcli.evaluate(data, protocol="grew", jobs=1).summary, "grew", features)


def test_a_missing_or_faulty_list_is_refused():
    write_pickled("gait3d", list(gait3d()))
    assert "(PROBE_SET)" in (message := refused("evaluate data -j 1", status=2))
    assert "--split" in message
    with pytest.raises(GaitError, match="TRAIN_SET"):
        gaitcli.fit("data", jobs=1)
    data = gaitcli.from_arrays(**embeddings_of("gait3d")[1])
    for content, cause in (
        ({"TEST_SET": ["0002"]}, r"needs the benchmark's probes \(PROBE_SET\)"),
        ({"PROBE_SET": ["0002-camid9_videoid2-seq0"]}, "matches nothing"),
        ({"PROBE_SET": "0002"}, "PROBE_SET must be a list"),
        ({"test": ["0002"]}, "unknown key 'test'"),
    ):
        Path("split.json").write_text(json.dumps(content))
        with pytest.raises(GaitError, match=cause):
            gaitcli.evaluate(data, split="split.json", jobs=1)
    data = gaitcli.from_arrays(**embeddings_of("sustech1k")[1])
    assert "all 4 subjects are scored" in gaitcli.evaluate(data, jobs=1).table()
    with pytest.raises(GaitError, match="TRAIN_SET"):
        gaitcli.evaluate(data, method="pca", jobs=1)


def test_reports_and_exports_keep_each_probe_set_to_its_own_gallery():
    np.savez("e.npz", **embeddings_of("ccpg")[1])
    result = evaluate("e.npz -j 1 --matches m.csv --top 1 --scores scores -o r.h5")
    rows = list(csv.DictReader(Path("m.csv").read_text().splitlines()))
    for name, rates in result["probes"].items():
        assert sum(int(row["correct"]) for row in rows if row["probes"] == name) == rates["hits"]
        assert len(np.loadtxt(f"scores/{name}-genuine.txt")) == rates["count"]
        assert rates["genuine"] == rates["count"]
    table = gaitcli.evaluate("r.h5", jobs=1).table()
    for words in ("mINP", "gallery sequences", "own view are excluded", "UP, condition=U0_D3"):
        assert words in table


def test_ccpgs_view_table_is_an_option_away():
    features, arrays = embeddings_of("ccpg")
    result = gaitcli.evaluate(gaitcli.from_arrays(**arrays), axis="view", unmated="miss", jobs=1)
    features = {w._replace(view=w.view[:2]): f for w, f in features.items() if w.label != "099"}
    probes, gallery = ([w for w in features if w.type == own] for own in ("U3_D3", "U0_D3"))
    expected = as_view_table(
        probes, gallery, lambda a, b: np.linalg.norm(features[a] - features[b], axis=0).mean(), [1]
    )
    assert result.summary["probes"]["UP"]["rank1_cross_view"] == pytest.approx(*expected.values())


def test_a_tie_with_anothers_sequence_counts_against_the_probe_but_not_one_with_a_mate():
    Path("p.toml").write_text('gallery = "take!=0"\nrank_by = "sequence"\n[probes]\nall = "take=0"')
    places = [[0, 0], [0, 2], [2, 0], [0, -2], [1, 0], [5, 0]]
    data = gaitcli.from_arrays(features=places, subject=list("aaabbc"), take=[0, 1, 2, 1, 2, 1])
    result = gaitcli.evaluate(data, protocol="p.toml", jobs=1).summary["probes"]["all"]
    assert result["cmc"] == [0, 0, 1, 1, 1]
    assert (result["minp"], result["chance"]) == (2 / 4, 2 / 5)


def test_a_large_npz_file_is_checked_and_then_read_in_blocks(monkeypatch):
    monkeypatch.setattr("gaitcli.store.array_files._HELD_BYTES", 100)
    features, arrays = embeddings_of("ccpg")
    np.savez("e.npz", **arrays)
    assert isinstance(read_arrays(Path("e.npz"))["embeddings"], StoredArray)
    assert_literal(gaitcli.evaluate("e.npz", jobs=1).summary, "ccpg", features)
    content = bytearray(Path("e.npz").read_bytes())
    content[5000] ^= 1
    Path("e.npz").write_bytes(content)
    with pytest.raises(GaitError, match="damaged"):
        gaitcli.load("e.npz", jobs=1)


def test_results_without_the_newer_columns_open_whole():
    data = gaitcli.from_arrays(**embeddings_of("ou-lp")[1])
    expected = gaitcli.evaluate(data, output="r.h5", jobs=1).summary["probes"]["all"]
    with h5py.File("r.h5", "a") as file:
        for column in ("inverse_negative_penalty", "mates", "gallery_set"):
            del file["runs/0/trials"][column]
    result = gaitcli.evaluate("r.h5", jobs=1).summary["probes"]["all"]
    assert result == {key: value for key, value in expected.items() if "minp" not in key}


def test_the_generic_layout_serves_a_known_protocol():
    types = ("nm-01", "nm-05", "bg-01")
    write_pickled("", [Walk(*own, "") for own in product(("001", "002"), types, ["090"])])
    data = gaitcli.load("data", layout="opengait", **SMALL)
    result = gaitcli.evaluate(data, protocol="casia-b", **AS_THEY_ARE).summary["probes"]
    assert [result[name]["count"] for name in ("nm", "bg", "cl")] == [2, 2, 0]
    whole = gaitcli.evaluate(
        data, gallery="condition=nm-01", probe="condition=nm-05", **AS_THEY_ARE
    )
    assert whole.summary["probes"]["condition=nm-05"]["cmc"] == result["nm"]["cmc"]


def test_tum_gaid_has_its_later_probes():
    walks = [*(f"n{take:02}" for take in range(1, 13)), "b01", "b03", "b04", "s04"]
    for number, (subject, walk) in enumerate(product(("p003", "p004"), walks)):
        dump(f"data/{subject}/{walk}/{walk}.pkl", masks(number))
    result = gaitcli.evaluate("data", **SMALL | AS_THEY_ARE).summary["probes"]
    counts = {name: rates["count"] for name, rates in result.items()}
    assert counts == {"n": 4, "b": 2, "s": 0, "tn": 4, "tb": 4, "ts": 2}


@pytest.mark.parametrize(
    ("path", "layout"), [("TreadmillDatasetB/{}M4000{}0", None), ("{}/{}", "ou-isir-b")]
)
def test_ou_isir_b_fits_its_real_names_and_on_request_a_folder_an_outfit(path, layout):
    for number, names in enumerate(product(("00001", "00002"), "9A")):
        save(Path("data", path.format(*names)), masks(number))
    result = gaitcli.evaluate("data", layout=layout, **SMALL | AS_THEY_ARE).summary
    assert (result["protocol"]["name"], result["probes"]["all"]["count"]) == ("ou-isir-b", 2)
    assert presets()["ou-isir-b"].match("00001/9") is None


def pickled_folders(source, options=""):
    """Exports `source` to `out`, and returns the folders of the pickles."""
    run("silhouettes", source, "--format opengait -o out", options)
    files = list(Path("out").rglob("*.pkl"))
    assert {pickle.loads(file.read_bytes()).shape[1:] for file in files} == {(64, 64)}
    return sorted(file.parent.relative_to("out").as_posix() for file in files)


def label_rows(source):
    data = gaitcli.load(source, kind="agi", jobs=1, quiet=True)
    labels = data.catalog.labels
    return data.protocol.name, sorted(zip(*(labels[name] for name in sorted(labels))))


@pytest.mark.parametrize("write", [write_raw, write_pickled])
@pytest.mark.parametrize("name", SETS)
def test_exported_pickles_lie_in_the_folders_that_opengait_expects(name, write):
    walks = list(SETS[name]())
    if name != "ou-lp":  # Its views of one walk share a folder.
        walks = walks[:: len(walks) // 7]
    write(name, walks)
    expected = sorted("/".join(walk[:3]) for walk in walks)
    assert pickled_folders("data") == expected
    assert label_rows("out") == label_rows("data")
    run("silhouettes data -o png")
    assert pickled_folders("png") == expected


@pytest.mark.parametrize(
    "header, rows, expected",
    [
        ("view,video,take", ["33,2,0"], ["00007/camid33_videoid2/seq0"]),
        ("condition,take,view,age", ["nm,1,90,30"], ["00007/nm-01/090"]),
        ("take,view", ["0,15"], ["00007/00/015"]),
        ("condition,speed", ["run,2", "run,3"], ["00007/run-2/000", "00007/run-3/000"]),
        ("condition,view", ["run,left", "run,left"], ["00007/run-2/left", "00007/run/left"]),
    ],
)
def test_a_manifests_labels_name_opengaits_folders(header, rows, expected):
    for number in range(len(rows)):
        save(f"walk{number}", masks(number))
    lines = [f"walk{number},00007,{row}" for number, row in enumerate(rows)]
    Path("list.csv").write_text("\n".join([f"path,subject,{header}", *lines]))
    assert pickled_folders("list.csv") == expected


def test_grews_unlabelled_probes_are_exported_where_opengait_looks_for_them():
    write_raw("grew", list(grew()))
    save("data/test/probe/etaGVnWf", masks(0))
    assert pickled_folders("data")[-1] == "probe/03/etaGVnWf"
    assert label_rows("out") == label_rows("data")


def test_a_layout_file_can_name_opengaits_folders():
    save("data/ada/monday_3", masks(0))
    layout = 'pattern = "{subject}/{day}_{take}"\nopengait = "{subject}/{take:2}/{%s}"'
    Path("lab.toml").write_text(layout % "day")
    assert pickled_folders("data", "--layout lab.toml") == ["ada/03/monday"]
    Path("lab.toml").write_text(layout % "view")
    message = refused("silhouettes data --format opengait -o out --layout lab.toml")
    assert "three folders by the layout's labels" in message
