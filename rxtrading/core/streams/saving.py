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
from rxtrading.core.streams.part import Part
from rxtrading.core.streams.scope import Scope, log

Saved = list[dict[str, Any]]

_fingerprints: WeakKeyDictionary[Part, list[Fingerprint]] = WeakKeyDictionary()


def save_state(scope: Scope) -> Saved:
    """The state of every part, first operator first."""
    if scope.inner_part:
        raise StateError(
            f"this pipeline cannot be saved and resumed: {scope.inner_part} is inside a stock "
            "operator such as flat_map. Ours keep state for each symbol, and need no group_by"
        )
    encoder = Encoder()  # one for all, since two parts may hold the same object
    with scope.lock:
        return [
            {
                "part": part.signature,
                "version": part.version,
                "parameters": [list(each) for each in parameters],
                "state": encoder.encode(part.save()),
            }
            for part, parameters in _stateful(scope)
        ]


def resume_from(scope: Scope, saved: Saved | None, origin: str = "the saved state") -> None:
    """Have `scope.open` check that all parts can be saved, and restore them from `saved`."""

    def resume() -> None:
        check_savable(scope)
        stateful = list(_stateful(scope))
        if saved is not None:
            parts = [part for part, _ in stateful]
            entries = migrate_entries(saved, [part.signature for part in parts])
            _check_signatures(parts, entries, origin)
            for (part, parameters), entry in zip(stateful, entries, strict=True):
                _check_parameters(part, parameters, entry, origin)
            _restore(parts, entries)

    scope.before_opening(resume)


def check_savable(scope: Scope) -> None:
    for part in scope.parts:
        if part.unsavable:
            raise StateError(f"this pipeline cannot be saved and resumed: {part.unsavable}")


def _stateful(scope: Scope) -> Iterator[tuple[Part, list[Fingerprint]]]:
    """Each part with state, with its parameters and those of the stateless ones just before it."""
    parameters: list[Fingerprint] = []
    for part in reversed(scope.parts):
        if part not in _fingerprints:  # taken once, since a run may change what a closure holds
            _fingerprints[part] = list(map(fingerprint, part.parameters))
        parameters += _fingerprints[part]
        if part.signature:
            yield part, parameters
            parameters = []


def _check_signatures(parts: list[Part], saved: Saved, origin: str) -> None:
    then, now = [entry["part"] for entry in saved], [part.signature for part in parts]
    now[: len(saved)] = map(expected_signature, parts, saved)
    if then != now:
        raise StateError(
            f"{origin} is from another pipeline: it has "
            f"{_unmatched(then, now)} where this one has {_unmatched(now, then)}"
        )


def _check_parameters(
    part: Part, parameters: list[Fingerprint], entry: dict[str, Any], origin: str
) -> None:
    nothing = Fingerprint("nothing", "", "", "")
    comparable = comparable_parameters(part, entry, parameters)
    for then, now in zip_longest(*comparable, fillvalue=nothing):
        if then.differs_from(now):
            change = f"it has {then.shown} where this one has {now.shown}"
            if then.shown == now.shown:
                change = f"the code or content of {now.shown} has changed"
            raise StateError(
                f"{origin} is from another pipeline: {change}, in or before {part.signature}"
            )
        if doubt := then.doubt_beside(now):
            log.warning(
                "cannot tell whether %s has changed since it was saved, as %s: resuming",
                now.shown,
                doubt,
            )


def _restore(parts: list[Part], saved: Saved) -> None:
    decoder = Decoder()
    for part, entry in zip(parts, saved, strict=True):
        if entry["version"] > part.version:
            raise StateError(f"the state of {part.signature} was saved by a later rxtrading")
        part.restore(migrate_state(part, decoder.decode(entry["state"]), entry["version"]))


def _unmatched(these: list[Any], those: list[Any]) -> str:
    differing = (this for at, this in enumerate(these) if those[at : at + 1] != [this])
    return str(next(differing, "nothing more"))
