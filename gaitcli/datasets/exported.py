"""The folders that the command `silhouettes` writes: frames, a manifest, and how they were made."""

import json
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from gaitcli import __version__
from gaitcli.core.errors import GaitError
from gaitcli.core.limits import SEQUENCE_FRAMES
from gaitcli.core.settings import TemplateSettings
from gaitcli.core.textfiles import read_json
from gaitcli.datasets.sequences import SourceContents

MANIFEST, RECORD = "manifest.csv", "silhouettes.json"


class Export(NamedTuple):
    """How the frames of such a folder were made."""

    settings: TemplateSettings
    finished: bool  # Whether they are cleaned and aligned, or else whole masks.
    protocol: str | None
    # For pickles with gaps, which their frames cannot show: each run's first time and length.
    runs: dict[str, list[list[int]]]

    def text(self) -> str:
        """The content of the folder's record."""
        record = self._asdict() | {"settings": asdict(self.settings)}
        return json.dumps({"gaitcli_version": __version__} | record, ensure_ascii=False) + "\n"

    def apply_to(self, found: SourceContents) -> None:
        """Tells the sequences that were `found` in the folder what they are."""
        found.exported, found.protocol = self.settings, found.protocol or self.protocol
        found.sequences = [
            replace(own, finished=self.finished, times=self._times(own.path))
            for own in found.sequences
        ]

    def _times(self, path: str) -> tuple[int, ...]:
        runs = self.runs.get(path, [])
        return tuple(chain(*(range(first, first + length) for first, length in runs)))


def export_in(folder: Path) -> Export | None:
    """The record of `folder`, if `silhouettes` wrote it."""
    path = folder / RECORD
    record: Any = read_json(path) if path.is_file() else None
    if not isinstance(record, dict) or "gaitcli_version" not in record:
        return None
    try:
        settings, runs = TemplateSettings.from_record(record["settings"]), record["runs"]
        if any(sum(length for _, length in own) > SEQUENCE_FRAMES for own in runs.values()):
            raise ValueError("too many frames")
        return Export(settings, record["finished"], record["protocol"], runs)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise GaitError(f"{path}: damaged, or written by a later gaitcli ({error})") from error
