"""What a plan shows, and what it lets a checkpoint accept."""

import functools

import pandas as pd
import pytest
import reactivex as rx
from reactivex import operators as ops

import rxtrading as rt
from tests.core.streams.parts import pass_through
from tests.support import SAMPLE, collect

TICKS = rt.read_ticks(SAMPLE)


@pytest.fixture
def growing(tmp_path):
    """Returns a function that writes so many of the sample's ticks, or all, and reads them."""
    lines = SAMPLE.read_text().splitlines(keepends=True)

    def read(count=None):
        (tmp_path / "ticks.csv").write_text("".join(lines[:count]))
        return rt.read_ticks(tmp_path / "ticks.csv")

    return read


def test_streams_and_operators_print_as_their_plan():
    market = rt.synthetic_market(10, seed=3)
    hourly = rt.bars("1h", carry=True)
    stream = market.pipe(hourly, ops.filter(bool), pass_through, rt.with_indicators(x=rt.sma(2)))
    assert repr(hourly) == "bars('1h', carry=True)"
    assert repr(stream) == (
        "synthetic_market(10, seed=3).pipe(bars('1h', carry=True), ops.filter(bool), "
        "pass_through, with_indicators(x=sma(2)))"
    )
    twice = "merge(synthetic_market(10, seed=3), synthetic_market(10, seed=3)).pipe(breakouts())"
    assert repr(rt.merge(market, market).pipe(rt.breakouts())) == twice
    assert repr(rx.merge(market, market).pipe(rt.breakouts())) == f"rx.{twice}"


def test_a_plan_shows_no_secret_and_no_data():
    frame = pd.DataFrame({"symbol": "A", "time": [pd.Timestamp("2026-03-02")], "price": 1.0})
    posted = rt.from_frame(frame).pipe(rt.post("http://127.0.0.1:9/hook?token=secret"))
    assert repr(rt.live(functools.partial(list, "secret"))) == "live(<partial>)"
    assert repr(posted) == "from_frame(<DataFrame>).pipe(post(...))"
    assert "secret" not in repr(
        rt.read_kafka("127.0.0.1:9", "t", settings={"sasl.password": "secret"})
    )


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (pd.DataFrame(), "read_bars(frame)"),
        ([], "from_iterable(events)"),
        ("a.csv", "read_bars(path)"),
    ],
)
def test_an_operator_that_is_given_data_says_what_to_write(data, advice):
    with pytest.raises(rt.ParameterError) as caught:
        rt.backtest(rt.close > 1)(data)
    assert f"{advice}.pipe(backtest(close > 1))" in str(caught.value)


@pytest.mark.parametrize(
    ("operator", "name"),
    [
        (ops.scan(max), "ops.scan"),
        (ops.take(5), "ops.take"),
        (ops.skip(5), "ops.skip"),
        (ops.pairwise(), "ops.pairwise"),
        (ops.distinct_until_changed(), "ops.distinct_until_changed"),
        (ops.buffer_with_count(2), "ops.buffer"),
        (ops.map_indexed(max), "ops.zip_with_iterable|ops.map_indexed"),
        (ops.filter_indexed(max), "ops.filter_indexed"),
        (ops.flat_map(rx.of), "ops.flat_map"),
        (ops.replay(), "ReplaySubject"),
        (ops.retry(2), "ops.retry"),
        (ops.concat(TICKS), "concat"),
        (ops.merge(rx.defer(lambda _: rx.zip(TICKS, TICKS))), "defer|merge"),
        (ops.merge(rx.Subject()), "Subject|merge"),
        (pass_through, "pass_through"),
    ],
)
def test_a_checkpoint_refuses_what_may_hold_state_when_it_is_built(
    operator, name, tmp_path, recognition
):
    with pytest.raises(rt.StateError, match=name if recognition else "cannot be saved"):
        TICKS.pipe(operator, rt.only_trades(), rt.checkpoint(tmp_path / "saved"))
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("after", [(), (rt.bars(),)], ids=["last", "before bars"])
@pytest.mark.parametrize(
    "wrap", [lambda operator: operator, rt.stateless], ids=["bare", "stateless"]
)
def test_a_checkpoint_compares_the_function_in_a_stock_operator(wrap, after, growing, tmp_path):
    def run(count, factor):
        scale = wrap(ops.map(lambda tick: tick._replace(price=tick.price * factor)))
        return collect(growing(count).pipe(scale, *after, rt.checkpoint(tmp_path / "saved")))

    run(100, 1)
    with pytest.raises(rt.StateError, match="<lambda> has changed, in a stock operator"):
        run(None, 100)
    assert run(None, 1)


def test_a_checkpoint_refuses_a_stock_operator_that_has_moved(growing, tmp_path):
    scale = ops.map(lambda tick: tick._replace(price=tick.price * 100))
    mean, saving = rt.with_indicators(mean=rt.sma(3)), rt.checkpoint(tmp_path / "saved")
    collect(growing(100).pipe(scale, mean, saving))
    with pytest.raises(rt.StateError, match="in a stock operator"):
        collect(growing().pipe(mean, scale, saving))
    saving = rt.checkpoint(tmp_path / "merged")
    collect(rx.merge(TICKS.pipe(scale), TICKS).pipe(saving))
    with pytest.raises(rt.StateError, match="in a stock operator"):
        collect(rx.merge(TICKS, TICKS.pipe(scale)).pipe(saving))


def both_widths(ticks):
    return rx.merge(*(ticks.pipe(rt.bars(width, flush=False)) for width in ("5min", "1h")))


def by_connect(ticks, saving):
    published, bars = ticks.pipe(ops.publish()), []
    both_widths(published).pipe(*saving).subscribe(bars.append)
    published.connect()
    return bars


@pytest.mark.parametrize(
    "run",
    [
        by_connect,
        lambda ticks, saving: collect(both_widths(ticks.pipe(ops.share())).pipe(*saving)),
        lambda ticks, saving: collect(ticks.pipe(ops.publish(both_widths), *saving)),
    ],
    ids=["connect", "share", "publish with a function"],
)
def test_two_branches_of_one_source_resume(run, growing, tmp_path):
    saving = [rt.checkpoint(tmp_path / "saved")]
    bars = run(growing(1000), saving) + run(growing(), saving)
    apart = [collect(TICKS.pipe(rt.bars(width, flush=False))) for width in ("5min", "1h")]
    assert sorted(bars) == sorted(apart[0] + apart[1])


def test_one_branch_of_a_published_source_may_have_the_checkpoint(growing, tmp_path):
    def run(count):
        published, bars, ticks = growing(count).pipe(ops.publish()), [], []
        published.pipe(rt.bars(), rt.checkpoint(tmp_path / "saved")).subscribe(bars.append)
        published.subscribe(ticks.append)
        published.connect()
        return bars, ticks

    first, second = run(1000), run(None)
    assert first[0] + second[0] == collect(TICKS.pipe(rt.bars(flush=False)))
    assert first[1] + second[1] == collect(TICKS)


def test_a_second_checkpoint_on_a_published_source_is_refused(tmp_path):
    published = TICKS.pipe(ops.publish())
    with published.pipe(rt.checkpoint(tmp_path / "a")).subscribe():
        second = published.pipe(rt.checkpoint(tmp_path / "b"))
        with pytest.raises(rt.StateError, match="must have one checkpoint"):
            second.subscribe()
