"""The JSON files that list a benchmark's training subjects, test subjects and probes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.limits import MOST_REPEATS
from gaitcli.core.selectors import Selector, listed_in_json, parse_selector
from gaitcli.core.textfiles import built_in, check_keys, read_json, read_toml

TRAIN_SET, TEST_SET, PROBE_SET = "TRAIN_SET", "TEST_SET", "PROBE_SET"
LISTS = {TRAIN_SET: "training subjects", TEST_SET: "test subjects", PROBE_SET: "probes"}


def read_split(path: Path) -> dict[str, list[str]]:
    """The lists that the file has, by their keys. An empty list counts as absent."""
    record = read_json(path)
    if not isinstance(record, dict):
        raise GaitError(f"{path}: expected an object with the lists {', '.join(LISTS)}")
    lists = {}
    for key, listed in record.items():
        name = key.strip().upper()
        if name not in LISTS:
            raise GaitError(f"{path}: unknown key '{key}'; the keys are {', '.join(LISTS)}")
        if name in lists:
            raise GaitError(f"{path}: the key {name} stands twice")
        lists[name] = listed_in_json(listed, f"{path}: {key}")
    if not any(lists.values()):
        raise GaitError(f"{path}: lists nothing under {', '.join(LISTS)}")
    return {name: values for name, values in lists.items() if values}


# Protocols: which sequences train, which are enrolled and which are probes.

OTHERS = "others"  # The probe set of a protocol that names none: all outside the gallery.
_SELECTORS = ("train", "test", "gallery")
_TABLES = ("probes", "galleries")  # Each holds selectors by the name of a probe set.
_KEPT = ("name", "train", "gallery")
_KEYS = dict.fromkeys(("name", "split", "axis", "unmated", "split_file", *_SELECTORS), str) | {
    "probes": dict,
    "galleries": dict,
    "rank_by": str,
    "ranks": list,
    "exclude_same": str,
    "needs": list,
    "subjects": int,
    "test_subjects": int,
    "match_same_walk": bool,
    "per_subject": int,
    "repeats": int,
    "fit_per_gallery": bool,
    "allow_missing": bool,
}
_CHOICES = {"split": ("fixed", "leave-one-out", "repeated"), "unmated": ("leave-out", "miss")}
_CHOICES |= {"rank_by": ("subject", "sequence")}


@dataclass(frozen=True)
class Protocol:
    """A split as data. Its fields are the keys of a protocol file."""

    name: str
    split: str = "fixed"
    train: Selector | None = None  # None: the gallery.
    test: Selector = field(default_factory=Selector)  # Limits the gallery and the probes.
    gallery: Selector = field(default_factory=Selector)
    probes: dict[str, Selector] = field(default_factory=lambda: {"all": Selector()})
    galleries: dict[str, Selector] = field(default_factory=dict)  # In place of `gallery`.
    axis: str = ""
    fit_per_gallery: bool = False
    unmated: str = "leave-out"
    rank_by: str = "subject"
    ranks: tuple[int, ...] = ()  # Those that are reported unless others are asked for.
    exclude_same: str = ""  # A label. Mates that share its value with the probe are passed over.
    needs: tuple[str, ...] = ()  # The lists of a split file that it is incomplete without.
    subjects: int = 0  # In the complete data set.
    test_subjects: int = 0  # In its test set.
    match_same_walk: bool = False  # Whether a probe may meet its own walk from another camera.
    allow_missing: bool = False
    per_subject: int = 0
    repeats: int = 0
    files: tuple[Path, ...] = field(default=(), compare=False)  # Those that it was read from.

    def record(self) -> dict[str, Any]:
        """The keys of its TOML file, with subject lists written out."""
        record = {f.name: getattr(self, f.name) for f in fields(self) if f.compare}
        record |= {key: str(record[key]) for key in _SELECTORS if record[key] is not None}
        record |= {key: {name: str(own) for name, own in record[key].items()} for key in _TABLES}
        record |= {"ranks": list(self.ranks), "needs": list(self.needs)}
        # An empty selector means every sequence, which is not the same as no selector.
        return {
            key: value for key, value in record.items() if value or (value == "" and key in _KEPT)
        }

    def own_selectors(self, with_train: bool = True) -> list[Selector]:
        """Its selectors, less those of the built-in protocol, which puts up with partial data."""
        original = named_protocol(self.name) if self.name in built_in_protocols() else Protocol("")
        given = [original.train, *original._matching_selectors()]
        own = [self.train if with_train else None, *self._matching_selectors()]
        return [selector for selector in own if selector and selector not in given]

    def _matching_selectors(self) -> list[Selector]:
        return [self.test, self.gallery, *self.galleries.values(), *self.probes.values()]

    def with_lists(
        self,
        lists: dict[str, list[str]],
        join: Callable[[Selector, Selector], Selector] = Selector.over,
    ) -> "Protocol":
        """With the lists of a split file. `join` puts a list and one of its selectors together."""
        changes: dict[str, Any] = {}
        for key, name in ((TRAIN_SET, "train"), (TEST_SET, "test")):
            if key in lists:
                subjects = Selector.listing("subject", lists[key])
                changes[name] = join(subjects, getattr(self, name) or Selector())
        if PROBE_SET in lists and PROBE_SET in self.needs:
            probes = Selector.listing("sequence", lists[PROBE_SET])
            others = Selector.listing("sequence", lists[PROBE_SET], negated=True)
            changes["probes"] = {name: join(probes, own) for name, own in self.probes.items()}
            changes["galleries"] = {name: join(others, own) for name, own in self.galleries.items()}
            changes["gallery"] = join(others, self.gallery)
        return replace(self, **changes)

    def lacking(self) -> list[str]:
        """The lists that it needs, and for which nothing else has been given either."""
        given = {
            TRAIN_SET: self.train is not None,
            TEST_SET: bool(self.test.terms),
            PROBE_SET: any("sequence" in own.labels for own in self.probes.values()),
        }
        return [key for key in self.needs if not given[key]]

    def require(self, keys: Iterable[str]) -> None:
        """Refuses to go on if it lacks any of the lists `keys`."""
        lacking = [f"{LISTS[key]} ({key})" for key in keys if key in self.lacking()]
        if lacking:
            listed = " and ".join(filter(None, (", ".join(lacking[:-1]), lacking[-1])))
            raise UsageError(
                f"protocol {self.name} needs the benchmark's {listed}, which "
                "gaitcli does not ship; name the JSON file that lists them with `split`"
            )

    def training_in_words(self) -> str:
        """The selector of the training set, for a table."""
        selectors = [self.train] if self.train is not None else [self.gallery, self.test]
        return " ".join(filter(None, (own.brief() for own in selectors))) or "every sequence"

    @property
    def refits(self) -> bool:
        """Whether each fold trains a model of its own."""
        return self.split != "fixed"

    @property
    def keeps_cameras_apart(self) -> bool:
        """Whether a probe never meets its own walk. A benchmark keeps its published rules."""
        if self.name not in built_in_protocols():
            return not self.match_same_walk
        is_benchmark = set(named_protocol(self.name).gallery.terms) <= set(self.gallery.terms)
        return not (is_benchmark or self.match_same_walk)

    @property
    def fits_each_gallery(self) -> bool:
        """Whether a model gets a branch for each gallery along the axis."""
        return self.fit_per_gallery and self.train is None and not self.refits


def gallery_set_of(probe_set: str, galleries: Iterable[str]) -> int:
    """0 for a probe set that uses `gallery`, and else its place among `galleries`, from 1."""
    names = list(galleries)
    return names.index(probe_set) + 1 if probe_set in names else 0


@cache
def built_in_protocols() -> dict[str, dict[str, Any]]:
    """The content of each built-in protocol's file, by name."""
    return built_in("gaitcli.evaluation", "protocols")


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
    return replace(protocol, files=(path, *protocol.files, *lists))


