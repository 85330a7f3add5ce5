import json
import random
import shutil
import statistics
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import reactivex

from rxtrading import (
    GicsMap,
    Health,
    InputError,
    Order,
    OutputError,
    ParameterError,
    StateError,
    monitor,
    sector_alerts,
    to_frame,
)
from rxtrading.apps.sectors import resends
from rxtrading.apps.sectors.fix.decoder import FixDecoder
from rxtrading.apps.sectors.synthetic_orders import SyntheticOrders
from rxtrading.core.streams.feed import Feed
from rxtrading.core.streams.scope import Scope
from tests.apps.sectors.fix_messages import DAYS
from tests.apps.sectors.fix_messages import order as fix_order
from tests.support import ROOT, collect

SECTORS = {"IBM": "Technology", "SUNW": "Technology", "XOM": "Energy"}
GICS = GicsMap({"sector": SECTORS, "industry": {"IBM": "Services", "XOM": "Oil"}})
VERSION_1 = ROOT / "tests/released/3ee00f2/sector-baseline.json"
NEW_YORK = ZoneInfo("America/New_York")


def at(clock, day=DAYS[0], zone=NEW_YORK):
    return int(datetime.fromisoformat(f"{day}T{clock}").replace(tzinfo=zone).timestamp()) * 10**9


def daily(totals, days=DAYS):
    return [Order("IBM", at("09:30", day), n) for n, day in zip(totals, days, strict=False)]


def run(orders, health=None, **options):
    query = sector_alerts(GICS, **options)
    return collect(reactivex.from_iterable(orders).pipe(query, monitor(health or Health())))


def totals(orders, **options):
    """Slice, sector and shares wherever there are any; and the drops."""
    health = Health()
    slices = run(orders, health, every_slice=True, **options)
    return [(each.slice, each.sector, each.shares) for each in slices if each.shares], health.drops


def test_255_is_normal_and_256_is_not():
    assert run(daily([100, 200] * 5 + [255])) == []
    (alert,) = run(daily([100, 200] * 5 + [256]))
    assert alert[:5] == ("Technology", at("09:30", DAYS[10]), 0, 256, 150)
    assert alert.stdev == pytest.approx(52.7046, abs=5e-5)


@pytest.mark.parametrize("usual", [100, 0.1])
def test_the_threshold_is_strict(usual):
    assert run(daily([usual] * 11)) == []
    assert [(a.mean, a.stdev) for a in run(daily([usual] * 10 + [usual + 1]))] == [(usual, 0)]


def test_nine_days_are_too_few_and_the_run_says_so_once(caplog):
    assert run(daily([100] * 9 + [10**6])) == []
    assert caplog.text.count("history is too short") == 1


def test_slice_0_follows_daylight_saving():
    utc = ZoneInfo("UTC")
    times = [
        at("13:30", "2024-11-01", utc),
        *(at(t, "2024-11-04", utc) for t in ("13:30", "14:30")),
    ]
    found = totals([Order("IBM", time, 5) for time in times])
    assert found == ([(0, "Technology", 5)] * 2, {"outside the day": 1})


def test_the_day_holds_its_open_and_not_its_close():
    times = [at("09:30") - 1, at("09:30"), at("09:31") - 1, at("16:00") - 1, at("16:00")]
    found = totals([Order("XOM", time, 1) for time in times])
    assert found == ([(0, "Energy", 2), (389, "Energy", 1)], {"outside the day": 2})


def test_hours_zone_slice_and_level_can_be_chosen():
    tokyo = ZoneInfo("Asia/Tokyo")
    orders = [
        Order("XOM", at(clock, zone=tokyo), 1) for clock in ("08:59", "09:00", "09:59", "10:00")
    ]
    found = totals(
        orders, hours="9:00-10:00", timezone="Asia/Tokyo", slice="25min", level="industry"
    )
    assert found == ([(0, "Oil", 1), (2, "Oil", 1)], {"outside the day": 2})


