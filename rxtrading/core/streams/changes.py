"""Which parts of a pipeline that has changed may keep their saved state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from rxtrading.core.errors import StateError
from rxtrading.core.state.fingerprint import Fingerprint, fingerprint
from rxtrading.core.state.migrations.calls import public_name
from rxtrading.core.state.migrations.parts import Entry, comparable_parameters, expected_signature
from rxtrading.core.streams.plan import Plan
from rxtrading.core.streams.scope import NamedIndicator, Part, log


class StatefulPart(NamedTuple):
    """A part that has state, and what a checkpoint compares of it."""

    part: Part
    parameters: list[Fingerprint]
    """Its own, after those of the stateless parts just before it."""
    stock: list[Fingerprint]
    """Of the stock operators before it. A source answers for all those of its plan."""
    indicators: dict[str, NamedIndicator]
    """With fingerprints for their parameters. Only a checkpoint's folder records them."""

    @property
    def given(self) -> list[Fingerprint]:
        return self.parameters[: len(self.parameters) - len(self.part.parameters)]


def fingerprinted_indicators(part: Part) -> dict[str, NamedIndicator]:
    return {
        name: it._replace(parameters=[*map(fingerprint, it.parameters)])
        for name, it in part.indicators().items()
    }


def description_of(each: StatefulPart) -> dict[str, Any]:
    """Return what a later run needs to know of a part that may be gone by then."""
    part = each.part
    indicators = {
        name: [it.call, it.fields, list(map(list, it.parameters)), it.steps]
        for name, it in each.indicators.items()
    }
    return {
        "given": len(each.given),
        "adds": [] if part.is_sink else part.adds,
        "file": part.file_name,
        "owes": part.count_owed(),
        "indicators": indicators,
    }


@dataclass
class _Changes:
    """What differs in the events that reach a part."""

    has_other_rows: bool = False
    fields: set[str] = field(default_factory=set)

    def reach(self, reads: Any) -> bool:
        """Return whether they matter to a reader of these fields, or with `None` of any."""
        return self.has_other_rows or bool(self.fields if reads is None else self.fields & {*reads})

    def add_output(self, adds: Sequence[str] | None) -> None:
        self.has_other_rows |= adds is None
        self.fields.update(adds or ())


class Restart:
    """The comparison of a saved pipeline with this one, first operator first."""

    def __init__(self, stateful: list[StatefulPart], saved: list[Entry]) -> None:
        self.entries: dict[Part, Entry] = {}
        """The saved entry of each part that keeps any state."""
        self._kept: list[str] = []
        self._fresh: list[str] = []
        self._removed: list[str] = []
        outputs: list[tuple[Plan | None, _Changes, int]] = []
        gone: list[Entry] = []
        for each, entry in _paired(stateful, saved):
            if each is None:
                gone += [entry] if entry else []
                continue
            changes, stock_before = _changes_before(each.part, outputs)
            while gone:
                self._remove(gone.pop(0), changes)
            if not each.part.is_source:
                changes.has_other_rows |= _has_other_filters(each, entry)
                # A stock operator's function may read any field.
                changes.has_other_rows |= bool(changes.fields) and len(each.stock) > stock_before
            self._compare(each, entry, changes)
            outputs.append(
                (each.part.upstream, changes, len(each.stock) * (not each.part.is_source))
            )
        for entry in gone:
            self._remove(entry, _Changes())

    def report(self, origin: str) -> None:
        lists = {"Kept": self._kept, "Started afresh": self._fresh, "Gone": self._removed}
        if self._fresh or self._removed:
            said = (f"{title}: {'; '.join(names)}" for title, names in lists.items() if names)
            log.warning("the pipeline has changed since %s. %s", origin, ". ".join(said))

    def _remove(self, entry: Entry, changes: _Changes) -> None:
        if entry.get("owes"):
            raise StateError(
                f"{entry['owes']:,} events wait in {entry['part']}, which this pipeline lacks: "
                "run it with that until they are delivered"
            )
        self._removed.append(entry["part"])
        changes.has_other_rows |= bool(entry.get("given"))
        changes.add_output(_added_by(entry))

    def _compare(self, each: StatefulPart, entry: Entry | None, changes: _Changes) -> None:
        """Decide what a part keeps, and make `changes` those of its output."""
        part, reads = each.part, None if each.part.reads_any_field else each.part.reads
        is_reached = not part.is_source and changes.reach(reads)
        if entry is not None and (part.is_sink or (_is_same(each, entry) and not is_reached)):
            self.entries[part] = entry
            self._kept.append(str(part.signature))
            if part.is_source:
                changes.has_other_rows, changes.fields = False, set()
        elif entry is not None and not changes.has_other_rows and self._split(each, entry, changes):
            self.entries[part] = entry
        else:
            self._fresh.append(str(part.signature))
            part.start_afresh()
            # A field that is new, and not changed, is read by no part that was there before.
            if entry is not None or (part.adds is None and not part.is_sink):
                changes.add_output(part.adds if entry is None else _added_by(entry, part))

    def _split(self, each: StatefulPart, entry: Entry, changes: _Changes) -> bool:
        """Have a part keep the state of those of its indicators that are unchanged, if it can."""
        old, new = entry.get("indicators", {}), each.indicators
        steps: dict[int, int] = {}
        unchanged: set[str] = set()
        kept: list[str] = []
        fresh: list[str] = []
        for name, indicator in new.items():
            equal = (
                (fields, places)
                for call, fields, parameters, places in [
                    *filter(None, [old.get(name)]),
                    *old.values(),
                ]
                if (call, len(places)) == (indicator.call, len(indicator.steps))
                and not _differ([Fingerprint(*it) for it in parameters], indicator.parameters)
            )
            found = None if changes.reach(indicator.reads) else next(equal, None)
            (fresh if found is None else kept).append(f"{name}={indicator.call}")
            if found is not None:
                steps.update(zip(indicator.steps, found[1], strict=True))
                unchanged.update(indicator.fields if found[0] == indicator.fields else ())
        if kept:
            each.part.take_steps(steps)
            self._kept += kept
            self._fresh += fresh
            self._removed += [f"{name}={it[0]}" for name, it in old.items() if name not in new]
            changes.fields |= set(entry["adds"]) - unchanged
        return bool(kept)


