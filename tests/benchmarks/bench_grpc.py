"""Whole benchmarks over loopback, against a service in another process, on that service's clock."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tests.benchmarks.challenge_baselines import Idle, TightLoop, plain_client
from tests.benchmarks.harness import Result
from tests.support import ROOT, RXTRADING, environment

TITLE = "Over gRPC"
EVENTS, FULL_SIZE = 5_000_000, 59_400_000
RUNS = 7
OPENING = 30  # batches, within which the first windows close


class Run(NamedTuple):
    batches_per_second: float
    p90_ms: float
    """Averaged over both queries, as the challenge ranks it."""
    slowest_opening_ms: float
    digest: str


@contextmanager
def listening(*command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = list(map(str, command))
    with subprocess.Popen(command, env=environment(), cwd=ROOT, text=True, **pipes) as service:
        try:
            said = service.stderr.readline()
            assert "listening on 127.0.0.1:" in said, said + service.stderr.read()
            yield service, said.split()[-1]
        finally:
            service.terminate()


def serving(*options):
    return listening(*RXTRADING, "serve", "--port", "0", "--format", "jsonl", *options)


def bare_service(events):
    return listening(sys.executable, "-m", "tests.benchmarks.bare_service", events)


def next_score(service):
    q1, q2 = (json.loads(service.stdout.readline()) for _ in range(2))
    assert not q1["missing"] and not q2["missing"]
    return Run(
        q1["events_per_second"] / 10_000,
        (q1["p90_ms"] + q2["p90_ms"]) / 2,
        max(q2.get("latencies_ms", [0])[:OPENING]),
        q1.get("digest", "") + q2.get("digest", ""),
    )


def challenger(address, *more):
    options = ["--address", address, "--token", "any", "--type", "evaluation", *more]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([*RXTRADING, "challenger", *options], env=environment(), **quiet)


def from_a_new_process(batches=200):
    """A short benchmark, in which most symbols are new."""
    with bare_service(batches * 10_000) as (bare, address):
        entrants = {
            "null": lambda: plain_client(address, Idle, batches),
            "ours": lambda: challenger(address).wait() == 0,
        }
        runs = {name: [] for name in entrants}
        for _ in range(3 * RUNS):
            for name, entrant in entrants.items():
                assert entrant()
                runs[name].append(next_score(bare))
        assert plain_client(address, TightLoop, batches)
        assert {run.digest for run in runs["ours"]} == {next_score(bare).digest}
    ours, null = (np.array([run[:2] for run in runs[name]]) for name in ("ours", "null"))
    speed, p90 = np.median(ours / null, axis=0)
    rate, latency = np.median(ours, axis=0)
    return Result(
        f"{batches} batches from a new process, against the null client: throughput, and p90",
        f"{speed:.0%} ({rate:,.0f} batches a second); {p90:.1f}× ({latency:.2f} ms)",
    )


def clients():
    batches = EVENTS // 10_000
    with (
        bare_service(EVENTS) as (bare, address),
        serving("--events", EVENTS, "--preload") as (serve, our_address),
    ):
        entrants = {
            "serve": (serve, lambda: plain_client(our_address, Idle, batches)),
            "null": (bare, lambda: plain_client(address, Idle, batches)),
            "default": (bare, lambda: challenger(address).wait() == 0),
            "prefetch": (bare, lambda: challenger(address, "--prefetch").wait() == 0),
            "loop": (bare, lambda: plain_client(address, TightLoop, batches)),
        }
        runs = {name: [] for name in entrants}
        for _ in range(RUNS):
            for name, (service, entrant) in entrants.items():
                assert entrant()
                runs[name].append(next_score(service))
    assert len({run.digest for name in ("default", "prefetch", "loop") for run in runs[name]}) == 1

    def median(field, name, against=None):
        these, those = ([getattr(run, field) for run in runs[it]] for it in (name, against or name))
        return np.median(np.divide(these, those) if against else these)

    speed = "batches_per_second"
    yield Result(
        "`rxtrading challenger` on a bare service: throughput, against the tight loop as a client",
        f"{median(speed, 'default', 'loop'):.1f}×",
    )
    for name, label in (("default", ""), ("prefetch", " with `--prefetch 1`")):
        yield Result(
            f"Throughput{label}, against the null client",
            f"{median(speed, name, 'null'):.0%} ({median(speed, name):,.0f} batches a second)",
        )
        yield Result(
            f"p90 latency{label}, against the null client",
            f"{median('p90_ms', name, 'null'):.1f}× ({median('p90_ms', name):.2f} ms)",
        )
    ours, null = (median("slowest_opening_ms", name) for name in ("default", "null"))
    yield Result(f"The slowest of the first {OPENING} batches", f"{ours:.0f} ms (null: {null:.0f})")
    yield Result(
        "`serve --preload` against the bare service, for the null client",
        f"{median(speed, 'serve', 'null'):.0%}",
    )


def peak_megabytes(process):
    """Waits for the process. Its peak is sampled, as `ru_maxrss` would include its parent's."""
    peak = 0
    while process.poll() is None:
        with open(f"/proc/{process.pid}/status") as status:
            peak = max([peak, *(int(line.split()[1]) for line in status if "VmHWM" in line)])
        time.sleep(0.05)
    assert process.returncode == 0
    return peak / 1024


def end_to_end(events):
    """Seconds for the client's whole process, and the peak memory of client and service."""
    with serving("--events", events, "--once") as (service, address), ThreadPoolExecutor() as pool:
        serving_peak = pool.submit(peak_megabytes, service)
        began, client = time.perf_counter(), challenger(address)
        try:
            peak, seconds = peak_megabytes(client), time.perf_counter() - began
        except AssertionError:
            service.terminate()
            raise
        next_score(service)
        return seconds, peak, serving_peak.result()


def full_size():
    _, *tenth = end_to_end(FULL_SIZE // 10)
    seconds, *whole = end_to_end(FULL_SIZE)
    what = f"{FULL_SIZE:,} events through `serve` and `challenger`"
    yield Result(f"{what}, made and encoded on the way", f"{seconds:.1f} s")
    for command, small, large in zip(("challenger", "serve"), tenth, whole, strict=True):
        figure = f"{large / small:.2f}× ({large:.0f} MB)"
        yield Result(f"Peak memory of `{command}` then, against a tenth of them", figure)


def measure():
    yield from_a_new_process()
    yield from clients()
    yield from full_size()
