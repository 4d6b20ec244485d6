"""Score fusion: one run from the distances of several, which are called its parts.

Each part's distances from a probe to the enrolled subjects are scaled to mean 0 and deviation 1,
and the parts are averaged. A probe is scaled by its own distances, so it affects no other probe.

The parts may come from different sources. Their sequences, subjects and galleries are therefore
first translated to the indices of the first part.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from gaitcli.compute.rows import RowFile
from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GaitError, some
from gaitcli.core.labels import canonical
from gaitcli.evaluation.comparison import UnpairableError, indices_in, run_names, sequence_names
from gaitcli.evaluation.leaks import Unscored
from gaitcli.evaluation.matching import Keep, TrialRules, score_distances
from gaitcli.evaluation.protocol import gallery_set_of
from gaitcli.evaluation.trials import Run, RunInfo, TrialCollector, blank_trials
from gaitcli.methods.gallery import Distances, Enrolment, least

_TRIAL_KEY = ["repeat", "gallery_set", "gallery", "sequence"]  # What tells trials apart.
_BLOCK_KEY = np.dtype([(name, np.int32) for name in _TRIAL_KEY])


class KeptDistances:
    """A run's distances, in a scratch file, in the blocks in which they were computed."""

    def __init__(self) -> None:
        self.rules = TrialRules()  # Those by which the run was scored.
        self._file = RowFile()
        self._has_sequences = False
        self._extents: list[tuple[int, int, int]] = []  # Offset, subjects and sequences.
        self.trials: list[Array] = []  # For each block, the keys (probes,) of its trials.

    def add(self, trials: Array, distances: Distances, enrolment: Enrolment) -> None:
        """Stores the distances of one block of probes to one gallery."""
        self._extents.append(
            (self._file.file.tell(), len(enrolment.subjects), len(enrolment.sequences))
        )
        self.trials.append(trials[_TRIAL_KEY].astype(_BLOCK_KEY))
        table = np.hstack([part for part in distances if part is not None], dtype=np.float32)
        self._has_sequences = distances.sequences is not None
        self._file.write(enrolment.sequences.astype(np.int32).tobytes(), table.tobytes())

    def block(self, number: int) -> tuple[Distances, Array]:
        """A block's distances, and the enrolled sequences in the order of their columns."""
        offset, subjects, sequences = self._extents[number]
        probes, width = len(self.trials[number]), subjects + sequences * self._has_sequences
        with self._file.reading() as file:
            file.seek(offset)
            enrolled = np.frombuffer(file.read(4 * sequences), np.int32)
            table = np.frombuffer(file.read(4 * probes * width), np.float32).reshape(probes, width)
        to_sequences = table[:, subjects:] if self._has_sequences else None
        return Distances(table[:, :subjects], to_sequences), enrolled


def fuse(runs: list[Run], ranks_only: bool) -> Run:
    """The fusion of runs that have kept their distances. It is scored like any other run."""
    first, names = runs[0], run_names([run.info for run in runs])
    parts = [_Part(run, name, first, names[0]) for run, name in zip(runs, names)]
    collector, catalog, rules = TrialCollector(), first.catalog, parts[0].kept.rules

    # A trial is scored only if every part has scored it. Otherwise it takes a part's reason.
    is_scored = np.all([part.blocks >= 0 for part in parts], axis=0)
    unscored = _blank(first.trials[~is_scored])
    unscored["rank"] = np.min([part.reasons[~is_scored] for part in parts], axis=0)
    collector.add(unscored, {})

    scored = np.flatnonzero(is_scored)
    scored = scored[np.argsort(parts[0].blocks[scored], kind="stable")]
    blocks = np.split(scored, np.flatnonzero(np.diff(parts[0].blocks[scored])) + 1)
    for indices in filter(len, blocks):
        trials = _blank(first.trials[indices])
        enrolled = parts[0].kept.block(parts[0].blocks[indices[0]])[1]
        enrolment = Enrolment.of(catalog, enrolled, catalog.recordings)
        distances = mean_of_standardised([part.distances(indices, enrolment) for part in parts])
        _require_shared_sequences(distances, enrolment, catalog)
        probe_sets = {
            name: mask[trials["sequence"]]
            for name, mask in first.probe_sets.items()
            if gallery_set_of(name, first.info.protocol.galleries) == trials["gallery_set"][0]
            and not ranks_only
        }
        subjects = catalog.subjects[1][trials["sequence"]]
        block = score_distances(distances, enrolment, trials, subjects, probe_sets, Keep(), rules)
        collector.add(block.trials, block.impostors)

    info = _fused_info([run.info for run in runs], names)
    return collector.finish(info, catalog, first.probe_sets)


