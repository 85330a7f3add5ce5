import json
import logging
from typing import NamedTuple

import pytest
import reactivex
from reactivex.testing.marbles import marbles_testing

from rxtrading import (
    Bar,
    Health,
    InputError,
    ParameterError,
    Signal,
    StateError,
    StepError,
    Tick,
    TickBatch,
    match,
    monitor,
)
from rxtrading.core.streams.feed import Feed
from rxtrading.patterns import step
from tests.support import collect

MINUTE = 60 * 10**9


class Event(NamedTuple):
    symbol: str
    time: int
    name: str


def events(text):
    """`a1 b1@7 Y:c`: a minute apart unless dated, and of the symbol X unless named."""
    made, minute = [], -1
    for word in text.split():
        symbol, _, word = word.rpartition(":")
        name, _, dated = word.partition("@")
        minute = int(dated) if dated else minute + 1
        made.append(Event(symbol or "X", minute * MINUTE, name))
    return made


def letter(first):
    return lambda event: event.name.startswith(first)


def run(pattern, text, **options):
    return collect(reactivex.from_iterable(events(text)).pipe(match(pattern, **options)))


def found(pattern, text, **options):
    return [" ".join(e.name for e in each.events) for each in run(pattern, text, **options)]


a, b, c = (step(name, letter(name)) for name in "abc")


@pytest.mark.parametrize(
    ("contiguity", "expected"), [("strict", []), ("relaxed", ["a b1"]), ("any", ["a b1", "a b2"])]
)
def test_contiguity_says_what_may_lie_between_two_steps(contiguity, expected):
    assert found(a.then(b, contiguity=contiguity), "a c b1 b2") == expected


def test_a_match_comes_with_the_event_that_completes_it():
    pattern = step("a", lambda event: event == "a").then(step("b", lambda event: event == "b"))
    with marbles_testing() as (start, cold, _, expect):
        joined = reactivex.operators.map(lambda each: "".join(each.events))
        results = start(cold("--a--c--b---b--|").pipe(match(pattern, key=None), joined))
        assert results == expect("--------ab-----|")


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (a.then(b | c), "a c b", ["a c", "a b"]),
        (a & b, "b c a", ["b a"]),
        (a.then(b & c), "a c1 b c2", ["a c1 b"]),
        (a.then(b) & c, "a c b", ["a c b"]),
        (a & step("again", letter("a")), "a", ["a a"]),
        (a.times(2), "a1 c a2 a3", ["a1 a2", "a2 a3"]),
        (
            a.times(2, 3, contiguity="strict").then(b, contiguity="strict"),
            "a1 a2 a3 a4 b",
            ["a2 a3 a4 b", "a3 a4 b"],
        ),
        (a.times(2, None).then(b, contiguity="strict"), "a1 a2 a3 b", ["a1 a2 a3 b", "a2 a3 b"]),
        (a.times(2, contiguity="strict"), "a1 c a2 a3", ["a2 a3"]),
        (a.times(2, contiguity="any"), "a1 a2 a3", ["a1 a2", "a1 a3", "a2 a3"]),
        (c.then(a.times((2, 3))), "c a1 a2 a3 a4", ["c a1 a2", "c a1 a2 a3"]),
        (a.then(b).times(2, contiguity="strict"), "a1 b1 a2 b2 c a3 b3", ["a1 b1 a2 b2"]),
        (a.then(b.optional()).then(c), "a b c", ["a b c", "a c"]),
        (a.then(b.optional(greedy=True)).then(c), "a b c", ["a b c"]),
        (a.then(b.one_or_more()).then(c), "a b1 b2 c", ["a b1 b2 c", "a b1 c"]),
        (a.then(b.one_or_more(greedy=True)).then(c), "a b1 b2 c", ["a b1 b2 c"]),
        (a.then(b.one_or_more(contiguity="strict", greedy=True)), "a b1 b2 c b3", ["a b1 b2"]),
        (a.one_or_more(until=letter("b")), "a1 c a2 b a3", ["a1", "a1 a2", "a2", "a3"]),
        (a.then_no(letter("b")).then(c), "a1 b a2 d c", ["a2 c"]),
        (a.then_no(letter("b"), contiguity="strict"), "a1 b a2 c b", ["a2"]),
        (a.then_no(letter("b"), within="5min").then(c), "a c1@5 b@6 c2", ["a c2"]),
        (a.then_no(letter("b")).within("5min"), "a1 b@5 a2@10 b@16", ["a2"]),
        (a.then(b).within("5min"), "a1 a2@1 b@6", ["a2 b"]),
        (a.then(b).then(c, within="2min"), "a b1@10 c1@13 a b2@20 c2@22", ["a b2 c2"]),
        (a.then(b), "a Y:b1 b2", ["a b2"]),
    ],
)
def test_each_form_of_pattern_finds_what_it_describes(pattern, text, expected):
    assert found(pattern, text) == expected


