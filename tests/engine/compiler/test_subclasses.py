"""A type that the compiler knows keeps whatever behaviour a user has given it."""

from collections import deque, namedtuple
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from rxtrading import Tick, explain, from_iterable, with_indicators
from rxtrading.indicators import Ring, close, combine, indicator
from tests.engine import tiers
from tests.plain_loop import cut
from tests.support import collect

PRICES = [float(1 + at * at % 7) for at in range(20)]


def pair_with(**members):
    pair = namedtuple("Pair", "low high")
    for name, member in members.items():
        setattr(pair, name, member)
    return pair


def unpacked(pair):
    first, second = pair
    return first - second


def streamed(made):
    ticks = [Tick("A", at, price) for at, price in enumerate(PRICES)]
    return collect(from_iterable(list(cut(ticks, 0, 10))).pipe(with_indicators(x=made)))


def check(step, start):
    state, expected = start(), []
    for price in PRICES:
        state, output = step(state, price)
        expected.append(output)
    made = indicator(start=start)(step)()
    with tiers.forced("compiled"):
        assert repr([row.x for row in streamed(made)]) == repr(expected)
        assert repr(list(map(made.start().update, PRICES))) == repr(expected)
    return made


OWN = {
    "__bool__": (lambda self: self.low > 2, lambda pair: 1.0 if pair else 0.0),
    "__len__": (lambda self: 0, lambda pair: len(pair) + (not pair)),
    "__add__": (lambda self, other: (self.high,), lambda pair: (pair + pair)[0]),
    "__radd__": (lambda self, other: (self.high,), lambda pair: ((1.0,) + pair)[0]),  # noqa: RUF005
    "__contains__": (lambda self, x: self.low <= x <= self.high, lambda pair: 4.5 in pair),
    "__eq__": (lambda self, other: True, lambda pair: pair == None),  # noqa: E711
    "__getitem__": (lambda self, at: self.high, lambda pair: pair[0]),
    "__iter__": (lambda self: iter((self.high, self.low)), unpacked),
    "__reversed__": (lambda self: iter((1.0,)), lambda pair: sum(reversed(pair))),
    "__getattribute__": (lambda self, name: 9.0, lambda pair: pair.low),
    "__new__": (lambda cls, low, high: tuple.__new__(cls, (high, low)), lambda pair: pair.low),
    "low": (property(lambda self: self[1]), lambda pair: pair.low),
    "high": (pair_with().low, lambda pair: pair.high),
}


@pytest.mark.parametrize("name", OWN)
def test_a_named_tuples_own_member_counts_wherever_the_tuple_comes_from(name):
    member, use = OWN[name]
    pair = pair_with(**{name: member})
    fixed = pair(1.0, 5.0)
    for step, start in (
        (lambda state, price: (pair(price, price + 1), use(state)), lambda: fixed),
        (lambda _, price: (None, use(pair(price, price + 1))), lambda: None),
        (lambda _, price: (None, use(tuple.__new__(pair, (price, price + 1)))), lambda: None),
        (lambda _, price: (None, use(fixed)), lambda: None),
    ):
        check(step, start)
    with tiers.forced("compiled"):
        handed_on = combine(use, combine(lambda price: pair(price, price + 1), close))
        assert [row.x for row in streamed(handed_on)] == [use(pair(x, x + 1)) for x in PRICES]


class Level(NamedTuple):
    """It has methods, but none that compiled code would pass over."""

    price: float
    count: int = 0

    def __repr__(self):
        return "a level"

    def doubled(self):
        return 2 * self.price


def test_an_ordinary_named_tuple_compiles_and_explain_says_why_another_does_not():
    plain = check(lambda level, price: (Level(price), level.price), lambda: Level(0.0))
    assert explain(plain).compiled
    odd = pair_with(__bool__=lambda self: False)
    made = check(lambda pair, price: (pair, price), lambda: odd(1.0, 2.0))
    assert "holds a Pair, which is no plain tuple" in str(explain(made))


@pytest.mark.parametrize(
    ("base", "arguments"),
    [(list, [[1.0]]), (tuple, [[1.0]]), (deque, [[1.0]]), (Ring, [2]), (Level, [1.0])],
)
def test_a_subclass_of_a_collection_keeps_its_methods(base, arguments):
    own = type("Own", (base,), {"__len__": lambda self: 7})(*arguments)
    check(lambda state, price: (state, len(state) * price), lambda: own)
    check(lambda _, price: (None, len(own) * price), lambda: None)


def test_an_array_compares_with_none_item_by_item():
    check(lambda taps, _: (taps, isinstance(taps == None, bool)), lambda: np.ones(2))  # noqa: E711


@pytest.mark.parametrize("base", [int, float])
def test_a_subclass_of_a_number_keeps_its_methods(base):
    own = type("Own", (base,), {"__mul__": lambda self, other: -other})(2)
    check(lambda state, price: (state, state * price), lambda: own)
    check(lambda _, price: (None, own * price), lambda: None)


@pytest.mark.parametrize("base", [SimpleNamespace, object])
def test_an_attribute_that_runs_code_is_read_for_every_row(base):
    class Counting(base):
        count = 0

        def __getattribute__(self, name):
            Counting.count += name == "count"
            return super().__getattribute__(name)

    counter = Counting()
    with tiers.forced("compiled"):
        counts = combine(lambda _: counter.count, close).compute(PRICES).tolist()
    assert counts == list(range(1, 21))
