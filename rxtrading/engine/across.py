"""`across`, whose expressions compare a symbol with the others of the same window."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.streams.scope import log
from rxtrading.core.text import describe_call
from rxtrading.engine.cross_section import CrossSection, ValueOf
from rxtrading.engine.events import plain
from rxtrading.engine.expression import Indicator, as_indicator, node_of, symbol
from rxtrading.engine.graph import Node
from rxtrading.engine.labels import GroupNumbers, IsIn, label_of

By = Indicator | str | Mapping[Any, Hashable] | None
"""A field's name, an expression or a mapping from symbol to group. `None` makes one group."""

STATISTICS = ("rank", "percentile", "zscore", "demean", "mean", "sum", "count", "scale")

_SYMBOL = node_of(symbol)


class Across:
    """Expressions of `x` among all symbols of the same window or, with `by`, those of its group.

    A symbol with no bar, no value or no group takes no part, and gets `None`.

    `by` is a field's name, an expression, or a mapping from symbol to group. A mapping that lacks
    every symbol is an error. In a frame, a window is the rows of one time, or all rows if it has no
    times. In a pipeline, bars wait until their window is complete and leave sorted by symbol, and
    one that comes later is dropped and counted. Daily bars go by their date, so Berlin's Monday is
    ranked with New York's. Two bars of one symbol in a window are an error.

    Under a checkpoint, a window that only some symbols' ticks have closed waits for the next run,
    but the end of a file of bars completes its last window. `start`, `accumulator`, the aggregates
    of `windows` and Spark see one symbol at a time, and refuse `across`.

    >>> from rxtrading.indicators import close
    >>> frame = {"symbol": ["A", "B", "C"], "date": ["2026-03-02"] * 3, "close": [5, 7, 7]}
    >>> across.rank(close).compute(frame)
    array([3., 1., 1.])
    """

    def rank(self, x: Indicator | str, by: By = None) -> Indicator:
        """Return 1 for the highest value. Ties share the best rank."""
        return _compared("rank", x, by)

    def percentile(self, x: Indicator | str, by: By = None) -> Indicator:
        """Return the rank from the lowest as a share of all, as pandas' `rank(pct=True)`."""
        return _compared("percentile", x, by)

    def zscore(self, x: Indicator | str, by: By = None) -> Indicator:
        """Return the distance from the mean in sample deviations, or `None` if all are equal."""
        return _compared("zscore", x, by)

    def demean(self, x: Indicator | str, by: By = None) -> Indicator:
        """Return the value less the mean."""
        return _compared("demean", x, by)

    def mean(self, x: Indicator | str, by: By = None) -> Indicator:
        """Return the mean. Of a condition, that is the share of symbols for which it holds."""
        return _compared("mean", x, by)

    def sum(self, x: Indicator | str, by: By = None) -> Indicator:
        """Return the sum."""
        return _compared("sum", x, by)

    def count(self, x: Indicator | str, by: By = None) -> Indicator:
        """Return the number of symbols that have a value."""
        return _compared("count", x, by)

    def scale(self, x: Indicator | str, by: By = None) -> Indicator:
        """Return the value over the sum of the absolute values, or `None` where that is 0."""
        return _compared("scale", x, by)

    def value(self, x: Indicator | str, symbol: str | int) -> Indicator:
        """Return that symbol's `x` in this window, or `None` if it has none."""
        name = label_of(symbol)
        if not (isinstance(name, str) and name):
            raise ParameterError(
                f'across.value takes a symbol, as in across.value(close, "SPY"), not {symbol!r:.60}'
            )
        is_own = Node("isin", IsIn(frozenset([name])), (_SYMBOL,))
        node = Node("across.value", ValueOf(name), (node_of(x), is_own))
        return Indicator(node, (), describe_call("across.value", as_indicator(x), name))

    def __repr__(self) -> str:
        return "across"

    if not TYPE_CHECKING:  # so that a type checker still refuses the call

        def __call__(self, *_, **__):
            raise ParameterError("across needs a statistic, as in across.rank(close)")


across = Across()


def _compared(statistic: str, x: Indicator | str, by: By) -> Indicator:
    name, arguments = f"across.{statistic}", [node_of(x)]
    if isinstance(by, Indicator | str):
        arguments.append(Node("group", GroupNumbers(), (node_of(by),)))
    elif by is not None:
        arguments.append(Node("group", GroupNumbers(_checked_groups(by)), (_SYMBOL,)))
    text = describe_call(name, as_indicator(x), by=by_as_shown(by))
    return Indicator(Node(name, CrossSection(statistic), tuple(arguments)), (), text)


def by_as_shown(by: By) -> Any:
    return by if by is None or isinstance(by, Indicator | str) else "a mapping"


def _checked_groups(by: Any) -> tuple[tuple[str, Hashable], ...]:
    if not hasattr(by, "items") or hasattr(by, "columns"):  # a pandas Series will do
        hint = ': take one level of it, as in gics.names("sector")' * hasattr(by, "levels")
        raise ParameterError(
            f"by must be a field's name or a mapping from symbol to group, not {by!r:.60}{hint}"
        )
    groups: dict[str, Hashable] = {}
    for key, given in by.items():
        name, group = label_of(key), plain(given)
        is_valid = isinstance(name, str) and isinstance(group, Hashable)
        if not is_valid or groups.setdefault(name, group) != group:
            raise ParameterError(
                f"by must give each symbol one group, not {key!r:.60}: {given!r:.60}"
            )
    if not groups:
        raise ParameterError("by is an empty mapping: give each symbol its group")
    return tuple(groups.items())


def check_mappings(nodes: Iterable[Node], symbols: Collection[str]) -> None:
    """Refuse a `by` among these nodes that has none of the symbols that were compared."""
    for mapping in _mappings(nodes):
        if symbols and all(mapping.get(name) is None for name in symbols):
            raise InputError(
                f"by gives no group to any of the symbols: they are such as {min(symbols)!r}, "
                f"and the mapping's keys are such as {next(iter(mapping))!r}"
            )


def warn_of_unknown_symbols(nodes: Collection[Node], symbols: Collection[str]) -> None:
    """Say which symbols a `by` leaves out, and which that `across.value` names never came."""
    lacking = {name for each in _mappings(nodes) for name in symbols if each.get(name) is None}
    if lacking:
        log.warning(
            "by has no group for %s of the symbols, such as %r: they get None",
            f"{len(lacking):,}",
            min(lacking),
        )
    named = {node.function.symbol for node in nodes if isinstance(node.function, ValueOf)}
    for name in sorted(named.difference(symbols)) if symbols else ():
        log.warning("across.value has no value, since there is no bar of %r", name)


def _mappings(nodes: Iterable[Node]) -> list[dict[str, Hashable]]:
    functions = (node.function for node in nodes)
    return [it.mapping for it in functions if isinstance(it, GroupNumbers) and it.by_symbol]
