"""Sequences that are ranges of a folder's frames, as lists beside the folders give them.

A list's name gives labels such as the view. Its rows begin with the subject, the take, and the
first and last frame.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gaitcli.core.catalog import Skip
from gaitcli.core.errors import GaitError
from gaitcli.core.labels import canonical
from gaitcli.datasets.layouts import Layout, compiled, labels_in
from gaitcli.datasets.sequences import Sequence, SourceContents
from gaitcli.datasets.tables import rows_of_numbers

_UNLISTED = "in no list of ranges"
_ABSENT = "in a list of ranges, but not there"


def cut_to_ranges(found: SourceContents, layout: Layout, source: Path) -> None:
    """Replaces each sequence that lacks the lists' labels by its listed ranges."""
    given = set(compiled(layout.ranges).groupindex) - {"_"}
    whole = [sequence for sequence in found.sequences if not given <= set(sequence.labels)]
    if not whole:
        return
    found.sequences = [sequence for sequence in found.sequences if given <= set(sequence.labels)]
    by_name: dict[tuple[str, str], Sequence] = {}
    for sequence in whole:
        key = canonical(sequence.labels["subject"]), canonical(sequence.labels.get("take", "0"))
        if (other := by_name.setdefault(key, sequence)) is not sequence:
            raise GaitError(
                f"{source}: {other.path} and {sequence.path} have the same subject and take, so "
                "a list of ranges cannot tell them apart; give one of them as the source"
            )
    listed, places = set(), dict[tuple[str, ...], str]()
    for file, labels in _lists(whole[0], layout, source):
        for line, key, span in _ranges_in(file):
            where = f"{file}, line {line}"
            if (first := places.setdefault((*key, *labels.values()), where)) != where:
                raise GaitError(f"{where}: subject {key[0]} already has a range in {first}")
            if key not in by_name:
                found.unmatched.append(Skip(f"{file.name}, line {line}", _ABSENT, 1, ""))
                continue
            listed.add(key)
            own = by_name[key]
            path = f"{own.path}/{'-'.join(labels.values())}"
            found.sequences.append(replace(own, path=path, labels=own.labels | labels, span=span))
    if not listed:
        raise GaitError(f"{source}: the lists of ranges name none of its subjects")
    unlisted = [sequence for key, sequence in by_name.items() if key not in listed]
    found.unmatched += [Skip(s.path, _UNLISTED, s.folder.frame_count, "") for s in unlisted]
    found.unmatched.sort()


def _ranges_in(file: Path) -> Iterator[tuple[int, tuple[str, str], tuple[int, int]]]:
    """Each row's line, its subject and take, and its first and last frame."""
    rows = list(rows_of_numbers(file, 4))
    if not rows:
        raise GaitError(f"{file}: no row begins with a subject, a take, a first and a last frame")
    for line, (subject, take, first, last) in rows:
        if first > last:
            raise GaitError(f"{file}, line {line}: first frame {first} is after last frame {last}")
        yield line, (str(subject), str(take)), (first, last)


def _lists(example: Sequence, layout: Layout, source: Path) -> list[tuple[Path, dict[str, str]]]:
    """The lists and their labels. They lie beside the tree of frames, or in a folder there."""
    if not example.folder.on_disk:
        raise GaitError(f"{source}: lists of ranges are not read from an archive; unpack it first")
    above = Path(example.folder.on_disk).parents
    top = above[min(layout.pattern.count("/"), len(above) - 1)]
    expression, lists = compiled(layout.ranges), []
    for file in sorted([*top.glob("[!.]*"), *top.glob("[!.]*/[!.]*")]):
        if name := expression.search(file.name):
            lists.append((file, {key: value.lower() for key, value in labels_in(name).items()}))
    if not lists:
        raise GaitError(
            f"{source}: its sequences are ranges of frames, but no file that lists them "
            f"('{layout.ranges}') lies in {top} or in a folder there"
        )
    return lists
