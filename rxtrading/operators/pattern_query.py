"""`pattern_query`, which runs a pattern file: ticks to bars, indicators, matches and rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from reactivex import Observable, compose

from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.hours import zone_of
from rxtrading.core.records import Row
from rxtrading.core.schema import SYMBOL, TIME, Field, Schema, Type
from rxtrading.core.streams.described import DescribedOperator
from rxtrading.core.streams.plan import Call
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator, schema_of
from rxtrading.core.time import DAY, format_duration
from rxtrading.core.timetable import format_width, parse_width
from rxtrading.engine.arithmetic import unsigned_float
from rxtrading.engine.expression import node_of
from rxtrading.engine.graph import field_names
from rxtrading.engine.interpreter import Fault
from rxtrading.operators.bars.time_bars import bars
from rxtrading.operators.event_time.zones import default_window
from rxtrading.operators.filters import require_fields
from rxtrading.operators.match import match
from rxtrading.operators.with_indicators import with_indicators
from rxtrading.patterns.file import PatternFile, parse_pattern_file
from rxtrading.patterns.matches import Match, Taking, steps_text
from rxtrading.patterns.pattern import Within, conditions_of, nodes_of
from rxtrading.patterns.residuals import Residuals

_TYPES: dict[Any, Type] = {"number": "float", "text": "text", "condition": "bool", None: "any"}
_LEADING = (
    SYMBOL,
    TIME,
    *(Field(name, "time") for name in ("start", "end")),
    *(Field(name, "text") for name in ("pattern", "steps")),
)


class PatternQuery(DescribedOperator):
    """An operator from ticks, quotes or bars to rows, which knows the rows' `columns`."""

    columns: Sequence[str]
    timezone: str | None
    """The zone that was given, or else that of the exchange which the file names."""


def pattern_query(
    text: str, *, name: str = "pattern", timezone: str | None = None, flush: bool | None = None
) -> PatternQuery:
    """Return the query that the text of a pattern file describes. It emits a row per match.

    Errors refer to the file as `name`. `timezone` is passed to `bars`, and `flush` to both
    `bars` and `match`.

    Without a `window`, bars are of 5 minutes, but a file's bars that do not divide that keep their
    width. An indicator with several outputs, such as `band = "bbands:20"`, gives `band_upper` and
    so on. One in `[columns]` needs a name in `[indicators]`. Nothing in the text is executed. It
    may have 64,000 characters, 32 indicators, 32 columns, steps nested 4 deep, and conditions of
    500 characters.

    >>> from rxtrading import Tick, from_iterable
    >>> query = pattern_query('step = [{ when = "close > previous.close" }]')
    >>> ticks = from_iterable([Tick("A", 0, 10.0), Tick("A", 300 * 10**9, 11.0)])
    >>> _ = ticks.pipe(query).subscribe(lambda row: print(row.symbol, row.close))
    A 11.0
    """
    if not isinstance(text, str) or (text.lower().endswith(".toml") and "=" not in text):
        raise ParameterError(f"{name}: give the text of a pattern file, not its path")
    file = parse_pattern_file(text, name, timezone)
    shown = (Field(column, _TYPES[value.kind]) for column, value in file.columns.items())
    rows = Schema("other", (*_LEADING, *shown))
    formulas = [*(each.test for each in conditions_of(file.pattern)), *file.columns.values()]
    reads = {name for each in formulas for name in field_names(node_of(each))}
    stages = [
        require_fields("the pattern", reads),
        *([with_indicators(**file.indicators)] if file.indicators else []),
        match(file.pattern, skip=file.skip, flush=flush),
        operator(lambda: _AsRows(file), lambda given: given.becoming(rows)),
    ]
    to_bars = partial(bars, timezone=timezone, flush=flush, hours=file.hours)
    try:
        to_bars(file.window or "5min")
    except ParameterError as error:
        if not file.hours:
            raise
        raise InputError(f"{name}: {error}") from None
    options = {"name": None if name == "pattern" else name, "timezone": timezone, "flush": flush}
    call = Call("pattern_query", [text], {k: v for k, v in options.items() if v is not None})
    query = PatternQuery(compose(partial(_bars_for, file, to_bars), *stages), call)
    query.columns, query.timezone = rows.names or (), timezone or zone_of(file.hours)
    return query


def _bars_for(
    file: PatternFile, to_bars: Callable[[str], Operator[Any]], ticks: Observable[Any]
) -> Observable[Any]:
    """Return the bars that the pattern runs on. Bars that fit it already pass unchanged."""
    given = schema_of(ticks)
    own = format_width(given.width) if given.events == "bars" and given.width else None
    window = file.window or default_window(given) or own
    if window is None and file.hours:
        raise ParameterError("give the pattern a window for its hours: the bars have no width")
    fits = window is None or (own and parse_width(window) == given.width and not file.hours)
    the_bars = to_bars(window)(ticks) if window and not fits else ticks
    width = schema_of(the_bars).width
    withins = (node.length for node in nodes_of(file.pattern) if isinstance(node, Within))
    within = min(withins, default=None)
    if within and width and within < (width if isinstance(width, int) else 7 * DAY):
        raise ParameterError(
            f"the bars are {format_width(width)} long, so no bar can follow another within "
            f"{format_duration(within)}: give the pattern a longer within, or shorter bars"
        )
    return the_bars


class _AsRows(Stage):
    def __init__(self, file: PatternFile) -> None:
        self._file = file

    def open(self) -> None:
        residuals = Residuals(list(map(node_of, self._file.columns.values())))
        self._values_of = residuals.values_reader(self.schema.becoming())
        self._columns = [
            (name, column.kind == "number", residuals.function(at, self.schema.becoming()))
            for at, (name, column) in enumerate(self._file.columns.items())
        ]

    def process(self, burst: Burst) -> Iterator[Burst]:
        yield list(map(self._row, burst))

    def _row(self, found: Match) -> Row:
        row = {"symbol": found.symbol, "time": found.time, "start": found.start, "end": found.end}
        row |= {"pattern": self._file.name, "steps": steps_text(found.steps)}
        latest: Any = None
        for step, bar in found.steps:
            latest = Taking(latest, step, bar, self._values_of(bar))
        try:
            for name, is_number, compute in self._columns:
                value = compute(latest.values, latest)
                row[name] = unsigned_float(value) if is_number else value
        except Fault as fault:
            raise fault.on(latest.event) from fault.error
        return Row(row)