def test_an_ignored_order_has_the_first_reason_that_applies_and_opens_no_slice(caplog):
    clocks = {"IBM": "11:00", "EARLY": "08:00", "LATE": "09:45", "AHEAD": "12:00", "XOM": "11:00"}
    assert totals([Order(symbol, at(clock), 1) for symbol, clock in clocks.items()]) == (
        [(90, "Energy", 1), (90, "Technology", 1)],
        {"outside the day": 1, "late": 1, "unmapped": 1},
    )
    assert "starts at 2024-10-07T11:00" in caplog.text and "'AHEAD' is not in" in caplog.text


def test_an_order_after_the_close_closes_the_slice_for_good():
    with Feed(sector_alerts(GICS, every_slice=True)) as feed:
        assert feed.push([Order("IBM", at("15:59"), 7)]) == []
        (closed,) = feed.push([Order("IBM", at("16:00"), 1), Order("IBM", at("15:59"), 1)])
        assert [(each.sector, each.shares) for each in closed] == [("Energy", 0), ("Technology", 7)]
        assert feed.finish() == [] and feed.scope.health.drops["late"] == 1


def test_a_resend_needs_the_mark_and_a_known_sender_and_id():
    first = Order("IBM", at("09:30"), 1, "A", "7")
    marked = first._replace(possible_duplicate=True)
    others = [first, marked._replace(sender="B"), marked._replace(id="8")]
    later, tomorrow = (marked._replace(time=at("10:00", day)) for day in DAYS[:2])
    found = totals([first, marked, *others, others[2], later, tomorrow])
    assert found == ([(0, "Technology", 4), (30, "Technology", 1)], {"resent": 3})


@pytest.mark.parametrize(
    ("symbol", "clock", "reason"),
    [("IBM", "09:29", "outside the day"), ("NONE", "09:30", "unmapped")],
)
@pytest.mark.parametrize("marked_first", [False, True])
def test_the_second_of_two_is_a_resend_though_the_first_was_ignored(
    symbol, clock, reason, marked_first
):
    first = Order(symbol, at(clock), 1, "A", "7", marked_first)
    second = Order("IBM", at("09:31"), 1, "A", "7", not marked_first)
    other = Order("XOM", at("09:30"), 5, "A", "8")
    for orders in [first, other, second], [first, second, other]:
        assert totals(orders) == ([(0, "Energy", 5)], {reason: 1, "resent": 1})


def test_a_baseline_that_was_learned_with_another_map_is_refused(tmp_path):
    run(daily([100] * 10), baseline=tmp_path / "normal.json")
    other = GicsMap({"sector": {"IBM": "Information Technology"}})
    with pytest.raises(StateError, match="none of the map's names"):
        collect(reactivex.empty().pipe(sector_alerts(other, baseline=tmp_path / "normal.json")))


def test_slices_are_written_on_the_exchanges_clock():
    slices = reactivex.from_iterable(daily([1])).pipe(sector_alerts(GICS, every_slice=True))
    assert to_frame(slices).time[0].isoformat() == "2024-10-07T09:30:00-04:00"


def from_fix(*more_fields):
    """Orders of 1, 10, 100, ... shares that all have one sender and id."""
    log = (fix_order("IBM", 10**n, at("09:30"), *more) for n, more in enumerate(more_fields))
    return list(FixDecoder(Scope(), "test").feed(b"".join(log)))


def test_two_clients_of_one_sender_may_use_one_id():
    a, b, marked = (115, "A"), (115, "B"), (43, "Y")
    orders = from_fix([a], [b, marked], [marked], [a, marked], [b, marked])
    assert totals(orders) == ([(0, "Technology", 111)], {"resent": 2})
    assert orders[0] == ("IBM", at("09:30"), 1, "DESK", "1", False)


def test_a_copy_that_overtakes_its_original_counts_once_also_across_a_save():
    copy, original = from_fix([(43, "Y")], [])
    tomorrow = original._replace(time=at("09:31", DAYS[1]))
    expected = [(0, "Technology", 1), (1, "Technology", 10)], {"resent": 1}
    assert totals([copy, original, tomorrow]) == expected
    with Feed(sector_alerts(GICS)) as feed:
        feed.push([copy])
        saved = json.loads(json.dumps(feed.save()))
    with Feed(sector_alerts(GICS), saved) as feed:
        feed.push([original])
        assert feed.scope.health.drops == {"resent": 1}


