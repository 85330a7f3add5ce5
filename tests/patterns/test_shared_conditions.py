"""Many partial matches share the evaluation of a condition where they can."""

from collections import Counter

import pytest

from rxtrading import Tick, match
from rxtrading.core.streams.feed import Feed
from rxtrading.patterns import step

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
