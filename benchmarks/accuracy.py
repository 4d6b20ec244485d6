"""Rebuilds the tables of docs/results.md from the public data sets in GAITCLI_DATA.

Each table replaces what stands between `<!-- its name -->` and `<!-- end -->` in the page.
"""

import argparse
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
from gaitcli.reports.sheet import interval, percent

Record = dict[str, Any]


class Setup(NamedTuple):
    folder: str
    options: str = ""
    figure: str = "rank1"
    reading: str = ""
    from_frames: bool = True


GAIT = {
    "casia-c": Setup("casia-c"),
    "usf": Setup("usf-small"),
    "same view": Setup("casia-b-gei", figure="rank1_same_view", from_frames=False),
    "across views": Setup(
        "casia-b-gei", "--train subject=1-10 --test subject=11-20", "rank1_cross_view", "", False
    ),
}
LEAVE_ONE_OUT = {
    "CASIA-A": Setup("casia-a", reading="--kind agi"),
    "Yale": Setup("yale", reading="--size 61x80"),
    "ORL": Setup("orl"),
}
SUBSPACES = ("none", "pca", "2dpca", "2dlda", "dlda", "lda")
METHODS = [
    "--method robust",
    *(
        f"--method {method}{gabor}"
        for method in (*SUBSPACES, "rsm", "han-bhanu")
        for gabor in ("", " --gabor")
    ),
]
KINDS = [(kind, method) for kind in ("agi", "geni", "aei") for method in ("robust", "lda", "none")]


@cache
def _templates(folder: str, options: str) -> str:
    name = re.sub(r"\W+", "-", f"{folder} {options}").strip("-") + ".h5"
    source = os.path.join(os.environ["GAITCLI_DATA"], folder)
    subprocess.run([GAITCLI, "templates", source, *options.split(), "-qo", name], check=True)
    return name


@cache
def _probes(setup: Setup, options: str, reading: str = "", variant: str = "") -> dict[str, Record]:
    program = [sys.executable, "-m", "benchmarks.ablated", variant] if variant else [GAITCLI]
    file = _templates(setup.folder, f"{setup.reading} {reading}")
    words = ["evaluate", file, *f"{setup.options} {options}".split(), "--format", "json"]
    print(variant, *words[1:-2], file=sys.stderr)
    printed = subprocess.run([*program, *words], check=True, stdout=subprocess.PIPE).stdout
    return {name: p for name, p in json.loads(printed)["probes"].items() if p["count"]}


def _cell(probes: Record, figure: str) -> str:
    hits = f" ({probes['hits']})" if figure == "rank1" else ""
    return f"{percent(probes[figure])}{hits} {interval(probes[f'{figure}_interval'])}"


def _heading(name: str, probes: Record, figure: str) -> str:
    return f"{name} ({probes.get(f'{figure}_count', probes['count']):,})"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def _gait_table(setup: Setup) -> str:
    results = {options: _probes(setup, options) for options in METHODS}
    for kind, method in KINDS if setup.from_frames else ():
        reading, options = f"--kind {kind}", f"--method {method}"
        results[f"{options} {reading}"] = _probes(setup, options, reading)
    rows = [
        [f"`{options}`", *(_cell(probes, setup.figure) for probes in sets.values())]
        for options, sets in results.items()
    ]
    sets = results[METHODS[0]]
    return _markdown(["Options", *(_heading(n, p, setup.figure) for n, p in sets.items())], rows)


def _leave_one_out_table() -> str:
    results = {
        options: {name: _probes(setup, options)["all"] for name, setup in LEAVE_ONE_OUT.items()}
        for options in (f"--method {method}" for method in ("robust", *SUBSPACES))
    }
    rows = [[f"`{o}`", *(_cell(p, "rank1") for p in own.values())] for o, own in results.items()]
    header = [_heading(name, probes, "rank1") for name, probes in results[METHODS[0]].items()]
    return _markdown(["Options", *header], rows)


def _ablation_table() -> str:
    changes = [("The whole recipe", METHODS[0], "")]
    changes += [(variant.capitalize(), METHODS[0], variant) for variant in VARIANTS]
    for options in ("--classifier nearest", "--seed 1", "--seed 2"):
        changes.append((f"`{options}`", options, ""))

    def cell(setup: Setup, options: str, variant: str) -> str:
        sets = _probes(setup, options, "", variant)
        return " / ".join(percent(probes[setup.figure]) for probes in sets.values())

    header = [f"{name}: {' / '.join(_probes(setup, METHODS[0]))}" for name, setup in GAIT.items()]
    rows = [[label, *(cell(setup, *how) for setup in GAIT.values())] for label, *how in changes]
    return _markdown(["Change", *header], rows)


def _published_table() -> str:
    def ours(setup: Setup, options: str, view: str = "") -> str:
        rates = []
        for probes in _probes(setup, options).values():
            place = probes["table"]["values"].index(view) if view else 0
            rates.append(probes["table"]["rank1"][place][place] if view else probes[setup.figure])
        return " / ".join(map(percent, rates))

    yu, han, none = "Yu, Tan and Tan 2006", "Han and Bhanu 2006", "--method none"
    same, usf, across = GAIT["same view"], GAIT["usf"], GAIT["across views"]
    plain_lda = "--method lda --classifier class-mean --metric euclidean"
    published = [
        (f"{yu}: CASIA-B at 90°", "97.6 / 52.0 / 32.7", same, none, "090", "a"),
        (f"{yu}: CASIA-B, same view", "97.7 / 67.8 / 28.9", same, none, "", "a"),
        (
            "Aggarwal and Vishwakarma 2016: CASIA-B at 90°",
            "100 / 93.1 / 81.3",
            same,
            "",
            "090",
            "a",
        ),
        (f"{han}: USF, PCA and LDA", "100 / 85 / 30", usf, plain_lda, "", "b"),
        (f"{han}: USF, fused", "100 / 90 / 47", usf, "--method han-bhanu", "", "b"),
        ("GaitBase (deep): CASIA-B across views", "97.6 / 94.0 / 77.4", across, "", "", "c"),
    ]
    rows = [
        [
            *(source, figures, ours(setup, options, view) + f" (`{options}`)" if options else "-"),
            *(ours(setup, METHODS[0], view), mark),
        ]
        for source, figures, setup, options, view, mark in published
    ]
    return _markdown(["Source", "Published", "That method here", "`robust`", "Data differ"], rows)


def tables() -> Iterator[tuple[str, str]]:
    yield from ((name, _gait_table(setup)) for name, setup in GAIT.items())
    yield "leave-one-out", _leave_one_out_table()
    yield "ablation", _ablation_table()
    yield "published", _published_table()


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
    page = options.page.read_text("utf-8")
    for name, table in tables():
        start = page.index(marker := f"<!-- {name} -->\n") + len(marker)
        page = f"{page[:start]}\n{table}\n{page[page.index('<!-- end -->', start) :]}"
    options.page.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