def _require_shared_sequences(distances: Distances, enrolment: Enrolment, catalog: Catalog) -> None:
    """A subject who can be matched needs a sequence that all parts enrol, or mAP has no meaning."""
    if distances.sequences is None:
        return
    has_none = np.isinf(least(distances.sequences, enrolment.firsts))
    columns = np.flatnonzero((has_none & np.isfinite(distances.subjects)).any(axis=0))
    if len(columns):
        names = [catalog.subjects[0][subject] for subject in enrolment.subjects[columns]]
        raise GaitError(
            f"`fuse` finds no sequence of {some(names)} that all its parts enrol; give the same "
            "walks the same labels, or leave out mAP with `ranks_only`"
        )


def _fused_info(parts: list[RunInfo], names: list[str]) -> RunInfo:
    """The split and the counts are the first part's. The other settings are those of all parts."""
    trained = next((part for part in parts if part.training), parts[0])
    return replace(
        parts[0],
        method="fused",
        method_settings={"method": "fused"},
        components=None,
        feature_length=sum(part.feature_length or 0 for part in parts),
        classifier=" and ".join(sorted({part.classifier for part in parts})),
        metric=" and ".join(sorted({part.metric for part in parts})),
        replaced_metric=None,
        signs_only=False,
        training=trained.training,
        trained_on=trained.trained_on,
        earlier_methods=[],
        file=None,
        given_name=None,
        tuned=None,
        fused=names,
    )


def mean_of_standardised(parts: list[Distances]) -> Distances:
    """The mean of the parts' distances (probes, columns), each scaled row by row.

    A subject counts only where all parts may match the probe with it. The distances to single
    sequences, which mAP needs, are shifted and scaled as those to the subjects are.
    """
    counts = np.all([np.isfinite(part.subjects) for part in parts], axis=0)
    sizes = np.maximum(counts.sum(1, keepdims=True), 1)
    scaled = []
    for part in parts:
        values = np.where(counts, part.subjects, 0).astype(float)
        mean = values.sum(1, keepdims=True) / sizes
        variance = np.sum((values - mean) ** 2, axis=1, where=counts, keepdims=True) / sizes
        deviation = np.sqrt(np.where(variance > 0, variance, 1))  # Equal distances all become 0.
        to_sequences = None if part.sequences is None else (part.sequences - mean) / deviation
        scaled.append(Distances((part.subjects - mean) / deviation, to_sequences))
    return Distances.combined(lambda *tables: np.mean(tables, axis=0).astype(np.float32), *scaled)