@pytest.mark.parametrize(
    ("skip", "expected"),
    [
        ("none", ["b1 b2 b3 c", "b2 b3 c", "b3 c"]),
        ("to_next", ["b1 b2 b3 c", "b2 b3 c", "b3 c"]),
        ("past_last", ["b1 b2 b3 c"]),
        ("to_first:b", ["b1 b2 b3 c", "b2 b3 c", "b3 c"]),
        ("to_last:b", ["b1 b2 b3 c", "b3 c"]),
    ],
)
def test_skipping_gives_the_results_that_flink_documents(skip, expected):
    assert found(b.one_or_more().then(c, contiguity="strict"), "b1 b2 b3 c", skip=skip) == expected


def test_skipping_to_next_leaves_one_match_for_each_first_event():
    assert found(a.then(b.one_or_more()), "a b1 b2 b3", skip="to_next") == ["a b1"]


def test_a_condition_sees_earlier_steps_and_the_previous_event():
    ticks = TickBatch.of("AAAAA", range(5), [10, 8, 9, 8.5, 11])
    dip = step("dip", lambda tick, so_far: so_far.previous and tick.price < so_far.previous.price)
    bounce = step("bounce", lambda tick, so_far: tick.price > so_far["dip"].price * 1.3)
    (each,) = collect(reactivex.just(ticks).pipe(match(dip.then(bounce))))
    assert each.steps == (("dip", Tick("A", 1, 8)), ("bounce", Tick("A", 4, 11)))
    assert (each.symbol, each.start, each.end, "dip" in each) == ("A", 1, 4, True)


def test_a_bar_counts_at_its_end_and_not_when_a_late_tick_closed_it():
    def bar(start, closed):
        return Bar("A", start * MINUTE, 1, 1, 1, 1, 0, (start + 5) * MINUTE, closed * MINUTE)

    pattern = step("one").then(step("two"), within="5min")
    stream = reactivex.of(bar(0, 6), bar(5, 1000), bar(1000, 1005))
    (each,) = collect(stream.pipe(match(pattern)))
    assert (each.start, each.end, each.time) == (0, 10 * MINUTE, 1000 * MINUTE)


def test_any_key_may_join_the_events_of_several_symbols():
    signals = reactivex.of(Signal("A", 0, "buy"), Signal("B", 1, "sell"), Signal("C", 2, "buy"))
    (each,) = collect(signals.pipe(match(step("signal").times(2), key="side")))
    assert [signal.symbol for signal in each.all("signal")] == ["A", "C"]


QUIET = a.then_no(letter("b"), within="5min")


def test_an_absence_ends_and_is_known_at_its_deadline():
    (each,) = run(QUIET, "a@1 c@9")
    assert (each.start, each.end, each.time) == (MINUTE, 6 * MINUTE, 6 * MINUTE)


def test_the_end_of_the_input_confirms_an_absence_only_on_request():
    assert (found(QUIET, "a c"), found(QUIET, "a c", flush=True)) == ([], ["a"])


def test_another_symbol_confirms_an_absence_only_past_a_watermark():
    assert found(QUIET, "a Y:c@60") == []
    assert found(QUIET, "a Y:c@7 b@4", watermark="2min") == []
    assert found(QUIET, "a Y:c@8", watermark="2min") == ["a"]


def test_passthrough_puts_each_event_after_its_matches():
    results = run(a.then(b), "a b", passthrough=True)
    assert [type(each).__name__ for each in results] == ["Event", "Match", "Event"]


