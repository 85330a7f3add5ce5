import calendar
import json
import random
from datetime import date
from decimal import Decimal
from itertools import combinations, pairwise

import pytest
import reactivex

from rxtrading import (
    CorporateRecord,
    GicsMap,
    Health,
    ParameterError,
    monitor,
    parse_time,
    price_earnings,
)
from rxtrading.core.streams.feed import Feed
from tests.support import collect


def month_end(month):
    """The end of that month, counting January 2011 as 1."""
    year, index = divmod(2011 * 12 + month - 1, 12)
    return date(year, index + 1, calendar.monthrange(year, index + 1)[1])


def report(end, months, eps=1, scale=0, symbol="A"):
    end = month_end(end) if isinstance(end, int) else date.fromisoformat(end)
    terms = {"eps": Decimal(str(eps)), "eps_scale": scale, "eps_months": months, "eps_end": end}
    return CorporateRecord(symbol, 0, "Earning", **terms)


def close(price=60, symbol="A", day=1):
    time = parse_time(f"2014-05-{day:02}T16:00")
    return CorporateRecord(symbol, time, "End Of Day", price=price and Decimal(price))


def run(records, *gics, **options):
    return collect(reactivex.from_iterable(records).pipe(price_earnings(*gics, **options)))


def chained(lengths):
    return [report(sum(lengths[: at + 1]), n, 10**at) for at, n in enumerate(lengths)]


SHAPES = [[12], [6, 6], [3, 3, 6], [3, 9], [3, 3, 3, 3], [9, 3], [6, 3, 3]]


@pytest.mark.parametrize(("rule", "lengths"), list(enumerate(SHAPES, 1)))
def test_each_rule_sums_its_reports_and_only_when_it_is_chosen(rule, lengths):
    records, total = [*chained(lengths), close()], int("1" * len(lengths))
    (row,) = run(records, rules=[rule])
    assert (row.earnings, row.rule, row.period_end) == (total, rule, date(2011, 12, 31))
    assert row.pe == pytest.approx(60 / total)
    assert run(records, rules={*range(1, 8)} - {rule})[0].earnings is None


@pytest.mark.parametrize(
    ("reports", "earnings"),
    [
        ([], None),
        ([report(3, 3), report(6, 3), report(12, 3), report(15, 3)], None),
        ([report(9, 6), report(12, 6)], None),
        ([report(6, 6), report(15, 9)], None),
        ([report("2011-06-15", 6), report(12, 6)], None),
        ([report(12, 6), report(6, 6)], 2),
        ([report(6, 6, 150, -2), report(12, 6, "0.2", 1)], 3.5),
        ([report(6, 6, "0.1", None), report(12, 6, "0.2")], 0.3),
        ([report(6, 6), report(12, 6), report(6, 6, 5)], 6),
        ([report(6, 6), report(12, 6), report(12, 12, 7), report(12, 6, 2)], 7),
        ([report(12, 12, 7), report(18, 6)], 7),
        ([report(12, 12, 7), report(18, 6), report(12, 6)], 2),
        ([report(24, 12, 7), report(12, 12)], 7),
        ([report(3, 3), report(12, 9), report(9, 9, 2), report(12, 3, 2)], 4),
        ([report(end, 3) for end in (5, 8, 11, 14)], 4),
        ([report(end, 1) for end in range(1, 13)], 12),
        ([report(end, 3) for end in ("2011-09-24", "2011-12-31", "2012-03-31", "2012-06-30")], 4),
    ],
)
def test_earnings_are_the_latest_chain_of_exactly_twelve_months(reports, earnings):
    assert run([*reports, close()])[0].earnings == earnings


def test_an_end_of_day_sees_only_its_own_symbols_earlier_reports():
    records = [close(), report(12, 12, 2), close(), close(symbol="B"), report(12, 12, 3), close()]
    assert [row.pe for row in run(records)] == [None, 30, None, 20]


@pytest.mark.parametrize(("eps", "price"), [(0, 60), (-2, 60), (2, None), (2, 0), (2, -60)])
def test_there_is_no_pe_unless_price_and_earnings_are_positive(eps, price):
    (row,) = run([report(12, 12, eps), close(price)])
    assert (row.earnings, row.pe) == (eps, None)


