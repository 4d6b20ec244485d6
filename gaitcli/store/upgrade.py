"""Bringing what an older gaitcli wrote up to the present format.

A reader passes a record through here as soon as it has read it, and may then rely on every entry.
The file itself is never changed. Format 1 is that of gaitcli 0.1, and format 2 that of 0.2.
"""

from typing import Any

import numpy as np
import xxhash

from gaitcli.core.catalog import Catalog


def upgrade_catalog(entries: dict[str, Any]) -> dict[str, Any]:
    """The entries of a group `sequences`. Format 1 has no signatures and no quality."""
    count = len(entries["path"])
    if "frames_used" in entries:  # A model keeps no measurements of its training sequences.
        entries.setdefault("quality", np.full(count, np.nan, np.float32))
    no_signatures = {"hashes": np.zeros(0, "<u4"), "counts": np.zeros(count, np.int32)}
    return {"signatures": no_signatures} | entries


def upgrade_data(entries: dict[str, Any], catalog: Catalog) -> dict[str, Any]:
    """The attributes and small datasets at the root of a templates file or a features file."""
    if entries["format_version"] == 1:
        # No source is named, so only their content tells two shards of one number apart.
        entries["shard_sources"] = [("", catalog.digest) for _ in entries["shards"]]
    defaults = {
        "made_with": f"gaitcli {entries['gaitcli_version']}",
        "sources": "[]",
        "value_columns": "[]",
        "unselected": (),
    }
    return defaults | entries


def upgrade_card(entries: dict[str, Any]) -> dict[str, Any]:
    """The entries `about` and `data_set` of a model's group `training`, as one record."""
    defaults = {"split_given": False, "metric": None, "trained_on": (), "value_columns": ()}
    data_set = frozenset(entries["data_set"]) if "data_set" in entries else None
    return {**defaults, **entries["about"], "data_set": data_set}


def upgrade_spooled_facts(facts: dict[str, Any]) -> dict[str, Any]:
    """The facts of one sequence in the spool of an interrupted run. Format 1 has no signature."""
    return {"signature": ""} | facts


def upgrade_run(
    info: dict[str, Any], verification: dict[str, Any], columns: dict[str, Any], version: str
) -> None:
    """Fills in, in place, what a run lacks in a file of format 1 or 2, written by `version`."""
    from gaitcli.evaluation.trials import TRIAL_COLUMNS, blank_trials  # Workers do without it.

    info.setdefault("gaitcli_version", version)
    info.setdefault("replaced_metric", None)  # These formats never replaced it.
    info.setdefault("signs_only", info["metric"] == "cosine" and info["feature_length"] == 1)
    # These cannot be worked out any more, so their stand-ins stay out of the JSON.
    stand_ins: dict[str, Any] = {
        "source": "",
        "value_columns": [],
        "sequences_unused": None,
        "held_out_together": None,
        "earlier_methods": [],
        "trained_on": [],
        "unmatched": [],
        "probes_with_walk_enrolled": 0,
        "test_subjects": 0,
    }
    missing = {name: value for name, value in stand_ins.items() if name not in info}
    info |= missing | {"unrecorded": tuple(missing)}
    for record in filter(None, verification.values()):
        record.setdefault("genuine_histogram", None)
        record.setdefault("impostor_histogram", None)
    for name in TRIAL_COLUMNS:
        blank = np.broadcast_to(blank_trials(1)[name], len(columns["rank"]))
        columns.setdefault(name, blank)


def escapes_leak_check(catalog: Catalog, trained: Catalog) -> bool:
    """Whether `catalog` may hold training rows that the leak check would not recognise.

    Format 2 made the fingerprint of a short imported row from its path instead of its values.
    That cannot be upgraded, because a model keeps only the catalog `trained`, and no rows.
    """
    fingerprints = dict(zip(catalog.paths.tolist(), catalog.fingerprints.tolist()))
    for path, stored, row_count in zip(trained.paths, trained.fingerprints, trained.row_counts):
        differs = path in fingerprints and fingerprints[path] != stored
        if differs and stored == xxhash.xxh3_128_hexdigest((path * row_count).encode()):
            return True
    return False
