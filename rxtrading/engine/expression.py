"""`Indicator`: an expression that composes by arithmetic and chaining, and holds no state."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.core.text import describe, describe_call
from rxtrading.core.time import TIME_FIELDS, Duration, parse_zone
from rxtrading.core.timetable import format_width, parse_width
from rxtrading.core.traversal import depth_first
from rxtrading.engine import arithmetic, hints
from rxtrading.engine.column_function import ColumnFunction
from rxtrading.engine.events import AMOUNTS, OneSymbol, is_no_trade
from rxtrading.engine.graph import (
    ACCOUNT_FIELDS,
    Node,
    field_names,
    in_order,
    is_across,
    rebuild,
    shortened,
)
from rxtrading.engine.interpreter import Evaluator
from rxtrading.engine.labels import GroupNumbers, IsIn, checked_labels, label_of
from rxtrading.engine.longer_bars import LongerBars, has_own_state, is_of_longer_bars, with_own_rule
from rxtrading.engine.longer_windows import LongerWindows
from rxtrading.engine.periods import endless, own_zone, period_start
from rxtrading.engine.places import calling_line
from rxtrading.engine.reuse import IdleRunners
from rxtrading.engine.ring import Ring
from rxtrading.engine.scales import Scale, combined, scaled, substituted
from rxtrading.engine.signs import check_condition

if TYPE_CHECKING:
    from rxtrading.engine.stepper import Stepper


_INNERMOST = re.compile(r"\([^()]*\)")


class Reading(NamedTuple):
    """What stock `scan` emits with an indicator's `accumulator`. The output is `value`."""

    value: Any
    state: list[Any] | None


_Method = Callable[["Indicator", "Operand"], "Indicator"]


def _operator(symbol: str, function: Callable[..., Any]) -> _Method:
    return lambda self, other: _infix(symbol, function, self, other)


def _reflected(symbol: str, function: Callable[..., Any]) -> _Method:
    return lambda self, other: _infix(symbol, function, other, self)