def _paired(
    stateful: list[StatefulPart], saved: list[Entry]
) -> Iterator[tuple[StatefulPart | None, Entry | None]]:
    """Yield each part with its entry, if it has one, and the entries that have no part."""
    now = [(each.part.signature, each.part.file_name) for each in stateful]
    then = [(entry["part"], entry.get("file")) for entry in saved]
    for _, first, end, first_now, end_now in SequenceMatcher(None, then, now, False).get_opcodes():
        entries = saved[first:end]
        for each in stateful[first_now:end_now]:
            names = [public_name(entry["part"]) for entry in entries]
            if (name := public_name(str(each.part.signature))) in names:
                *gone, entry = entries[: names.index(name) + 1]
                entries = entries[len(gone) + 1 :]
                yield from (*((None, it) for it in gone), (each, entry))
            else:
                yield each, None
        yield from ((None, entry) for entry in entries)


def _changes_before(
    part: Part, outputs: list[tuple[Plan | None, _Changes, int]]
) -> tuple[_Changes, int]:
    """Return the changes that reach a part, and how many stock functions an earlier part follows.

    A change in one branch of a pipeline leaves the others alone.
    """
    before = {None, *part.upstream.stages()} if part.upstream else set()
    changes, stock = _Changes(), 0
    for given, output, count in outputs:
        if (given and next(given.stages())) in before:
            changes.has_other_rows |= output.has_other_rows
            changes.fields |= output.fields
            stock = count
    return changes, stock


def _is_same(each: StatefulPart, entry: Entry) -> bool:
    if expected_signature(each.part, entry) != entry["part"]:
        return False
    return not _differ(*comparable_parameters(each.part, entry, each.parameters))


def _has_other_filters(each: StatefulPart, entry: Entry | None) -> bool:
    """Return whether the operators with no state before a part have changed."""
    if entry is None:
        return bool(each.given)
    given = entry.get("parameters", [])[: entry.get("given", len(each.given))]
    stock = entry.get("stock", each.stock)
    return _differ([Fingerprint(*it) for it in (*given, *stock)], [*each.given, *each.stock])


def _differ(then: Sequence[Fingerprint], now: Sequence[Fingerprint]) -> bool:
    return any(not (a and b) or a.differs_from(b) for a, b in zip_longest(then, now))


def _added_by(entry: Entry, successor: Part | None = None) -> Any:
    """An earlier release did not note it, so the part's successor answers for it."""
    is_sink = public_name(entry["part"]) in ("write_rows", "post", "write_kafka")
    return entry.get("adds", [] if is_sink else successor and successor.adds)
