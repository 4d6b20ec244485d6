"""Which protocol a call follows, once the options, the model and the data have had their say."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from gaitcli.compute.console import Console
from gaitcli.core.errors import GaitError, UsageError
from gaitcli.core.labels import canonical
from gaitcli.core.selectors import Selector
from gaitcli.evaluation.folds import Plan
from gaitcli.evaluation.protocol import PROBE_SET, TEST_SET, TRAIN_SET, Protocol, named_protocol
from gaitcli.stages.options import EvaluateOptions, FitOptions, Probing, Splitting
from gaitcli.stages.skips import report_unmatched
from gaitcli.store.data import Data
from gaitcli.store.model import ModelCard


def protocol_for(
    data: Data, card: ModelCard | None, options: Splitting, console: Console
) -> Protocol | None:
    """The protocol for `data`. `card` is that of the model behind its features, if any."""
    model_protocol = None
    if card and _model_split_holds(card, data, options, console):
        model_protocol = card.protocol
    protocol = _combined(options, data.protocol, model_protocol)
    if protocol and PROBE_SET in (options.split or {}) and PROBE_SET not in protocol.needs:
        console.warn(f"protocol {protocol.name} has probes of its own, so {PROBE_SET} is not used")
    return protocol


def check_early(options: Splitting, lists: Iterable[str]) -> Callable[[Protocol | None], None]:
    """Refuses what is wrong with the options alone, and returns the check for the next moment.

    That is when the layout's protocol is known and no frame has been read. The check then refuses a
    benchmark that lacks any of the `lists` of a split file.
    """
    if options.gallery or not options.given("probe"):  # Otherwise a model may have the gallery.
        _combined(options, None, None)

    def require_lists(data_protocol: Protocol | None) -> None:
        if protocol := _combined(options, data_protocol, None):
            protocol.require(lists)

    return require_lists


def check_selectors(
    selectors: list[Selector], data: Data, options: FitOptions | EvaluateOptions, console: Console
) -> list[str]:
    """A built-in protocol puts up with missing data, but the user's terms must match something.

    Returns the listed values that match nothing, which get only a warning unless it is `strict`.
    """
    for selector in options.given("train", "test").values():
        selector.select(data.catalog.selectable)
    return report_unmatched(selectors, data.catalog, options.strict, console)


def _combined(
    options: Splitting, data_protocol: Protocol | None, model_protocol: Protocol | None
) -> Protocol | None:
    """Precedence: `gallery` and `probe`, or `protocol`, then the model's, then the data's.

    The other options change that protocol. The model's test set holds under any of them, except for
    the labels that `test` names anew.
    """
    probing = options if isinstance(options, Probing) else Probing()
    random_splits = probing.given("per_subject", "repeats")
    protocol = options.protocol or model_protocol or data_protocol
    if options.gallery or probing.probe:
        gallery = _gallery(options, model_protocol)
        options.refuse(random_splits, "with `gallery`")
        protocol = Protocol("custom", gallery=gallery, probes=probing.probe or {})
    elif random_splits:
        protocol = options.protocol or named_protocol("repeated-splits")
        if protocol.split != "repeated":
            options.refuse(random_splits, f"to protocol {protocol.name}")

    lists = options.split or {}
    if lists:
        protocol = (protocol or named_protocol("leave-one-out")).with_lists(lists)
    changes: dict[str, Any] = probing.given("axis", "unmated") | random_splits
    for name, selector in options.given("train", "test").items():
        subjects = lists.get(TRAIN_SET if name == "train" else TEST_SET)
        changes[name] = (
            selector.within(Selector.listing("subject", subjects)) if subjects else selector
        )
    if model_protocol and protocol:
        changes["test"] = changes.get("test", protocol.test).over(model_protocol.test)
    if not changes:
        return protocol
    return replace(protocol or named_protocol("leave-one-out"), **changes)


def _gallery(options: Splitting, model_protocol: Protocol | None) -> Selector:
    """`probe` without `gallery` uses the model's gallery."""
    if options.protocol:
        raise UsageError("give either `protocol`, or `gallery` and `probe`")
    if options.gallery:
        return options.gallery
    if not model_protocol or model_protocol.refits or model_protocol.galleries:
        raise UsageError("`probe` needs `gallery`")
    return model_protocol.gallery


def _model_split_holds(card: ModelCard, data: Data, options: Splitting, console: Console) -> bool:
    """A model's split holds for the data that it was fitted to, and for no other."""
    if data.is_known_to(card):
        return True
    if card.data_set is None and _may_be_test_set(card, data, options):
        return True
    model_subjects = set(map(canonical, card.seen.subjects[0]))
    if card.split_given or not model_subjects.isdisjoint(map(canonical, data.catalog.subjects[0])):
        console.warn(
            f"{data.name} shares no recording with the data that the model was fitted to, so its "
            "subjects count as other people, and the model's split is not used"
        )
    return False


def _may_be_test_set(card: ModelCard, data: Data, options: Splitting) -> bool:
    """For a model that records only its training walks. Where the answer matters, the user says."""
    protocol = card.protocol
    if not len(card.trained):
        return True
    if not protocol or (data.protocol and not card.split_given):
        return False
    if not Plan.applies(protocol, data.catalog):
        return False
    if not options.test and not protocol.test.select(data.catalog.selectable, False).all():
        raise GaitError(
            f"{data.name} holds none of the model's training walks. If it is the model's test "
            f"set, give `test={protocol.test.brief()!r}`; if it is other data, give "
            "`test='subject=*'`"
        )
    return True