class Indicator:
    """The definition of a running value. Its output is `None` until all of its inputs exist.

    Equal parts are computed once, also across the indicators of one call. `~a` is `None` where `a`
    is, and `a | b` is true where either is, even if the other is `None`. An exponential average has
    no window, so it forgets a wild price only gradually, and one near 1.8e308 can overflow it for
    good.

    >>> (close - close.lag(1)).over([10, 12, 11])
    [None, 2.0, -1.0]
    """

    seed = Reading(None, None)
    """The seed for stock `scan` with `accumulator`. It holds no state, so groups can share it."""

    _not_an_operator = hints.NOT_AN_OPERATOR
    __array_priority__ = 1000  # so that a NumPy number on the left leaves the arithmetic to us

    def __init__(
        self,
        node: Node,
        output_names: tuple[str, ...] = (),
        text: str | None = None,
        scales: Sequence[Scale] = (),
    ) -> None:
        self._node, self._idle = node, IdleRunners()
        self.output_names = output_names
        """The names of its outputs if it has several, else empty."""
        self._text = shortened(text or node.formula)
        self._scales = tuple(scales) or ({},) * (len(output_names) or 1)
        if text:
            node.shown[:] = self._text, self._scales

    def of(self, *inputs: "Indicator | str", **by_field: "Indicator | str") -> "Indicator":
        """Return the indicator on other inputs: `ema(9).of(rsi(14))`, `sma(20).of("volume")`.

        Inputs stand in for the fields that it reads, in the order open, high, low, close, then
        the rest but for times, the symbol and a field of groups. Or name those to replace:
        `mfi(14).of(volume="turnover")`. A step that reads one field twice takes one for each of its
        own inputs.
        """
        all_fields = field_names(self._node)
        fields: list[Any] = _input_names(self._node)
        keys = fields
        if inputs and len(inputs) != len(fields):
            keys = sorted({node.port for node in in_order(self._node) if node.port is not None})
        if (inputs and len(inputs) != len(keys)) or not set(by_field) <= set(all_fields):
            raise ParameterError(
                f"{self!r} reads {', '.join(fields)}: give `of` one input for each, "
                "or name those to replace"
            )
        given = {key: as_indicator(each) for key, each in zip(keys, inputs, strict=False)}
        named = {name: as_indicator(each) for name, each in by_field.items()}
        if not inputs and named.keys() == set(fields):  # one text, however it was written
            given, named = {name: named[name] for name in fields}, {}
        nodes = {key: node_of(each) for key, each in (given | named).items()}
        node = rebuild(
            self._node,
            lambda n: with_own_rule(n) if n.function else nodes.get(n.name, nodes.get(n.port, n)),
        )
        text = describe_call(f"{self._operand}.of", *given.values(), **named)
        others = {key: each._scales[0] for key, each in (given | named).items()}
        scales = [substituted(scale, others) for scale in self._scales]
        return Indicator(node, self.output_names, text, scales)

    def lag(self, count: int = 1) -> "Indicator":
        """Return the value that it had `count` values ago."""
        count = check_count("lag", count, 0, MAX_WINDOW_VALUES)
        ring = partial(Ring, count + 1)
        node = Node("lag", arithmetic.lag, (node_of(self), count), ring)
        if count == 1:
            node = Node("previous", arithmetic.previous, (self._node,), arithmetic.no_state)
        return self._then(replace(node, repeatable=True, finite=True), f"lag({count})")

    def skip(self, count: int) -> "Indicator":
        """Return it with `None` in place of its first `count` values, for a longer warm-up."""
        count = check_count("skip", count, 0)
        node = Node("skip", arithmetic.skip, (self._node, count), int, finite=True)
        return self._then(node, f"skip({count})") if count else self

    def missing(self) -> "Indicator":
        """Return true where it has no value, else false.

        >>> close.lag().missing().over([5, 6])
        [True, False]
        """
        node = Node("missing", arithmetic.missing, (node_of(self),), lenient=True, finite=True)
        return Indicator(node, (), f"{self._operand}.missing()")

    def fill(self, other: "Operand") -> "Indicator":
        """Return its value, or `other` where it has none.

        >>> close.lag().fill(0).over([5, 6])
        [0, 5.0]
        """
        node = Node("fill", arithmetic.fill, (node_of(self), argument_of(other)), lenient=True)
        return self._then(node, describe_call("fill", _plain(other)))

    def ffill(self) -> "Indicator":
        """Return its value, or its latest one where it has none.

        >>> close.ffill().over([None, 5, None, 6])
        [None, 5.0, 5.0, 6.0]
        """
        node = Node(
            "ffill",
            arithmetic.ffill,
            (node_of(self),),
            arithmetic.no_state,
            lenient=True,
            finite=True,
        )
        return self._then(node, "ffill()")

    def isin(self, values: Iterable[str | float]) -> "Indicator":
        """Return whether its value is one of these texts or numbers.

        >>> field("side").isin(["buy", "cover"]).over([{"side": "buy"}, {"side": "sell"}])
        [True, False]
        """
        labels = checked_labels(values)
        node = Node("isin", IsIn(labels), (node_of(self),))
        return Indicator(node, (), f"{self._operand}.isin({sorted(labels, key=repr)})")

    def restart(self, when: "Duration | Indicator", *, timezone: str | None = None) -> "Indicator":
        """Return it started anew in each period, or on each bar where a condition holds.

        >>> close.lag().restart(close == 3).over([1, 2, 3, 4])
        [None, 1.0, None, 3.0]

        A period is `"1d"`, `"1w"`, `"1mo"` or any duration. It goes by the stream's zone and
        hours, unless it is given a `timezone`. It replaces a built-in's own restart, such as the
        daily one of `vwap`, whose zone it then takes. A further `restart` adds to this one. What
        `previous` gives is an input, like a field, and is not restarted.
        """
        stateful = list(filter(has_own_state, in_order(self._node)))
        if stateful and all(map(is_of_longer_bars, stateful)):
            raise ParameterError(
                f"restart leaves longer bars alone, and {self!r} has no other state: put it "
                'before previous, as in cumsum().restart("1w").previous("1d")'
            )
        if isinstance(when, Indicator):
            if timezone is not None:
                raise ParameterError("timezone= goes with a period, and not with a condition")
            due = condition_of(when)
        else:
            parse_zone(timezone)
            start = period_start(parse_width(when), timezone or own_zone(self._node))
            due = Node("new_period", arithmetic.changed, (start,), arithmetic.no_state)

        def restarted(node: Node) -> Node:
            if is_of_longer_bars(node):
                return node
            if node.restart is None:
                return replace(node, restart=due) if node.fresh else endless(node)
            either = Node("either", arithmetic.any_holds, (node.restart, due), lenient=True)
            return replace(node, restart=either)

        call = describe_call("restart", when, timezone=timezone)
        return self._then(rebuild(self._node, restarted), call)

    def previous(self, window: Duration, *, timezone: str | None = None) -> "Indicator":
        """Return its value on longer bars, as of the last one that ended by this bar's start.

        >>> times = ["2026-03-02 10:00", "2026-03-02 11:00", "2026-03-03 10:00"]
        >>> high.previous("1d").compute({"time": times, "high": [12, 11, 15]})
        array([nan, nan, 12.])

        The longer bars are built as by `bars`, and any further field has its last value. They go
        by the stream's zone and hours, unless it is given a `timezone`.

        All of the expression runs on them, so `bars_since(c).previous("1d")` counts days. `.of`
        replaces the fields of the short bars: `high.previous("1d").of(rsi(14))` is yesterday's
        highest RSI. To restart on the longer bars, write `a.restart("1w").previous("1d")`.

        A window with no bars makes no longer bar, so Monday sees Friday. A bar that straddles two,
        or comes out of order, is an error. A tick for a window that has closed gets `None`. In a
        frame with no column `end` the width is found as `read_bars` finds it, and rows that are
        mostly not evenly spaced are taken as instants. A field of text is carried in Python, so for
        groups a mapping as `by` is quicker.
        """
        if isinstance(window, Real):
            hint = hints.for_index(self._operand, window)
            raise ParameterError(f'previous takes a window, as in previous("1d"): {hint}')
        width = parse_width(window)
        parse_zone(timezone)
        windows = LongerWindows(describe_call("previous", format_width(width)), width, timezone)
        longer = LongerBars(windows, as_of_end=False, all_at_once=is_across(self._node))
        call = describe_call("previous", format_width(width), timezone=timezone)
        return self._then(longer.latest_of(self._node, self.output_names), call)

    def __getitem__(self, name: str) -> "Indicator":
        """Return one named output: `macd()["signal"]`, or `macd().signal`."""
        if not isinstance(name, str) and not self.output_names:
            hint = hints.for_index(self._operand, name)
            raise ParameterError(f"an indicator cannot be indexed: {hint}")
        if name not in self.output_names:
            known = ", ".join(self.output_names) or "just one, with no name"
            hint = "".join(f", as in {self._operand}.{each}" for each in self.output_names[:1])
            raise ParameterError(f"there is no output {name!r}: this indicator has {known}{hint}")
        place = self.output_names.index(name)
        node = Node(
            "output", arithmetic.picker(place), (self._node,), was=f"output({{0}}, {place})"
        )
        return Indicator(node, (), f"{self._operand}.{name}", [self._scales[place]])

    def __getattr__(self, name: str) -> "Indicator":
        if name == "_node" and (remake := self.__dict__.get("_remake")):
            return self.__dict__.setdefault(name, remake()._node)  # type: ignore[no-any-return]
        names = self.__dict__.get("output_names", ())
        if name not in names:
            hint = f": its outputs are {', '.join(names)}" if names else ""
            if name in hints.METHODS and not names:
                hint = f": {hints.METHODS[name]}"
            raise AttributeError(f"an indicator has no {name!r}{hint}")
        return self[name]

    def compute(self, data: Any) -> Any:
        """Return its values over an array, a series or a frame, as floats with NaN for no value.

        >>> close.lag().compute([10, 12, 11])
        array([nan, 10., 12.])

        A pandas or polars series or frame gives a series, and anything else an array. Several
        outputs come as a named tuple of those. A frame is read as by `rxtrading.compute`.
        """
        return _frames().values_over(self, data)

    def start(
        self, saved: dict[str, Any] | None = None, *, allow_nonpositive: bool = False
    ) -> "Stepper":
        """Return a running copy to `update` one value at a time: fresh, or from a saved state.

        A tick that is not a trade gives `None`, and changes nothing. `allow_nonpositive` accepts
        zero and negative prices.
        """
        from rxtrading.engine.stepper import Stepper

        return Stepper(self._evaluator, saved, -inf if allow_nonpositive else 0.0)

    def over(self, events: Iterable[Any], *, allow_nonpositive: bool = False) -> list[Any]:
        """Return its value at each of one symbol's numbers, ticks or bars, or rows of a frame."""
        is_series = hasattr(events, "iloc") and getattr(events, "dtype", None) != "object"
        if is_series or hasattr(events, "columns"):  # its rows may be in any order
            return _frames().list_over(self._node, events)  # type: ignore[no-any-return]
        if not isinstance(events, Iterable):
            raise ParameterError(
                f"over takes numbers, ticks or bars, not {type(events).__name__}: "
                "in a pipeline, use with_indicators"
            )
        return list(map(self.start(allow_nonpositive=allow_nonpositive).update, events))

    def accumulator(self, reading: Reading, event: Any) -> Reading:
        """Take one event, for stock Rx: `scan(rsi.accumulator, rsi.seed)` emits `Reading`s.

        The seed holds no state, so groups and subscriptions can share it. A second symbol is
        refused, and a checkpoint cannot save the state. It does not see the stream's zone, so give
        `vwap` and `restart` their `timezone`.
        """
        evaluator, state = self._evaluator, reading.state
        if state is None:
            evaluator.check_times(event)
            state = [*evaluator.graph.fresh(), OneSymbol()]
        state[-1].check(event)
        return Reading(None if is_no_trade(event, 0.0) else evaluator.advance(state, event), state)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self._text, self._node)

    def __reduce__(self) -> tuple[Any, ...]:
        # With each node after its inputs, a graph of any depth is pickled without recursion.
        return _unpickled, (in_order(self._node), self.output_names, self._text, self._scales)

    if not TYPE_CHECKING:  # so that a type checker still refuses the call

        def __call__(self, *inputs):
            hint = how_to_apply(self._operand, inputs)
            raise ParameterError(f"{self!r} is an indicator, and cannot be called: {hint}")

    @property
    def _operand(self) -> str:
        return enclosed(self._text)

    def _then(self, node: Node, call: str) -> "Indicator":
        return Indicator(node, self.output_names, f"{self._operand}.{call}", self._scales)

    def _compared_by(self) -> list[Any]:
        """Return what a checkpoint compares, where a user's function refers to this indicator."""
        return [repr(self), *ingredients(self)]

    def __repr__(self) -> str:
        return self._text

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise ParameterError(
            "an indicator is not an array: apply a function to its values with combine, "
            "as in combine(math.log, close)"
        )

    def __bool__(self) -> bool:
        raise ParameterError(
            "an indicator is neither true nor false until it runs: "
            "write (a > b) & (b > c), with &, | and ~ in place of and, or and not"
        )

    __add__ = _operator("+", arithmetic.add)
    __sub__ = _operator("-", arithmetic.subtract)
    __mul__ = _operator("*", arithmetic.multiply)
    __truediv__ = _operator("/", arithmetic.divide)
    __floordiv__ = _operator("//", arithmetic.floor_divide)
    __mod__ = _operator("%", arithmetic.remainder)
    __radd__ = _reflected("+", arithmetic.add)
    __rsub__ = _reflected("-", arithmetic.subtract)
    __rmul__ = _reflected("*", arithmetic.multiply)
    __rtruediv__ = _reflected("/", arithmetic.divide)
    __rfloordiv__ = _reflected("//", arithmetic.floor_divide)
    __rmod__ = _reflected("%", arithmetic.remainder)
    __rpow__ = _reflected("**", arithmetic.power)
    __lt__ = _operator("<", operator.lt)
    __le__ = _operator("<=", operator.le)
    __gt__ = _operator(">", operator.gt)
    __ge__ = _operator(">=", operator.ge)
    __hash__ = object.__hash__

    def __eq__(self, other: Any) -> "Indicator":  # type: ignore[override]
        if not _is_label(self, other):
            return _infix("==", operator.eq, self, other)
        return Indicator(self.isin([other])._node, (), f"{self._operand} == {label_of(other)!r}")

    def __ne__(self, other: Any) -> "Indicator":  # type: ignore[override]
        if not _is_label(self, other):
            return _infix("!=", operator.ne, self, other)
        return Indicator((~(self == other))._node, (), f"{self._operand} != {label_of(other)!r}")

    def __pow__(self, other: "Operand") -> "Indicator":
        raised = _infix("**", arithmetic.power, self, other)
        if type(other) is int and other == 2:
            node = Node("square", arithmetic.square, (self._node,), was="power({0}, 2)")
            return Indicator(node, (), raised._text)
        return raised

    def __neg__(self) -> "Indicator":
        scale = scaled(self._scales[0], -1)
        return Indicator(_applied(arithmetic.negate, [self]), (), f"-{self._operand}", [scale])

    def __abs__(self) -> "Indicator":
        return Indicator(_applied(arithmetic.absolute, [self]), (), f"abs({self!r})")

    def __and__(self, other: "Indicator") -> "Indicator":
        return _logical("&", arithmetic.both, self, other)

    def __or__(self, other: "Indicator") -> "Indicator":
        return _logical("|", arithmetic.either, self, other)

    def __invert__(self) -> "Indicator":
        node = Node("not_", operator.not_, (condition_of(self),))
        return Indicator(node, (), f"~{self._operand}")


