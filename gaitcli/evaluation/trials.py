"""A run: the trials of one method under one protocol, and the settings that they were made with.

A trial is one probe sequence matched against one gallery. Every reported rate follows from them.
"""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gaitcli.core.arrays import Array
from gaitcli.core.catalog import Catalog
from gaitcli.evaluation.protocol import gallery_set_of
from gaitcli.evaluation.verification import Impostors, Verification, verification

if TYPE_CHECKING:
    from gaitcli.evaluation.fusion import KeptDistances

# Sequences and subjects are indices into the catalog. A mate is a gallery entry of the probe's
# subject.
TRIAL = np.dtype(
    [
        ("sequence", np.int32),  # The probe.
        ("gallery", np.int32),  # An index into `RunInfo.axis_values`.
        ("repeat", np.int32),
        ("rank", np.int32),  # Of the mate, from 1. Below that, an `Unscored` reason.
        ("enrolled", np.int32),  # How many subjects, or sequences, were ranked.
        ("mate_distance", np.float32),
        ("best_distance", np.float32),
        ("best_subject", np.int32),
        ("best_sequence", np.int32),
        ("mate_sequence", np.int32),
        ("average_precision", np.float32),
        ("inverse_negative_penalty", np.float32),
        ("mates", np.int32),  # Among the `enrolled`: 1 where subjects are ranked.
        ("gallery_set", np.int16),
    ]
)
TRIAL_COLUMNS = TRIAL.names or ()


def blank_trials(count: int) -> Array:
    """Trials (count,) without distances or matches."""
    trials = np.zeros(count, TRIAL)
    for name in ("mate_distance", "best_distance", "average_precision", "inverse_negative_penalty"):
        trials[name] = np.nan
    for name in ("best_subject", "best_sequence", "mate_sequence"):
        trials[name] = -1
    trials["mates"] = 1
    return trials


def in_probe_set(trials: Array, members: Array, gallery_set: int) -> Array:
    """(trials,): which match a probe in the mask `members` against that gallery set."""
    return np.asarray(members[trials["sequence"]] & (trials["gallery_set"] == gallery_set))


@dataclass(frozen=True)
class Counts:
    """The size of a gallery or a training set."""

    subjects: int
    sequences: int
    templates: int


@dataclass(frozen=True)
class TrainingInfo:
    """What a run's method was trained on."""

    selector: str
    how: str  # Such as "refitted without each probe". Empty for one fit.
    counts: Counts


@dataclass(frozen=True)
class ProtocolInfo:
    """What results need to know of their `Protocol`. Its selectors stay text."""

    record: dict[str, Any]  # All of `Protocol.record()`, which leaves out empty values.
    name: str
    split: str
    unmated: str
    axis: str = ""
    test: str = ""
    gallery: str = ""
    probes: dict[str, str] = field(default_factory=dict)
    galleries: dict[str, str] = field(default_factory=dict)
    rank_by: str = "subject"
    exclude_same: str = ""
    needs: list[str] = field(default_factory=list)
    subjects: int = 0
    test_subjects: int = 0
    per_subject: int = 0
    repeats: int = 0

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "ProtocolInfo":
        """From what `Protocol.record()` gives."""
        return cls(record, **{f.name: record[f.name] for f in fields(cls) if f.name in record})

    @property
    def crosses_axis(self) -> bool:
        """Whether a probe also meets the galleries of other views (values of the axis)."""
        return bool(self.axis) and self.split != "leave-one-out"


