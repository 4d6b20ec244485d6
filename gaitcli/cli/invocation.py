"""From the options of one command to the objects that the pipeline takes."""

import os
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from gaitcli.data import Data, Model
from gaitcli.errors import GaitError, UsageError
from gaitcli.evaluation.protocol import Protocol, named_protocol
from gaitcli.evaluation.selectors import Selector, parse_selector
from gaitcli.pipeline.accounting import report_unmatched
from gaitcli.pipeline.sources import Reading, Required, open_sources
from gaitcli.runtime.machine import Machine
from gaitcli.settings import (
    DEFAULT_METHOD,
    MethodSettings,
    TemplateSettings,
    as_option,
    method_settings,
)
from gaitcli.store.overwriting import check_outputs
from gaitcli.subspaces.base import Components
from gaitcli.textfiles import files_read

TEMPLATE_OPTIONS = tuple(field.name for field in fields(TemplateSettings))
METHOD_OPTIONS = tuple(field.name for field in fields(MethodSettings) if field.name != "seed")


class Invocation:
    def __init__(self, options: dict[str, Any], machine: Machine, writes: str) -> None:
        """`writes` is the kind of file that the command writes to `-o`."""
        self.options = {name: value for name, value in options.items() if value not in (None, ())}
        self.machine = machine
        self.sources: list[Path] = list(options["sources"])
        self.seed: int = self.options.get("seed", 0)
        self._selectors = {
            name: parse_selector(text)
            for name, text in self.given("select", "train", "gallery", "test").items()
        }
        self._protocol = named_protocol(options["protocol"]) if options.get("protocol") else None
        if "axis" in self.options:
            self.options["axis"] = options["axis"].strip().lower()
        self._probes = _probe_sets(self.options.get("probe", ()))
        inputs = [*self.sources, *self.given("model", "enrolled", "pictures").values(), *files_read]
        if self.options.get("layout", "").lower().endswith(".toml"):
            inputs.append(Path(options["layout"]))
        kinds = {"output": writes, "report": "text", "matches": "text"}
        outputs = [(path, kinds[name]) for name, path in self.given(*kinds).items()]
        self.outputs = tuple(path for path, _ in outputs)
        self.inputs = inputs
        check_outputs(outputs, inputs)

    def given(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def refuse(self, names: tuple[str, ...], reason: str) -> None:
        for name, value in self.given(*names).items():
            raise UsageError(f"{as_option(name, value)} does not apply {reason}")

    def reading(self) -> Reading:
        others = self.given("layout", "strict", "shard", "update")
        select = self._selectors.get("select")
        return Reading(self.given(*TEMPLATE_OPTIONS), select=select, outputs=self.outputs, **others)

    def model(self) -> Model | None:
        if "model" not in self.options:
            return None
        from gaitcli.store.model_file import read_model

        self.refuse((*METHOD_OPTIONS, "train"), "with --model, which is already fitted")
        return read_model(self.options["model"])

    def data(self, *kinds: str, model: Model | None = None) -> Data:
        required = Required.by(model) if model else None
        return open_sources(self.sources, self.reading(), self.machine, kinds, required)

    def methods(self) -> tuple[list[MethodSettings], tuple[Components, ...]]:
        given = self.given(*METHOD_OPTIONS)
        methods = method_settings(given.pop("method", [DEFAULT_METHOD]), given, self.seed)
        return methods, tuple(given.get("components", [None]))

    def method(self) -> MethodSettings:
        methods, choices = self.methods()
        if len(methods) > 1 or len(choices) > 1:
            raise UsageError("several methods or components make a sweep, which `evaluate` runs")
        return replace(methods[0], components=choices[0])

    def check_protocol(self) -> None:
        """What can be told before any data is read."""
        if "gallery" in self._selectors or not self._probes:
            self.protocol(None)

    def protocol(self, carried: Protocol | None, told: Protocol | None = None) -> Protocol | None:
        """The protocol that was named, else `carried`, changed by the options that were given.

        `told` is the one that a model was fitted under. Its gallery serves a lone --probe, and its
        test set holds under any protocol, except for labels that are given anew.
        """
        selectors, repeated = self._selectors, self.given("per_subject", "repeats")
        protocol = self._protocol or told or carried
        if "gallery" in selectors or self._probes:
            if self._protocol:
                raise UsageError("give either --protocol, or --gallery and --probe")
            gallery = selectors.get("gallery", told.gallery if told and not told.refits else None)
            if gallery is None:
                raise UsageError("--probe needs --gallery")
            self.refuse(("per_subject", "repeats"), "with --gallery")
            protocol = Protocol("custom", gallery=gallery, probes=self._probes)
        elif repeated:
            protocol = self._protocol or named_protocol("repeated-splits")
            if protocol.split != "repeated":
                self.refuse(("per_subject", "repeats"), f"to protocol {protocol.name}")
        changes = self.given("axis", "unmated") | repeated
        changes |= {name: selectors[name] for name in ("train", "test") if name in selectors}
        if told and protocol:
            changes["test"] = changes.get("test", protocol.test).over(told.test)
        if not changes:
            return protocol
        return replace(protocol or named_protocol("leave-one-out"), **changes)

    def check_selectors(self, selectors: list[Selector], data: Data) -> list[str]:
        """A built-in protocol puts up with missing data, but what the user typed must match.

        Returns the values that match nothing, of terms that match something.
        """
        for name in ("train", "test"):
            self._selectors.get(name, Selector()).select(data.catalog.selectable)
        return report_unmatched(selectors, data.catalog, "strict" in self.options)


def _probe_sets(typed: tuple[str, ...]) -> dict[str, Selector]:
    sets = {}
    for text in typed:
        name, colon, terms = text.partition(":")
        if not colon or ("=" in name and "=" not in terms):
            name, terms = text, text
        if name in sets or not name:
            raise UsageError(f"--probe '{text}': each probe set needs a name of its own")
        sets[name] = parse_selector(terms)
    return sets


def print_result(text: str) -> None:
    """A reader that has had enough, such as `head`, is no error."""
    if sys.stdout is None:
        raise GaitError("standard output: cannot write, because it is closed")
    try:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise GaitError(f"standard output: cannot write: {error.strerror}") from error