def test_reports_that_cannot_be_used_are_counted():
    health, good = Health(), report(12, 12)
    unchained = [report(month, 1) for month in range(13, 143, 2)]
    records = [good, good._replace(eps=None), report(12, 15), close()]
    records += [each._replace(symbol="B") for each in unchained]
    (row,) = collect(reactivex.from_iterable(records).pipe(price_earnings(), monitor(health)))
    assert (row.earnings, list(health.drops.values())) == (1, [1, 1, 1])


GICS = GicsMap(
    {"sector": dict.fromkeys("ABCDE", "All"), "industry": dict(zip("ABCDE", "xxxxy", strict=True))}
)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_industry_median_takes_in_the_whole_day_however_the_file_is_ordered(grouped, caplog):
    prices = {"A": [10, 12], "B": [20, 30], "C": [90], "D": [5, 5], "E": [40], "Z": [1]}
    records = [report(12, 12, -1 if symbol == "D" else 1, symbol=symbol) for symbol in prices]
    records += [close(p, s, day) for s, each in prices.items() for day, p in enumerate(each, 1)]
    records.sort(key=lambda r: (r.symbol if grouped else "", r.time))
    rows = run(records, GICS)
    assert [(r.symbol, r.date) for r in rows] == [(r.symbol, r.date) for r in records if r.price]
    assert {f"{row.symbol}{row.date.day}": row.industry_pe for row in rows} == {
        **dict.fromkeys(["A1", "B1", "C1", "D1"], 20),
        **dict.fromkeys(["A2", "B2", "D2"], 21),
        "E1": 40,
        "Z1": None,
    }
    assert (rows[0].industry, rows[0].relative_pe) == ("x", 0.5)
    assert "not in the map: Z" in caplog.text
    assert run(records, GICS, level="sector")[0].industry_pe == 30


def test_a_symbol_listed_twice_on_a_day_counts_once_in_the_median():
    reports = [report(12, 12, symbol=symbol) for symbol in "AB"]
    assert run([*reports, close(5), close(10), close(30, "B")], GICS)[0].industry_pe == 20


def test_a_level_that_there_is_no_map_for_is_refused():
    with pytest.raises(ParameterError, match="needs a map"):
        price_earnings(level="sector")
    with pytest.raises(ParameterError, match="no level"):
        price_earnings(GICS, level="sub-industry")


def best_years(reports):
    """The sums of the best chains, by trying every subset. Months are whole numbers here."""
    latest = sorted({(end, months): eps for end, months, eps in reports}.items())
    ranked = {}
    for size in range(1, 5):
        for chain in combinations(latest, size):
            periods = [period for period, _ in chain]
            joined = all(end - n == before for (before, _), (end, n) in pairwise(periods))
            if joined and sum(n for _, n in periods) == 12:
                ranked.setdefault((periods[-1][0], -size), set()).add(sum(e for _, e in chain))
    return ranked[max(ranked)] if ranked else {None}


def test_random_reports_resumed_anywhere_give_what_trying_every_subset_gives():
    rng, with_earnings = random.Random(2), 0
    for _ in range(60):
        shift, saved, reports = rng.randrange(3), None, []
        for number in range(12):
            end = 3 * rng.randint(1, 6) + 3 * (number // 2) + shift
            reports.append((end, rng.choice([3, 3, 3, 3, 6, 6, 9, 12]), 2**number))
            with Feed(price_earnings(), saved) as feed:
                ((row,),) = feed.push([report(*reports[-1]), close()])
                saved = json.loads(json.dumps(feed.save()))
            assert row.earnings in best_years(reports)
            with_earnings += row.earnings is not None
    assert with_earnings > 300


@pytest.mark.parametrize("wrong", [{"gics": "map.csv"}, {"rules": 3}])
def test_an_argument_of_the_wrong_kind_is_named(wrong):
    with pytest.raises(ParameterError, match=f"{next(iter(wrong))} must be"):
        price_earnings(**wrong)
