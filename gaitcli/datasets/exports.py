"""Exports: the folders that the command `silhouettes` writes, and recognising their walks.

An export has frames, a manifest and a record. The record names each walk's original recording, so
that an exported walk counts as a copy of it, and says which cleaning the frames have already had.
"""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from gaitcli import __version__
from gaitcli.compute.machine import Machine
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import as_label
from gaitcli.core.limits import SEQUENCE_FRAMES
from gaitcli.core.settings import TemplateSettings
from gaitcli.datasets.files import EXPORT_RECORD, File, Folder, folder_of, skip_at
from gaitcli.datasets.listing import list_source
from gaitcli.datasets.sequences import Original, SourceContents, SourceSequence

MANIFEST, RECORD, PROTOCOL = "manifest.csv", EXPORT_RECORD, "protocol.toml"
UNLISTED = "not in the export's manifest"  # The reason for a skip.
# The upgrade of an older record. It is not in store/upgrade.py, because the store lies above.
_ADDED_SINCE_FORMAT_2: dict[str, Any] = {"pickled": False, "files": {}, "walks": {}}


class ExportedWalk(NamedTuple):
    """What was written for one sequence. One that gave no frames has an empty folder."""

    digest: str  # Of its files, in the order of their names.
    size_bytes: int
    original: Original


@dataclass
class Export:
    """The record of an export. Paths start at the folder, and have forward slashes."""

    folder: Path
    settings: TemplateSettings
    finished: bool  # Whether the frames are cleaned and aligned, or else whole masks.
    pickled: bool = False  # Whether a walk is one pickle, or else a PNG file for each frame.
    protocol: str | None = None  # The name of a built-in one, or `PROTOCOL`.
    # By each walk's path: the first time and the length of each run of frames without a gap.
    runs: dict[str, list[list[int]]] = field(default_factory=dict)
    walks: dict[str, ExportedWalk] = field(default_factory=dict)  # By path, if recorded.
    files: dict[str, str] = field(default_factory=dict)  # The digests of manifest and protocol.

    def text(self) -> str:
        """The content of the record's file."""
        walks = {
            path: {
                "digest": digest,
                "bytes": size_bytes,
                "fingerprint": original.fingerprint,
                "signature": b64encode(original.signature).decode(),
                "skipped": original.skipped,
            }
            for path, (digest, size_bytes, original) in self.walks.items()
        }
        record = {"gaitcli_version": __version__, "settings": asdict(self.settings)}
        names = ("finished", "pickled", "protocol", "files", "runs")
        return sealed(record | {name: getattr(self, name) for name in names} | {"walks": walks})

    def times(self, path: str) -> tuple[int, ...]:
        """The time of each frame of the walk at `path`, counted in frames from 0."""
        runs = self.runs.get(path, [])
        return tuple(chain(*(range(first, first + length) for first, length in runs)))

    def file_names(self, path: str) -> list[str]:
        """The names of the files that hold the walk at `path`, in order."""
        times = self.times(path)
        if self.pickled and times:
            return [f"{path.rpartition('/')[2]}.pkl"]
        return [f"{time + 1:06}.png" for time in times]

    def apply_to(self, contents: SourceContents) -> None:
        """Adds what the record knows to the `contents` of a scan of this export as a whole."""
        if self.protocol and not contents.protocol:
            is_file = self.protocol == PROTOCOL
            contents.protocol = str(self.folder / PROTOCOL) if is_file else self.protocol
        if contents.layout == "manifest":
            self._count_unlisted(contents)
        elif not any(sequence.labels for sequence in contents.sequences):
            # Without labels, nothing else tells that an empty folder stands for a walk.
            present = {sequence.path for sequence in contents.sequences}
            for path, walk in self.walks.items():
                if walk.original.skipped and path not in present:
                    folder = folder_of(path, os.path.abspath(self.folder / path), (), [])
                    contents.sequences.append(SourceSequence(path, {}, folder))
        recognise_exported(contents, self)

    def _count_unlisted(self, contents: SourceContents) -> None:
        """Adds a skip for whatever lies in the export and is in no row of its manifest."""
        listing = list_source(self.folder, Machine())
        # A row names a single file, or with None a whole folder.
        listed = {(os.path.abspath(row.folder.on_disk), row.single) for row in contents.sequences}
        skips = {*contents.unmatched, *listing.unread}
        for folder in listing.folders:
            if (folder.on_disk, None) in listed:
                continue
            if count := sum((folder.on_disk, file) not in listed for file in folder.files()):
                skips.add(skip_at(folder.path, UNLISTED, count))
        contents.unmatched = sorted(skips)

    def identified(self, sequence: SourceSequence, path: str) -> SourceSequence:
        """`sequence`, which lies at `path` in this export, with its original and its times."""
        files = [sequence.single] if sequence.single else sequence.folder.frame_files()
        walk, is_unchanged = self.walks.get(path), True
        # Sizes are quick to compare. The files are read only if they were edited or moved.
        if self.walks and (walk is None or walk.size_bytes != _size_bytes(sequence, files)):
            digest = digest_of(_read_files(sequence, sorted(files)))
            is_unchanged = digest in self._paths_by_digest
            path = self._paths_by_digest.get(digest, path)
            walk = self.walks.get(path)
            if walk and not is_unchanged:  # Edited frames still show the original's walk.
                walk = walk._replace(original=Original(digest, walk.original.signature))
        original = walk.original if walk else None
        if original and sequence.span != (None, None):  # A manifest takes some of the frames.
            part = digest_of([f"{original.fingerprint}{sequence.span}".encode()])
            original = original._replace(fingerprint=part)
        # The names of pictures show their gaps, but a pickle cannot.
        has_gaps = sequence.reader.whole_sequence and len(self.runs.get(path, [])) > 1
        times = self.times(path) if has_gaps and is_unchanged else ()
        return replace(sequence, original=original, times=times)

    @cached_property
    def _paths_by_digest(self) -> dict[str, str]:
        return {walk.digest: path for path, walk in self.walks.items() if walk.size_bytes}


