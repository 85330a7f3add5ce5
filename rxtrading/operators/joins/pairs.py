"""Each symbol's bars beside those of a reference symbol, for spreads and betas."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from rxtrading.model.columns import Burst
from rxtrading.model.limits import MAX_WINDOW_VALUES
from rxtrading.model.records import Row
from rxtrading.model.schema import Field, Schema
from rxtrading.model.symbols import Symbols
from rxtrading.operators.added_fields import check_free
from rxtrading.operators.joins.timeframes import bar_fields, check_bars
from rxtrading.streams.scope import log
from rxtrading.streams.stream import Operator, Stage, operator
from rxtrading.system.errors import InputError, ParameterError, check_count
from rxtrading.system.text import describe_call

_SHARED = ("symbol", "start", "end", "time")

_Fields = dict[str, Any]


def paired_with(symbol: str, *, prefix: str = "reference", max_lag: int = 1000) -> Operator[Row]:
    """Add to every other symbol's bar the fields of the bar of `symbol` with the same start.

        bars   --A1--S1--S2--S3--A3--A4--|
        rows   ------A1+S1-------A3+S3---|     paired_with("S")

    A row comes when both bars have, and has the later of their times. A window that either
    lacks is skipped and counted.

    >>> from rxtrading import Tick, bars, from_iterable
    >>> ticks = from_iterable([Tick("A", 0, 10.0), Tick("S", 0, 400.0)])
    >>> rows = ticks.pipe(bars(flush=True), paired_with("S"))
    >>> _ = rows.subscribe(lambda row: print(row.symbol, row.close, row.reference_close))
    A 10.0 400.0

    Args:
        prefix: The added fields are `reference_close` and so on.
        max_lag: How many bars one side may run ahead before its oldest is given up.
    """
    for name, value in (("symbol", symbol), ("prefix", prefix)):
        if not isinstance(value, str) or not value:
            raise ParameterError(f"{name} must be a name, not {value!r}")
    max_lag = check_count("max_lag", max_lag, 1, MAX_WINDOW_VALUES)

    def gives(given: Schema) -> Schema:
        check_bars(given, "paired_with", _SHARED)
        own = [field for field in given.fields or () if field.name not in _SHARED]
        # The reference's prices are on a scale of their own.
        added = [Field(f"{prefix}_{field.name}", field.type) for field in own]
        check_free((field.name for field in added), given.names or ())
        return given.adding(*added)

    # A watermark holds for the rows too: a bar that ends by it and still waits is never paired.
    return operator(lambda: _PairedWith(symbol, prefix, max_lag), gives)


class _PairedWith(Stage):
    def __init__(self, reference: str, prefix: str, max_lag: int) -> None:
        self.signature = describe_call("paired_with", reference, prefix=prefix, max_lag=max_lag)
        self.across_symbols = f"paired_with needs the bars of {reference!r} beside every symbol's"
        self._reference, self._prefix, self._max_lag = reference, prefix, max_lag
        self._symbols = Symbols()
        # The reference's latest bars by start, oldest first, each with its serial number.
        self._recent: dict[int, tuple[int, _Fields]] = {}
        self._serial = 0
        self._waiting: dict[str, deque[_Fields]] = {}  # bars that are ahead of the reference
        self._last_paired: dict[str, int] = {}
        self._warned = False

    def process(self, burst: Burst) -> Iterator[Burst]:
        rows: list[Row] = []
        try:
            for event in burst:
                bar = bar_fields(event, "paired_with", _SHARED)
                if bar["symbol"] == self._reference:
                    self._remember(bar)
                    for symbol in list(self._waiting):
                        rows += self._pair_waiting(symbol)
                else:
                    self._symbols.code(bar["symbol"])  # keeps to the limit on symbols
                    self._waiting.setdefault(bar["symbol"], deque()).append(bar)
                    rows += self._pair_waiting(bar["symbol"])
        except (InputError, ParameterError):
            yield rows
            raise
        yield rows

    def finish(self) -> Iterable[Burst]:
        # Like an open window, these stay in the state: a resumed run may yet pair them.
        if waiting := sum(map(len, self._waiting.values())):
            self.scope.health.counts["bars left waiting for a pair"] = waiting
            if not self._recent:
                log.warning("nothing was paired: there is no bar of %r", self._reference)
        return ()

    def save(self) -> Any:
        return [self._recent, self._serial, self._waiting, self._last_paired]

    def restore(self, state: Any) -> None:
        self._recent, self._serial, self._waiting, self._last_paired = state

    def _remember(self, bar: _Fields) -> None:
        if self._is_reached(bar["start"]):
            raise InputError(f"paired_with needs the bars of {self._reference!r} in order")
        self._serial += 1
        self._recent[bar["start"]] = self._serial, bar
        if len(self._recent) > self._max_lag:
            del self._recent[next(iter(self._recent))]

    def _is_reached(self, start: int) -> bool:
        return bool(self._recent) and start <= next(reversed(self._recent))

    def _warn_if_outrun(self, bar: _Fields) -> None:
        forgotten = self._serial > self._max_lag and bar["start"] < next(iter(self._recent))
        if not self._warned and (forgotten or not self._is_reached(bar["start"])):
            self._warned = True
            log.warning(
                "the bars of %r and %r come over %s bars apart, so some are not paired: read "
                "several files with merge=True, or raise max_lag",
                *(bar["symbol"], self._reference, f"{self._max_lag:,}"),
            )

    def _pair_waiting(self, symbol: str) -> Iterator[Row]:
        waiting = self._waiting[symbol]
        while waiting and (self._is_reached(waiting[0]["start"]) or len(waiting) > self._max_lag):
            bar = waiting.popleft()
            if bar["start"] not in self._recent:
                self.scope.health.drops["bar without a pair"] += 1
                self._warn_if_outrun(bar)
                continue
            serial, reference = self._recent[bar["start"]]
            if (skipped := serial - self._last_paired.get(symbol, 0) - 1) > 0:
                self.scope.health.counts["reference bars skipped"] += skipped
            self._last_paired[symbol] = serial
            added = {f"{self._prefix}_{k}": v for k, v in reference.items() if k not in _SHARED}
            check_free(added, bar)
            yield Row(bar | added, time=max(bar["time"], reference["time"]))
        if not waiting:
            del self._waiting[symbol]
