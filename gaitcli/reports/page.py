"""The report: one self-contained HTML page with the tables, the curves and the worst misses."""

import base64
from collections.abc import Callable
from functools import cache, partial
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import imageio.v3 as iio
import numpy as np

from gaitcli import __version__
from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.core.errors import plural
from gaitcli.evaluation.comparison import short_name, swept_settings
from gaitcli.evaluation.summary import RunSummary, Summary
from gaitcli.evaluation.trials import Run
from gaitcli.reports.figures import FIGURES, as_bytes, available, draw
from gaitcli.reports.formats import as_html
from gaitcli.reports.sheet import distance
from gaitcli.reports.tables import ALL, result_sheet
from gaitcli.store.data import Data

_MISSES_OF_A_RUN, _MISSES_OF_A_PAGE = (
    12,
    96,
)  # The runs of a long sweep get fewer, but at least one.
_MOST_RUNS_IN_CURVES = 8  # With more, the page keeps only its first figure.
_MOST_RUNS_UNFOLDED = 3  # With more, only the best run's misses show without a click.

PictureOf = Callable[[str], bytes | None]  # From a sequence's fingerprint to a PNG file.


def report_page(summary: Summary, runs: list[Run], templates: Data | None) -> str:
    """The page's text, with every table. With `templates`, the worst misses have pictures."""
    sheet = result_sheet(summary, [ALL])
    picture_of = cache(partial(_mean_template, templates))
    count = min(_MISSES_OF_A_RUN, max(1, _MISSES_OF_A_PAGE // len(runs)))
    best = max(summary.runs, key=lambda run: run.rank1_weighted or -1)
    sections = []
    for run, rates in zip(runs, summary.runs):
        misses = [_miss(run, trial, picture_of) for trial in _worst_misses(run.trials, count)]
        is_open = rates is best or len(runs) <= _MOST_RUNS_UNFOLDED
        sections += [
            f"<details{' open' * is_open}><summary>{escape(rates.name)}</summary>",
            f'<p class="quiet">{_remark(run, templates)}</p>',
            *['<div class="flow">', *misses, "</div></details>"],
        ]
    return Template(files("gaitcli.reports").joinpath("page.html").read_text("utf-8")).substitute(
        title=escape(sheet.title),
        tables=as_html(sheet, heading="h1"),
        curves="\n".join(_curves(summary.runs)),
        misses="\n".join(sections),
        version=__version__,
    )


def _curves(runs: list[RunSummary]) -> list[str]:
    """The figures, with one of rank 1 against each swept setting."""
    swept = swept_settings([run.info for run in runs])
    wanted: list[tuple[str, str, dict[str, Any]]] = []
    for name in available(runs):
        caption = FIGURES[name].caption
        if name != "sweep":
            wanted.append((name, caption, {}))
        elif "components" not in swept:  # That has a figure of its own.
            wanted += [(name, f"{caption} {short_name(s, swept)}", {"x_axis": s}) for s in swept]
    curves = []
    for name, caption, options in wanted[:1] if len(runs) > _MOST_RUNS_IN_CURVES else wanted:
        image = _image(caption, "svg+xml", as_bytes(draw(name, runs, **options), "svg"))
        caption = f"<figcaption>{escape(caption)}</figcaption>"
        curves.append(f'<figure class="curve">{caption}{image}</figure>')
    return curves


def _remark(run: Run, templates: Data | None) -> str:
    """How many trials were missed, and what the reader should know of the pictures."""
    ranks = run.trials["rank"]
    if not (ranks > 0).any():
        return "This run ranked no probe."
    if not (ranks > 1).any():
        return "Every counted probe with a gallery mate was ranked first."
    remark = f"Missed {(ranks > 1).sum():,} of {plural(int((ranks > 0).sum()), 'ranked trial')}."
    if templates is None:
        return f"{remark} For pictures, give evaluate the templates file as its pictures."
    if run.info.degrade:
        return f"{remark} The pictures show the probes before they were degraded."
    return remark


def _worst_misses(trials: Array, count: int) -> Array:
    """The trials whose mates rank lowest, and among equals lose by the most. Each probe once."""
    margins = trials["best_distance"] - trials["mate_distance"]
    worst = np.lexsort((margins, -trials["rank"]))[: (trials["rank"] > 1).sum()]
    firsts = np.sort(np.unique(trials["sequence"][worst], return_index=True)[1])
    return np.asarray(trials[worst[firsts[:count]]])


def _miss(run: Run, trial: np.void, picture_of: PictureOf) -> str:
    """The probe, the wrong match and the true match, side by side."""
    catalog, figures = run.catalog, ""
    true_subject = catalog.labels["subject"][trial["sequence"]]
    wrong_subject = catalog.subjects[0][trial["best_subject"]]
    for role, sequence, subject, gap in (
        ("probe", trial["sequence"], true_subject, np.nan),
        ("wrong match", trial["best_sequence"], wrong_subject, trial["best_distance"]),
        ("true match", trial["mate_sequence"], true_subject, trial["mate_distance"]),
    ):
        name, image = f"subject {subject}", ""  # A run of ranks only knows no nearest sequence.
        if sequence >= 0:
            name = catalog.paths[sequence]
            if png := picture_of(catalog.fingerprints[sequence]):
                image = _image(f"{role}: {name}", "png", png)
        how_far = f'<br><span class="quiet">distance {distance(gap)}</span>'
        how_far = "" if np.isnan(gap) else how_far
        caption = f"<figcaption><b>{role}</b><br>{escape(name)}{how_far}</figcaption>"
        figures += f"<figure>{image}{caption}</figure>"
    heading = f"<strong>True match at rank {trial['rank']} of {trial['enrolled']}</strong>"
    return f'<section class="miss">{heading}<div>{figures}</div></section>'


def _mean_template(templates: Data | None, fingerprint: str) -> bytes | None:
    """As a PNG file, if `templates` holds the sequence with that fingerprint."""
    if templates is None:
        return None
    sequences = np.flatnonzero(templates.catalog.fingerprints == fingerprint)
    if not len(sequences):
        return None
    rows = templates.unfiltered.take(templates.catalog.rows_of(sequences[-1:])).load(Machine())
    mean = templates.as_pictures(rows).mean(0).clip(0)
    pixels = (255 * mean / max(mean.max(), 1e-9)).astype(np.uint8)
    return iio.imwrite("<bytes>", pixels, extension=".png")


def _image(description: str, kind: str, content: bytes) -> str:
    address = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img alt="{escape(description)}" src="{address}">'
