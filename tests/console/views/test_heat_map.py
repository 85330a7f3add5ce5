"""The view of sectors."""

from rxtrading import SectorSlice, from_iterable, sector_alerts
from rxtrading.apps.sectors.synthetic_orders import SyntheticOrders
from tests.console.frames import MINUTE, OPENING, Watched, line_with


def slices(sector, totals, mean=100.0, stdev=10.0):
    return [
        SectorSlice(sector, OPENING + at * MINUTE, at, shares, mean, stdev, shares > 125)
        for at, shares in enumerate(totals)
    ]


def test_a_cell_tells_the_deviations_from_normal_even_without_colour():
    watched = Watched(from_iterable(slices("Energy", [80, 95, 100, 105, 115, 122, 150])))
    frame = watched.frame(colour=False)
    assert line_with(frame, "▸Energy").split() == ["▸Energy", "▁▂▃▅▆█▲", "150", "100", "+5.0"]
    alert = "04 Mar 09:06 ▲ Energy 150 shares, normal 100 +5.0 σ"
    assert line_with(frame, "04 Mar 09:06 ▲").split() == alert.split()


def test_slices_with_no_normal_or_no_deviation_are_drawn():
    new, flat = slices("New", [5, 6], None, None), slices("Flat", [100, 101], stdev=0.0)
    frame = Watched(from_iterable(new + flat)).frame(160, 48, colour=False)
    assert line_with(frame, " New").split() == ["New", "----", "6", "–", "–"]
    assert line_with(frame, "▸Flat").split() == ["▸Flat", "▃▃██", "101", "100", "+inf"]


def test_the_selection_follows_the_alerts_until_the_user_moves_it():
    watched = Watched(from_iterable(slices("A", [100, 100]) + slices("B", [150, 100])))
    assert "▸B" in watched.frame()
    watched.press("up")
    watched.dashboard.watch(slices("B", [0, 0, 150])[2:])
    assert "▸A" in watched.frame()


def test_eleven_sectors_and_their_alerts_fit_80_by_24_when_the_query_emits_only_alerts():
    demo = SyntheticOrders()
    watched = Watched(demo.observable().pipe(sector_alerts(demo.gics)), timezone="America/New_York")
    frame = watched.frame()
    rows = frame.splitlines()[2:13]
    assert [row[1:23].strip() for row in rows] == sorted(set(demo.gics.names().values()))
    assert all(row.count("▇") + row.count("▲") >= 30 for row in rows)
    sector, minutes = demo.surges[-1]
    hour, minute = divmod(9 * 60 + 30 + minutes[-1], 60)
    assert f"{hour}:{minute:02} ▲ {sector}" in frame
