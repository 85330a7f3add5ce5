"""`match`, which runs a pattern over each key's events in event time."""

from collections.abc import Iterable
from typing import Any

from reactivex import compose

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.time import Duration, parse_duration
from rxtrading.engine.expression import looks_across, node_of
from rxtrading.engine.signs import check_condition
from rxtrading.operators.base.indicator_stage import IndicatorStage, check_fields
from rxtrading.operators.keyed_scan import Key
from rxtrading.operators.match_stage import MAX_PARTIAL, Matching, MatchOptions
from rxtrading.patterns.conditions import Conditions
from rxtrading.patterns.pattern import (
    Pattern,
    check_pattern,
    conditions_of,
)


@described
def match(
    pattern: Pattern,
    *,
    key: Key = "symbol",
    skip: str = "none",
    max_partial: int | None = None,
    watermark: Duration | None = None,
    flush: bool | None = None,
    passthrough: bool = False,
) -> Operator[Any]:
    """Emit a `Match` as soon as a key's events are known to fit `pattern`.

        events    --a--c--b1------b2--|
        a then b  --------(a,b1)------|

    >>> from rxtrading import Tick, from_iterable
    >>> from rxtrading.indicators import close, taken
    >>> from rxtrading.patterns import step
    >>> rebound = step("dip", close < 9).then(step("rise", close > taken("dip").close + 2))
    >>> ticks = from_iterable([Tick("A", n, price) for n, price in enumerate([8.0, 9.5, 11.0])])
    >>> _ = ticks.pipe(match(rebound)).subscribe(lambda found: print(found["rise"].price))
    11.0

    Args:
        key: A field's name, a function of the event, or `None` to match over all events.
        skip: Which partial matches a match rules out: `none`; `to_next`, those with the same
            first event; `past_last`, all that overlap it; `to_first:STEP` or `to_last:STEP`,
            those that began before that step's first or last event.
        max_partial: Let a key hold this many partial matches, and evict and count the oldest. By
            default none is evicted, and more than 1,000 are an error.
        watermark: Let every key's events move the clock, less this grace, so that an absence
            is reported for a key that has gone quiet. A feed's heartbeats move it in any case.
        flush: By default the end of the input ends the greedy steps, where it would close a bar.
            `True` takes it to confirm the absences that are still open too, and `False` neither.
        passthrough: Emit each event too, after the matches that it brought about.

    An event counts at its `end`, or else its `time`, in order of arrival: put `reorder` first if a
    key's may be out of order. Of matches that end together, the first to begin comes first, and
    then the longest. A match that only waited for time to pass has its deadline as its `time`, or
    on bars with no watermark the next bar's time.

    A condition's indicators see every event of their key, taken or not. Unless it reads what was
    taken, a condition is tested once for an event however many partial matches wait on it, so it
    should have no side effects. A partial match may hold 10,000 events. A pattern that ends in an
    absence or a greedy step that nothing would confirm is refused: give it a `within`.
    """
    check_pattern(pattern, skip, flush=bool(flush))
    most = check_count("max_partial", MAX_PARTIAL if max_partial is None else max_partial, 1, 10**6)
    grace = None if watermark is None else parse_duration(watermark, "watermark", allow_zero=True)

    options = MatchOptions(skip, most, max_partial is not None, grace, flush, passthrough)
    indicators = Conditions(pattern, Schema()).indicators

    def gives(given: Schema) -> Schema:
        check_fields(indicators, given)
        for each in conditions_of(pattern):
            if each.is_expression:
                check_condition(node_of(each.test), given)
        return given.becoming(Schema(None if passthrough else "matches"))

    matching = operator(lambda: Matching(pattern, key, options, indicators), gives)
    if not any(map(looks_across, indicators)):
        return matching
    if key != "symbol":
        raise ParameterError("across compares symbols, so a pattern with it needs key='symbol'")
    return compose(operator(lambda: _WholeWindows(indicators), Schema.unchanged), matching)


class _WholeWindows(IndicatorStage):
    """The stage that holds bars until their window is complete, for conditions with `across`."""

    signature = "whole_windows()"

    def take(self, burst: Burst) -> Iterable[Burst]:
        return (burst,)
