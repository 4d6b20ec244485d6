"""The stage `distances`: matches new sequences with enrolled ones, outside of any protocol."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows, Subset
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.declarations import option
from gaitcli.core.errors import GaitError, UsageError, plural
from gaitcli.core.parsers import unchanged
from gaitcli.evaluation.folds import Fold
from gaitcli.evaluation.matching import Keep, MatchOptions, Scored, TrialRules, match
from gaitcli.stages import flattened
from gaitcli.stages.fit import as_model
from gaitcli.stages.load import open_sources
from gaitcli.stages.options import Matching, Reading
from gaitcli.stages.project import features_of
from gaitcli.stages.reading import RAW, ReadOptions, Source, TemplateSpec, as_source, kind_of_source
from gaitcli.stages.results import DistanceMatrix
from gaitcli.stages.skips import require_whole
from gaitcli.store.data import Data, card_of
from gaitcli.store.model import Model, ModelCard

_NEEDS_MODEL = (
    "templates are compared through a `model`, which fit gives; to compare them as they are, fit "
    "one with `method='none'`"
)


class DistancesOptions(Matching, Reading):
    """Of `distances`, which is no command."""

    enrolled: Any = option("FILE", unchanged, "The columns.", python_type="Source", required=True)
    model: Any = option(
        "FILE",
        unchanged,
        "The model that gives the features. Features need none.",
        python_type="Model | File",
    )


def distances(sources: list[Any], options: DistancesOptions, machine: Machine) -> DistanceMatrix:
    """From each sequence of the sources to each enrolled one, but for those without a template."""
    model = None if options.model is None else as_model(options.model)
    probes, enrolled = _open_both(sources, model, options, machine)
    card = shared_card(probes, enrolled, model)
    method, shortest = card.method, min(card.feature_shapes, key=prod)
    metric = method.metric_for(options.metric, card.metric or method.metric, shortest).name
    matching = MatchOptions(options.classifier, metric, keep=Keep(distances=True))

    values = np.full((len(probes.catalog), len(enrolled.catalog)), np.nan, np.float32)
    for scored in match_with_enrolled(probes, enrolled, model, matching, machine, by_sequence=True):
        assert scored.kept
        block, enrolment = scored.kept
        rows = scored.trials["sequence"] - len(enrolled.catalog)
        values[np.ix_(rows, enrolment.sequences)] = block.sequences
    if len(enrolled.catalog) > 2 and (tied := sum(map(_ties_beyond_nearest, values))):
        machine.console.warn(
            f"for {plural(tied, 'probe')}, all distances but the least are equal; with rsm, a "
            "probe that is itself enrolled takes every vote, so give probes and gallery apart"
        )
    return DistanceMatrix(values, _labels(probes.catalog), _labels(enrolled.catalog))


def unlabelled_after(enrolled: Data, new: Data) -> Catalog:
    """The enrolled sequences, followed by the new ones without their labels."""
    return Catalog.joined([enrolled.catalog, replace(new.catalog, labels={})])


def match_with_enrolled(
    new: Data,
    enrolled: Data,
    model: Model | None,
    options: MatchOptions,
    machine: Machine,
    by_sequence: bool = False,
) -> Iterator[Scored]:
    """Blocks of trials, in which each branch of the model matches the sequences enrolled for it.

    Sequences and subjects are indices in `unlabelled_after(enrolled, new)`. With `by_sequence`, the
    distances to single sequences are computed too.
    """
    card, catalog = shared_card(new, enrolled, model), unlabelled_after(enrolled, new)
    gallery = np.flatnonzero(enrolled.catalog.row_counts)
    probes = np.arange(len(enrolled.catalog), len(catalog))
    branches = catalog.label(card.axis)[gallery]
    # No two sequences share a group, so an enrolled walk that is given as a new one finds itself.
    groups = np.arange(len(catalog))
    rules = TrialRules(ranks_sequences=by_sequence)
    for branch in sorted(set(branches.tolist())):
        pieces = [features_of(data, model, branch, machine) for data in (enrolled, new)]
        rows = Rows.joined([piece.cached(machine, machine.memory.features) for piece in pieces])
        features = Subset(rows, np.arange(len(rows)))
        fold = Fold(gallery[:0], {0: gallery[branches == branch]}, probes, groups)
        yield from match(features, catalog, fold, {}, card.method, options, machine, rules)


def shared_card(new: Data, enrolled: Data, model: Model | None) -> ModelCard:
    """The card of the model whose features are compared. Both sides must go with that model."""
    if model is None and len(new) and not (new.card and enrolled.card):
        raise UsageError("features are compared with templates only through `model`")
    card = card_of(enrolled, model)
    assert card
    if model is None and new.card and new.card.digest != card.digest:
        raise GaitError(f"{new.name} and {enrolled.name} do not go with the same model")
    return card


def _open_both(
    sources: list[Any], model: Model | None, options: DistancesOptions, machine: Machine
) -> tuple[Data, Data]:
    """The probes and the enrolled. An option for raw data reaches each side that has some."""
    sides = [list(map(as_source, side)) for side in (sources, flattened([options.enrolled]))]
    if not sides[1]:
        raise UsageError("give at least one source as `enrolled`")
    has_raw = [RAW in [kind_of_source(each, options.values) for each in side] for side in sides]
    if model is None and any(has_raw):
        raise UsageError(_NEEDS_MODEL)
    reading = ReadOptions.of(options)
    for_probes, for_enrolled = (
        reading.for_stored_rows() if any(has_raw) and not raw else reading for raw in has_raw
    )

    required = TemplateSpec.of(model) if model else None
    probes = enrolled = open_sources(sides[1], for_enrolled, machine, required)
    require_whole(enrolled)
    if model is None and not enrolled.card:
        raise UsageError(_NEEDS_MODEL)
    if not _are_same(*sides):
        for_probes = replace(for_probes, labelled=False)
        probes = open_sources(sides[0], for_probes, machine, TemplateSpec.of(enrolled))
        probes.require_columns(enrolled.value_columns, enrolled.name)
    for data in (probes, enrolled):
        if data.kind == "distances":
            raise GaitError(f"{data.name} holds distances already, and nothing to match")
    return _with_templates(probes), _with_templates(enrolled)


def _are_same(first: list[Source], second: list[Source]) -> bool:
    paths_or_ids = [[s if isinstance(s, Path) else id(s) for s in side] for side in (first, second)]
    return paths_or_ids[0] == paths_or_ids[1]


def _with_templates(data: Data) -> Data:
    return data.take(np.flatnonzero(data.catalog.row_counts))


def _ties_beyond_nearest(row: Array) -> bool:
    return bool(np.isclose(np.partition(row, 1)[1], row.max(), rtol=1e-3, atol=0))


def _labels(catalog: Catalog) -> dict[str, Array]:
    """The labels in use, as arrays of numpy's text type, which a `.npz` file holds unpickled."""
    columns = catalog.labels | {"sequence": catalog.paths}
    return {name: values.astype(str) for name, values in columns.items() if values.any()}
