"""What a release stored opens and goes on, to what one unbroken run gives."""

import json
from pathlib import Path

import pytest

import rxtrading as rt
from rxtrading.core.records import fields_of, has_fields
from tests.released import stored

RELEASES = {
    commit: json.loads(Path(__file__).with_name(f"{commit}.json").read_text())
    for commit in ("3ee00f2", "daeaf1d")
}
BARS = list(stored.synthetic_bars())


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
    return [(commit, name) for commit, release in RELEASES.items() for name in release[kind]]


@pytest.fixture(scope="module")
def indicators():
    """Where a call must say more than it did, it is made as the refusal advises."""
    made = stored.indicators({name for each in RELEASES.values() for name in each["built_in"]})
    for name in ("beta", "correl", "add", "sub", "mult", "div"):
        made[name] = made[name].of(rt.high, rt.low)
    return made


@pytest.mark.parametrize(("commit", "name"), each_of("indicators"))
def test_a_saved_indicator_goes_on(commit, name, indicators):
    indicator, then = indicators[name], RELEASES[commit]["indicators"][name]
    unbroken = indicator.over(BARS)
    assert flat(unbroken[-1]) == close_to(then["last"])
    assert then["last"] is not None or name in ("acos", "asin")  # prices are outside their domain
    for cut, state in zip(stored.CUTS, then["states"], strict=True):
        running = indicator.start(state)
        middle = [running.update(bar) for bar in BARS[cut : cut + 3]]
        upgraded = indicator.start(json.loads(json.dumps(running.save())))
        assert flat([*middle, *map(upgraded.update, BARS[cut + 3 :])]) == close_to(unbroken[cut:])


@pytest.mark.parametrize(("commit", "name"), each_of("checkpoints"))
def test_a_checkpoint_goes_on(commit, name, tmp_path):
    then, operators = RELEASES[commit]["checkpoints"][name], stored.pipelines()[name]
    files, saving = stored.write_ticks(tmp_path), rt.checkpoint(tmp_path / "saved")
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/checkpoint.jsonl").write_text(then["text"], newline="\n")
    resumed = stored.events(files, operators, saving)
    assert len(resumed) == then["after"] > 0
    unbroken = stored.events(files, operators, rt.checkpoint(tmp_path / "unbroken"))
    assert flat(resumed) == close_to(unbroken[then["before"] :])
    assert stored.events(files, operators, saving) == []


SURGE = [(500, 150, pytest.approx((4 * 50**2 / 3) ** 0.5))]


@pytest.mark.parametrize("commit", RELEASES)
def test_a_sector_baseline_goes_on(commit, tmp_path):
    _, today = stored.write_orders(tmp_path)
    (tmp_path / "baseline.json").write_text(RELEASES[commit]["baseline"])
    found = stored.alerts([today], baseline=tmp_path / "baseline.json")
    assert [(alert.shares, alert.mean, alert.stdev) for alert in found] == SURGE


@pytest.mark.parametrize("commit", RELEASES)
def test_a_checkpoint_of_sector_alerts_goes_on(commit, tmp_path):
    logs = stored.write_orders(tmp_path)
    (tmp_path / "checkpoint.jsonl").write_text(RELEASES[commit]["sector_checkpoint"], newline="\n")
    found = stored.alerts(logs, rt.checkpoint(tmp_path))
    assert [(alert.shares, alert.mean, alert.stdev) for alert in found] == SURGE
