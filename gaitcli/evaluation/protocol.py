"""Protocols: which sequences train, which are enrolled, and which are probes.

A protocol is read from TOML. The built-in ones lie in `protocols/`, and docs/protocols.md describes
the keys. A split file is JSON in OpenGait's form, with lists of subjects and probes for a protocol.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.limits import MOST_REPEATS
from gaitcli.core.selectors import Selector, listed_in_json, parse_selector
from gaitcli.core.textfiles import built_in, check_keys, read_json, read_toml

# The keys of a split file, and what each lists.
TRAIN_SET, TEST_SET, PROBE_SET = "TRAIN_SET", "TEST_SET", "PROBE_SET"
LISTS = {TRAIN_SET: "training subjects", TEST_SET: "test subjects", PROBE_SET: "probes"}

OTHERS = "others"  # The probe set of a protocol that names none: all outside the gallery.

# The keys of a protocol file.
_SELECTORS = ("train", "test", "gallery")
_TABLES = ("probes", "galleries")  # Each holds selectors by the name of a probe set.
_KEY_TYPES: dict[str, type] = {
    **dict.fromkeys(("name", "split", "axis", "unmated", "split_file", *_SELECTORS), str),
    **dict.fromkeys(_TABLES, dict),
    **dict.fromkeys(("rank_by", "exclude_same"), str),
    **dict.fromkeys(("ranks", "needs"), list),
    **dict.fromkeys(("subjects", "test_subjects", "per_subject", "repeats"), int),
    **dict.fromkeys(("match_same_walk", "fit_per_gallery", "allow_missing"), bool),
}
_CHOICES = {
    "split": ("fixed", "leave-one-out", "repeated"),
    "unmated": ("leave-out", "miss"),
    "rank_by": ("subject", "sequence"),
}
# An empty selector picks every sequence, which is not the same as having no selector.
_RECORDED_IF_EMPTY = ("name", "train", "gallery")


@dataclass(frozen=True)
class Protocol:
    """The rules of an experiment, apart from any data. `Plan` applies them to a data set.

    The training set fits the model. The gallery holds the enrolled sequences, whose subjects are
    known. Each probe is matched against the gallery, and should be nearest to its mates: the
    gallery's sequences of the same subject. Selectors pick all three by their labels.

    `split` is one of:
    fixed          One gallery, and probe sets that are reported separately.
    leave-one-out  Each walk is the probe in turn, and the rest of `gallery` is enrolled.
    repeated       `per_subject` walks of each subject are drawn from `gallery`, `repeats` times.

    The fields are the keys of a protocol file.
    """

    name: str
    split: str = "fixed"
    train: Selector | None = None  # If None, the gallery trains the model.
    test: Selector = field(default_factory=Selector)  # Limits the gallery and the probes.
    gallery: Selector = field(default_factory=Selector)
    probes: dict[str, Selector] = field(default_factory=lambda: {"all": Selector()})  # By name.
    galleries: dict[str, Selector] = field(default_factory=dict)  # Replace `gallery`, by probe set.
    axis: str = ""  # A label such as view. The gallery is cut into one for each of its values.
    fit_per_gallery: bool = False  # Whether each of those galleries trains a separate model.
    unmated: str = "leave-out"  # Or "miss": how a probe without a mate counts.
    rank_by: str = "subject"  # Or "sequence": what a rank counts.
    ranks: tuple[int, ...] = ()  # The ranks to report by default.
    exclude_same: str = ""  # A label. Mates that share its value with the probe are ignored.
    needs: tuple[str, ...] = ()  # The lists that a split file must supply.
    subjects: int = 0  # The number in the complete data set...
    test_subjects: int = 0  # ...and in its test set.
    match_same_walk: bool = False  # Whether a probe may meet its own walk from another camera.
    allow_missing: bool = False  # Whether a term or a probe set may match nothing.
    per_subject: int = 0
    repeats: int = 0
    files: tuple[Path, ...] = field(default=(), compare=False)  # The files it was read from.

    def record(self) -> dict[str, Any]:
        """The keys of its TOML file, with lists written out. `protocol_from` reverses this."""
        record = {f.name: getattr(self, f.name) for f in fields(self) if f.compare}
        for key in _SELECTORS:
            if record[key] is not None:
                record[key] = str(record[key])
        for key in _TABLES:
            record[key] = {name: str(selector) for name, selector in record[key].items()}
        record |= {"ranks": list(self.ranks), "needs": list(self.needs)}
        return {
            key: value
            for key, value in record.items()
            if value or (value == "" and key in _RECORDED_IF_EMPTY)
        }

    def user_selectors(self, with_train: bool = True) -> list[Selector]:
        """The selectors that the user wrote, in which a value that matches nothing may be a typo.

        A built-in protocol's selectors are left out, since partial data lacks some of their values.
        """
        original = named_protocol(self.name) if self.name in built_in_protocols() else Protocol("")
        shipped = [original.train, *original._test_selectors()]
        selectors = [self.train if with_train else None, *self._test_selectors()]
        return [selector for selector in selectors if selector and selector not in shipped]

    def _test_selectors(self) -> list[Selector]:
        return [self.test, self.gallery, *self.galleries.values(), *self.probes.values()]

    def with_lists(
        self,
        lists: dict[str, list[str]],
        join: Callable[[Selector, Selector], Selector] = Selector.over,
    ) -> "Protocol":
        """The protocol with the `lists` of a split file. `join(list, selector)` combines two."""
        changes: dict[str, Any] = {}
        for key, name in ((TRAIN_SET, "train"), (TEST_SET, "test")):
            if key in lists:
                subjects = Selector.listing("subject", lists[key])
                changes[name] = join(subjects, getattr(self, name) or Selector())
        if PROBE_SET in lists and PROBE_SET in self.needs:
            probes = Selector.listing("sequence", lists[PROBE_SET])
            others = Selector.listing("sequence", lists[PROBE_SET], negated=True)
            changes["probes"] = {name: join(probes, old) for name, old in self.probes.items()}
            changes["galleries"] = {name: join(others, old) for name, old in self.galleries.items()}
            changes["gallery"] = join(others, self.gallery)
        return replace(self, **changes)

    def require(self, keys: Iterable[str]) -> None:
        """Raises an error if it needs any of the lists `keys`, and no file or option gave it."""
        is_given = {
            TRAIN_SET: self.train is not None,
            TEST_SET: bool(self.test.terms),
            PROBE_SET: any("sequence" in selector.labels for selector in self.probes.values()),
        }
        lacking = [f"{LISTS[k]} ({k})" for k in keys if k in self.needs and not is_given[k]]
        if lacking:
            listed = " and ".join(filter(None, (", ".join(lacking[:-1]), lacking[-1])))
            raise UsageError(
                f"protocol {self.name} needs the benchmark's {listed}, which "
                "gaitcli does not ship; name the JSON file that lists them with `split`"
            )

    def training_in_words(self) -> str:
        """The selector of the training set, for a table."""
        selectors = [self.train] if self.train is not None else [self.gallery, self.test]
        terms = tuple(term for selector in selectors for term in selector.terms)
        return Selector(terms).brief() or "every sequence"

    @property
    def refits(self) -> bool:
        """Whether each fold trains a new model."""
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
        """Whether each gallery along the axis trains a separate branch of one saved model."""
        return self.fit_per_gallery and self.train is None and not self.refits


def gallery_set_of(probe_set: str, galleries: Iterable[str]) -> int:
    """The number of a probe set's gallery: 0 for `gallery`, and 1, 2, ... for `galleries`."""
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
    lists = [file for selector in protocol.user_selectors() for file in selector.files]
    return replace(protocol, files=(path, *protocol.files, *lists))


