"""One self-contained HTML page: settings, tables, curves and the worst misses."""

import base64
from importlib.resources import files
from typing import Any

import imageio.v3 as iio
import jinja2
import numpy as np

from gaitcli import __version__
from gaitcli.data import Data
from gaitcli.evaluation.run import Run
from gaitcli.evaluation.summary import runs_in
from gaitcli.reports import canvas, curves
from gaitcli.reports.results import run_name
from gaitcli.reports.sheet import Sheet, distance
from gaitcli.runtime.machine import Machine

_MISSES_SHOWN = 12
_MOST_RUNS_IN_CURVES = 8
_CAPTIONS = {
    "components": "Rank 1 against the number of components",
    "cmc": "Cumulative match characteristic",
    "det": "Detection error trade-off",
    "roc": "Receiver operating characteristic",
    "views": "Rank 1 for each pair of probe and gallery",
}


def report_page(
    summary: dict[str, Any], sheet: Sheet, runs: list[Run], templates: Data | None
) -> str:
    records = runs_in(summary)
    names = curves.available(records)
    if len(records) > _MOST_RUNS_IN_CURVES:
        names = names[:1]
    figures = [
        (
            _CAPTIONS[name],
            _data_address("svg+xml", canvas.as_bytes(curves.draw(name, records), "svg")),
        )
        for name in names
    ]
    best = max(range(len(runs)), key=lambda place: records[place]["rank1_weighted"] or -1)
    page = files("gaitcli.reports").joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(page).render(
        sheet=sheet,
        figures=figures,
        misses=_misses(runs[best], templates),
        misses_of=run_name(records[best]),
        has_pictures=templates is not None,
        version=__version__,
    )


def _data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _misses(run: Run, templates: Data | None) -> list[dict[str, Any]]:
    """The lowest-ranked mates, and among equals those beaten by the most; each probe once."""
    trials = run.trials[run.trials["rank"] > 1]
    trials = trials[
        np.lexsort((trials["best_distance"] - trials["mate_distance"], -trials["rank"]))
    ]
    firsts = np.sort(np.unique(trials["sequence"], return_index=True)[1])
    catalog = run.catalog
    places = {f: i for i, f in enumerate(templates.catalog.fingerprints)} if templates else {}

    def shown(role: str, sequence: int, subject: str, gap: float | None) -> dict[str, Any]:
        picture = None
        if templates and sequence >= 0 and catalog.fingerprints[sequence] in places:
            rows = templates.catalog.rows_of(np.array([places[catalog.fingerprints[sequence]]]))
            mean = templates.unfiltered.take(rows).load(Machine()).mean(0)
            pixels = (255 * mean / max(mean.max(), 1e-9)).astype(np.uint8)
            picture = _data_address("png", iio.imwrite("<bytes>", pixels, extension=".png"))
        name = catalog.paths[sequence] if sequence >= 0 else f"subject {subject}"
        return {"role": role, "name": name, "picture": picture, "distance": gap and distance(gap)}

    misses = []
    for trial in trials[firsts[:_MISSES_SHOWN]]:
        own, other = (
            catalog.labels["subject"][trial["sequence"]],
            catalog.subjects[0][trial["best_subject"]],
        )
        cells = [
            shown("probe", trial["sequence"], own, None),
            shown("wrong match", trial["best_sequence"], other, trial["best_distance"]),
            shown("true match", trial["mate_sequence"], own, trial["mate_distance"]),
        ]
        misses.append(
            {"rank": int(trial["rank"]), "enrolled": int(trial["enrolled"]), "cells": cells}
        )
    return misses
