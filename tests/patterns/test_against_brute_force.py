import json
import random
from collections import Counter
from typing import NamedTuple

import pytest

from rxtrading import ParameterError, match
from rxtrading.core.streams.feed import Feed
from rxtrading.patterns import step
from tests.patterns import brute_force

SECOND = 10**9
CONTIGUITIES = ["strict", "relaxed", "any"]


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
    letters: str
    above: str | None

    def possible(self, event):
        return event.letter in self.letters

    def __call__(self, event, taken, previous):
        other = {"first": taken[0] if taken else None, "previous": previous}.get(self.above)
        return self.possible(event) and (other is None or event.value >= other.value)


def random_condition(rng):
    letters = "".join(rng.sample("abc", rng.choice([1, 1, 2])))
    return Wanted(letters, rng.choice([None, None, None, "first", "previous"]))


def random_tree(rng, depth):
    def part():
        return random_tree(rng, depth - rng.choice([1, 1, 2]))

    def length():
        return rng.choice([None, None, 1, 3])

    kind = rng.choice(["then"] * 4 + ["times"] * 3 + ["no", "no", "or", "and", "within"])
    if depth <= 0:
        return "step", rng.choice("xyz"), random_condition(rng)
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


def build(tree):
    def where(wanted):
        return wanted and (lambda event, so_far: wanted(event, so_far.events, so_far.previous))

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


def random_case(rng):
    while True:
        tree, flush = random_tree(rng, rng.randint(1, 3)), rng.random() < 0.5
        skip = rng.choice(["none"] * 3 + ["to_next", "past_last", "to_first:y", "to_last:y"])
        try:
            return tree, skip, flush, match(build(tree), skip=skip, flush=flush, max_partial=10**6)
        except ParameterError:
            continue


def random_events(rng, symbol, count):
    second = 0
    for index in range(count):
        second += rng.choice([0, 1, 1, 2])
        yield Event(symbol, second * SECOND, index, rng.choice("abc"), rng.randint(0, 3))


def summary(found):
    return found.end // SECOND, tuple((event.index, name) for name, event in found.steps)


@pytest.mark.parametrize("seed", range(4))
def test_matches_and_the_moments_they_come_are_those_of_a_brute_force_search(seed):
    rng, tally = random.Random(seed), Counter()
    for _ in range(400):
        tree, skip, flush, operator = random_case(rng)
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
    assert tally[True] > 150


@pytest.mark.parametrize("watermark", [None, "1s"])
@pytest.mark.slow
def test_cutting_saving_and_restoring_anywhere_changes_no_match(watermark):
    rng, total = random.Random(5), 0
    for _ in range(150):
        tree, skip, flush, _ = random_case(rng)
        operator = match(build(tree), skip=skip, flush=flush, watermark=watermark, max_partial=12)
        events = [event for symbol in "BAC" for event in random_events(rng, symbol, 8)]
        events.sort(key=lambda event: event.time)
        with Feed(operator) as feed:
            whole = feed.push(events) + feed.finish()
        pieces, saved = [], None
        while events:
            size = rng.randint(1, 6)
            with Feed(operator, saved) as feed:
                pieces += feed.push(events[:size])
                saved, events = json.loads(json.dumps(feed.save())), events[size:]
        with Feed(operator, saved) as feed:
            pieces += feed.finish()
        expected = [each for burst in whole for each in burst]
        assert [each for burst in pieces for each in burst] == expected, tree
        total += len(expected)
    assert total > 500
