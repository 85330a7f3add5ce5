"""What a release stored opens and goes on, to what one unbroken run gives."""

import json

import pytest

import rxtrading as rt
from rxtrading.core.records import fields_of, has_fields
from tests.released import RELEASES, first_release, held_events, programs, put_checkpoint, stored

SAVED = {release: stored(release, "state") for release in RELEASES}
BARS = list(programs.synthetic_bars())


def flat(value):
    if has_fields(value):
        value = list(fields_of(value).values())
    if isinstance(value, list | tuple):
        return [each for part in value for each in flat(part)]
    return [value]


def close_to(expected):
    return [
        pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value
        for value in flat(expected)
    ]


def each_of(kind):
    return [(commit, name) for commit, release in SAVED.items() for name in release[kind]]


@pytest.fixture(scope="module")
def indicators():
    """Where a call must say more than it did, it is made as the refusal advises."""
    made = programs.indicators({name for each in SAVED.values() for name in each["built_in"]})
    for name in ("beta", "correl", "add", "sub", "mult", "div"):
        made[name] = made[name].of(rt.high, rt.low)
    return made


@pytest.mark.parametrize(("commit", "name"), each_of("indicators"))
def test_a_saved_indicator_goes_on(commit, name, indicators):
    indicator, then = indicators[name], SAVED[commit]["indicators"][name]
    unbroken = indicator.over(BARS)
    assert flat(unbroken[-1]) == close_to(then["last"])
    assert then["last"] is not None or name in ("acos", "asin")  # prices are outside their domain
    for cut, state in zip(programs.CUTS, then["states"], strict=True):
        running = indicator.start(state)
        middle = [running.update(bar) for bar in BARS[cut : cut + 3]]
        upgraded = indicator.start(json.loads(json.dumps(running.save())))
        assert flat([*middle, *map(upgraded.update, BARS[cut + 3 :])]) == close_to(unbroken[cut:])


@pytest.mark.parametrize(("commit", "name"), each_of("checkpoints"))
def test_a_checkpoint_goes_on(commit, name, tmp_path):
    then, operators = SAVED[commit]["checkpoints"][name], programs.pipelines()[name]
    files, saving = programs.write_ticks(tmp_path), rt.checkpoint(tmp_path / "saved")
    put_checkpoint(tmp_path / "saved", then["text"])
    resumed = programs.events(files, operators, saving)
    assert len(resumed) == then["after"] > 0
    unbroken = programs.events(files, operators, rt.checkpoint(tmp_path / "unbroken"))
    assert flat(resumed) == close_to(unbroken[then["before"] :])
    assert programs.events(files, operators, saving) == []


@pytest.mark.parametrize("name", held_events.pipelines())
def test_partial_matches_and_open_windows_go_on_to_what_the_release_gave(name, tmp_path):
    then = stored("daeaf1d", "held_events")[name]
    files, operators = held_events.write_ticks(tmp_path), held_events.pipelines()[name]
    put_checkpoint(tmp_path / "saved", then["text"])
    resumed = held_events.lines(files, operators, tmp_path / "saved")
    assert flat(resumed[: len(then["after"])]) == close_to(then["after"]) != []


SURGE = [(500, 150, pytest.approx((4 * 50**2 / 3) ** 0.5))]


@pytest.mark.parametrize("commit", RELEASES)
def test_a_sector_baseline_goes_on(commit, tmp_path):
    _, today = programs.write_orders(tmp_path)
    (tmp_path / "baseline.json").write_text(SAVED[commit]["baseline"])
    found = programs.alerts([today], baseline=tmp_path / "baseline.json")
    assert [(alert.shares, alert.mean, alert.stdev) for alert in found] == SURGE


@pytest.mark.parametrize("commit", RELEASES)
def test_a_checkpoint_of_sector_alerts_goes_on(commit, tmp_path):
    logs = programs.write_orders(tmp_path)
    put_checkpoint(tmp_path, SAVED[commit]["sector_checkpoint"])
    found = programs.alerts(logs, rt.checkpoint(tmp_path))
    assert [(alert.shares, alert.mean, alert.stdev) for alert in found] == SURGE


@pytest.mark.parametrize("name", first_release.queries())
def test_statistics_of_a_frame_go_on_to_the_rows_that_the_first_release_gave(name):
    then = stored("3ee00f2", "statistics")[name]
    put_checkpoint(name, then["text"])
    rows = first_release.rows(name, first_release.ROWS, name)
    assert flat(rows) == close_to(then["after"]) != []


def ring(values, size=1_000_000):
    return {"record": ["Ring", [["_values"], [{"deque": [values, size]}]]]}


SECOND = 10**9
NOW = 1_700_000_004 * SECOND


@pytest.mark.parametrize(
    ("over", "times", "values", "expected"),
    [
        ("3s", [NOW - ago * SECOND for ago in (3, 2, 1)], [1.0, 9.0, 2.0], [7, 7]),
        (None, [0] * 4, [5.0, 1.0, 9.0, 2.0], [5, 6]),
    ],
)
def test_a_median_by_time_goes_on_from_its_one_sorted_list(over, times, values, expected):
    state = [{"tuple": [ring(times), ring(values), sorted(values)]}]
    saved = {"indicator": f"moving('median', {over!r})", "version": 2, "state": state}
    running = rt.indicators.moving("median", over).start(saved)
    ticks = rt.Tick("A", NOW, 7.0), rt.Tick("A", NOW + SECOND, 8.0)
    assert list(map(running.update, ticks)) == expected
