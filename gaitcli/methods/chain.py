"""A chain such as `2dpca+2dlda`: each step learns from the features of the step before.

A step gets what `fit` gets from a features file, so a chain equals `fit`, `project` and `fit`. To
the stages it is one method, whose parameters are those of its steps.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any, Self

from gaitcli.compute.machine import Machine
from gaitcli.compute.rows import Rows
from gaitcli.core import parsers
from gaitcli.core.arrays import Array
from gaitcli.core.errors import UsageError, plural
from gaitcli.methods.base import (
    BeyondRankError,
    BlockMethod,
    Components,
    Method,
    Templates,
    Training,
)
from gaitcli.methods.gallery import Enrolment, Matcher, MatchJob
from gaitcli.methods.metrics import MetricChoice


class Chain(BlockMethod):
    """Methods in a row. `steps` stay unfitted, and `steps_` are their fitted copies."""

    steps: tuple[Method, ...] = ()

    def __post_init__(self) -> None:
        for earlier, later in pairwise(self.steps):
            if not (earlier.learns and later.learns):
                raise UsageError(f"{self.name}: the method none does nothing, so leave it out")
            if not earlier.can_feed:
                raise self._misfit(earlier, later, "its features suit only its own matching")
            if later.needs_pictures:
                raise self._misfit(earlier, later, f"{later.name} needs pictures, not features")
        first, last = self.steps[0], self.steps[-1]
        vars(self).update(
            wants_images=first.wants_images,
            template_settings=first.template_settings,
            classifier=last.classifier,
            metric=last.metric,
            supervised=any(step.supervised for step in self.steps),
            parallel=all(step.parallel for step in self.steps),
        )

    def _misfit(self, earlier: Method, later: Method, reason: str) -> UsageError:
        return UsageError(f"{self.name}: {earlier.name} cannot feed {later.name}: {reason}")

    @property
    def name(self) -> str:
        """The names of the steps, joined by +."""
        return "+".join(step.name for step in self.steps)

    @property
    def can_be_saved(self) -> bool:
        """Whether all its steps can."""
        return all(step.can_be_saved for step in self.steps)

    @property
    def components(self) -> Any:
        """A text such as `20+10` or `20+`, or the last step's number if no other step has one."""
        values = [step.get_params()["components"] for step in self._having("components")]
        return _joined(values) if any(values[:-1]) else next(reversed(values), None)

    def record(self) -> dict[str, Any]:
        """The settings of all steps, each written as the option that would give it."""
        record = _merged([step.record() for step in self.steps])
        if "components" in record:
            record["components"] = self.components
        record.pop("seed")
        return record | {"method": self.name, "seed": self.seed}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The entries of `record` that `set_params` can change."""
        record = self.record()
        return {name: record[name] for name in record if name != "param" and self._having(name)}

    def set_params(self, **parameters: Any) -> Self:
        """A text A+B has a value for each step with that parameter, and an empty one sets nothing.

        A single value goes to all those steps, except that `components` goes to the last of them.
        """
        for name, value in parameters.items():
            steps = self._having(name)
            if not steps:
                raise UsageError(f"no step of {self.name} has a parameter '{name}'")
            values = parsers.by_step(value)
            if len(values) == 1:
                changes = dict.fromkeys(steps[-1:] if name == "components" else steps, value)
            elif len(values) == len(steps):
                changes = {step: each for step, each in zip(steps, values) if each is not None}
            else:
                raise UsageError(
                    f"`{name}={value}` has {len(values)} values, but {self.name} has "
                    f"{plural(len(steps), 'step')} with {name}"
                )
            self.steps = tuple(
                step.unfitted(**{name: changes[step]}) if step in changes else step
                for step in self.steps
            )
        self.seed = parsers.plain(parameters.get("seed", self.seed))
        return self

    def _having(self, name: str) -> list[Method]:
        return [step for step in self.steps if name in step.get_params()]

    def unfitted(self, **changes: Any) -> Self:
        """A copy that has learned nothing, with `changes` as `set_params` takes them."""
        chain = copy.copy(self)
        for name in self._learned_names():
            delattr(chain, name)
        return chain.set_params(**changes)

    def __sklearn_clone__(self) -> Self:
        return self.unfitted()

    def prepare(self, templates: Templates) -> Rows:
        """The rows that the first step learns from."""
        return self.steps[0].prepare(templates)

    def for_refits(self, pool: Training) -> Training:
        """The first step's shortcut. It may flip axes, which only gaitcli's steps surely ignore."""
        return self.steps[0].for_refits(pool) if self.can_be_saved else pool

    def learn(self, training: Training) -> None:
        """Fits each step to the training set's features from the step before."""
        earlier, training = self._fitted_before_last(training)
        self.steps_ = [*earlier, self.steps[-1].unfitted()]
        self.steps_[-1].learn(training)

    def sweep(
        self, training: Training, choices: Sequence[Components], inputs: Rows
    ) -> Iterator[Rows | BeyondRankError]:
        """Neighbouring choices that differ only in the last step share the fits of the others."""
        variants = [
            self if choice is None else self.unfitted(components=choice) for choice in choices
        ]
        for _, group in groupby(variants, lambda v: [step.record() for step in v.steps[:-1]]):
            sharing = list(group)
            try:
                earlier, for_last = sharing[0]._fitted_before_last(training)
            except BeyondRankError as error:
                yield from [error] * len(sharing)
                continue
            last_choices = [each.steps[-1].get_params().get("components") for each in sharing]
            last_inputs = self._through(earlier, inputs, training.machine)
            yield from self.steps[-1].sweep(for_last, last_choices, last_inputs)

    def _fitted_before_last(self, training: Training) -> tuple[list[Method], Training]:
        """All steps but the last, fitted, and the training set that they leave for the last."""
        fitted, machine = [step.unfitted() for step in self.steps[:-1]], training.machine
        for step, later in zip(fitted, self.steps[1:]):
            step.learn(training)
            rows = step.features(training.inputs, machine).cached(machine, machine.memory.features)
            inputs = self._handed_over(rows, step, later)
            templates = Templates.of_features(rows)
            training = replace(training, inputs=inputs, templates=templates, shortcut=None)
        return fitted, training

    def _through(self, fitted: list[Method], inputs: Rows, machine: Machine) -> Rows:
        """From the first step's inputs to the last's, through the `fitted` steps before it."""
        for step, later in zip(fitted, self.steps[1:]):
            inputs = self._handed_over(step.features(inputs, machine), step, later)
        return inputs

    def _handed_over(self, features: Rows, earlier: Method, later: Method) -> Rows:
        try:
            return later.prepare(Templates.of_features(features))
        except UsageError as error:
            raise self._misfit(earlier, later, str(error)) from error

    def features(self, inputs: Rows, machine: Machine) -> Rows:
        """The last step's features of rows that are prepared for the first."""
        return self.steps_[-1].features(self._through(self.steps_[:-1], inputs, machine), machine)

    def project(self, block: Array) -> Array:
        """From prepared rows (n, ...) to the last step's features (n, ...)."""
        return self.features(Rows.of(block), Machine()).load(Machine())

    def metric_for(self, asked: str | None, default: str, shape: tuple[int, ...]) -> MetricChoice:
        """The last step's choice."""
        return self.steps[-1].metric_for(asked, default, shape)

    def gallery(self, features: Rows, enrolment: Enrolment, job: MatchJob) -> Matcher:
        """The last step's way of matching."""
        return self.steps[-1].gallery(features, enrolment, job)

    def learned(self) -> list[dict[str, Any]]:
        """The parts of all steps. Each has the number of its step, from 0, as `step`."""
        numbered = enumerate(self.steps_)
        return [part | {"step": number} for number, step in numbered for part in step.learned()]

    def restore(self, parts: list[dict[str, Any]]) -> None:
        """The inverse of `learned`."""
        self.steps_ = [step.unfitted() for step in self.steps]
        for number, group in groupby([dict(part) for part in parts], lambda part: part.pop("step")):
            self.steps_[number].restore(list(group))


def steps_of(method: Method) -> tuple[Method, ...]:
    """The unfitted steps of a chain, or else the method alone."""
    return method.steps if isinstance(method, Chain) else (method,)


def _merged(records: list[dict[str, Any]]) -> dict[str, Any]:
    """Each entry's value if the records that have it agree, and else their values joined."""
    merged: dict[str, Any] = {}
    for name in dict.fromkeys(name for record in records for name in record):
        values = [record[name] for record in records if name in record]
        if all(isinstance(value, dict) for value in values):
            merged[name] = _merged(values)
        else:
            merged[name] = values[0] if values.count(values[0]) == len(values) else _joined(values)
    return merged


def _joined(values: list[Any]) -> str:
    return "+".join("" if value is None else str(value) for value in values)