@dataclass(frozen=True)
class RunInfo:
    """A run's settings and counts. The fields are keys of its JSON, in this order."""

    source: str
    value_columns: list[str]  # The CSV columns that imported features came from.
    method: str
    components: int | float | str | None  # For a chain, a text such as "20+10".
    feature_length: int | None  # None if a sweep asked for more components than there are.
    classifier: str
    metric: str
    replaced_metric: str | None  # The method's default metric, if it could not be used.
    signs_only: bool  # Whether the cosine was taken of features with one dimension.
    protocol: ProtocolInfo
    subjects: int
    training: TrainingInfo | None
    gallery: Counts
    sequences_without_template: int
    sequences_unused: int | None
    held_out_together: dict[str, int] | None  # The numbers of `sequences` and of their `walks`.
    axis_values: list[str]
    galleries_of_one_subject: list[str]
    seed: int
    template_settings: dict[str, Any]
    method_settings: dict[str, Any]
    earlier_methods: list[dict[str, Any]]  # The methods that made this method's input.
    gaitcli_version: str
    trained_on: list[str] = field(default_factory=list)  # The training set's sources.
    unmatched: list[str] = field(default_factory=list)  # Selected values that the data lacks.
    probes_with_walk_enrolled: int = 0
    test_subjects: int = 0
    ranks: list[int] = field(default_factory=lambda: [1, 5])
    file: str | None = None  # Set only where runs of several sources are compared.
    given_name: str | None = None
    degrade: dict[str, Any] | None = None  # How the probes were spoiled, as in {"frames": 10}.
    tuned: dict[str, Any] | None = None  # As `stages.tuning.tuning_record` gives it.
    fused: list[str] | None = None  # The names of the runs that this one is the fusion of.
    unrecorded: tuple[str, ...] = ()  # Fields with stand-in values, which the JSON leaves out.

    @property
    def has_one_scale(self) -> bool:
        """Whether one threshold can serve all folds. It cannot if tuning varied the setting."""
        candidates = self.tuned["candidates"] if self.tuned else []
        return sum(candidate["chosen_in"] > 0 for candidate in candidates) <= 1

    def record(self) -> dict[str, Any]:
        """As it stands in JSON and in a results file."""
        record = {f.name: getattr(self, f.name) for f in fields(self)}
        record |= {"protocol": self.protocol.record, "gallery": asdict(self.gallery)}
        if training := self.training:
            record["training"] = {"selector": training.selector, "how": training.how}
            record["training"] |= asdict(training.counts)
        optional = ("file", "given_name", "degrade", "tuned", "fused")
        unset = [name for name in optional if record[name] is None]
        left_out = {*unset, *self.unrecorded, "unrecorded"}
        return {name: value for name, value in record.items() if name not in left_out}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "RunInfo":
        """The inverse of `record`. Unknown keys are ignored."""
        values = {f.name: record[f.name] for f in fields(cls) if f.name in record}
        values["protocol"] = ProtocolInfo.from_record(record["protocol"])
        values["gallery"] = Counts(**record["gallery"])
        if record["training"]:
            counts = dict(record["training"])
            selector, how = counts.pop("selector"), counts.pop("how")
            values["training"] = TrainingInfo(selector, how, Counts(**counts))
        return cls(**values)


def as_stored(value: Any) -> Any:
    """`value` as it comes back from a file: tuples are lists, and unknown objects are text."""
    return json.loads(json.dumps(value, default=repr))


@dataclass(frozen=True)
class Run:
    """Every trial of one method under one protocol."""

    info: RunInfo
    catalog: Catalog
    probe_sets: dict[str, Array]  # Masks (sequences,) over the catalog.
    trials: Array  # Empty if a sweep asked for more components than the method finds.
    verification: dict[str, Verification | None]  # By probe set.
    kept: "KeptDistances | None" = None  # All its distances, while a fusion waits for them.

    @property
    def ranks(self) -> list[int]:
        """The ranks to report, unless others are asked for."""
        return self.info.ranks

    def noting(self, **changes: Any) -> "Run":
        """The same run, with these fields of its `info` changed."""
        if "trained_on" in changes and not self.info.training:
            changes["trained_on"] = []
        return replace(self, info=replace(self.info, **as_stored(changes)))

    def in_set(self, probe_set: str) -> Array:
        """(trials,): a mask of the trials of that probe set."""
        gallery_set = gallery_set_of(probe_set, self.info.protocol.galleries)
        return in_probe_set(self.trials, self.probe_sets[probe_set], gallery_set)


class TrialCollector:
    """Gathers the trials and the impostors' distances of one run, block by block."""

    def __init__(self) -> None:
        self._trials = bytearray()  # It grows in place, where joining blocks would hold them twice.
        self._impostors: dict[str, Impostors] = defaultdict(Impostors)

    def add(self, trials: Array, impostors: dict[str, Any]) -> None:
        """`impostors` holds what `tally` gave for each probe set."""
        self._trials += trials.tobytes()
        for name, tallied in impostors.items():
            self._impostors[name].add(*tallied)

    def finish(self, info: RunInfo, catalog: Catalog, probe_sets: dict[str, Array]) -> Run:
        """The run, with its trials in order of repeat, probe and gallery."""
        trials = np.frombuffer(self._trials, TRIAL)
        order = np.lexsort((trials["gallery"], trials["sequence"], trials["repeat"]))
        for column in TRIAL_COLUMNS:  # One at a time, to save memory.
            trials[column] = trials[column][order]
        del order
        run = Run(info, catalog, probe_sets, trials, {})
        for name in list(self._impostors):
            genuine = trials["mate_distance"][run.in_set(name) & (trials["rank"] > 0)]
            run.verification[name] = verification(genuine, *self._impostors.pop(name).counted())
        return run
