"""Writing an export, the folder of silhouettes that datasets/exports.py reads.

It appears whole or not at all, and replaces only an earlier export that nobody has changed.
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

from gaitcli.core.arrays import natural_key, run_starts
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.labels import as_label, csv_cell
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
from gaitcli.datasets.files import is_hidden
from gaitcli.datasets.sequences import Original
from gaitcli.evaluation.protocol import Protocol
from gaitcli.store.outputs import PARTIAL, companion, companions, partial_beside

_OLD = "old"  # The ending of an earlier export's hidden name while it is being replaced.
_MAX_NAME_LENGTH = 120  # File systems allow 255 bytes, and a number may be added.


def prepare_folder(output: Path) -> None:
    """Clears up after killed runs, and refuses an `output` that may not be replaced."""
    target = output.resolve()
    if not target.parent.is_dir():
        raise GaitError(f"{output}: the folder {output.parent} does not exist")
    with partial_beside(output):  # Which removes the unfinished folders of killed runs.
        for old, is_over in companions(output, _OLD).items():
            if not is_over:
                continue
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


@contextmanager
def frame_folder(export: Export) -> Iterator["FrameFolder"]:
    """Yields a hidden folder to fill, which replaces `export.folder` if all goes well."""
    output, target = export.folder, export.folder.resolve()
    with partial_beside(output) as partial:
        partial.mkdir(0o700 if target.exists() else 0o777)
        yield FrameFolder(replace(export, folder=partial))
        _require_unchanged(target, output)
        if target.exists():
            _swap_in(partial, output)
        else:
            partial.rename(target)


def _swap_in(partial: Path, output: Path) -> None:
    """Replaces the folder `output` by `partial`. Unlike for a file, that takes two renames."""
    target, old = output.resolve(), companion(output, _OLD)
    partial.chmod(target.stat().st_mode)
    try:
        target.rename(old)
        partial.rename(target)
        try:
            # The last check took time. Under its hidden name, nobody adds to the folder any more.
            _require_unchanged(old, output)
        except BaseException:
            target.rename(partial)
            raise
        _discard(old, output)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)


def _discard(old: Path, output: Path) -> None:
    """Renames it first, so that a folder with the ending `old` is always fit to be restored."""
    shutil.rmtree(old.rename(companion(output, PARTIAL)))


class FrameFolder:
    """An export that is being filled, with one folder for each sequence."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._labels: dict[str, dict[str, str]] = {}  # By each sequence's folder.
        self._taken: set[str] = set()  # Without case, which some file systems ignore.

    def add(
        self,
        steps: list[str],
        labels: dict[str, str],
        original: Original,
        times: list[int],
        contents: list[bytes],
    ) -> None:
        """Writes a sequence into the nested folders that `steps` names.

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
        names = []
        for step in steps:
            name = step.replace("/", "-").replace("\\", "-")[:_MAX_NAME_LENGTH].strip()
            if name.strip("."):
                is_special = is_hidden(name) or name.casefold() in (MANIFEST, RECORD, PROTOCOL)
                names.append(f"_{name}" if is_special else name)
        names = names or ["walk"]
        # The last folder of a pickle is its view, which a number at the end would falsify.
        numbered = -2 if self._export.pickled and len(names) > 1 else -1
        name, number = names[numbered], 1
        while (path := as_label("/".join(names))).casefold() in self._taken:
            number += 1
            names[numbered] = f"{name}-{number}"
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
    """`record` as TOML. Tables are written inline, and all other values as in JSON."""

    def spelled(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        return "{" + ", ".join(f"{spelled(k)} = {spelled(v)}" for k, v in value.items()) + "}"

    return "".join(f"{key} = {spelled(value)}\n" for key, value in record.items())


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
    expected: dict[str, bool] = {}  # Each path that was written, and whether it is a folder.
    if export:
        if not export.files:
            return "has no record of its files, so changes to them cannot be ruled out"
        expected = dict.fromkeys([RECORD, *export.files], False)
        for path in export.walks:
            expected |= dict.fromkeys([path, *map(str, PurePosixPath(path).parents[:-1])], True)
            expected |= {f"{path}/{name}": False for name in export.file_names(path)}
    for path, entry in _entries(folder):
        has_expected_type = entry.is_dir if expected.get(path) else entry.is_file
        if expected.pop(path, None) is None or not has_expected_type(follow_symlinks=False):
            return f"holds {path}, which silhouettes did not write"
        if entry.is_dir() and not os.access(entry, os.W_OK):
            return f"holds {path}, which is write-protected"
    if expected:
        return f"has lost {min(expected)} since silhouettes wrote it"
    if export and (edited := _first_edited(export)):
        return f"holds {edited}, which was edited after silhouettes wrote it"
    return None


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
