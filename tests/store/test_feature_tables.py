"""CSV files of features: which columns are values, and which rows are people."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import clusters, evaluate, info, printed, refused

import gaitcli
from gaitcli import GaitError

ROWS, OWNERS = clusters(shape=(4,))
ROWS = ROWS.astype(float).round(3)
LABELS = {"subject": [f"s{owner}" for owner in OWNERS], "take": np.arange(29) % 5}
SERIES = {f"f{index}": column for index, column in enumerate(ROWS.T)}


def table(columns, name="f.csv"):
    lines = [",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values()))]
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def shuffled(columns, seed):
    return {name: columns[name] for name in np.random.default_rng(seed).permutation(list(columns))}


@pytest.mark.parametrize("seed", range(4))
def test_a_series_is_the_values_wherever_its_columns_stand(seed):
    columns = shuffled(LABELS | SERIES | {"view": [90] * 29, "sex": ["f"] * 29}, seed)
    data = gaitcli.load(table(columns))
    assert data.value_columns == tuple(name for name in columns if name in SERIES)
    assert np.array_equal(data.array().T, np.float32([SERIES[n] for n in data.value_columns]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "other",
    [{"age": 20 + OWNERS}, {"speed": ROWS[:, 0]}, {"id2": OWNERS}, {"size": ["NA", *range(28)]}],
)
def test_other_numbers_are_values_or_labels_as_the_option_says(other, seed):
    name = table(shuffled(LABELS | SERIES | other, seed))
    with pytest.raises(GaitError, match=f"under {next(iter(other))} may be .*`values="):
        gaitcli.load(name)
    data = gaitcli.load(name, values=list(SERIES))
    assert np.array_equal(data.array(), np.float32(ROWS)) and set(other) < set(data.labels)


def test_the_columns_that_were_used_reach_every_result():
    table(LABELS | dict(zip(["Stride (m)", "speed", "hip", "knee"], ROWS.T)))
    assert "--values stride_m:knee" in refused("evaluate f.csv")
    split = "--gallery take=0-1 --probe p:take=2-4"
    printed("fit f.csv --values stride_m,hip:knee --train take=0-1 -o m.h5")
    printed("project f.csv --values stride_m,hip:knee --select take=0-3 --model m.h5 -o p.h5")
    assert evaluate("p.h5", split)["value_columns"] == ["stride_m", "hip", "knee"]
    assert "stride_m, hip, knee" in printed("evaluate p.h5", split)
    with pytest.raises(GaitError, match=r"m\.h5 has stride_m, hip, knee"):
        gaitcli.project("f.csv", "m.h5", values="speed:knee")


def test_tables_are_joined_only_with_their_values_in_one_order():
    table(LABELS | SERIES, "a.csv")
    table(LABELS | dict(reversed(SERIES.items())), "b.csv")
    with pytest.raises(GaitError, match="one order"):
        gaitcli.load("a.csv", "b.csv")
    assert np.array_equal(
        gaitcli.load("a.csv", "b.csv", values=list(SERIES)).array(), ROWS.astype("f4")
    )


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("f0:f9", "no column 'f9'"),
        ("f2:f0", "after"),
        ("take:f1", "a label"),
        ("f0:f2,f1", "twice"),
    ],
)
def test_wrong_values_are_refused(values, cause):
    with pytest.raises(GaitError, match=cause):
        gaitcli.load(table(LABELS | SERIES), values=values)


def test_values_is_refused_where_no_source_is_a_table(small):
    np.savez("f.npz", features=ROWS, **LABELS)
    for source in ("f.npz", small, gaitcli.load("f.npz")):
        with pytest.raises(GaitError, match="only to a CSV file"):
            gaitcli.load(source, values="f0")


def test_a_table_with_paths_is_a_manifest_or_features_by_its_series():
    paths = {"path": [f"walk{row}" for row in range(29)]}
    assert info(table(paths | LABELS | SERIES))["kind"] == "features"
    Path("walk0").mkdir()
    with pytest.raises(GaitError, match=r"or a manifest .*`values='f0:f3'`"):
        gaitcli.load("f.csv")
    table(paths | LABELS | {"stride": ROWS[:, 0]})
    with pytest.raises(GaitError, match="walk1 does not exist"):
        gaitcli.load("f.csv")
    assert gaitcli.load("f.csv", values="stride").array().shape == (29, 1)


def with_rows(rows, subjects):
    return table({"subject": subjects} | {f"f{n}": column for n, column in enumerate(rows.T)})


@pytest.mark.parametrize("statistic", ["sum", "mean"])
@pytest.mark.parametrize("index", [0, 12, 29])
def test_a_row_of_totals_or_means_is_refused_whatever_its_name(statistic, index):
    summary = getattr(ROWS, statistic)(0).round(2)
    subjects = np.insert(np.array(LABELS["subject"]), index, "Ø")
    with pytest.raises(GaitError, match=f"line {index + 2}: the row of 'Ø' is the {statistic}"):
        gaitcli.load(with_rows(np.insert(ROWS, index, summary, 0), subjects))


def test_other_arrangements_of_summaries_are_refused():
    both = np.vstack([ROWS, ROWS.sum(0), ROWS.mean(0)])
    means = [ROWS[owner == OWNERS].mean(0) for owner in range(6)]
    for rows, subjects in (
        (both, [*range(29), "all", "all"]),
        (np.vstack([ROWS, ROWS.std(0), ROWS.mean(0)]), [*OWNERS, "x", "y"]),
        (np.insert(ROWS, 5, ROWS[:5].sum(0), 0), np.insert(OWNERS, 5, 99)),
        (np.vstack([ROWS, means]), [*OWNERS, *range(6)]),
    ):
        with pytest.raises(GaitError, match="of other rows"):
            gaitcli.load(with_rows(rows, subjects))


def test_people_with_one_row_are_no_summaries_even_if_one_is_called_total():
    rows = np.random.default_rng(0).normal(size=(400, 2))
    subjects = [*np.arange(200) // 4, *range(50, 249), "Total"]
    assert len(gaitcli.load(with_rows((rows - rows.mean(0)).round(3), subjects))) == 400


def test_a_table_is_never_held_whole(monkeypatch):
    monkeypatch.setattr("gaitcli.store.feature_table._BLOCK_VALUES", 1 << 14)
    with_rows(np.random.default_rng(0).random((400, 400)), np.arange(400) % 10)
    gaitcli.load(table(LABELS | SERIES, "first.csv"))  # Imports take memory too.
    tracemalloc.start()
    try:
        gaitcli.load("f.csv")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < Path("f.csv").stat().st_size
