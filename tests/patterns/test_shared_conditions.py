"""Many partial matches share the evaluation of a condition where they can."""

import random
from collections import Counter

import pytest

from rxtrading import Tick, match
from rxtrading.core.streams.feed import Feed
from rxtrading.patterns import matcher, step
from tests.patterns.test_against_brute_force import build, random_case, random_events

TICKS = [Tick("A", second * 10**9, 10.0) for second in range(60)]
ANY = step("any")


@pytest.mark.parametrize(
    "shape",
    [
        ANY.then,
        lambda never: ANY.then(step("second")).then(never, within="30s"),
        lambda never: ANY.then(never & step("other")),
        ANY.one_or_more(contiguity="any").then,
    ],
)
@pytest.mark.parametrize("looks_back", [False, True])
def test_partial_matches_that_wait_on_one_condition_test_it_once(shape, looks_back):
    calls = Counter()

    def never(tick):
        calls[tick.time] += 1

    where = (lambda tick, so_far: so_far.previous and never(tick)) if looks_back else never
    with Feed(match(shape(step("never", where)), max_partial=1000)) as feed:
        assert feed.push(TICKS) == []
    assert [calls[tick.time] for tick in TICKS[8:]] == [1] * 52


def test_a_condition_that_looks_at_the_steps_is_put_to_each_though_it_hides_its_errors():
    def above_the_first(tick, so_far):
        try:
            return tick.price > so_far["any"].price
        except LookupError:
            return False

    ticks = [Tick("A", 0, price) for price in (9, 8, 7, 6, 5, 4, 6.5)]
    with Feed(match(ANY.then(step("above", above_the_first)))) as feed:
        assert [found["any"].price for found in feed.push(ticks)[0]] == [6, 5, 4]


def test_sharing_evaluations_changes_no_match(monkeypatch):
    rng, total = random.Random(9), 0
    for _ in range(150):
        tree, skip, flush, _ = random_case(rng)
        events, results = list(random_events(rng, "A", 10)), []
        for threshold in (0, 10**9):
            monkeypatch.setattr(matcher, "_MANY_PARTIALS", threshold)
            with Feed(match(build(tree), skip=skip, flush=flush, max_partial=10**6)) as feed:
                results.append([*(feed.push([event]) for event in events), feed.finish()])
        assert results[0] == results[1], tree
        total += sum(map(len, results[0]))
    assert total > 200
