"""The saved state of sources and operators, from each released version to a later one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rxtrading.core.errors import StateError
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.state.fingerprint import Fingerprint
from rxtrading.core.state.migrations import event_time
from rxtrading.core.state.migrations.calls import is_same_call, public_name, signature_in_version
from rxtrading.core.state.migrations.indicators import migrate_graph, migrate_one_symbol
from rxtrading.core.state.plain import class_saved_as
from rxtrading.core.time import HOUR

Entry = dict[str, Any]
"""What is saved of one part: its signature, version, parameters and state."""
_Migration = Callable[[Any, int, Any], Any]
"""A function of a part's decoded state, the version of that state, and the part."""

_MIGRATIONS: dict[tuple[str, int], tuple[_Migration, int]] = {}
"""By public name and version: the migration, and the version that it gives."""

_ACROSS_FILES = "across_files()"
_ONCE_FILLED = ("open", "high", "low", "volume", "bid", "ask", "bid_size", "ask_size")


def migrate_entries(saved: list[Entry], signatures: list[Any]) -> list[Entry]:
    """Return `saved` with an entry for each part that has since been added to such pipelines."""
    if signatures[:1] == [_ACROSS_FILES] and all(it["part"] != _ACROSS_FILES for it in saved):
        saved = [{"part": _ACROSS_FILES, "version": 1, "state": None}, *saved]
    entries: list[Entry] = []
    for entry in saved:
        is_old = public_name(entry["part"]) == "across_symbols" and entry["version"] == 2
        is_split = is_old and len(two := signatures[len(entries) :][:2]) > len(set(two))
        entries += _in_two(entry) if is_split else [entry]
    return entries


def _in_two(entry: Entry) -> list[Entry]:
    """`across_symbols` of an indicator was one part. The second has no state but the first's."""
    *parameters, by = entry["parameters"]
    second = {"part": entry["part"], "version": entry["version"], "parameters": [by]}
    return [entry | {"parameters": parameters}, second]


def expected_signature(part: Any, entry: Entry) -> str:
    """Return the signature that `entry` must have, if it belongs to `part`."""
    if entry["version"] >= part.version:
        return str(part.signature)
    signature = signature_in_version(part, entry["version"])
    return entry["part"] if is_same_call(entry["part"], signature) else signature


def comparable_parameters(
    part: Any, entry: Entry, current: list[Fingerprint]
) -> tuple[list[Fingerprint], list[Fingerprint]]:
    """Return the saved and the current parameters that must be equal."""
    if "parameters" not in entry:  # the first release saved none
        return [], []
    saved = [Fingerprint(*each) for each in entry["parameters"]]
    if public_name(entry["part"]) == "reorder" and entry["version"] < 3:
        del saved[-4:]  # those of the `keyed_scan` that it was
    if entry["part"] != part.signature:
        # A reworded call has other parameters, but it must still have the user's code.
        saved, current = ([it for it in each if it.python] for each in (saved, current))
    saved[: len(current)] = map(_comparable, saved, current)
    return saved, current


def _comparable(saved: Fingerprint, current: Fingerprint) -> Fingerprint:
    """The second release took an object of ours by its private attributes, which have changed."""
    if saved.our_class is None and current.our_class and saved.differs_from(current):
        return current._replace(unknown=current.our_class)
    return saved


def migrate_state(part: Any, state: Any, version: int) -> Any:
    """Return `state`, which is decoded and of that `version`, as `part` restores it."""
    name = public_name(part.signature)
    while (name, version) in _MIGRATIONS:
        migration, following = _MIGRATIONS[name, version]
        state = migration(state, version, part)
        if following == version:  # it only fills in what was added within the version
            break
        version = following
    if version != part.version:
        raise StateError(f"{part.signature} cannot read state of version {version}")
    return state


def _migrates(*names: str, versions: tuple[int, ...], to: int) -> Callable[[_Migration], Any]:
    def register(migration: _Migration) -> _Migration:
        _MIGRATIONS.update({(name, old): (migration, to) for name in names for old in versions})
        return migration

    return register


@_migrates("read_ticks", "read_bars", "read_quotes", versions=(1, 2), to=3)
def _files(state: Any, _: int, reader: Any) -> Any:
    """Rows were given as they stood, and a bar's stamp was its start unless the user said not."""
    spec = reader.spec
    _check_nothing_is_inferred(spec)
    return {"passes": [], "width": None, **state} | {
        "series": _series(state.get("series")),
        "stamping": spec.stamps._replace(label=spec.given_label or "start"),
        "challenge": True,
    }


