"""From the options of one call to the objects that the pipeline takes."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaitcli.compute.machine import Machine
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.labels import canonical
from gaitcli.core.parsers import one_of, parsed, several
from gaitcli.core.selectors import Selector, parse_selector
from gaitcli.core.settings import mention
from gaitcli.datasets.files import StackChoice
from gaitcli.datasets.layouts import named_layout
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.protocol import (
    PROBE_SET,
    TEST_SET,
    TRAIN_SET,
    Protocol,
    named_protocol,
    read_split,
)
from gaitcli.methods import DEFAULT_FOR_FEATURES, DEFAULT_METHOD, METHODS
from gaitcli.stages.load import Source, open_sources
from gaitcli.stages.options import STACKS, TEMPLATES
from gaitcli.stages.reading import ReadOptions, TemplateSpec
from gaitcli.stages.skips import report_unmatched
from gaitcli.stages.sweeps import combinations, listed_values
from gaitcli.store.data import Data
from gaitcli.store.model import Model, ModelCard
from gaitcli.store.outputs import check_outputs
from gaitcli.templates.kinds import KINDS, OwnKind

if TYPE_CHECKING:
    from gaitcli.methods.base import Method


class Job:
    """One call of a stage. Making it reads the small files that its options name, and no data."""

    def __init__(
        self,
        sources: list[Any],
        options: dict[str, Any],
        parameters: dict[str, Any],
        machine: Machine,
        writes: str,
    ) -> None:
        """`parameters` are for the methods. `writes` is the kind of file that `output` will be."""
        self.sources, self.machine = sources, machine
        self.options, self.parameters = options, parameters
        texts = self.given("select", "train", "gallery", "test")
        self._selectors = {name: parse_selector(text) for name, text in texts.items()}
        self._protocol = named_protocol(options["protocol"]) if "protocol" in options else None
        self._lists = read_split(Path(options["split"])) if "split" in options else {}
        self._layout = named_layout(options["layout"]) if "layout" in options else None
        self._probes = _probe_sets(options.get("probe", ()))
        self._check_matching()
        lists = listed_values(options, parameters)
        self._choose({name: values[0] for name, values in lists.items()})
        self._swept = {name: values for name, values in lists.items() if len(values) > 1}
        if self._swept and writes != "results":
            name = next(iter(self._swept))
            raise UsageError(f"several values of `{name}` make a sweep, which evaluate runs")
        kinds = {"output": writes, "report": "text", "matches": "text"}
        outputs = [(path, kinds[name]) for name, path in self.given(*kinds).items()]
        self._outputs = tuple(path for path, _ in outputs)
        check_outputs(outputs, self.input_files())

    def _choose(self, chosen: dict[str, Any]) -> None:
        self.options = {name: chosen.get(name, own) for name, own in self.options.items()}
        self.parameters = {name: chosen.get(name, own) for name, own in self.parameters.items()}

    def swept(self, *names: str) -> list["Job"]:
        """The job once for each combination of the values that were listed for `names`."""
        jobs = []
        for chosen in combinations({n: own for n, own in self._swept.items() if n in names}):
            jobs.append(copy.copy(self))
            jobs[-1]._choose(chosen)
        return jobs

    def on(self, source: Any) -> "Job":
        """The same job with that source alone."""
        job = copy.copy(self)
        job.sources = [source]
        return job

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the options and parameters `names` that were given."""
        known = self.options | self.parameters
        return {name: known[name] for name in names if name in known}

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Raises an error if any of the options `names` was given."""
        for name, value in self.given(*names).items():
            raise UsageError(f"{mention(name, value)} does not apply {reason}")

    def input_files(self) -> list[Path]:
        """Every file that the sources and options name."""
        files = self.given("model", "enrolled", "pictures", "layout", "split")
        named = [*self.sources, *files.values()]
        kinds = [job.options.get("kind") for job in self.swept("kind")]
        code = [*self.options.get("method", []), *kinds]
        named += [text.rpartition(":")[0] for text in code if isinstance(text, str) and ":" in text]
        for selector in (*self._selectors.values(), *self._probes.values()):
            named += selector.files
        named += self._protocol.files if self._protocol else ()
        return [Path(path) for path in named if isinstance(path, str | PathLike)]

    def _check_matching(self) -> None:
        if self.given("classifier", "metric"):
            from gaitcli.methods.gallery import CLASSIFIERS
            from gaitcli.methods.metrics import METRICS

            for name, choices in (("classifier", CLASSIFIERS), ("metric", METRICS)):
                if name in self.options:
                    listed = ",".join(self.options[name])
                    self.options[name] = parsed(name, listed, several(one_of(choices)))

    def reading(self, method: "Method | None" = None) -> ReadOptions:
        """How to read the sources, with the template settings that `method` brings."""
        given, own_kind = self.given(*TEMPLATES), None
        if given.get("kind", "gei") not in KINDS:
            own_kind = OwnKind(given["kind"])
            given["kind"] = own_kind.name
        return ReadOptions(
            given,
            own_kind,
            method.template_settings if method else {},
            self._layout,
            self._selectors.get("select"),
            stacks=StackChoice(**self.given(*STACKS)),
            outputs=self._outputs,
            **self.given("strict", "shard", "update", "values"),
        )

    def data(
        self, method: "Method | None" = None, model: Model | None = None, lists: Iterable[str] = ()
    ) -> Data:
        """The sources, read for `method` or for `model`.

        A protocol that lacks any of `lists` is refused before the frames are read.
        """

        def check(carried: Protocol | None) -> None:
            if protocol := self.protocol(carried):
                protocol.require(lists)

        reading = replace(self.reading(method), check_protocol=check if lists else None)
        required = TemplateSpec.of(model) if model else None
        sources = list(map(as_source, self.sources))
        return open_sources(sources, reading, self.machine, required)

    @property
    def method_options(self) -> list[str]:
        """The names of the options that say what to fit."""
        return ["method", "components", "param", *self.parameters]

    def model(self) -> Model | None:
        """The fitted model that was given, as such or as a file."""
        model = self.options.get("model")
        if model is None:
            return None
        self.refuse([*self.method_options, "train"], "with `model`, which is already fitted")
        if isinstance(model, Model):
            return model
        if not isinstance(model, str | PathLike):
            raise UsageError("`model` is what gaitcli.fit returns, or the path of a model file")
        from gaitcli.store.model import read_model

        return read_model(Path(model))

    def methods(self, for_features: bool = False) -> list["Method"]:
        """Unfitted, once for each combination of the values of the parameters that it has.

        A parameter that none of them has is an error.
        """
        from gaitcli.methods.external import as_method

        default = DEFAULT_FOR_FEATURES if for_features else DEFAULT_METHOD
        named = self.options.get("method", [default])
        if all(isinstance(name, str) and name in METHODS for name in named):
            self.refuse(["param"], "to gaitcli's own methods, whose parameters are options")
        methods = [as_method(name, self.options.get("param", {})) for name in named]
        for name, value in self.given("components", *self.parameters).items():
            if not any(name in method.record() for method in methods):
                names = ",".join(method.name for method in methods)
                hint = "" if names in METHODS or "," in names else "; give its own with `param`"
                raise UsageError(
                    f"{mention(name, value)} does not apply to the method {names}{hint}"
                )
        variants = []
        for method in methods:
            own = [name for name in self.parameters if name in method.record()]
            for job in self.swept(*own):
                variants.append(method.unfitted(**job.given(*own, "seed")))
        return variants

    def method(self, for_features: bool = False) -> "Method":
        """The only method, with its only choice of components."""
        methods, choices = self.methods(for_features), self.options.get("components", [])
        if len(methods) > 1 or len(choices) > 1:
            raise UsageError("several methods or components make a sweep, which evaluate runs")
        return methods[0].unfitted(components=choices[0]) if choices else methods[0]

    def check_protocol(self) -> None:
        """Raises the errors in the split that can be told before any data is read."""
        if "gallery" in self._selectors or not self._probes:
            self.protocol(None)

    def protocol(self, carried: Protocol | None, told: Protocol | None = None) -> Protocol | None:
        """The protocol that was named, else `carried`, changed by the options that were given.

        `told` is the one that a model was fitted under. Its gallery serves probes that come
        without one, and its test set holds under any protocol, except for labels given anew.
        """
        selectors, repeated = self._selectors, self.given("per_subject", "repeats")
        protocol = self._protocol or told or carried
        if "gallery" in selectors or self._probes:
            if self._protocol:
                raise UsageError("give either `protocol`, or `gallery` and `probe`")
            has_one = told and not told.refits and not told.galleries
            gallery = selectors.get("gallery", told.gallery if told and has_one else None)
            if gallery is None:
                raise UsageError("`probe` needs `gallery`")
            self.refuse(repeated, "with `gallery`")
            protocol = Protocol("custom", gallery=gallery, probes=self._probes)
        elif repeated:
            protocol = self._protocol or named_protocol("repeated-splits")
            if protocol.split != "repeated":
                self.refuse(repeated, f"to protocol {protocol.name}")
        if self._lists:
            protocol = (protocol or named_protocol("leave-one-out")).with_lists(self._lists)
        changes = self.given("axis", "unmated") | repeated
        for name, key in (("train", TRAIN_SET), ("test", TEST_SET)):
            if name in selectors:
                changes[name] = selectors[name]
                if key in self._lists:
                    listed = Selector.listing("subject", self._lists[key])
                    changes[name] = selectors[name].within(listed)
        if told and protocol:
            changes["test"] = changes.get("test", protocol.test).over(told.test)
        if not changes:
            return protocol
        return replace(protocol or named_protocol("leave-one-out"), **changes)

    def protocol_for(self, data: Data, card: ModelCard | None) -> Protocol | None:
        """The protocol for `data`, under what the model behind `card` was told, if that holds."""
        told = card.protocol if card and self._split_holds(card, data) else None
        protocol = self.protocol(data.protocol, told)
        if protocol and PROBE_SET in self._lists and PROBE_SET not in protocol.needs:
            self.machine.console.warn(
                f"protocol {protocol.name} has probes of its own, so {PROBE_SET} is not used"
            )
        return protocol

    def _split_holds(self, card: ModelCard, data: Data) -> bool:
        """A model's split holds for the data that it was fitted to, and for no other."""
        if data.is_known_to(card) or (card.data_set is None and not len(card.trained)):
            return True
        if card.data_set is None and card.protocol and (card.split_given or not data.protocol):
            # An older model does not record its test set's recordings, so these may be they.
            applies = Plan.applies(card.protocol, data.catalog)
            cuts = applies and not card.protocol.test.select(data.catalog.selectable, False).all()
            if cuts and "test" not in self.options:
                raise GaitError(
                    f"{data.name} holds none of the model's training walks. If it is the "
                    f"model's test set, give `test={card.protocol.test.brief()!r}`; if it is "
                    "other data, give `test='subject=*'`"
                )
            if applies:
                return True
        shares_names = set(map(canonical, card.seen.subjects[0])).intersection(
            map(canonical, data.catalog.subjects[0])
        )
        if card.split_given or shares_names:
            self.machine.console.warn(
                f"{data.name} shares no recording with the data that the model was fitted to, so "
                "its subjects count as other people, and the model's split is not used"
            )
        return False

    def suggest_method(self, plan: Plan, data: Data) -> None:
        """Says so if the method was left at its default where another does far better."""
        if "method" not in self.options and not data.card and plan.trains_across_views():
            self.machine.console.note(
                "this split trains on other people at several views, where the method crossview "
                "does far better than the default"
            )

    def check_selectors(self, selectors: list[Selector], data: Data) -> list[str]:
        """A built-in protocol puts up with missing data, but what the user gave must match.

        Returns the values that match nothing, of terms that match something.
        """
        for name in ("train", "test"):
            self._selectors.get(name, Selector()).select(data.catalog.selectable)
        strict = "strict" in self.options
        return report_unmatched(selectors, data.catalog, strict, self.machine.console)


def as_source(given: Any) -> Source:
    """A path or data, or an error that says what a source is."""
    if isinstance(given, Data):
        return given
    if not isinstance(given, str | PathLike):
        raise UsageError(
            f"a source is a path or what gaitcli.load returns, not a {type(given).__name__}; "
            "for arrays, use gaitcli.from_arrays"
        )
    return Path(given)


def _probe_sets(given: Any) -> dict[str, Selector]:
    """From a dictionary of selectors by name, or from one or several texts NAME:SELECTOR."""
    if isinstance(given, dict):
        return {str(name): parse_selector(terms) for name, terms in given.items()}
    sets = {}
    for text in [given] if isinstance(given, str) else given:
        name, colon, terms = text.partition(":")
        if not colon or ("=" in name and "=" not in terms):
            name, terms = text, text
        if name in sets or not name:
            raise UsageError(f"`probe={text!r}`: each probe set needs a name of its own")
        sets[name] = parse_selector(terms)
    return sets
