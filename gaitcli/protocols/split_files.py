"""The JSON files that list a benchmark's training subjects, test subjects and probes."""

from pathlib import Path

from gaitcli.core.errors import GaitError
from gaitcli.core.selectors import listed_in_json
from gaitcli.core.textfiles import read_json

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