@_migrates("from_frame", versions=(1, 2), to=3)
def _frame(state: Any, version: int, reader: Any) -> Any:
    """Rows were given as they stood, with 0 for what they lacked. Version 1 counted rows."""
    _check_nothing_is_inferred(reader.spec)
    events = reader.count_events(state["rows"]) if version == 1 else state["events"]
    crcs = zip(["symbol", *(reader.spec.schema.names or ())], state["crcs"], strict=False)
    comparable = [None if name in _ONCE_FILLED else crc for name, crc in crcs]
    return {"events": events, "crcs": comparable, "challenge": True}


def _check_nothing_is_inferred(spec: Any) -> None:
    if names := ",".join(spec.inferred_columns):
        raise StateError(
            f"the saved run did not read {names!r}, which gives the rows their symbols or "
            f"times: start afresh, or go on as it was with ignore={names!r}"
        )


@_migrates("across_files", versions=(1,), to=1)
def _series(state: Any, *_: Any) -> Any:
    """The order of each symbol's ticks was not kept."""
    return state and (*state, None)[:3]


@_migrates("spark", versions=(1,), to=2)
def _spark(state: Any, *_: Any) -> Any:
    """The signature named the query, so the state did not."""
    return state | {"query": None}


@_migrates("live", versions=(1,), to=2)
def _live(state: Any, *_: Any) -> Any:
    """The ticks at a symbol's latest time were only counted, and no live tick was noted."""
    never, count = np.iinfo(np.int64).min // 2, state.pop("count")
    state["is_closed"] = count > 2**60
    codes = np.arange(len(count)).repeat(np.where(state["is_closed"], 0, count))
    unknown = np.full(len(codes), np.nan)
    seen = {"trades": [2 * codes, state["latest"][codes], unknown, unknown]}
    for name in ("latest", "is_closed", "edge", "width", "volume"):
        second_slots = np.full_like(state[name], never if name == "latest" else 0)
        seen[name] = np.c_[state[name], second_slots].ravel()
    return {
        "seen": seen | {"symbols": state["symbols"], "forgotten until": never},
        "has gone live": bool(len(count)),
        "warm-up bars": {},
        "clock": None,
        "reached": None,
        "unfinished": [],
    }


@_migrates("post", versions=(1,), to=1)
def _post(state: Any, *_: Any) -> Any:
    """What waited was kept as JSON alone."""
    return {"events": {}} | state


@_migrates("write_rows", versions=(1,), to=1)
def _write_rows(state: Any, *_: Any) -> Any:
    """The first release did not note whether a run had ended, and neither noted if it had rows."""
    file = state["file"] and {"ends_there": False} | state["file"]
    return {"has_rows": True, **state, "file": file}


@_migrates("tick_bars", "volume_bars", "match", "reorder", versions=(1,), to=2)
def _with_no_tick_far_ahead(state: Any, *_: Any) -> Any:
    """No tick was held back for being far ahead."""
    return state, (MIN_TIME - 2 * HOUR, [])


@_migrates("match", versions=(2,), to=3)
def _match(state: Any, _: int, stage: Any) -> Any:
    """A pattern file's conditions read their fields from the events, and from each key's latest."""
    ((clock, keys), far_ahead), conditions = state, stage.conditions
    values_of = conditions.residuals.values_reader(stage.given)
    partials = {
        key: (own, events, {at: it for at, event in events.items() if (it := values_of(event))})
        for key, (own, events, *_) in keys.items()
    }
    previous = {key: event for key, (*_, event) in keys.items() if event is not None}
    indicators = None
    if conditions.has_state:
        runner, slots = conditions.runner, np.arange(len(previous), dtype=np.int32)
        runner.run_columns(runner.fields_of(list(previous.values()), None), slots, len(slots))
        indicators = [list(previous), runner.save()]
    previous = previous if conditions.looks_back else {}
    own = {"clock": clock, "partials": partials, "previous": previous, "indicators": indicators}
    return own, far_ahead


@_migrates("bars", versions=(1,), to=2)
def _bars(state: Any, *_: Any) -> Any:
    no_times = np.full(len(state["symbols"]), np.iinfo(np.int64).min)
    windows = {"known": no_times, "outside": no_times} | state["windows"]
    return _with_no_tick_far_ahead(state | {"windows": windows})


@_migrates("with_indicators", "crossovers", "only_where", "sweep", versions=(1, 2), to=3)
def _indicators(state: Any, version: int, stage: Any) -> Any:
    symbols, steps = state
    return [symbols, migrate_graph(stage.runner.graph, steps, version)]


