import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from reactivex import operators

from rxtrading import ParameterError, synthetic_market
from rxtrading.core.columns import recut
from rxtrading.core.streams.saving import resume_from, save_state
from rxtrading.core.streams.scope import Scope
from rxtrading.io.synthetic import synthetic_batches
from tests.support import collect


@pytest.fixture(scope="module")
def week():
    batches = list(synthetic_batches())
    frame = pd.DataFrame(
        {
            "code": np.concatenate([batch.codes for batch in batches]),
            "window": np.concatenate([batch.time for batch in batches]) // (300 * 10**9),
            "price": np.concatenate([batch.price for batch in batches]),
        }
    )
    closes = frame.groupby(["window", "code"]).price.last()
    return batches[0].symbols, np.bincount(frame.code), closes


def test_it_has_the_real_weeks_symbols_exchanges_and_indices(week):
    symbols, prices, _ = week
    share = pd.Series(prices / prices.sum(), symbols.names)
    assert (share > 0).sum() == 5183
    assert share[list(symbols.indices)].sum() == pytest.approx(0.82, abs=0.005)
    by_exchange = share.groupby(lambda symbol: symbol.split(".")[1]).sum()
    assert dict(by_exchange) == pytest.approx({"ETR": 0.54, "FR": 0.36, "NL": 0.10}, abs=0.005)


def test_it_has_a_long_tail_and_about_thirty_prices_a_bar(week):
    _, prices, closes = week
    assert np.median(prices) < prices.mean() / 20
    assert 28 < prices.sum() / len(closes) < 32


def test_it_lasts_long_enough_for_real_buys_and_sells(week):
    closes = week[2].unstack()
    from_zero = pd.concat([closes.iloc[:1] * 0, closes], ignore_index=True)
    fast, slow = (from_zero.ewm(span=n, adjust=False, ignore_na=True).mean() for n in (38, 100))
    turns = np.sign(fast - slow).diff()
    assert (turns == -2).sum().sum() > 100
    assert (turns == 2).sum().sum() > 30


def test_a_seed_gives_one_market_however_it_is_cut():
    ticks = collect(synthetic_market(5000, symbols=20))
    assert len(ticks) == 5000
    assert all(a.time <= b.time and a.price > 0 for a, b in pairwise(ticks))
    assert collect(synthetic_market(5000, symbols=20, batch_size=7)) == ticks
    assert collect(synthetic_market(3000, symbols=20)) == ticks[:3000]
    assert collect(synthetic_market(5000, symbols=20, seed=1)) != ticks


def test_a_huge_market_starts_at_once():
    assert len(collect(synthetic_market(10**12).pipe(operators.take(3)))) == 3


@pytest.mark.parametrize("size", [1, 99, 100, 250, 1000, 5000])
def test_recut_batches_are_full_but_for_the_last(size):
    batches = list(synthetic_batches(1000, symbols=9, batch_size=100))
    cut = list(recut(batches, size))
    assert {len(batch) for batch in cut[:-1]} <= {size}
    assert [tick for batch in cut for tick in batch] == [t for batch in batches for t in batch]


def test_a_saved_market_goes_on_where_it_was():
    with Scope().subscribing() as scope:
        first = collect(synthetic_market(700, symbols=5, batch_size=64))
    with Scope().subscribing() as resumed:
        resume_from(resumed, json.loads(json.dumps(save_state(scope))))
        rest = collect(synthetic_market(1000, symbols=5, batch_size=300))
    assert first + rest == collect(synthetic_market(1000, symbols=5))


@pytest.mark.parametrize("wrong", [{"events": -1}, {"symbols": 0}, {"seed": -1}, {"batch_size": 0}])
def test_a_wrong_parameter_is_refused_at_once(wrong):
    with pytest.raises(ParameterError, match=next(iter(wrong))):
        synthetic_market(**wrong)