Operand = Indicator | float


def field(name: str) -> Indicator:
    """Return a field of the event, such as a column that an earlier `with_indicators` added."""
    if not isinstance(name, str):
        raise ParameterError(f"a field's name must be text, not {name!r}")
    return Indicator(Node(name), (), name, [{name: 1.0}])


def combine(function: Callable[..., Any], *inputs: Operand) -> Indicator:
    """Apply a function with no state to indicators and numbers: `combine(math.log, close)`."""
    node = replace(_applied(function, inputs), place=calling_line())
    scales = [scale_of(each) for each in inputs if isinstance(each, Indicator)]
    kept = scales[:1] if any(function is each for each in (min, max, arithmetic.gate)) else ()
    return Indicator(node, (), describe_call(node.title, *map(_plain, inputs)), kept)


def _applied(function: Callable[..., Any], inputs: Sequence[Operand]) -> Node:
    is_function = callable(function) and not isinstance(function, Indicator)
    arguments = tuple(map(argument_of, inputs)) if is_function else ()
    if not any(isinstance(each, Node) for each in arguments):
        raise ParameterError(
            "combine takes a function, then at least one indicator, as in combine(math.log, close)"
        )
    return Node(describe(function), function, arguments)


def _infix(symbol: str, function: Callable[..., Any], left: Operand, right: Operand) -> Indicator:
    node = _applied(function, (left, right))
    texts = [enclosed(repr(_plain(each))) for each in (left, right)]
    sides = [
        each._scales[0] if isinstance(each, Indicator) else _plain(each) for each in (left, right)
    ]
    return Indicator(node, (), f" {symbol} ".join(texts), [combined(symbol, *sides)])


