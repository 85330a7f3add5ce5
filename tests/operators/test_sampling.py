from collections import Counter
from itertools import combinations

import pytest

from rxtrading import ParameterError, StepError, reservoir
from tests.operators.replays import (
    assert_cuts_change_nothing,
    assert_marbles,
    random_ticks,
    run,
    state_size,
    tick,
)
from tests.plain_loop import SECOND

KINDS = [{}, {"over": 50}, {"over": "60s"}, {"half_life": 20}, {"half_life": "30s"}]
TRIALS = 2000


def seconds(sample):
    return tuple(event.time // SECOND for event in sample.events)


def assert_distribution(query, times, chances):
    """Pearson's test, with each of many symbols as one trial."""
    ticks = [tick(time, symbol=f"S{trial}") for time in times for trial in range(TRIALS)]
    drawn = Counter(map(seconds, run(query, ticks)[0]))
    assert set(drawn) <= set(chances)
    chi_square = sum((drawn[key] - TRIALS * p) ** 2 / (TRIALS * p) for key, p in chances.items())
    freedom = len(chances) - 1
    assert chi_square < freedom + 4 * (2 * freedom) ** 0.5


def test_a_sample_comes_at_the_end_or_after_every_so_many_events():
    ticks = {name: tick(second) for second, name in enumerate("abcd")}
    samples = {"x": (0, 1), "y": (0, 1, 2, 3)}
    assert_marbles(reservoir(5), "a-b-c-d-|", "--------(y,|)", ticks, samples, seconds)
    assert_marbles(reservoir(5, every=2), "a-b-c-d-|", "--x---y-|", ticks, samples, seconds)


def test_every_subset_is_as_likely_as_any_other():
    pairs = list(combinations(range(12), 2))
    assert_distribution(reservoir(2), range(12), dict.fromkeys(pairs, 1 / len(pairs)))


@pytest.mark.parametrize("over", [8, "16s"])
def test_over_a_window_every_subset_of_it_is_as_likely_and_nothing_older_appears(over):
    pairs = list(combinations(range(24, 40, 2), 2))
    chances = dict.fromkeys(pairs, 1 / len(pairs))
    assert_distribution(reservoir(2, over=over), range(0, 40, 2), chances)


@pytest.mark.parametrize("half_life", [3, "6s"])
def test_a_biased_sample_is_drawn_without_replacement_by_weights_that_halve(half_life):
    times = range(0, 16, 2)
    weight = {time: 2 ** (time / 6) for time in times}
    share = {time: each / sum(weight.values()) for time, each in weight.items()}
    chances = {
        (a, b): share[a] * share[b] * (1 / (1 - share[a]) + 1 / (1 - share[b]))
        for a, b in combinations(times, 2)
    }
    assert_distribution(reservoir(2, half_life=half_life), times, chances)


def test_a_window_always_gives_a_full_sample():
    samples, _ = run(reservoir(3, over=10, every=1), [*map(tick, range(500))])
    for sample in samples[2:]:
        assert len(set(sample.events)) == 3
        assert min(seconds(sample)) >= sample.seen - 10


def test_a_sample_depends_on_the_seed_and_not_on_other_symbols():
    ticks = random_ticks(0)
    (alone,), _ = run(reservoir(5, seed=1), [each for each in ticks if each.symbol == "A"])
    assert alone in run(reservoir(5, seed=1), ticks)[0]
    assert alone not in run(reservoir(5, seed=2), ticks)[0]


@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_cuts_and_restarts_change_no_sample(kind):
    assert_cuts_change_nothing(reservoir(4, every=9, **kind), random_ticks(1, disorder=5), 1)


@pytest.mark.parametrize("kind", [{}, {"over": 10**6}, {"half_life": 20}], ids=repr)
def test_state_is_far_smaller_than_the_input(kind):
    assert state_size(reservoir(4, **kind), [*map(tick, range(10_000))]) < 10_000


def test_an_event_from_before_the_window_is_an_error_that_names_the_cure():
    with pytest.raises(StepError, match=r"'A' at 1970.*reorder"):
        run(reservoir(1, over="5s"), [tick(9), tick(1)])


@pytest.mark.parametrize(
    "options", [{"over": 5, "half_life": 5}, {"over": 0}, {"half_life": "x"}, {"seed": None}]
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(ParameterError):
        reservoir(3, **options)
