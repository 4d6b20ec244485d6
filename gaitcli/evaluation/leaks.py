"""Keeping what a model has seen out of its scores."""

import numpy as np

from gaitcli.arrays import Array, among
from gaitcli.catalog import Catalog
from gaitcli.errors import GaitError, plural
from gaitcli.evaluation.folds import Fold, Plan
from gaitcli.evaluation.trials import COPY_OF_TRAINING, SEEN_AT_VIEW


class TrainedOnProbesError(GaitError):
    pass


def barred(plan: Plan, fold: Fold, trained: Catalog) -> dict[int, Array]:
    """For each gallery, 0 for each of the fold's probes, or the reason not to score it."""
    reasons = np.where(_copies(plan.catalog, fold.probes, trained), COPY_OF_TRAINING, 0)
    if not plan.protocol.axis:
        return dict.fromkeys(fold.galleries, reasons)
    places = plan.axis[fold.probes]
    seen = set(zip(trained.labels["subject"], trained.label(plan.protocol.axis)))
    own = zip(
        plan.catalog.labels["subject"][fold.probes],
        plan.catalog.labels[plan.protocol.axis][fold.probes],
    )
    # One subject seen from the probe's view spoils the comparison for all of them.
    spoiled = np.isin(places, places[np.array([pair in seen for pair in own], bool)])
    return {p: np.where(spoiled & (places != p), SEEN_AT_VIEW, reasons) for p in fold.galleries}


def _copies(catalog: Catalog, probes: Array, trained: Catalog) -> Array:
    """Probes that only duplicate another sequence, which trained the model. Others are refused."""
    known = among(catalog.fingerprints[probes], set(trained.fingerprints.tolist()))
    known &= catalog.row_counts[probes] > 0
    if not known.any():
        return known
    by_name = set(zip(trained.paths, trained.fingerprints))
    is_original = np.array([pair in by_name for pair in zip(catalog.paths, catalog.fingerprints)])
    has_original = np.isin(catalog.contents[probes], catalog.contents[is_original])
    copies = known & has_original & ~is_original[probes]
    if (refused := probes[known & ~copies] if not copies.all() else probes).size:
        raise TrainedOnProbesError(
            f"the model was trained on {plural(len(refused), 'probe sequence')}, "
            f"such as {catalog.paths[refused[0]]}"
        )
    return copies
