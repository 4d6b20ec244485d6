"""Finding the files that hold a person's data, so that the person can be removed from all."""

from contextlib import suppress
from pathlib import Path

from gaitcli.compute.console import Console
from gaitcli.core.errors import GaitError, some
from gaitcli.core.labels import canonical
from gaitcli.store import hdf5


def subjects_in(path: Path) -> list[str]:
    """The subjects of a templates file, or none if it does not exist yet."""
    return _subjects_by_role(path).get("templates", []) if path.exists() else []


def sequences_held(path: Path, subjects: list[str]) -> dict[str, int]:
    """How many sequences of `subjects` the file holds, for each role that has any.

    A role is the file's kind, or `training` for the sequences that a model was fitted to.
    """
    wanted = set(map(canonical, subjects))
    counts = {
        role: sum(canonical(name) in wanted for name in names)
        for role, names in _subjects_by_role(path).items()
    }
    return {role: count for role, count in counts.items() if count}


def report_holders(output: Path, removed: list[str], console: Console) -> None:
    """Says which files beside `output` still hold the subjects just `removed` from it."""
    holders = []
    for path in sorted(output.parent.glob("*.h5")):
        with suppress(GaitError, OSError):  # Another program's file.
            if sequences_held(path, removed):
                holders.append(path.name)
    if holders:
        console.warn(
            f"{some(removed)} left {output.name}, but not {some(holders, 8)}; "
            "make those files again, or delete them"
        )


def _subjects_by_role(path: Path) -> dict[str, list[str]]:
    """For each role, the subject of each sequence that the file holds in that role."""
    with hdf5.reading(path) as file:
        kind = str(file.attrs["kind"])
        tables = [(kind, file["sequences"])] if "sequences" in file else []
        tables += [("results", run["sequences"]) for run in file.get("runs", {}).values()]
        card = file
        while "training" in card:
            tables.append(("training", card["training/sequences"]))
            card = card["training"].get("earlier", {})
        roles: dict[str, list[str]] = {}
        for role, table in tables:
            known = set(roles.setdefault(role, []))  # A sweep's runs list the same sequences.
            subjects = hdf5.read_entries(table["labels"], ["subject"])["subject"].tolist()
            roles[role] += [name for name in subjects if name not in known]
    return roles