def _input_names(root: Node) -> list[str]:
    """Return the fields that the inputs of `of` stand in for."""
    nodes = depth_first(root, lambda n: [] if isinstance(n.function, GroupNumbers) else n.inputs)
    names = {node.name for node in nodes if node.function is None}
    names -= {*TIME_FIELDS, *ACCOUNT_FIELDS}
    return [name for name in field_names(root) if name in (names - {"symbol"} or names)]


def _is_label(left: Indicator, right: Any) -> bool:
    """Return whether `left == right` compares texts. A symbol may be given as a number."""
    if right is None or isinstance(right, list | tuple | set):
        call = "missing()" if right is None else f"isin({right!r:.60})"
        raise ParameterError(f"== and != take one value: write {left._operand}.{call}")
    if left._node.function is None and left._node.name == "symbol":
        return isinstance(right, str | Real)
    is_number = {*field_names(left._node)} <= AMOUNTS | TIME_FIELDS and not ingredients(left)
    return isinstance(right, str) and not is_number


def _logical(symbol: str, function: Callable[..., Any], *sides: Operand) -> Indicator:
    for side in sides:
        if isinstance(side, Indicator):
            condition_of(side)
    joined = _infix(symbol, function, *sides)
    return Indicator(replace(joined._node, lenient=True), (), joined._text)


