"""The report: one self-contained HTML page with the tables, the curves and the worst misses."""

import base64
from html import escape
from importlib.resources import files
from string import Template

import imageio.v3 as iio
import numpy as np

from gaitcli import __version__
from gaitcli.compute.machine import Machine
from gaitcli.core.arrays import Array
from gaitcli.evaluation.summary import Summary
from gaitcli.evaluation.trials import Run
from gaitcli.reports.figures import FIGURES, as_bytes, available, draw
from gaitcli.reports.formats import as_html
from gaitcli.reports.sheet import Sheet, distance
from gaitcli.store.data import Data

_MISSES_SHOWN = 12
_MOST_RUNS_IN_CURVES = 8  # With more, the page keeps only its first figure.


def report_page(summary: Summary, sheet: Sheet, runs: list[Run], templates: Data | None) -> str:
    """The page's text. With `templates`, it shows pictures of the best run's worst misses."""
    names, curves = available(summary.runs), []
    for name in names[:1] if len(runs) > _MOST_RUNS_IN_CURVES else names:
        caption = FIGURES[name].caption
        image = _image(caption, "svg+xml", as_bytes(draw(name, summary.runs), "svg"))
        curves.append(f'<figure class="curve"><figcaption>{caption}</figcaption>{image}</figure>')
    best = max(range(len(runs)), key=lambda index: summary.runs[index].rank1_weighted or -1)
    misses = [_miss(runs[best], trial, templates) for trial in _worst_misses(runs[best].trials)]
    remark = ""
    if not misses:
        remark = "Every counted probe with a gallery mate was ranked first."
    elif templates is None:
        remark = "For pictures, give evaluate the templates file as its pictures."
    return Template(files("gaitcli.reports").joinpath("page.html").read_text("utf-8")).substitute(
        title=escape(sheet.title),
        tables=as_html(sheet, heading="h1"),
        curves="\n".join(curves),
        misses_of=escape(summary.runs[best].name),
        remark=remark,
        misses="\n".join(misses),
        version=__version__,
    )


def _worst_misses(trials: Array) -> Array:
    """The trials whose mates rank lowest, and among equals lose by the most. Each probe once."""
    margins = trials["best_distance"] - trials["mate_distance"]
    worst = np.lexsort((margins, -trials["rank"]))[: (trials["rank"] > 1).sum()]
    firsts = np.sort(np.unique(trials["sequence"][worst], return_index=True)[1])
    return np.asarray(trials[worst[firsts[:_MISSES_SHOWN]]])


def _miss(run: Run, trial: np.void, templates: Data | None) -> str:
    """The probe, the wrong match and the true match, side by side."""
    catalog, figures = run.catalog, ""
    true_subject = catalog.labels["subject"][trial["sequence"]]
    wrong_subject = catalog.subjects[0][trial["best_subject"]]
    for role, sequence, subject, gap in (
        ("probe", trial["sequence"], true_subject, 0),
        ("wrong match", trial["best_sequence"], wrong_subject, trial["best_distance"]),
        ("true match", trial["mate_sequence"], true_subject, trial["mate_distance"]),
    ):
        name, image = f"subject {subject}", ""  # A run of ranks only knows no nearest sequence.
        if sequence >= 0:
            name = catalog.paths[sequence]
            if templates and (png := _mean_template(templates, catalog.fingerprints[sequence])):
                image = _image(f"{role}: {name}", "png", png)
        how_far = f'<br><span class="quiet">distance {distance(gap)}</span>' if gap else ""
        caption = f"<figcaption><b>{role}</b><br>{escape(name)}{how_far}</figcaption>"
        figures += f"<figure>{image}{caption}</figure>"
    heading = f"<strong>True match at rank {trial['rank']} of {trial['enrolled']}</strong>"
    return f'<section class="miss">{heading}<div>{figures}</div></section>'


def _mean_template(templates: Data, fingerprint: str) -> bytes | None:
    """As a PNG file, if `templates` holds the sequence with that fingerprint."""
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
