"""Rebuilds docs/results.md and docs/results.csv from the public data sets in GAITCLI_DATA.

Each table replaces what stands between `<!-- its name -->` and `<!-- end -->` in the page. The CSV
file has a row for each probe set of each run, those that no table shows included.
"""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.ablated import VARIANTS
from benchmarks.timing import GAITCLI
from gaitcli.reports.sheet import percent

Record = dict[str, Any]


class Setup(NamedTuple):
    folder: str
    protocol: str = ""
    figure: str = "rank1"
    reading: str = ""


class Run(NamedTuple):
    setup: Setup
    method: str
    reading: str = ""
    variant: str = ""


def _across_views(protocol: str) -> Setup:
    return Setup("casia-b-full", protocol, "rank1_cross_view")


LARGE, SMALL = _across_views("--protocol casia-b-lt"), _across_views("--protocol casia-b-st")
DEVELOPMENT = _across_views("--train subject=1-50 --test subject=51-74")
SAME_VIEW = Setup("casia-b-full", figure="rank1_same_view")
CASIA_C, USF = Setup("casia-c"), Setup("usf-small")
READY_MADE = Setup("casia-b-gei", figure="rank1_same_view")
GAIT = {"CASIA-C": CASIA_C, "USF": USF, "`casia-b-gei`": READY_MADE}
LEAVE_ONE_OUT = {
    "CASIA-A": Setup("casia-a", reading="--kind agi"),
    "Yale": Setup("yale", reading="--size 61x80"),
    "ORL": Setup("orl"),
}
SUBSPACES = ("none", "pca", "2dpca", "2dlda", "dlda", "lda")
# What each method asks for when it is given frames. Here they share templates files.
READINGS = {"crossview": "--kind motion", "rsm": "--centre head"}

GRID: list[Record] = []


@cache
def _templates(folder: str, options: str) -> str:
    name = re.sub(r"\W+", "-", f"{folder} {options}").strip("-") + ".h5"
    source = os.path.join(os.environ["GAITCLI_DATA"], folder)
    words = ["templates", source, *options.split(), "--update", "-qo", name]
    subprocess.run([GAITCLI, *words], check=True)
    return name


@cache
def _rates(run: Run) -> str:
    """The run's rate for each probe set, as a table's cell. The run is also added to `GRID`."""
    setup = run.setup
    usual = "" if setup is READY_MADE else READINGS.get(run.method.split()[0], "")
    reading = f"{setup.reading} {run.reading or usual}".strip()
    options = f"{setup.protocol} --method {run.method}".strip()
    words = ["evaluate", _templates(setup.folder, reading), *options.split()]
    print(run.variant, *words[1:], file=sys.stderr)
    ablated = [sys.executable, "-m", "benchmarks.ablated", run.variant]
    command = [*(ablated if run.variant else [GAITCLI]), *words, "--format", "json"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    rows = [
        {
            "data": setup.folder,
            "command": " ".join(f"gaitcli evaluate {setup.folder} {reading} {options}".split()),
            "change": run.variant,
            "probes": name,
            "figure": setup.figure,
            "count": probes.get(f"{setup.figure}_count", probes["count"]),
            "percent": percent(probes[setup.figure]),
            "low": percent(probes[f"{setup.figure}_interval"][0]),
            "high": percent(probes[f"{setup.figure}_interval"][1]),
        }
        for name, probes in json.loads(printed)["probes"].items()
        if probes["count"]
    ]
    GRID.extend(rows)
    return " / ".join(row["percent"] for row in rows)


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def _methods_table(setups: dict[str, Setup], methods: tuple[str, ...]) -> str:
    rows = [[f"`{m}`", *(_rates(Run(setup, m)) for setup in setups.values())] for m in methods]
    return _markdown(["`--method`", *setups], rows)


def _across_views_table() -> str:
    rows = [
        [f"`{method} {reading}".strip() + "`"]
        + [_rates(Run(setup, method, reading)) for setup in (LARGE, SMALL)]
        for method, reading in [("crossview", ""), ("crossview", "--kind agi"), ("robust", "")]
    ]
    return _markdown(["`--method`", "`casia-b-lt`", "`casia-b-st`"], rows)


def _ablation_table(method: str, setups: dict[str, Setup], options: tuple[str, ...]) -> str:
    changes = [("The whole method", method, "")]
    changes += [(variant.capitalize(), method, variant) for variant in VARIANTS[method]]
    changes += [(f"`{option}`", f"{method} {option}", "") for option in options]
    rows = [
        [label, *(_rates(Run(setup, words, "", variant)) for setup in setups.values())]
        for label, words, variant in changes
    ]
    return _markdown(["Change", *setups], rows)


def _published_table() -> str:
    yu, han = "Yu, Tan and Tan 2006", "Han and Bhanu 2006"
    plain_lda = "lda --classifier class-mean --metric euclidean"
    published = [
        (f"{yu}: CASIA-B, same view", "97.7 / 67.8 / 28.9", Run(SAME_VIEW, "none")),
        (f"{han}: USF, PCA and LDA", "100 / 85 / 30", Run(USF, plain_lda)),
        (f"{han}: USF, fused", "100 / 90 / 47", Run(USF, "han-bhanu")),
    ]
    rows = [[source, rates, _rates(run), f"`{run.method}`"] for source, rates, run in published]
    return _markdown(["Source", "Published", "Here", "`--method`"], rows)


def tables() -> Iterator[tuple[str, str]]:
    yield "across views", _across_views_table()
    yield "same view", _methods_table({"nm / bg / cl": SAME_VIEW}, ("robust", "none"))
    yield "small sets", _methods_table(GAIT, ("robust", *SUBSPACES, "rsm", "han-bhanu"))
    yield "leave-one-out", _methods_table(LEAVE_ONE_OUT, ("robust", *SUBSPACES))
    yield "published", _published_table()
    others = ("--classifier nearest", "--seed 1")
    yield "crossview", _ablation_table("crossview", {"nm / bg / cl": DEVELOPMENT}, others)
    yield "robust", _ablation_table("robust", GAIT, others)


def further_runs() -> Iterator[Run]:
    """The runs that only the CSV file shows."""
    for setup in GAIT.values():
        yield from (Run(setup, f"{method} --gabor") for method in SUBSPACES)
    for setup in (CASIA_C, USF):
        yield Run(setup, "crossview")
        for kind in ("agi", "geni", "aei"):
            yield from (Run(setup, method, f"--kind {kind}") for method in ("robust", "lda"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the templates files")
    parser.add_argument("page", type=lambda text: Path(text).resolve())
    options = parser.parse_args()
    if "GAITCLI_DATA" not in os.environ:
        sys.exit("GAITCLI_DATA must name the folder of data sets that docs/results.md lists")
    os.environ["GAITCLI_DATA"] = os.path.abspath(os.environ["GAITCLI_DATA"])
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parent.parent)
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    for name, table in tables():
        page = options.page.read_text("utf-8")
        start = page.index(marker := f"<!-- {name} -->\n") + len(marker)
        page = f"{page[:start]}\n{table}\n{page[page.index('<!-- end -->', start) :]}"
        options.page.write_text(page, "utf-8")
    for run in further_runs():
        _rates(run)
    with options.page.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(GRID[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(GRID)


if __name__ == "__main__":
    main()