class _Part:
    """One run, seen through the trials, sequences and subjects of the first run."""

    def __init__(self, run: Run, name: str, first: Run, first_name: str) -> None:
        assert run.kept
        self.kept, self._catalog, self._first = run.kept, run.catalog, first
        self._problem = f"`fuse` cannot join {first_name} and {name}"
        if _split_of(run) != _split_of(first):
            raise GaitError(f"{self._problem}, whose splits differ; name one `protocol` for both")
        try:
            first_sequences, sequences = sequence_names(first, run)
        except UnpairableError as error:
            raise GaitError(f"{self._problem}: {error}") from error
        self._sequences = _indices(sequences.tolist(), first_sequences.tolist())
        self._subjects = _label_indices(run.catalog.subjects[0], first.catalog.subjects[0])
        self._galleries = _label_indices(run.info.axis_values, first.info.axis_values)

        # For each of the first run's trials: this run's block and row, or its reason to have none.
        count = len(first.trials)
        self.reasons = np.full(count, Unscored.NO_TEMPLATE)
        self.blocks, self._rows = np.full(count, -1), np.zeros(count, int)
        in_first = self._trial_indices(run.trials)
        self.reasons[in_first[in_first >= 0]] = np.minimum(run.trials["rank"], 0)[in_first >= 0]
        lacking = np.setdiff1d(np.flatnonzero(first.trials["rank"] > 0), in_first)
        self._require_none(first.catalog.paths[first.trials["sequence"][lacking]])
        extra = (in_first < 0) & (run.trials["rank"] > 0)
        self._require_none(run.catalog.paths[run.trials["sequence"][extra]])

        sizes = list(map(len, self.kept.trials))
        in_first = self._trial_indices(np.concatenate([np.zeros(0, _BLOCK_KEY), *self.kept.trials]))
        blocks = np.repeat(np.arange(len(sizes)), sizes)
        rows = np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
        self.blocks[in_first[in_first >= 0]] = blocks[in_first >= 0]
        self._rows[in_first[in_first >= 0]] = rows[in_first >= 0]

    def distances(self, indices: Array, enrolment: Enrolment) -> Distances:
        """The distances of the first run's trials at `indices`, in the columns of `enrolment`."""
        pieces, blocks = [], self.blocks[indices]
        for number in np.unique(blocks):
            table, enrolled = self.kept.block(number)
            rows = self._rows[indices[blocks == number]]
            chosen = Distances.combined(lambda columns, rows=rows: columns[rows], table)
            pieces.append(self._in_columns_of(enrolment, chosen, enrolled))
        order = np.argsort(np.argsort(blocks, kind="stable"))
        return Distances.combined(lambda *tables: np.concatenate(tables)[order], *pieces)

    def _in_columns_of(self, enrolment: Enrolment, table: Distances, enrolled: Array) -> Distances:
        subjects = np.unique(self._catalog.subjects[1][enrolled])
        in_first = self._subjects[subjects]
        if not np.array_equal(np.sort(in_first), enrolment.subjects):
            missing = np.setdiff1d(enrolment.subjects, in_first)
            extra = subjects[~np.isin(in_first, enrolment.subjects)]
            names = [self._first.catalog.subjects[0][index] for index in missing]
            names += [self._catalog.subjects[0][index] for index in extra]
            raise GaitError(
                f"{self._problem}, since only one of them enrols {some(names)}; "
                "`select` the subjects that both have"
            )
        to_subjects = table.subjects[:, np.argsort(in_first)]
        if table.sequences is None:
            return Distances(to_subjects, None)
        # An enrolled sequence that this run lacks is out of reach, and so for the fusion too.
        to_sequences = np.full((len(to_subjects), len(enrolment.sequences)), np.inf, np.float32)
        columns = _indices(enrolment.sequences.tolist(), self._sequences[enrolled].tolist())
        to_sequences[:, columns >= 0] = table.sequences[:, columns[columns >= 0]]
        return Distances(to_subjects, to_sequences)

    def _trial_indices(self, trials: Array) -> Array:
        """(trials,): the index of each of this run's trials among the first run's, or -1."""
        first = self._first.trials
        gallery, sequence = self._galleries[trials["gallery"]], self._sequences[trials["sequence"]]
        columns = [trials["repeat"], trials["gallery_set"], gallery, sequence]
        # Everything is counted from 1, so that -1 becomes a value that no trial of the first has.
        both = [np.r_[first[name], column] + 1 for name, column in zip(_TRIAL_KEY, columns)]
        keys = np.ravel_multi_index(both, [column.max() + 1 for column in both])
        return indices_in(keys[len(first) :], keys[: len(first)])

    def _require_none(self, unshared_probes: Array) -> None:
        if len(unshared_probes) and self._first.info.protocol.repeats:
            raise GaitError(
                f"{self._problem}, since their random splits differ; the draw depends on the "
                "sequences, their names and their copies, so these must be the same in both"
            )
        if len(unshared_probes):
            raise GaitError(
                f"{self._problem}, since only one of them scores "
                f"{some(list(dict.fromkeys(unshared_probes)), 3)}; `select` what both have"
            )


def _split_of(run: Run) -> tuple[object, ...]:
    """What two runs must agree on, beyond having the same probes and subjects."""
    protocol = run.info.protocol
    return protocol.split, protocol.axis, protocol.rank_by, protocol.galleries, [*run.probe_sets]


def _blank(trials: Array) -> Array:
    """The same trials, with nothing filled in."""
    blank = blank_trials(len(trials))
    blank[_TRIAL_KEY] = trials[_TRIAL_KEY]
    return blank


def _indices(names: list[object], among: list[object]) -> Array:
    """(names,): the index of each name in `among`, or -1 unless it stands there exactly once."""
    counts = Counter(among)
    index_of = {name: index for index, name in enumerate(among) if counts[name] == 1}
    return np.array([index_of.get(name, -1) for name in names], int)


def _label_indices(values: list[str], among: list[str]) -> Array:
    """As `_indices`, for the values of a label, which two sources may spell differently."""
    return _indices([canonical(value) for value in values], [canonical(value) for value in among])
