"""Writing a folder of silhouettes, which appears whole or not at all.

It replaces only an earlier export that still is exactly what its record says.
"""

import csv
import io
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from gaitcli.compute.rows import writing_error
from gaitcli.core.arrays import natural_key, run_starts
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.labels import as_label, csv_cell
from gaitcli.datasets import files as names
from gaitcli.datasets.exports import (
    MANIFEST,
    PROTOCOL,
    RECORD,
    Export,
    ExportedWalk,
    digest_of,
    export_in,
    sealed,
)
from gaitcli.datasets.sequences import Original
from gaitcli.evaluation.protocol import Protocol
from gaitcli.store.outputs import companion, companions, sweep


class FrameFolder:
    """An export that is being filled, with one folder for each sequence."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._labels: dict[str, dict[str, str]] = {}  # By each sequence's folder.
        self._taken: set[str] = set()

    def add(
        self,
        steps: list[str],
        labels: dict[str, str],
        original: Original,
        times: list[int],
        contents: list[bytes],
    ) -> None:
        """Writes a sequence into the folders `steps`.

        `contents` are one pickle, or a PNG file for each of the `times`. Both lists are empty for
        a sequence that gave no frames.
        """
        export, path = self._export, self._new_path(steps)
        self._labels[path] = labels
        export.runs[path] = _runs(times)
        export.walks[path] = ExportedWalk(digest_of(contents), sum(map(len, contents)), original)
        (export.folder / path).mkdir(parents=True, exist_ok=True)
        for name, content in zip(export.file_names(path), contents, strict=True):
            (export.folder / path / name).write_bytes(content)

    def _new_path(self, steps: list[str]) -> str:
        """A path below the root that no other sequence has, whatever the names in `steps` are."""
        safe = [step.replace("/", "-").replace("\\", "-")[:120].strip() for step in steps]
        safe = [step for step in safe if step.strip(".")] or ["walk"]
        reserved = (MANIFEST, RECORD, PROTOCOL)
        safe = [f"_{s}" if names.is_hidden(s) or s.casefold() in reserved else s for s in safe]
        # The last folder of a pickle is its view, which a number at the end would falsify.
        numbered = -2 if self._export.pickled and len(safe) > 1 else -1
        name, number = safe[numbered], 1
        while (path := as_label("/".join(safe))).casefold() in self._taken:
            number += 1
            safe[numbered] = f"{name}-{number}"
        self._taken.add(path.casefold())
        return path

    def finish(self, protocol: Protocol | None) -> None:
        """Writes the manifest, a protocol that is not built in, and the record."""
        export, texts = self._export, {MANIFEST: self._manifest()}
        if protocol and protocol.files:
            export.protocol, texts[PROTOCOL] = PROTOCOL, _as_toml(protocol.record())
        elif protocol:
            export.protocol = protocol.name
        for name, text in texts.items():
            (export.folder / name).write_bytes(text.encode())
            export.files[name] = digest_of([text.encode()])
        (export.folder / RECORD).write_bytes(export.text().encode())

    def _manifest(self) -> str:
        """Walks without a subject are left out, unless none has one: a reader would refuse them."""
        rows = {path: labels for path, labels in self._labels.items() if labels["subject"]}
        rows = rows or self._labels
        columns = [
            name
            for name in next(iter(rows.values()))
            if name == "subject" or any(labels[name] for labels in rows.values())
        ]
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["path", *columns])
        for path in sorted(rows, key=natural_key):
            writer.writerow(map(csv_cell, [path, *(rows[path][name] for name in columns)]))
        return text.getvalue()


def _runs(times: list[int]) -> list[list[int]]:
    """The first time and the length of each run of consecutive `times`."""
    if not times:
        return []
    starts = run_starts(np.array(times) - np.arange(len(times))).tolist()
    return [[times[start], end - start] for start, end in zip(starts, [*starts[1:], len(times)])]


def _as_toml(record: dict[str, Any]) -> str:
    """For a record whose tables hold no tables. Its other values are spelled as in JSON."""

    def spelled(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        return "{" + ", ".join(f"{spelled(k)} = {spelled(v)}" for k, v in value.items()) + "}"

    return "".join(f"{key} = {spelled(value)}\n" for key, value in record.items())


def prepare_folder(output: Path) -> None:
    """Clears up after killed runs, and refuses an `output` that may not be replaced."""
    target = output.resolve()
    if not target.parent.is_dir():
        raise GaitError(f"{output}: the folder {output.parent} does not exist")
    try:
        sweep(output, "partial")
        for old in (path for path, over in companions(output, "old") if over):
            if not target.exists():
                old.rename(target)
            elif change := _first_change(old):
                raise UsageError(
                    f"an interrupted run left the earlier {output} in {old}, which {change}; "
                    "move that folder away or delete it"
                )
            else:
                _discard(old, output)
        _require_unchanged(target, output)
    except OSError as error:
        raise writing_error(output, error) from error


def _require_unchanged(folder: Path, output: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise UsageError(f"{output} is a file, but silhouettes are written to a folder")
    if change := _first_change(folder):
        raise UsageError(f"{output} {change}; delete the folder or choose another name")


def _first_change(folder: Path) -> str | None:
    """In words, why `folder` is neither empty nor an export exactly as it was written."""
    export = export_in(folder)
    if export and not export.files:
        return "has no record of its files, so changes to them cannot be ruled out"
    walks = export.walks if export else {}
    # Whether each path that was written is a folder.
    expected = dict.fromkeys([RECORD, *export.files], False) if export else {}
    for path in walks:
        assert export
        expected |= dict.fromkeys([path, *map(str, PurePosixPath(path).parents[:-1])], True)
        expected |= {f"{path}/{name}": False for name in export.file_names(path)}
    for path, entry in _entries(folder):
        is_kind = entry.is_dir if expected.get(path) else entry.is_file
        if expected.pop(path, None) is None or not is_kind(follow_symlinks=False):
            return f"holds {path}, which silhouettes did not write"
        if entry.is_dir() and not os.access(entry, os.W_OK):
            return f"holds {path}, which is write-protected"
    if expected:
        return f"has lost {min(expected)} since silhouettes wrote it"
    edited = _first_edited(export) if export else None
    return edited and f"holds {edited}, which was edited after silhouettes wrote it"


def _entries(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything below `folder` with its path, hidden or not. Links are not followed."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = prefix + as_label(entry.name)
        yield path, entry
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(Path(entry), f"{path}/")


def _first_edited(export: Export) -> str | None:
    """The path of a file, or of a walk's folder, whose content is not the recorded one."""
    record = (export.folder / RECORD).read_bytes()
    if record != sealed(json.loads(record)).encode():
        return RECORD
    for name, digest in export.files.items():
        if digest_of([(export.folder / name).read_bytes()]) != digest:
            return name
    for path, walk in export.walks.items():
        files = (export.folder / path / name for name in export.file_names(path))
        if digest_of(file.read_bytes() for file in files) != walk.digest:
            return path
    return None


def _discard(old: Path, output: Path) -> None:
    """Renames it first, so that a folder named `old` is always whole and fit to be restored."""
    shutil.rmtree(old.rename(companion(output, "partial")))


@contextmanager
def frame_folder(export: Export) -> Iterator[FrameFolder]:
    """Fills a hidden folder, which takes the place of `export.folder` if all goes well."""
    output = export.folder
    target, partial, old = output.resolve(), companion(output, "partial"), companion(output, "old")
    try:
        partial.mkdir(0o700 if target.exists() else 0o777)
        yield FrameFolder(replace(export, folder=partial))
        _require_unchanged(target, output)
        if not target.exists():
            partial.rename(target)
            return
        partial.chmod(target.stat().st_mode)
        target.rename(old)
        partial.rename(target)
        try:
            # The last check took time. Under its hidden name, nobody adds to the folder any more.
            _require_unchanged(old, output)
        except BaseException:
            target.rename(partial)
            raise
        _discard(old, output)
    except OSError as error:
        raise writing_error(output, error) from error
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(partial, ignore_errors=True)
