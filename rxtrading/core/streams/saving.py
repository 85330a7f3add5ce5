"""The state of a subscription's parts as plain data, and the way back."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any
from weakref import WeakKeyDictionary

from rxtrading.core.errors import StateError
from rxtrading.core.state.fingerprint import Fingerprint, fingerprint
from rxtrading.core.state.migrations.parts import (
    comparable_parameters,
    expected_signature,
    migrate_entries,
    migrate_state,
)
from rxtrading.core.state.plain import Decoder, Encoder
from rxtrading.core.streams.changes import (
    Restart,
    StatefulPart,
    description_of,
    fingerprinted_indicators,
)
from rxtrading.core.streams.plan import Plan
from rxtrading.core.streams.scope import Part, Scope, log

Saved = list[dict[str, Any]]

_RESTART = '. To keep what is unchanged, and start the rest afresh, give on_change="restart"'

_fingerprints: WeakKeyDictionary[Part, tuple[Any, Any, Any]] = WeakKeyDictionary()


class PlanCheck(Part):
    """Answers for the stock and foreign stages of a plan whose state is to be saved."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.unsavable = plan, plan.why_unsavable()

    def why_unjoined(self) -> str | None:
        """Return what is wrong if the scope's sources are not those of the plan."""
        planned = sum(not stage.inputs for stage in self.plan.stages())
        if sum(part.is_source for part in self.scope.parts) == planned:
            return None
        return (
            "a source is shared with another subscriber, or a stock operator subscribes to it. "
            "Join the branches of a shared source with stock merge, before one checkpoint"
        )


def save_state(scope: Scope) -> Saved:
    """Return the state of every part, first operator first."""
    encoder = Encoder()  # one for all, since two parts may hold the same object
    with scope.lock:
        return [
            {
                "part": each.part.signature,
                "version": each.part.version,
                "parameters": [list(it) for it in each.parameters],
                "stock": [list(it) for it in each.stock],
                "state": encoder.encode(each.part.save()),
                "objects": encoder.count,
            }
            | (description_of(each) if scope.folder else {})
            for each in _stateful(scope)
        ]


def resume_from(
    scope: Scope, saved: Saved | None, origin: str = "the saved state", on_change: str | None = None
) -> None:
    """Have `scope.open` check that all parts can be saved, and restore them from `saved`.

    `on_change` is the user's choice for a pipeline that has changed, where there is one.
    """

    def resume() -> None:
        check_savable(scope)
        stateful = list(_stateful(scope))
        if saved is None:
            return
        parts = [each.part for each in stateful]
        entries = migrate_entries(saved, [part.signature for part in parts])
        try:
            _check_unchanged(stateful, entries, origin)
        except StateError as change:
            if on_change != "restart":
                raise StateError(f"{change}{_RESTART * bool(on_change)}") from None
            restart = Restart(stateful, entries)
            _restore(restart.entries, entries)
            restart.report(origin)
        else:
            _restore(dict(zip(parts, entries, strict=True)), entries)

    scope.before_opening(resume)


def _check_unchanged(stateful: list[StatefulPart], entries: Saved, origin: str) -> None:
    _check_signatures([each.part for each in stateful], entries, origin)
    for (part, parameters, stock, _), entry in zip(stateful, entries, strict=True):
        comparable = comparable_parameters(part, entry, parameters)
        _compare(*comparable, origin, f"in or before {part.signature}")
        if "stock" in entry:  # no release has saved them
            then = [Fingerprint(*each) for each in entry["stock"]]
            _compare(then, stock, origin, "in a stock operator")


def check_savable(scope: Scope) -> None:
    for part in reversed(scope.parts):
        refuse_unsavable(part.unsavable)


def refuse_unsavable(reason: str | None) -> None:
    if reason:
        raise StateError(f"this pipeline cannot be saved and resumed: {reason}")


def _stateful(scope: Scope) -> Iterator[StatefulPart]:
    whole = next((part.plan for part in scope.parts if isinstance(part, PlanCheck)), Plan("none"))
    parameters: list[Fingerprint] = []
    for part in reversed(scope.parts):
        if part not in _fingerprints:  # taken once, since a run may change what a closure holds
            functions = (part.upstream or whole).stock_functions() if part.signature else ()
            _fingerprints[part] = (
                [*map(fingerprint, part.parameters)],
                [*map(fingerprint, functions)],
                fingerprinted_indicators(part) if scope.folder else {},
            )
        own, stock, indicators = _fingerprints[part]
        parameters += own
        if part.signature:
            yield StatefulPart(part, parameters, stock, indicators)
            parameters = []


def _check_signatures(parts: list[Part], saved: Saved, origin: str) -> None:
    then, now = [entry["part"] for entry in saved], [part.signature for part in parts]
    now[: len(saved)] = map(expected_signature, parts, saved)
    if then != now:
        raise StateError(
            f"{origin} is from another pipeline: it has "
            f"{_unmatched(then, now)} where this one has {_unmatched(now, then)}"
        )


def _compare(saved: list[Fingerprint], current: list[Fingerprint], origin: str, where: str) -> None:
    nothing = Fingerprint("nothing", "", "", "")
    for then, now in zip_longest(saved, current, fillvalue=nothing):
        if then.differs_from(now):
            change = f"it has {then.shown} where this one has {now.shown}"
            if then.shown == now.shown:
                change = f"the code or content of {now.shown} has changed"
            raise StateError(f"{origin} is from another pipeline: {change}, {where}")
        if doubt := then.doubt_beside(now):
            log.warning(
                "cannot tell whether %s has changed since it was saved, as %s: resuming",
                now.shown,
                doubt,
            )


def _restore(entries: dict[Part, dict[str, Any]], saved: Saved) -> None:
    decoder, parts = Decoder(), {id(entry): part for part, entry in entries.items()}
    for entry in saved:
        if (part := parts.get(id(entry))) is None and "objects" in entry:
            decoder.skip(entry["state"], entry["objects"])
            continue
        if part is not None and entry["version"] > part.version:
            raise StateError(f"the state of {part.signature} was saved by a later rxtrading")
        if "state" in entry:  # or else a migration has made two parts of one
            state = decoder.decode(entry["state"])
        if part is not None:
            part.restore(migrate_state(part, state, entry["version"]))


def _unmatched(these: list[Any], those: list[Any]) -> str:
    differing = (this for at, this in enumerate(these) if those[at : at + 1] != [this])
    return str(next(differing, "nothing more"))