def _plain(operand: Operand) -> Any:
    return operand if isinstance(operand, Indicator) else argument_of(operand)


@cache
def _frames() -> Any:
    from rxtrading.io.frames import evaluate

    return evaluate


def _unpickled(nodes: list[Node], *others: Any) -> Indicator:
    return Indicator(nodes[-1], *others)


def how_to_apply(text: str, inputs: Sequence[Any]) -> str:
    """Return what to write, for the indicator `text` that was given `inputs` in a wrong way."""
    if not inputs:
        return "leave out the parentheses"
    if all(isinstance(each, Indicator | str) for each in inputs):
        return f"write {describe_call(f'{text}.of', *inputs)}"
    if any(map(hints.is_stream, inputs)):
        return f"write pipe(with_indicators(name={text}))"
    if any(map(hints.is_data, inputs)):
        return f"write {text}.compute({'frame' if inputs[1:] else 'data'})"
    return "use with_indicators or only_where in a pipeline, or .start() for one value at a time"


def enclosed(text: str) -> str:
    """Return the text in parentheses, unless it is one term."""
    outer = text
    while (shorter := _INNERMOST.sub("", outer)) != outer:
        outer = shorter
    return f"({text})" if " " in outer or outer[:1] in ("-", "~") else text


def output_nodes(indicator: Indicator) -> list[Node]:
    """Return a node for each of the indicator's outputs."""
    return [indicator[name]._node for name in indicator.output_names] or [indicator._node]