def protocol_from(record: dict[str, Any], where: str, folder: Path = Path()) -> Protocol:
    """From the keys of a protocol file. Lists of subjects are looked for in `folder`."""
    _check(record, where)
    record = record | {key: record.get(key, "").strip().lower() for key in ("axis", "exclude_same")}
    record |= {key: tuple(record.get(key, ())) for key in ("ranks", "needs")}
    split_file = record.pop("split_file", None)
    try:
        record |= {key: parse_selector(record[key], folder) for key in _SELECTORS if key in record}
        for key in _TABLES:
            if key in record:
                record[key] = {n: parse_selector(s, folder) for n, s in record[key].items()}
    except UsageError as error:
        raise GaitError(f"{where}: {error}") from error
    if record.get("split", "fixed") == "fixed":
        record.setdefault("probes", {})
    if not split_file:
        return Protocol(**record)
    protocol = Protocol(**record, files=(folder / split_file,))
    return protocol.with_lists(read_split(folder / split_file), Selector.within)


def _check(record: dict[str, Any], where: str) -> None:
    check_keys(record, _KEYS, where)
    for key in _TABLES:
        table = record.get(key, {})
        check_keys(table, dict.fromkeys(table, str), f"{where}, [{key}]")
        if misplaced := [name for name in table if name in _KEYS and "=" not in table[name]]:
            raise GaitError(f"{where}: '{misplaced[0]}' must stand above [{key}]")
    probes, galleries = (record.get(key, {}) for key in _TABLES)
    if strays := [name for name in galleries if name not in probes]:
        raise GaitError(f"{where}: [galleries] has '{strays[0]}', which is not in [probes]")
    if not all(type(rank) is int and rank > 0 for rank in record.get("ranks", ())):
        raise GaitError(f"{where}: 'ranks' lists whole numbers from 1, as in [1, 5, 10]")
    if not all(key in list(LISTS) for key in record.get("needs", ())):
        raise GaitError(f"{where}: 'needs' lists some of {', '.join(LISTS)}")
    for key, choices in _CHOICES.items():
        if record.get(key, choices[0]) not in choices:
            raise GaitError(f"{where}: {key} '{record[key]}' is not one of {', '.join(choices)}")
    split = record.get("split", "fixed")
    needed = {"fixed": ("gallery",), "repeated": ("per_subject", "repeats")}.get(split, ())
    if galleries and galleries.keys() == probes.keys():
        needed = ()
    for key in ("galleries", "exclude_same", "match_same_walk"):
        if record.get(key) and split != "fixed":
            raise GaitError(f"{where}: '{key}' is for a fixed split only")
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