def test_state_of_version_1_still_knows_the_resend_of_a_clients_order():
    with Feed(sector_alerts(GICS)) as feed:
        saved = feed.save()
    shares = {"dict": [["Technology"], [5]]}
    saved[0] |= {"version": 1, "state": {"tuple": [at("09:30"), shares, ["DESK\x011"], []]}}
    with Feed(sector_alerts(GICS, every_slice=True), saved) as feed:
        feed.push(from_fix([(115, "A"), (43, "Y")], [(115, "B")]))
        assert feed.finish()[0][1].shares == 15


def test_remembered_ids_are_bounded(monkeypatch):
    monkeypatch.setattr(resends, "REMEMBERED_ORDERS", 10)
    orders = [Order("IBM", at("09:30"), 1, "A", str(id)) for id in range(1001)]
    with Feed(sector_alerts(GICS)) as feed:
        feed.push(orders + [each._replace(possible_duplicate=True) for each in orders[-10:]])
        assert feed.scope.health.drops == {"resent": 10} and len(json.dumps(feed.save())) < 1500


def test_a_rename_is_picked_up_while_running_and_applies_from_its_date(tmp_path):
    renames = tmp_path / "renames.csv"
    renames.write_text("date,old,new\n")
    with Feed(sector_alerts(GICS, renames=renames, every_slice=True)) as feed:
        slices = feed.push([Order("SUNW", at("09:30"), 1)])
        renames.write_text(f"date,old,new\n{DAYS[1]},SUNW,JAVA\n")
        for day in DAYS[:2]:
            time = at("09:30", day)
            slices += feed.push([Order("SUNW", time, 10), Order("JAVA", time, 100)])
        assert [burst[1].shares for burst in slices + feed.finish()] == [11, 100]


def random_orders(chance):
    days = [date(2024, 10, 20) + timedelta(days=n) for n in sorted(chance.sample(range(30), 18))]
    clocks = ["09:00", "09:30", "09:30:59", "09:31", "12:00", "15:59:59", "17:00"]
    return [
        Order(chance.choice([*SECTORS, "NONE"]), at(clock, day), chance.choice([1, 2, 2.5, 90]))
        for day in days
        for clock in sorted(chance.choices(clocks, k=chance.randrange(12)))
    ]


