import json
import random
from datetime import date
from decimal import Decimal

import pytest
import reactivex

from rxtrading import (
    CorporateRecord,
    InputError,
    ParameterError,
    cleaned_records,
    dividend_findings,
    parse_time,
)
from rxtrading.core.streams.feed import Feed
from tests.support import collect


def at(day, hour):
    return parse_time(f"2012-05-{day:02}T{hour:02}:00")


def dividend(day=1, amount="0.5", ex=28, *, hour=9, symbol="A", **changes):
    fields = {"market_level": "1", "status": "APPD", "delete_marker": 0} | changes
    terms = {"amount": amount and Decimal(amount), "ex_date": ex and date(2012, 5, ex)}
    return CorporateRecord(symbol, at(day, hour), "Dividend", **terms, **fields)


def close(day, symbol="A", hour=16):
    return CorporateRecord(symbol, at(day, hour), "End Of Day", price=Decimal(10))


def numbered(records):
    return [record._replace(line=line) for line, record in enumerate(records, 1)]


def run(query, records):
    return collect(reactivex.from_iterable(numbered(records)).pipe(query))


D = dividend()


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([D, dividend(amount="0.50")], [(1, 1)]),
        ([D, D, D], [(1, 1), (1, 2)]),
        ([D, dividend(amount="0.6"), close(1, hour=9), close(9, "B"), D], [(1, 1)]),
        ([D, dividend(hour=10), dividend(ex=27), dividend(symbol="B")], []),
        ([D, dividend(market_level="2")], []),
        ([D, dividend(market_level="2"), D], [(1, 1)]),
        ([dividend(market_level=None)] * 2, [(1, 1)]),
        ([D, dividend(status="PROP"), dividend(status=None)], []),
        ([dividend(status="PROP")] * 2 + [D], []),
        ([D, dividend(delete_marker=1), dividend(delete_marker=1), D], [(1, 1)]),
        ([dividend(amount="0")] * 2, [(1, 1)]),
        ([dividend(amount=None)] * 2, [(3, 1), (3, 2)]),
        ([dividend(ex=None, status="PROP"), dividend(ex=None, delete_marker=1)], [(3, 1), (3, 2)]),
        ([dividend(ex=3), close(2), close(4)], [(2, 1)]),
        ([dividend(ex=3), close(3), close(4)], []),
        ([dividend(ex=3), close(3, "B"), dividend(4)], [(2, 1)]),
        ([dividend(ex=3), close(2), close(4, "B")], []),
        ([dividend(ex=3), dividend(3)], []),
        ([dividend(ex=1), close(2)], [(2, 1)]),
        ([dividend(2, ex=1), close(3)], []),
        ([close(1), close(3), dividend(4, ex=2), dividend(4, ex=3)], [(2, 3)]),
        ([close(1), dividend(4, ex=2), dividend(4, ex=2)], [(1, 2), (2, 3)]),
        ([dividend(amount=None), dividend(4, ex=2)], [(3, 1), (2, 2)]),
        ([dividend(ex=3, status="PROP"), dividend(ex=3, delete_marker=1), close(4)], []),
        ([dividend(ex=3), dividend(ex=3, market_level="2"), close(4)], [(2, 1), (2, 2)]),
    ],
)
def test_the_six_rules_find_these_lines_and_no_others(records, expected):
    assert [(each.rule, each.line) for each in run(dividend_findings(), records)] == expected


def test_a_missing_end_of_day_is_reported_as_soon_as_the_ex_date_is_passed():
    with Feed(dividend_findings()) as feed:
        assert feed.push(numbered([dividend(ex=3), close(2)])) == []
        ((finding,),) = feed.push([close(4)])
    assert finding[:5] == ("A", at(1, 9), "missing_end_of_day", 2, 1)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([1, 4, 5, 6], []),
        ([1, 5, 6], [(1, 1)]),
        ([1, 4, 6], [(1, 1)]),
        ([1, 4, 5], [(1, 1)]),
        ([1], [(1, 1), (1, 2), (1, 3)]),
        ([2], [(2, 1), (2, 2), (2, 5)]),
        ([3], [(3, 5)]),
    ],
)
def test_a_rule_that_is_not_chosen_has_no_effect(rules, expected):
    changes = [
        {},
        {"market_level": "2"},
        {"status": "PROP"},
        {"delete_marker": 1},
        {"amount": None},
    ]
    records = [*(dividend(ex=2, **change) for change in changes), close(3)]
    assert [
        (each.rule, each.line) for each in run(dividend_findings(rules=rules), records)
    ] == expected


@pytest.mark.parametrize("rules", [[], [7], ["1"]])
def test_an_unknown_rule_is_refused(rules):
    with pytest.raises(ParameterError, match="numbers 1 to 6"):
        dividend_findings(rules=rules)


def test_too_many_records_on_one_day_are_refused(monkeypatch):
    monkeypatch.setattr("rxtrading.apps.corporate.dividends.MAX_WAITING", 2)
    with pytest.raises(InputError, match="line 3: A has over 2 records on one day"):
        run(dividend_findings(), [D, close(1), close(1)])


def by_the_book(records):
    """The rules, applied to the whole file at once."""
    dividends = [r for r in records if r.type == "Dividend"]
    found = [(3, r.line) for r in dividends if None in (r.amount, r.ex_date)]
    live = [r for r in dividends if (3, r.line) not in found]
    live = [r for r in live if r.status == "APPD" and r.delete_marker != 1]
    for r in live:
        own = [other for other in records if other.symbol == r.symbol]
        if any(o.line > r.line and o[:7] == r[:7] for o in live):
            found.append((1, r.line))
        elif own[0].date <= r.ex_date < own[-1].date and not any(
            o.type == "End Of Day" and o.date == r.ex_date for o in own
        ):
            found.append((2, r.line))
    return sorted(found)


def random_file(rng):
    records = [close(day, s, rng.choice([0, 9, 16])) for day in range(2, 8) for s in "AB"]
    records = rng.sample(records, 7)
    for _ in range(8):
        like = dividend(rng.randint(2, 7), ex=rng.randint(1, 8), symbol=rng.choice("AB"))
        changes = [{}, {}, {}, {"amount": None}, {"market_level": "2"}, {"status": "DECL"}]
        changes += [{"delete_marker": 1}, {"amount": Decimal("0.500")}, {"ex_date": None}]
        records += [like._replace(**rng.choice(changes)) for _ in range(rng.randint(1, 4))]
    rng.shuffle(records)
    grouped = rng.random() < 0.5
    return numbered(sorted(records, key=lambda r: (r.symbol if grouped else "", r.time)))


def test_random_files_grouped_or_interleaved_and_resumed_anywhere_follow_the_rules():
    rng, rules_seen = random.Random(1), set()
    for _ in range(150):
        records = random_file(rng)
        expected, cut = by_the_book(records), rng.randrange(len(records))
        with Feed(dividend_findings()) as feed:
            bursts = feed.push(records[:cut])
            saved = json.loads(json.dumps(feed.save()))
        with Feed(dividend_findings(), saved) as feed:
            bursts += feed.push(records[cut:]) + feed.finish()
        assert sorted((each.rule, each.line) for burst in bursts for each in burst) == expected

        kept = [r for r in records if not {(1, r.line), (3, r.line)} & set(expected)]
        cleaned = run(cleaned_records(), records)
        assert sorted(cleaned, key=lambda r: r.symbol) == sorted(kept, key=lambda r: r.symbol)
        rules_seen |= {rule for rule, _ in expected}
    assert rules_seen == {1, 2, 3}
