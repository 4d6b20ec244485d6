"""The memory that runs take. Their trials and tables are held whole, and not in blocks."""

from gaitcli.core.errors import plural
from gaitcli.evaluation.trials import TRIAL
from gaitcli.evaluation.verification import MOST_EXACT_SCORES
from gaitcli.protocols.folds import Plan
from gaitcli.runtime.memory import Memory

# These sizes in bytes are measured, and rounded up.
_PER_SEQUENCE = 400  # Its path, labels and fingerprint.
_PER_CELL = 600  # A cell of a view table, as numbers and as printed text.
_PER_SUMMED_TRIAL = 100  # Working copies, for the one probe set that is being summed up...
_PER_PAIRED_TRIAL = 150  # ...or compared between two runs.


def _trial_counts(plan: Plan) -> tuple[int, list[int]]:
    """The trials of one run, and those of each probe set."""
    sets, total = plan.probe_sets(), 0
    by_set = dict.fromkeys(sets, 0)
    for fold in plan.folds(learns=False):
        for part in plan.by_gallery_set(fold):
            total += len(part.probes) * len(part.galleries)
            for name, members in sets.items():
                if plan.gallery_set(name) == part.gallery_set:
                    by_set[name] += int(members[part.probes].sum()) * len(part.galleries)
    return total, list(by_set.values())


def keeps_exact_scores(plan: Plan) -> bool:
    """Whether the impostor distances are few enough to keep, rather than count in bins."""
    trials = sum(len(fold.probes) * len(fold.galleries) for fold in plan.folds(learns=False))
    return trials * len(plan.catalog.subjects[0]) <= MOST_EXACT_SCORES


def require_room(plan: Plan, runs: int, ranks_only: bool, memory: Memory) -> None:
    """Refuses `runs` runs of the plan if their trials cannot fit, before any is made."""
    trials, by_set = _trial_counts(plan)
    per_run = trials * TRIAL.itemsize + len(by_set) * len(plan.axis_values) ** 2 * _PER_CELL
    if not ranks_only and keeps_exact_scores(plan):
        per_run += 4 * sum(by_set) * len(plan.catalog.subjects[0])
    working = max(by_set) * (_PER_PAIRED_TRIAL if runs > 1 else _PER_SUMMED_TRIAL)
    size = runs * per_run + working + len(plan.catalog) * _PER_SEQUENCE
    if size > memory.small:
        what = f"keeping {plural(trials, 'trial')}" + f" for each of {runs:,} runs" * (runs > 1)
        memory.require(size, what, "fewer probes" + " or runs" * (runs > 1))