def by_the_definition(orders, days, min_days):
    shares = defaultdict(Counter)
    for order in orders:
        moment = datetime.fromtimestamp(order.time // 10**9, NEW_YORK)
        number = moment.hour * 60 + moment.minute - 570
        if 0 <= number < 390 and order.symbol in SECTORS:
            shares[moment.date(), number][SECTORS[order.symbol]] += order.shares
    for day, number in sorted(shares):
        earlier = sorted({other for other, _ in shares if other < day})[-days:]
        for sector in ("Energy", "Technology"):
            past = [shares.get((other, number), Counter())[sector] for other in earlier]
            mean = statistics.mean(past) if past else None
            stdev = statistics.stdev(past) if len(past) > 1 else None
            total = shares[day, number][sector]
            alert = len(past) >= min_days and total > mean + 2 * stdev
            yield sector, number, total, pytest.approx(mean), pytest.approx(stdev), alert


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.slow
def test_any_orders_give_the_defined_result_however_they_are_cut_saved_or_rerun(seed, tmp_path):
    chance = random.Random(seed)
    orders, options = random_orders(chance), {"days": 5, "min_days": 3, "every_slice": True}
    whole = run(orders, **options)
    assert [(each.sector, *each[2:]) for each in whole] == list(by_the_definition(orders, 5, 3))

    resumed, saved = [], None
    for start in range(0, len(orders) + 7, 7):
        with Feed(sector_alerts(GICS, **options), saved) as feed:
            bursts = feed.push(orders[start : start + 7]) if orders[start:] else feed.finish()
            resumed += [each for burst in bursts for each in burst]
            saved = json.loads(json.dumps(feed.save()))
    assert resumed == whole

    by_day, options["baseline"] = defaultdict(list), tmp_path / "baseline.json"
    for order in orders:
        by_day[order.time // (86_400 * 10**9)].append(order)
    each_day_twice = [(run(day, **options), run(day, **options)) for day in by_day.values()]
    assert all(first == again for first, again in each_day_twice)
    assert [each for first, _ in each_day_twice for each in first] == whole
    assert len(json.loads(options["baseline"].read_text())["days"]) == 10


def test_a_slice_fed_again_is_replaced_and_the_others_stay(tmp_path):
    path = tmp_path / "baseline.json"
    run([Order("XOM", at("09:30"), 1), Order("XOM", at("09:31"), 2)], baseline=path)
    run([Order("IBM", at("09:30"), 5)], baseline=path)
    tomorrow = [Order("IBM", at(clock, DAYS[1]), 1) for clock in ("09:30", "09:31")]
    assert [each.mean for each in run(tomorrow, baseline=path, every_slice=True)] == [0, 5, 2, 0]


def test_a_baseline_of_version_1_opens_and_fewer_days_do_not_shrink_it(tmp_path):
    path = shutil.copy(VERSION_1, tmp_path)
    run(daily([1], DAYS[10:]), baseline=path, days=2, min_days=2)
    assert [(a.shares, a.mean) for a in run(daily([256], DAYS[10:]), baseline=path)] == [(256, 150)]


@pytest.mark.parametrize(
    ("damage", "options", "said"),
    [
        (lambda text: text[:200], {}, "damaged"),
        (lambda text: "", {}, "damaged"),
        (lambda text: "[]", {}, "not a sector baseline"),
        (lambda text: text.replace("[100]", '["100"]'), {}, "damaged"),
        (lambda text: text.replace("[100]", "[NaN]"), {}, "damaged"),
        (lambda text: text.replace("[100]", "[1,2]"), {}, "damaged"),
        (lambda text: text.replace("2024-10-07", "Monday"), {}, "damaged"),
        (lambda text: text.replace('"hours"', '"ours"'), {}, "it has no 'hours'"),
        (lambda text: text.replace('"version":1', '"version":2'), {}, "later rxtrading"),
        (str, {"hours": "09:00-16:00"}, "hours '09:30-16:00'"),
        (str, {"slice": "5min"}, "slice '1min'"),
        (str, {"level": "industry"}, "level 'sector'"),
        (str, {"timezone": "Europe/London"}, "timezone 'America/New_York'"),
    ],
)
def test_a_baseline_that_does_not_fit_is_refused_and_left_alone(tmp_path, damage, options, said):
    path, text = tmp_path / "baseline.json", damage(VERSION_1.read_text())
    path.write_text(text)
    with pytest.raises(StateError, match=said):
        run(daily([1, 2]), baseline=path, **options)
    assert path.read_text() == text


def test_a_baseline_that_could_not_be_written_is_refused_before_any_order(tmp_path):
    with pytest.raises(OutputError, match="its folder is missing"):
        run([], baseline=tmp_path / "nowhere" / "baseline.json")


@pytest.mark.parametrize(
    "options",
    [
        {"hours": "16:00-09:30"},
        {"hours": "9-16"},
        {"slice": "1ms"},
        {"timezone": "Mars"},
        {"level": "sub-industry"},
        {"days": 1},
        {"min_days": 31},
        {"deviations": float("nan")},
    ],
)
def test_a_wrong_option_is_refused_when_the_query_is_built(options):
    with pytest.raises(ParameterError):
        sector_alerts(GICS, **options)


def test_events_that_are_no_orders_are_named():
    with pytest.raises(InputError, match="expected an Order, not 5"):
        run([5])


def test_the_synthetic_orders_alert_exactly_where_surges_were_planted():
    demo = SyntheticOrders(seed=3)
    alerts = collect(demo.observable().pipe(sector_alerts(demo.gics)))
    planted = [(sector, number) for sector, slices in demo.surges for number in slices]
    assert [(alert.sector, alert.slice) for alert in alerts] == planted != []
