"""Protocols: which sequences train, which are enrolled and which are probes."""

from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.limits import MOST_REPEATS
from gaitcli.core.selectors import Selector, parse_selector
from gaitcli.core.textfiles import built_in, check_keys, read_toml

OTHERS = "others"  # The probe set of a protocol that names none: all outside the gallery.
_SELECTORS = ("train", "test", "gallery")
_KEPT = ("name", "train", "gallery")
_KEYS = dict.fromkeys(("name", "split", "axis", "unmated", "split_file", *_SELECTORS), str) | {
    "probes": dict,
    "subjects": int,
    "per_subject": int,
    "repeats": int,
    "fit_per_gallery": bool,
    "allow_missing": bool,
}
_CHOICES = {"split": ("fixed", "leave-one-out", "repeated"), "unmated": ("leave-out", "miss")}


@dataclass(frozen=True)
class Protocol:
    """A split as data. Its fields are the keys of a protocol file."""

    name: str
    split: str = "fixed"
    train: Selector | None = None  # None: the gallery.
    test: Selector = field(default_factory=Selector)  # Limits the gallery and the probes.
    gallery: Selector = field(default_factory=Selector)
    probes: dict[str, Selector] = field(default_factory=lambda: {"all": Selector()})
    axis: str = ""
    fit_per_gallery: bool = False
    unmated: str = "leave-out"
    subjects: int = 0  # In the complete data set.
    allow_missing: bool = False
    per_subject: int = 0
    repeats: int = 0
    files: tuple[Path, ...] = field(default=(), compare=False)  # Those that it was read from.

    def record(self) -> dict[str, Any]:
        """The keys of its TOML file, with subject lists written out."""
        record = {f.name: getattr(self, f.name) for f in fields(self) if f.compare}
        record |= {key: str(record[key]) for key in _SELECTORS if record[key] is not None}
        record["probes"] = {name: str(selector) for name, selector in self.probes.items()}
        # An empty selector means every sequence, which is not the same as no selector.
        return {
            key: value for key, value in record.items() if value or (value == "" and key in _KEPT)
        }

    def own_selectors(self, with_train: bool = True) -> list[Selector]:
        """Its selectors, less those of the built-in protocol, which puts up with partial data."""
        built_in = named_protocol(self.name) if self.name in built_in_protocols() else Protocol("")
        given = [built_in.train, built_in.test, built_in.gallery, *built_in.probes.values()]
        own = [self.train if with_train else None, self.test, self.gallery, *self.probes.values()]
        return [selector for selector in own if selector and selector not in given]

    def training_in_words(self) -> str:
        """The selector of the training set, for a table."""
        selectors = [self.train] if self.train is not None else [self.gallery, self.test]
        return " ".join(filter(None, (own.brief() for own in selectors))) or "every sequence"

    @property
    def refits(self) -> bool:
        """Whether each fold trains a model of its own."""
        return self.split != "fixed"

    @property
    def fits_each_gallery(self) -> bool:
        """Whether a model gets a branch for each gallery along the axis."""
        return self.fit_per_gallery and self.train is None and not self.refits


@cache
def built_in_protocols() -> dict[str, dict[str, Any]]:
    """The content of each built-in protocol's file, by name."""
    return built_in("gaitcli.protocols", "built_in")


def named_protocol(text: str) -> Protocol:
    """The built-in protocol of that name, or else the one in that TOML file."""
    if text.lower() in built_in_protocols():
        return protocol_from({"name": text.lower(), **built_in_protocols()[text.lower()]}, text)
    path = Path(text)
    if not path.is_file() and path.suffix.lower() != ".toml":
        names = ", ".join(built_in_protocols())
        raise UsageError(f"`protocol` is {text!r}: expected a .toml file or one of {names}")
    record = read_toml(path)
    protocol = protocol_from({"name": path.stem, **record}, text, path.parent)
    if not protocol.probes:
        raise GaitError(f"{text}: a fixed split needs the key 'probes'")
    lists = [file for selector in protocol.own_selectors() for file in selector.files]
    return replace(protocol, files=(path, *lists))


def protocol_from(record: dict[str, Any], where: str, folder: Path = Path()) -> Protocol:
    """From the keys of a protocol file. Lists of subjects are looked for in `folder`."""
    _check(record, where)
    record = record | {"axis": record.get("axis", "").strip().lower()}
    if split_file := record.pop("split_file", None):
        for key, listed in (("train", "TRAIN_SET"), ("test", "TEST_SET")):
            record[key] = f'{record.get(key, "")} subject="@{split_file}:{listed}"'
    try:
        record |= {key: parse_selector(record[key], folder) for key in _SELECTORS if key in record}
        if "probes" in record:
            record["probes"] = {n: parse_selector(s, folder) for n, s in record["probes"].items()}
    except UsageError as error:
        raise GaitError(f"{where}: {error}") from error
    if record.get("split", "fixed") == "fixed":
        record.setdefault("probes", {})
    return Protocol(**record)


def _check(record: dict[str, Any], where: str) -> None:
    check_keys(record, _KEYS, where)
    probes = record.get("probes", {})
    check_keys(probes, dict.fromkeys(probes, str), f"{where}, [probes]")
    if misplaced := [name for name in probes if name in _KEYS and "=" not in probes[name]]:
        raise GaitError(f"{where}: '{misplaced[0]}' must stand above [probes]")
    for key, choices in _CHOICES.items():
        if record.get(key, choices[0]) not in choices:
            raise GaitError(f"{where}: {key} '{record[key]}' is not one of {', '.join(choices)}")
    split = record.get("split", "fixed")
    needed = {"fixed": ("gallery",), "repeated": ("per_subject", "repeats")}.get(split, ())
    for key in needed:
        if key not in record or (key != "gallery" and not record[key]):
            raise GaitError(f"{where}: a {split} split needs the key '{key}'")
    for key in ("per_subject", "repeats"):
        if key in record and (split != "repeated" or not 1 <= record[key] <= MOST_REPEATS):
            raise GaitError(
                f"{where}: '{key}' is a number from 1 to {MOST_REPEATS:,}, "
                'for split = "repeated" only'
            )
    if record.get("fit_per_gallery") and not record.get("axis"):
        raise GaitError(f"{where}: fit_per_gallery needs an axis")