def test_the_oldest_partial_matches_are_evicted_counted_and_warned_of(caplog):
    health = Health()
    stream = reactivex.from_iterable(events("a1 a2 a3 a4 b"))
    with caplog.at_level(logging.WARNING):
        results = collect(stream.pipe(match(a.then(b), max_partial=2), monitor(health)))
    assert [each["a"].name for each in results] == ["a3", "a4"]
    assert (health.drops, health.counts) == ({"evicted partial matches": 2}, {"matches": 2})
    assert caplog.text.count("matches may be missed") == 1


def test_a_partial_match_cannot_grow_without_end(monkeypatch):
    monkeypatch.setattr("rxtrading.patterns.matcher.MAX_MATCH_EVENTS", 3)
    pattern = c.then(a.one_or_more(contiguity="strict")).then(b, contiguity="strict")
    with pytest.raises(InputError, match="give match max_partial="):
        found(pattern, "c a a b c a a a b")
    assert found(pattern, "c a a b c a a a b", max_partial=1000) == ["c a a b"]


def test_by_default_no_partial_match_is_evicted():
    assert len(found(a.then(b), "a " * 1000 + "b")) == 1000
    with pytest.raises(InputError, match="'X' has over 1,000 partial matches"):
        found(a.then(b), "a " * 1001 + "b")


def saved_size(operator, count, symbol=lambda at: "X"):
    with Feed(operator) as feed:
        feed.push([Event(symbol(at), (10**5 + at) * MINUTE, "a") for at in range(count)])
        return len(json.dumps(feed.save()))


@pytest.mark.parametrize(
    "operator", [match(a.then(b).within("10min")), match(a.then(b), max_partial=10)]
)
def test_saved_state_does_not_grow_with_the_input(operator):
    assert saved_size(operator, 900) <= saved_size(operator, 200)


def test_a_watermark_forgets_keys_that_never_come_back():
    operator = match(a.then(b).within("10min"), watermark="0s")
    assert saved_size(operator, 900, str) <= saved_size(operator, 200, str)


def test_state_saved_for_another_pattern_is_refused():
    with Feed(match(a.then(b))) as feed:
        saved = feed.save()
    with pytest.raises(StateError, match="another pipeline"):
        Feed(match(a.then(b, contiguity="strict")), saved)


def test_one_pipeline_subscribed_twice_gives_the_same_matches():
    pipeline = reactivex.from_iterable(events("b a b a")).pipe(match(a.then(b)))
    assert collect(pipeline) == collect(pipeline) != []


def test_a_condition_that_raises_is_reported_with_its_event():
    with pytest.raises(StepError, match=r"'X' at 1970-01-01T00:01.*no step called 'typo'"):
        run(a.then(step("b", lambda event, so_far: so_far["typo"])), "a b")


def test_a_time_limit_needs_events_with_a_time():
    with pytest.raises(InputError, match="needs events with a time"):
        collect(reactivex.of("a").pipe(match(step("a").within("1s"), key=None)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: match("a"), "expected a pattern"),
        (lambda: step(letter("a")), "needs a name"),
        (lambda: step("a", "price > 1"), "or a function"),
        (lambda: a.then(letter("b")), "expected a pattern"),
        (lambda: a.then(b, contiguity="loose"), "'strict', 'relaxed' or 'any'"),
        (lambda: a.then(b, within=5), "within must be a duration"),
        (lambda: a.times((3, 2)), "times must be a whole number from 3"),
        (lambda: a.times(0), "times must be"),
        (lambda: a.then(b).one_or_more(greedy=True), "greedy is for a single step"),
        (lambda: a.optional().one_or_more(), "wholly optional"),
        (lambda: a or b, "with & and |"),
        (lambda: a.then_no(letter("b"), contiguity="any"), "absence is either"),
        (lambda: match(a.optional()), "one must be required"),
        (lambda: match(a.then_no(letter("b"))), "give it a within"),
        (lambda: match(a.one_or_more(greedy=True)), "give it a within"),
        (lambda: match(a.then(b), skip="to_last:z"), "the steps are a, b"),
        (lambda: match(a, max_partial=0), "max_partial"),
        (lambda: a & a & a & a & a & a & a & a & a, "at most 8 steps"),
    ],
)
def test_a_wrong_pattern_is_refused_when_it_is_built(build, message):
    with pytest.raises(ParameterError, match=message):
        build()