@_migrates("across_symbols", versions=(2,), to=3)
def _across_symbols(state: Any, version: int, stage: Any) -> Any:
    """A waiting bar kept its value in a field with no name."""
    if stage.windows is None:
        return _indicators(state["value"], version, stage)
    waiting = [[bar._asdict() for bar in bars] for bars in state["waiting"]]
    for bar in (bar for bars in waiting for bar in bars):
        bar |= dict.fromkeys(stage.computed, bar.pop(""))
    rows = [list(map(class_saved_as("Row"), bars)) for bars in waiting]
    return [[], [], {"until": state["compared"], "waiting": rows, "symbols": state["value"][0]}]


@_migrates("backtest", versions=(2,), to=3)
def _backtest(state: Any, version: int, stage: Any) -> Any:
    """A missing position kept the target."""
    targets = state["accounts"]["target"]
    return {
        "position": _indicators(state["position"], version, stage),
        "accounts": {"valued": targets != 0} | state["accounts"],
        "missing": "unclear",
    }


@_migrates("backtest", versions=(3,), to=3)
def _orders(state: Any, _: int, stage: Any) -> Any:
    """A target that was not yet filled was the order, and its terms were constants."""
    if "book" in state:
        return state
    old, (strategy,) = state["accounts"], stage.strategies
    accounts = {name: old[name] for name in ("target", "filled", "units", "end", "valued")}
    accounts |= {name: np.full(len(old["end"]), value) for name, value in strategy.terms.items()}
    order = np.where(old["target"] != old["filled"], old["target"], np.nan)
    accounts |= {"mark": old["close"], "order": order}
    return state | {"accounts": accounts, "book": {}, "feedback": []}


@_migrates("with_timeframe", versions=(1, 2), to=3)
def _with_timeframe(state: Any, version: int, stage: Any) -> Any:
    """Each symbol had its forming bar, its latest values, and the steps of each indicator alone."""
    graph, longer, olds = stage.runner.graph, stage.longer, list(state.values())
    clock = stage.longer_windows.within(stage.given).clock
    starts = {old.forming.start for old in olds if old.forming}
    if not clock.hours:  # where one window has ended, the next starts
        starts |= {old.reached for old in olds if not old.forming}
    steps = {longer.move: list(map(_progress, olds))}
    for node, name in longer.fields.items():
        steps[node] = [old.forming and getattr(old.forming, name) for old in olds]
    for at, node in enumerate(stage.columns.values()):
        steps[node] = [old.values[at] for old in olds]
    for at, indicator in enumerate(stage.named.values()):
        alone = type(graph)([[indicator._node]], clock)
        saved = [migrate_one_symbol(alone, old.states[at], version) for old in olds]
        for node, merged in alone.merged.items():
            if node.fresh:
                steps[longer.nodes[node]] = [it[alone.stateful.index(merged)] for it in saved]
    merged = {graph.merged[node]: states for node, states in steps.items()}
    return {"starts": starts, "steps": [list(state), [merged[node] for node in graph.stateful]]}


def _progress(old: Any) -> tuple[Any, ...]:
    if old.forming is None:
        return old.reached, False, MIN_TIME, old.reached, 0
    return old.forming.end, True, old.forming.start, old.reached, 0


@_migrates("windows", versions=(1, 2), to=3)
def _windows(state: Any, version: int, stage: Any) -> Any:
    return _with_no_tick_far_ahead(event_time.windows(state, version, stage))


@_migrates("reorder", versions=(2,), to=3)
def _reorder(state: Any, *_: Any) -> Any:
    return event_time.reorder(state[0]), state[1]


@_migrates("paired_with", versions=(1,), to=2)
def _paired_with(state: Any, *_: Any) -> Any:
    """The bars were kept by their start and by their symbol, and no symbol's lag was noted."""
    (recent, serial, waiting, last_paired), row = state, class_saved_as("Row")
    return {
        "waiting": [row(bar) for bars in waiting.values() for bar in bars],
        "references": [row(bar) for _, bar in recent.values()],
        "forgotten": serial - len(recent),
        "given up": MIN_TIME,
        "symbols": {symbol: [last, False] for symbol, last in last_paired.items()},
    }


@_migrates("slice_totals", versions=(1,), to=2)
def _slice_totals(state: Any, *_: Any) -> Any:
    """An order's key did not name the client, so it stands for that order of any client."""
    seen, seen_before = state[2:]
    return *state, [], seen + seen_before
