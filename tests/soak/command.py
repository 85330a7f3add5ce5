"""Run a live job through faults in simulated time, and compare what it posts with a replay."""

import argparse
import asyncio
import logging
import os
import tempfile
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tests.soak import checks, job
from tests.soak.clock import SECOND, clock
from tests.soak.market import ZONE
from tests.soak.world import World


def main():
    options = _parse()
    logging.Formatter.converter = lambda _, now: datetime.fromtimestamp(
        now, ZoneInfo(ZONE)
    ).timetuple()
    level = logging.INFO if options.log else logging.CRITICAL
    logging.basicConfig(level=level, format="%(asctime)s %(message)s")
    for library in ("httpx", "websockets"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    os.environ["no_proxy"] = "*"
    rows, problems = asyncio.run(_soak(options))
    for name, value in rows.items():
        print(f"{name:<42}{value:>16}")
    print(*problems or ["The receiver's events are those of one clean replay."], sep="\n")
    return bool(problems)


def _parse():
    parser = argparse.ArgumentParser("python -m tests.soak", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="odd seeds have heartbeats")
    parser.add_argument("--log", action="store_true", help="show each fault, and the job's log")
    parser.add_argument(
        "--without-since", action="store_true", help="leave gaps unfilled, so that the check fails"
    )
    return parser.parse_args()


async def _soak(options):
    world = World(
        options.seed,
        options.faults,
        has_heartbeats=options.seed % 2 == 1,
        takes_since=not options.without_since,
    )
    _count(tick for _, tick in world.trades[:2000])  # loads the kernels once for all forks
    with tempfile.TemporaryDirectory() as folder:
        await world.run(folder)
    elapsed = timedelta(seconds=(clock.now - world.start) // SECOND)
    replayed, taken = await world.replay(), world.receiver.taken
    expected = replayed[_count(world.ticks[: world.warm_up]) :]
    arrivals = checks.first_arrivals(taken)
    problems = [
        *checks.same_events([arrival.event for arrival in arrivals], expected),
        *checks.repeats_are_copies(taken),
        *checks.bars_are_those_of_pandas(replayed, world.ticks),
        *(f"the job {how} by itself" for how in ("ended", "crashed") if world.endings[how]),
    ]
    if world.has_heartbeats:
        problems += checks.last_bars_beat_the_next_open(arrivals, world.sessions)
    rows = {
        **{f"Fault: {kind}": count for kind, count in sorted(world.happened.items())},
        "Faults": world.happened.total(),
        "Feed cut within a symbol's second": world.feed.cuts_within_a_second,
        "Feed cut between equal trades": world.feed.cuts_between_equals,
        **{f"Job {how}": count for how, count in sorted(world.endings.items())},
        "Heartbeats": "yes" if world.has_heartbeats else "no",
        "Simulated time": str(elapsed),
        "Ticks": len(world.ticks),
        "Fills in the replay": sum(event["fill_price"] is not None for event in expected),
        "Events in the replay": len(expected),
        "Events received": len(arrivals),
        "Repeats received": len(taken) - len(arrivals),
    }
    return rows, problems


def _count(ticks):
    events = []
    job.replay(list(ticks)).subscribe(events.append)
    return len(events)