def remade(model: Indicator, remake: Callable[[], Indicator]) -> Indicator:
    """Return an indicator like `model`, whose own graph `remake` makes only if it is needed.

    It cannot share the model's, since saved state counts a step that was written twice as two.
    """
    made = object.__new__(Indicator)
    made._text, made._scales, made._idle = model._text, model._scales, model._idle
    made.output_names, made._remake = model.output_names, remake  # type: ignore[attr-defined]
    return made


def idle_runners(indicator: Indicator) -> IdleRunners:
    return indicator._idle


def scale_of(operand: Operand | None) -> Scale:
    return operand._scales[0] if isinstance(operand, Indicator) else {}


def as_indicator(source: Indicator | str) -> Indicator:
    """Return an indicator with one output, or the field of that name."""
    node_of(source)
    return field(source) if isinstance(source, str) else source


def graph_of(indicator: Indicator) -> Node:
    """Return the graph of an indicator, which may have several outputs."""
    if not isinstance(indicator, Indicator):
        hint = ""
        if isinstance(indicator, str):
            hint = f": {hints.for_text(indicator)}"
        elif callable(indicator):
            makes_one = hasattr(indicator, "_not_an_operator")
            hint = f": {hints.for_function(indicator, makes_one)}"
        raise ParameterError(f"expected an indicator, not {describe(indicator)}{hint}")
    return indicator._node


def ingredients(indicator: Indicator) -> list[Any]:
    """Return the users' functions and their parameters in it, which a checkpoint compares."""
    found: list[Any] = []
    for node in in_order(graph_of(indicator)):
        if isinstance(node.function, ColumnFunction):
            found += node.function.ingredients()
        elif _is_users(node.function):
            found += [node.function, node.fresh, *node.parameters]
        else:
            found += filter(_is_users, node.parameters)
    return found


def looks_across(indicator: Indicator) -> bool:
    return is_across(graph_of(indicator))


def _is_users(value: Any) -> bool:
    return callable(value) and not str(getattr(value, "__module__", "")).startswith("rxtrading.")


def node_of(source: Indicator | str) -> Node:
    """Return the graph of an indicator with one output, or of a field given by name."""
    if isinstance(source, str):
        return Node(source)
    node = graph_of(source)
    if source.output_names:
        choices = ", ".join(f".{name}" for name in source.output_names)
        raise ParameterError(f"this indicator has several outputs: choose one of {choices}")
    return node


def condition_of(condition: Indicator | str) -> Node:
    """Return the graph of an indicator that is to be read as true or false."""
    check_condition(root := node_of(condition))
    return root


def within_one_period(indicator: Indicator) -> Indicator:
    """Return it without the daily restart of `vwap`, for a caller that restarts it itself."""
    node = rebuild(indicator._node, endless)
    return Indicator(node, indicator.output_names, indicator._text, indicator._scales)


def argument_of(operand: Any) -> Node | float:
    """Return a number as it is, and an indicator as its graph."""
    if isinstance(operand, Real):
        number: Any = operand
        return number if type(number) in (int, float) else float(number)
    if isinstance(operand, str):
        raise ParameterError(
            f"expected an indicator or a number: if that names a field, {hints.for_text(operand)}. "
            "Text can only be tested, with ==, != or isin"
        )
    return node_of(operand)


open = field("open")
high = field("high")
low = field("low")
close = field("close")
volume = field("volume")
symbol = field("symbol")
