"""Writing a folder of silhouettes, which appears whole or not at all."""

import csv
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gaitcli.core.arrays import natural_key
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.labels import csv_cell
from gaitcli.datasets import names
from gaitcli.datasets.exported import MANIFEST, RECORD, Export, export_in
from gaitcli.runtime.scratch import writing_error
from gaitcli.store.outputs import companion, companions


class FrameFolder:
    """A folder that is being filled, with one folder for each sequence."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._labels: dict[str, dict[str, str]] = {}  # By each sequence's folder.
        self._taken: set[str] = set()
        self.runs: dict[str, list[list[int]]] = {}

    def add_pictures(self, path: str, labels: dict[str, str], files: dict[int, bytes]) -> None:
        """Writes PNG `files`, which come by their times and are numbered from 1."""
        folder = self._root / self._new_folder(path.split("/"), labels)
        for time, content in files.items():
            (folder / f"{time + 1:06}.png").write_bytes(content)

    def add_pickle(
        self, path: str, labels: dict[str, str], content: bytes, runs: list[list[int]]
    ) -> None:
        """Writes it where OpenGait expects it: in the folders of subject, type and view."""
        walk = "-".join(filter(None, (labels["condition"], labels["take"])))
        steps = [labels["subject"] or "unknown", walk or path, labels["view"] or "000"]
        relative = self._new_folder(steps, labels)
        (self._root / relative / f"{relative.rpartition('/')[2]}.pkl").write_bytes(content)
        if len(runs) > 1:
            self.runs[relative] = runs

    def _new_folder(self, steps: list[str], labels: dict[str, str]) -> str:
        """A path below the root that no other sequence has, whatever the names in `steps` are."""
        safe = [step.replace("/", "-").replace("\\", "-")[:120].strip() for step in steps]
        safe = [f"_{step}" if names.is_hidden(step) else step for step in safe if step.strip(".")]
        relative = wanted = "/".join(safe) or "walk"
        while relative.casefold() in self._taken:
            relative = f"{wanted}-{len(self._taken) + 1}" if relative == wanted else f"{relative}_"
        self._taken.add(relative.casefold())
        self._labels[relative] = labels
        (self._root / relative).mkdir(parents=True, exist_ok=True)
        return relative

    def finish(self, export: Export) -> None:
        """Writes the manifest and the record."""
        first = next(iter(self._labels.values()))
        used = [n for n in first if n == "subject" or any(own[n] for own in self._labels.values())]
        with (self._root / MANIFEST).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["path", *used])
            for path in sorted(self._labels, key=natural_key):
                writer.writerow(map(csv_cell, [path, *(self._labels[path][n] for n in used)]))
        (self._root / RECORD).write_text(export.text(), "utf-8")


def check_folder(output: Path, sources: list[Path]) -> None:
    """Refuses an `output` that holds anything but an earlier run's silhouettes."""
    target = output.resolve()
    if any(source.resolve().is_relative_to(target) for source in sources):
        raise UsageError(f"{output}: the output would overwrite an input")
    if not target.parent.is_dir():
        raise GaitError(f"{output}: the folder {output.parent} does not exist")
    if not target.exists():
        return
    if not target.is_dir():
        raise UsageError(f"{output} is a file, but silhouettes are written to a folder")
    found = [name for _, _, files in os.walk(target) for name in files]
    others = [n for n in found if n not in (MANIFEST, RECORD) and not n.endswith((".png", ".pkl"))]
    if found and (others or not export_in(target)):
        raise UsageError(
            f"{output} holds {(others or found)[0]}, which silhouettes did not write; "
            "delete the folder or choose another name"
        )


@contextmanager
def frame_folder(output: Path) -> Iterator[FrameFolder]:
    """The folder takes `output`'s place if all goes well."""
    target, partial, old = output.resolve(), companion(output, "partial"), companion(output, "old")
    try:
        for path, over in companions(output, "partial"):
            if over:
                shutil.rmtree(path, ignore_errors=True)
        partial.mkdir(0o700 if target.exists() else 0o777)
        yield FrameFolder(partial)
        if target.exists():
            partial.chmod(target.stat().st_mode)
            target.rename(old)
        partial.rename(target)
    except OSError as error:
        raise writing_error(output, error) from error
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in (partial, old):
            shutil.rmtree(leftover, ignore_errors=True)
