"""A labelled sequence, and the reading of its files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gaitcli import limits
from gaitcli.arrays import texts
from gaitcli.catalog import Catalog
from gaitcli.data import Skip
from gaitcli.datasets import names
from gaitcli.datasets.listing import Folder
from gaitcli.datasets.names import File
from gaitcli.errors import GaitError
from gaitcli.settings import STANDARD_LABELS

NOT_A_FRAME = "not a numbered frame"


class Frames(NamedTuple):
    files: list[File]
    numbers: list[int]
    strays: list[str]


@dataclass(frozen=True, slots=True)
class Sequence:
    path: str
    labels: dict[str, str]
    folder: Folder
    single: File | None = None  # The one file, if the sequence is a finished image or a pickle.
    span: tuple[int | None, int | None] = (None, None)  # First and last frame number.

    @property
    def where(self) -> str:
        """For messages: a path that the user can look up."""
        place = self.folder.on_disk or f"{names.chain_name(self.folder.chain)}: {self.path}"
        return os.path.join(place, self.single[0]) if self.single and self.folder.on_disk else place

    @property
    def pickled(self) -> bool:
        return names.is_pickle(self.single[0]) if self.single else self.folder.pickled

    def covers(self, number: int) -> bool:
        first, last = self.span
        return (first is None or number >= first) and (last is None or number <= last)

    def frames(self) -> Frames:
        if self.single:
            return Frames([self.single], [0], [])
        files = {file[0]: file for file in self.folder.files()}
        if self.folder.pickled:
            # OpenGait may keep other modalities beside the silhouettes.
            name = min(filter(names.is_pickle, files), key=lambda n: ("sil" not in n.lower(), n))
            return Frames([files[name]], [0], [])
        numbered, strays = names.in_frame_order([name for name in files if names.is_image(name)])
        numbered = [(number, name) for number, name in numbered if self.covers(number)]
        self.check_size(len(numbered), sum(files[name][2] for _, name in numbered))
        return Frames([files[name] for _, name in numbered], [n for n, _ in numbered], strays)

    def check_size(self, frames: int, size_bytes: int) -> None:
        if frames > limits.SEQUENCE_FRAMES:
            raise GaitError(
                f"{self.where}: {frames:,} frames are past the limit of "
                f"{limits.SEQUENCE_FRAMES:,} a sequence; split it with a manifest"
            )
        if size_bytes > limits.SEQUENCE_BYTES:
            raise GaitError(
                f"{self.where}: past the limit of {limits.SEQUENCE_BYTES >> 30} GiB a sequence"
            )

    def read_from_disk(self, files: list[File]) -> list[bytes]:
        """A file that cannot be read is empty, and so counts as an unreadable frame."""
        contents, total = [], 0
        prefix = os.path.join(self.folder.on_disk, "")
        for name, _, _ in files:
            try:
                handle = os.open(prefix + name, _READ_ONLY)
            except OSError:
                contents.append(b"")
                continue
            try:
                size = os.fstat(handle).st_size
                if size > limits.FILE_BYTES:
                    most = limits.FILE_BYTES >> 20
                    raise GaitError(f"{prefix}{name}: past the limit of {most} MiB a file")
                self.check_size(0, total := total + size)
                contents.append(os.read(handle, size))
            finally:
                os.close(handle)
        return contents


# Without O_NONBLOCK, a named pipe among the frames would hang the run.
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


@dataclass
class Found:
    """The sequences in a source, and what its layout says about them."""

    sequences: list[Sequence]
    kind: str | None = None
    aligned: bool = False
    protocol: str | None = None
    layout: str = ""
    unmatched: list[Skip] = field(default_factory=list)


def labels_of(sequences: list[Sequence]) -> Catalog:
    found = dict.fromkeys([*STANDARD_LABELS, *(name for s in sequences for name in s.labels)])
    labels = {name: texts(s.labels.get(name, "") for s in sequences) for name in found}
    return Catalog.unread(texts(sequence.path for sequence in sequences), labels)


def with_archived_files(sequences: list[Sequence]) -> Iterator[tuple[int, list[bytes] | None]]:
    """Each sequence's position, with its files if they lie in an archive, in the fastest order."""
    archived = [i for i, sequence in enumerate(sequences) if sequence.folder.chain]
    yield from ((i, None) for i, sequence in enumerate(sequences) if not sequence.folder.chain)
    if archived:
        from gaitcli.datasets.unpack import unpack

        chains = [sequences[i].folder.chain for i in archived]
        for i, contents in unpack(chains, lambda i: sequences[archived[i]].frames().files):
            yield archived[i], contents