def digest_of(contents: Iterable[bytes]) -> str:
    """One hash of the contents of several files."""
    digest = xxhash.xxh3_128()
    for content in contents:
        digest.update(len(content).to_bytes(8, "little") + content)
    return digest.hexdigest()


def sealed(record: dict[str, Any]) -> str:
    """`record` as JSON, with the key `digest` set to a hash of all its other keys."""
    body = {key: value for key, value in record.items() if key != "digest"}
    return json.dumps(body | {"digest": digest_of([json.dumps(body).encode()])}) + "\n"


def _read_files(sequence: SourceSequence, files: list[File]) -> list[bytes]:
    if not sequence.folder.chain:
        return sequence.read_from_disk(files)
    from gaitcli.datasets.archives import unpack

    [(_, contents)] = unpack([sequence.folder.chain], lambda _: files)
    return contents


def _size_bytes(sequence: SourceSequence, files: list[File]) -> int:
    if sequence.folder.chain:
        return sum(size for _, _, size in files)
    total = 0
    for name, _, _ in files:
        with suppress(OSError):  # It is counted as unreadable when its turn comes.
            total += os.path.getsize(os.path.join(sequence.folder.on_disk, name))
    return total


def export_in(folder: Path) -> Export | None:
    """The record of `folder`, if `silhouettes` wrote it."""
    path = folder / RECORD
    # A large set's record is past the limit for text files.
    return _parse_record(folder, path.read_bytes()) if os.path.isfile(path) else None


def _parse_record(folder: Path, content: bytes) -> Export | None:
    try:
        record = json.loads(content)
        if not isinstance(record, dict) or "gaitcli_version" not in record:
            return None
        record = _ADDED_SINCE_FORMAT_2 | record
        runs = record["runs"]
        if any(sum(length for _, length in walk) > SEQUENCE_FRAMES for walk in runs.values()):
            raise ValueError("too many frames")
        walks = {}
        for path, walk in record["walks"].items():
            original = Original(walk["fingerprint"], b64decode(walk["signature"]), walk["skipped"])
            walks[path] = ExportedWalk(walk["digest"], walk["bytes"], original)
        return Export(
            folder=folder,
            settings=TemplateSettings.from_record(record["settings"]),
            finished=record["finished"],
            pickled=record["pickled"],
            protocol=record["protocol"],
            runs=runs,
            walks=walks,
            files=dict(record["files"]),
        )
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        message = f"{folder / RECORD}: damaged, or written by a later gaitcli ({error})"
        raise GaitError(message) from error


def recognise_exported(contents: SourceContents, whole: Export | None = None) -> None:
    """Gives each exported sequence in `contents` its original, by whatever way it was reached.

    `whole` is the export that is the source, if any. Exported frames are used as they are if it is,
    or if all walks were exported with the same settings. Otherwise they are cleaned and aligned
    like any other frames.
    """
    finder, sequences = _ExportFinder(whole, contents.archived_records), contents.sequences
    exports: dict[int, Export] = {}  # By the index of each sequence that an export wrote.
    for index, sequence in enumerate(sequences):
        if sequence.is_picture:
            continue
        export, path = finder.export_of(sequence.folder)
        if export:
            sequences[index] = export.identified(sequence, as_label(path))
            if sequences[index].original or (export is whole and not export.walks):
                exports[index] = export
    treatments = {(export.settings, export.finished) for export in exports.values()}
    if len(treatments) != 1:
        return
    [(settings, finished)] = treatments
    added = [sequence for index, sequence in enumerate(sequences) if index not in exports]
    # Added masks can go through the export's settings, unless those would skip the aligning.
    if added and (not whole or settings.aligned or any(walk.reader.is_video for walk in added)):
        return
    contents.exported = settings
    for index in exports:
        sequences[index] = replace(sequences[index], finished=finished)


class _ExportFinder:
    """Looks for a record in the folders above a sequence, and in each of them only once."""

    def __init__(self, known: Export | None, archived: dict[str, bytes]) -> None:
        self._archived = {
            as_label(path): _parse_record(Path(path), record) for path, record in archived.items()
        }
        self._cache: dict[str, tuple[Export | None, str]] = {}  # By folder: its export and path.
        if known:
            self._cache[os.path.realpath(known.folder)] = known, ""

    def export_of(self, folder: Folder) -> tuple[Export | None, str]:
        """The export that `folder` lies in, on disk or in an archive, and its path there."""
        if folder.on_disk:
            return self._export_above(folder.on_disk)
        for root, export in self._archived.items():
            if folder.path.startswith(f"{root}/"):
                return export, folder.path.removeprefix(f"{root}/")
        return None, ""

    def _export_above(self, folder: str) -> tuple[Export | None, str]:
        """The export that holds `folder` once links are followed, and the folder's path in it."""
        if os.path.islink(folder) or os.pardir in folder:
            folder = os.path.realpath(folder)
        parent, name = os.path.split(folder)
        if not name:
            return None, ""
        if parent not in self._cache:
            real = os.path.realpath(parent)
            if real not in self._cache:
                export = export_in(Path(real))
                self._cache[real] = (export, "") if export else self._export_above(real)
            self._cache[parent] = self._cache[real]
        export, path = self._cache[parent]
        return export, f"{path}/{name}".lstrip("/")