def protocol_from(record: dict[str, Any], where: str, folder: Path = Path()) -> Protocol:
    """The protocol for the keys of a file. Errors name `where`, and lists are read in `folder`."""
    _check_values(record, where)
    _check_split(record, where)
    record = dict(record)
    for key in ("axis", "exclude_same"):
        record[key] = record.get(key, "").strip().lower()
    for key in ("ranks", "needs"):
        record[key] = tuple(record.get(key, ()))
    split_file = record.pop("split_file", None)
    try:
        for key, value in record.items():
            if key in _SELECTORS:
                record[key] = parse_selector(value, folder)
            elif key in _TABLES:
                record[key] = {name: parse_selector(text, folder) for name, text in value.items()}
    except UsageError as error:
        raise GaitError(f"{where}: {error}") from error
    if record.get("split", "fixed") == "fixed":
        record.setdefault("probes", {})
    if not split_file:
        return Protocol(**record)
    protocol = Protocol(**record, files=(folder / split_file,))
    return protocol.with_lists(read_split(folder / split_file), Selector.within)


def read_split(path: Path) -> dict[str, list[str]]:
    """The lists of a split file, by their keys in `LISTS`. An empty list counts as absent."""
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


def _check_values(record: dict[str, Any], where: str) -> None:
    """Refuses unknown keys, and values that their key does not allow."""
    check_keys(record, _KEY_TYPES, where)
    for key in _TABLES:
        table = record.get(key, {})
        check_keys(table, dict.fromkeys(table, str), f"{where}, [{key}]")
        # In TOML, a key that is written below a table's heading belongs to that table.
        if misplaced := [name for name in table if name in _KEY_TYPES and "=" not in table[name]]:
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


def _check_split(record: dict[str, Any], where: str) -> None:
    """Refuses keys that the kind of split cannot use, and the lack of keys that it needs."""
    split = record.get("split", "fixed")
    for key in ("galleries", "exclude_same", "match_same_walk"):
        if record.get(key) and split != "fixed":
            raise GaitError(f"{where}: '{key}' is for a fixed split only")
    galleries = record.get("galleries")
    every_set_has_gallery = galleries and galleries.keys() == record["probes"].keys()
    if split == "fixed" and "gallery" not in record and not every_set_has_gallery:
        raise GaitError(f"{where}: a fixed split needs the key 'gallery'")
    for key in ("per_subject", "repeats"):
        if split == "repeated" and not record.get(key):
            raise GaitError(f"{where}: a repeated split needs the key '{key}'")
        if key in record and (split != "repeated" or not 1 <= record[key] <= MOST_REPEATS):
            raise GaitError(
                f"{where}: '{key}' is a number from 1 to {MOST_REPEATS:,}, "
                'for split = "repeated" only'
            )
    if record.get("fit_per_gallery") and not record.get("axis"):
        raise GaitError(f"{where}: fit_per_gallery needs an axis")
