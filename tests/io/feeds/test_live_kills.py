"""A live process that is killed again and again, beside an exchange that misbehaves."""

import random
import signal
import subprocess
import sys
import time

import pytest

from rxtrading import bars, crossovers, from_iterable, post, read_ticks, write_rows
from rxtrading.indicators import ema
from rxtrading.io.sinks.output_file import GzipFile, OutputFile
from tests.io.feeds.exchange import Exchange, busy_market, serving
from tests.io.sinks.receiver import receiver
from tests.support import collect, environment, wait_until

PROCESS = """
import json, sys
from websockets.asyncio.client import connect
from rxtrading import *
from rxtrading.indicators import ema

feed_url, hook_url, recording, every = sys.argv[1:]

async def feed():
    async with connect(feed_url, proxy=None) as socket:
        async for message in socket:
            yield Tick(*json.loads(message))

live(feed, history=read_ticks(recording), silence="1s").pipe(
    write_rows(recording, append=True),
    bars("10s"),
    write_rows("bars.csv"),
    crossovers(ema(2), ema(5)),
    write_rows("signals.csv", append=True),
    post(hook_url),
    checkpoint("saved", every=every),
).subscribe()
"""


@pytest.mark.slow
@pytest.mark.parametrize("recording", ["feed.csv", "feed.csv.gz"])
def test_bars_signals_and_posts_equal_those_of_one_clean_replay(recording, tmp_path):
    rng, ticks, path = random.Random(recording), busy_market(5000), tmp_path / recording
    faults = [rng.choice(["drop", "drop", "stall", "refuse"]) for _ in range(24)]
    exchange, kills = Exchange(ticks, 0, faults, pause=0.0005), 0
    file = (GzipFile if path.suffix == ".gz" else OutputFile)(path)

    def recorded():
        return max(sum(line.endswith(b"\n") for line in file.lines()) - 1, 0) if file.size else 0

    def start():
        exchange.place = recorded()
        every = rng.choice(["0s", "50ms", "1h"])
        command = [sys.executable, "-c", PROCESS, url, hook.url, recording, every]
        return subprocess.Popen(command, cwd=tmp_path, env=environment())

    with serving(exchange) as url, receiver() as hook:
        for goal in sorted(rng.sample(range(4500), 10)):
            goal = max(goal, recorded() + 1)
            with start() as process:
                wait_until(lambda: process.poll() is not None or recorded() >= goal)  # noqa: B023
                time.sleep(rng.uniform(0, 0.01))
                process.kill()
            assert process.returncode in (0, -signal.SIGKILL)
            kills += process.returncode == -signal.SIGKILL
        assert start().wait(120) == 0

    clean = from_iterable(ticks).pipe(
        bars("10s", flush=False),
        write_rows(tmp_path / "clean-bars.csv"),
        crossovers(ema(2), ema(5)),
        write_rows(tmp_path / "clean-signals.csv"),
    )
    with receiver() as clean_hook:
        signals = collect(clean.pipe(post(clean_hook.url)))
    assert kills >= 8 and len(signals) > 100
    assert collect(read_ticks(path)) == ticks
    for name in "bars.csv", "signals.csv":
        assert (tmp_path / name).read_text() == (tmp_path / f"clean-{name}").read_text()
    assert list({body["id"]: body for body in hook.taken}.values()) == clean_hook.taken
