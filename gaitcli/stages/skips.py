"""Warnings and errors about incomplete data: skips, missing shards and inconsistent labels."""

from collections import Counter

import numpy as np

from gaitcli.compute.console import Console
from gaitcli.core import shards
from gaitcli.core.catalog import Catalog
from gaitcli.core.errors import GREY, ROUTINE, TRUNCATED, GaitError, plural, some
from gaitcli.core.selectors import Selector
from gaitcli.store.data import Data


def report_skips(data: Data, strict: bool, console: Console, needs_rows: bool = True) -> None:
    """Sums up what was skipped. With `needs_rows`, it is an error if that was everything."""
    catalog, summary = data.catalog, _skip_summary(data)
    reasons = Counter(catalog.facts["skipped"].tolist())
    used_count = reasons[""]
    if reasons[GREY] > used_count:
        raise GaitError(
            f"{data.name}: the frames of {catalog.paths[catalog.facts['skipped'] == GREY][0]} are "
            f"{GREY}; use `kind='image'` for photographs and ready-made GEIs, or `mask_level` for "
            "soft masks"
        )
    if len(catalog) and not used_count and not data.shards and needs_rows:
        raise GaitError(f"{data.name}: nothing usable; skipped {summary}")
    if strict:
        require_no_skips(data)
    # Decoders are silent about truncation, and a camera that cuts one file off will cut more.
    if truncated := [skip.path for skip in data.skips if skip.reason == TRUNCATED]:
        console.warn(f"truncated or damaged, and used as far as they go: {some(truncated, 5)}")
    # A shard holds only some of each subject's walks.
    if not data.shards and (absent := _subjects_without_rows(data)):
        console.warn(f"no template for {plural(len(absent), 'subject')}: {some(absent, 5)}")
    if summary:
        lost = catalog.paths[catalog.row_counts == 0].tolist()
        console.note(f"skipped {summary}" + (f"; no template from {some(lost, 3)}" if lost else ""))


def _subjects_without_rows(data: Data) -> list[str]:
    """Each subject of whom no sequence gave a template, with the reason for the first."""
    catalog = data.catalog
    subjects, lost = catalog.labels["subject"], catalog.row_counts == 0
    with_rows = {"", *subjects[~lost]}
    absent: dict[str, str] = {}
    for subject, path, reason in zip(
        subjects[lost], catalog.paths[lost], catalog.facts["skipped"][lost]
    ):
        if subject not in with_rows and subject not in absent:
            # A folder counts as empty if none of its files could be taken for the walk.
            strays = (skip for skip in data.skips if not skip.files)
            causes = (skip.reason for skip in strays if f"/{path}/" in f"/{skip.path}")
            absent[subject] = f"{subject} ({path}: {next(causes, reason)})"
    return list(absent.values())


def require_no_skips(data: Data) -> None:
    """Refuses data of which anything was skipped, other than by routine cleaning."""
    catalog = data.catalog
    lost = np.flatnonzero(catalog.row_counts == 0)
    skip = next((skip for skip in data.skips if skip.reason not in ROUTINE), None)
    if len(lost):
        example = f"{catalog.paths[lost[0]]}: {catalog.facts['skipped'][lost[0]]}"
    elif skip and skip.files:
        example = f"{skip.path}/{skip.files.partition(', ')[0]}: {skip.reason}"
    elif skip:
        example = f"{skip.path}: {skip.reason}"
    else:
        return
    raise GaitError(
        f"{data.name}: {example}, and `strict` allows no skip; found {_skip_summary(data)}"
    )


def _skip_summary(data: Data) -> str:
    """Such as `1 sequence (1 empty) and 3 frames (3 unreadable)`. Empty if there is no skip."""
    sequences = Counter(filter(None, data.catalog.facts["skipped"].tolist()))
    frames: Counter[str] = Counter()
    files: Counter[str] = Counter()
    for skip in data.skips:
        counts = frames if skip.files else files
        counts[skip.reason] += skip.frames
    pieces = []
    for noun, counts in (("sequence", sequences), ("frame", frames), ("other file", files)):
        if reasons := ", ".join(f"{count:,} {why}" for why, count in counts.most_common()):
            pieces.append(f"{plural(counts.total(), noun)} ({reasons})")
    strays = [skip.path for skip in data.skips if not skip.files]
    return " and ".join(pieces) + (f", in no sequence: {some(strays, 2)}" if strays else "")


def report_unmatched(
    selectors: list[Selector], catalog: Catalog, strict: bool, console: Console
) -> list[str]:
    """Warns of the values in `selectors` that match no sequence, and returns them."""
    values = [value for selector in selectors for value in selector.unmatched(catalog.selectable)]
    unmatched = list(dict.fromkeys(values))
    if unmatched:
        message = f"no sequence matches {plural(len(unmatched), 'listed value')}: {some(unmatched)}"
        if strict:
            raise GaitError(f"{message}, and `strict` allows none")
        console.warn(message)
    return unmatched


def with_one_spelling(catalog: Catalog, name: str, console: Console) -> Catalog:
    """Warns of labels that are spelled in several ways, and makes them equal."""
    spellings = catalog.spellings()
    if not spellings:
        return catalog
    unified = catalog.with_one_spelling()
    subject_with: dict[tuple[str, ...], str] = {}  # By a walk's unified labels.
    for subject, *labels in zip(catalog.labels["subject"], *unified.labels.values()):
        other = subject_with.setdefault(tuple(labels), subject)
        if other != subject:
            raise GaitError(
                f"{name}: subjects '{other}' and '{subject}' count as one name, yet both have a "
                "walk with the same labels; spell them alike, or set them clearly apart"
            )
    listed = [
        f"{label} {' and '.join(map(repr, group))}"
        for label, groups in spellings.items()
        for group in groups
    ]
    console.warn(f"{name} spells labels in several ways, and each counts as one: {some(listed, 4)}")
    return unified


def require_all_shards(data: Data) -> None:
    """Refuses data that lacks a shard, which would change a model or a rate without a trace."""
    if lacking := shards.missing(data.shards):
        numbers, shard = lacking
        raise GaitError(
            f"{data.name}: shard {some(list(map(str, numbers)))} of {shard.shares} is missing"
        )


def require_rows(data: Data) -> None:
    """Refuses data in which no sequence gave a row."""
    if not len(data):
        raise GaitError(f"{data.name}: holds no templates")


def require_whole(data: Data) -> None:
    """Refuses data that cannot be trained on, enrolled or scored."""
    require_all_shards(data)
    require_rows(data)
    if not data.catalog.labels["subject"].all():
        raise GaitError(f"{data.name}: each row needs the label 'subject'")


def report_mixed_masks(segmenters: set[str | None], console: Console) -> None:
    """Warns if masks from gaitcli's segmenter meet masks that came ready-made, which are None."""
    if len(segmenters) > 1:
        console.warn(
            "masks that gaitcli found in videos are mixed with masks from elsewhere; two "
            "segmenters draw different outlines, which can cost 20 points, so use one for all"
        )
