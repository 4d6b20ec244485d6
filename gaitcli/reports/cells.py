"""Picking figures out of a run's record, and writing them as cells."""

from typing import Any

from gaitcli.evaluation.summary import crosses
from gaitcli.reports.sheet import EMPTY, Best, error_rate, percent

Record = dict[str, Any]


def probe_sets(run: Record) -> dict[str, Record]:
    """Without those that the data set lacks altogether; a note names them."""
    reasons = (
        "count",
        "no_mate",
        "no_template",
        "copies_of_training",
        "withheld",
        "mates_excluded",
    )
    return {name: p for name, p in run["probes"].items() if any(p[key] for key in reasons)}


def headline_keys(run: Record, rank: int = 1) -> dict[str, str]:
    """The keys of the figures that sum a probe set up at `rank`, by the words that follow it."""
    if not crosses(run):
        return {"": f"rank{rank}"}
    axis = run["protocol"]["axis"]
    return {f" {which} {axis}": f"rank{rank}_{which}_{axis}" for which in ("same", "cross")}


def rate_cell(probes: Record, key: str) -> str:
    """A percentage. Rank 1 of repeated splits comes with its standard deviation."""
    if key == "eer":
        return error_rate(probes.get(key))
    deviation = probes.get("rank1_deviation") if key == "rank1" else None
    return percent(probes.get(key)) + ("" if deviation is None else f" ± {percent(deviation)}")


def with_best(cells: list[str], lowest: bool = False) -> list[str]:
    """Rates that compete, with the best marked. Those that print alike share the mark."""
    rates = {cell: float(cell.split()[0]) for cell in cells if cell != EMPTY}
    if len(cells) - cells.count(EMPTY) < 2:
        return cells
    best = min(rates.values()) if lowest else max(rates.values())
    return [Best(cell) if rates.get(cell) == best else cell for cell in cells]
