import json
import random
from collections import Counter
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pytest

from rxtrading import ParameterError, match
from rxtrading.core.columns import Columns
from rxtrading.core.streams.feed import Feed
from rxtrading.core.symbols import Symbols
from rxtrading.indicators import field, taken
from rxtrading.patterns import step
from tests.engine.tiers import forced
from tests.patterns import brute_force

SECOND = 10**9
CONTIGUITIES = ["strict", "relaxed", "any"]
OF_VALUES = {"first": itemgetter(0), "last": itemgetter(-1), "count": len, "mean": fmean}
OF_VALUES |= {each.__name__: each for each in (min, max, sum)}


class Event(NamedTuple):
    symbol: str
    time: int
    index: int
    letter: str
    value: int

    @property
    def second(self):
        return self.time // SECOND


class Wanted(NamedTuple):
    """An event with one of these letters, and a value no lower than that which `above` names."""

    letters: str
    above: str | None
    step: str

    def possible(self, event):
        return event.letter in self.letters

    def __call__(self, event, steps, previous):
        values = [each.value for name, each in steps if name == self.step]
        if self.above == "previous":
            least = previous.value if previous else 0
        else:
            least = OF_VALUES[self.above](values) if self.above and values else 0
        return self.possible(event) and event.value >= least

    def of_step(self, step, value):
        return step.count() if self.above == "count" else getattr(step, self.above)(value)


def random_condition(rng):
    letters = "".join(rng.sample("abc", rng.choice([1, 1, 2])))
    above = rng.choice([None, None, "previous", *rng.sample(list(OF_VALUES), 2)])
    return Wanted(letters, above, rng.choice("xy"))


def random_tree(rng, depth):
    def part():
        return random_tree(rng, depth - rng.choice([1, 1, 2]))

    def length():
        return rng.choice([None, None, 1, 3])

    kind = rng.choice(["then"] * 4 + ["times"] * 3 + ["no", "no", "or", "and", "within"])
    if depth <= 0:
        return "step", rng.choice("xy"), random_condition(rng)
    if kind == "then":
        return kind, part(), part(), rng.choice(CONTIGUITIES), length()
    if kind == "no":
        return kind, part(), random_condition(rng), rng.choice(["strict", "relaxed"]), length()
    if kind == "within":
        return kind, part(), rng.randint(1, 5)
    if kind == "times":
        least, most = rng.choice([(0, 1), (0, None), (1, None), (2, 2), (1, 3), (2, None)])
        body, until = part(), random_condition(rng) if rng.random() < 0.3 else None
        greedy = body[0] == "step" and rng.random() < 0.5
        return kind, body, least, most, rng.choice(CONTIGUITIES), greedy, until
    return kind, part(), part()


def as_function(wanted):
    return lambda event, so_far: wanted(event, so_far.steps, so_far.previous)


def as_expression(wanted):
    possible, value = field("letter").isin(list(wanted.letters)), field("value")
    if wanted.above is None:
        return possible
    if wanted.above == "previous":
        return possible & (value >= value.lag().fill(0))
    return possible & (value >= wanted.of_step(taken(wanted.step), value).fill(0))


def build(tree, form=as_function):
    return _built(tree, lambda wanted: wanted and form(wanted))


def _built(tree, where):
    def build(part):
        return _built(part, where)

    def seconds(length):
        return length and f"{length}s"

    match tree:
        case "step", name, wanted:
            return step(name, where(wanted))
        case "then", first, second, contiguity, length:
            return build(first).then(build(second), contiguity=contiguity, within=seconds(length))
        case "no", first, wanted, contiguity, length:
            return build(first).then_no(
                where(wanted), contiguity=contiguity, within=seconds(length)
            )
        case "or", first, second:
            return build(first) | build(second)
        case "and", first, second:
            return build(first) & build(second)
        case "within", body, length:
            return build(body).within(seconds(length))
        case "times", body, least, most, contiguity, greedy, until:
            return build(body).times(
                (least, most), contiguity=contiguity, greedy=greedy, until=where(until)
            )


def random_case(rng, form=as_function):
    while True:
        tree, flush = random_tree(rng, rng.randint(1, 3)), rng.random() < 0.5
        skip = rng.choice(["none"] * 3 + ["to_next", "past_last", "to_first:y", "to_last:y"])
        try:
            operator = match(build(tree, form), skip=skip, flush=flush, max_partial=10**6)
            return tree, skip, flush, operator
        except ParameterError:
            continue


def random_events(rng, symbol, count):
    second = 0
    for index in range(count):
        second += rng.choice([0, 1, 1, 2])
        yield Event(symbol, second * SECOND, index, rng.choice("abc"), rng.randint(0, 3))


def summary(found):
    return found.end // SECOND, tuple((event.index, name) for name, event in found.steps)


def as_columns(events):
    symbols, (names, *others) = Symbols(), zip(*events, strict=True)
    arrays = dict(zip(Event._fields[1:], map(np.array, others), strict=True))
    return Columns(Event, symbols, symbols.encode(names), arrays)


@pytest.mark.parametrize(
    ("form", "tier", "count"),
    [
        (as_function, "python", 400),
        (as_expression, "python", 400),
        (as_function, "compiled", 400),
        (as_expression, "compiled", 500),
    ],
)
@pytest.mark.slow
def test_matches_and_the_moments_they_come_are_those_of_a_brute_force_search(form, tier, count):
    with forced(tier):
        assert_as_by_brute_force(random.Random(f"{form.__name__} {tier}"), form, count)


def assert_as_by_brute_force(rng, form, count):
    tally = Counter()
    for _ in range(count):
        tree, skip, flush, operator = random_case(rng, form)
        events = list(random_events(rng, "A", 7))
        with Feed(operator) as feed:
            results = [*(feed.push([event]) for event in events), feed.finish()]
        found = [
            (index, *summary(each))
            for index, bursts in enumerate(results)
            for burst in bursts
            for each in burst
        ]
        assert found == brute_force.matches(tree, events, skip, flush), (tree, events, skip, flush)
        tally[bool(found)] += 1
    assert tally[True] > count / 3


@pytest.mark.parametrize("watermark", [None, "1s"])
@pytest.mark.slow
def test_compiling_cutting_saving_and_restoring_anywhere_changes_no_match(watermark):
    rng, total = random.Random(5), 0
    for _ in range(100):
        tree, skip, flush, _ = random_case(rng, as_expression)
        options = {"skip": skip, "flush": flush, "watermark": watermark, "max_partial": 12}
        events = [event for symbol in "BAC" for event in random_events(rng, symbol, 40)]
        events.sort(key=lambda event: event.time)
        with forced("python"), Feed(match(build(tree), **options)) as feed:
            whole = feed.push(events) + feed.finish()
        operator, pieces, saved = match(build(tree, as_expression), **options), [], None
        while events:
            size, shape = rng.choice([1, 3, 20, 60]), rng.choice([list, as_columns])
            with forced(rng.choice(["python", "compiled"])), Feed(operator, saved) as feed:
                pieces += feed.push(shape(events[:size]))
                saved, events = json.loads(json.dumps(feed.save())), events[size:]
        with Feed(operator, saved) as feed:
            pieces += feed.finish()
        expected = [each for burst in whole for each in burst]
        assert [each for burst in pieces for each in burst] == expected, tree
        total += len(expected)
    assert total > 500
