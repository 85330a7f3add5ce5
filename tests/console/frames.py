"""Frames of real pipelines, with no terminal and a clock that the test moves."""

from rxtrading import Tick, from_iterable, parse_time
from rxtrading.console.dashboard import Dashboard
from rxtrading.core.streams.scope import Part, Scope

OPENING = parse_time("2024-03-04T09:00")
MINUTE = 60 * 10**9


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


class Watched:
    """A dashboard that has seen `pipeline` to its end, or as far as it has got."""

    def __init__(self, pipeline, symbols=(), timezone=None):
        self.clock, self.scope = Clock(), Scope()
        bursts = []
        self.scope.run.on_burst.append(lambda *shown: bursts.append(shown))
        with self.scope.subscribing():
            pipeline.subscribe()
        self.dashboard = Dashboard(self.scope, list(symbols), timezone, clock=self.clock)
        for shown in bursts:
            self.dashboard.watch(*shown)

    def press(self, *keys):
        self.dashboard.draw(80, 24)  # a user sees a frame first
        return all([self.dashboard.press(key) for key in keys])  # noqa: C419

    def frame(self, width=80, height=24, **options):
        canvas = self.dashboard.draw(width, height, **options)
        lines = ("".join(part.text for part in canvas.segments(y)) for y in range(height))
        return "\n".join(map(str.rstrip, lines))


class WatchedFromTheStart(Watched, Part):
    """A dashboard that opens with its pipeline, and so finds what a checkpoint has restored."""

    def __init__(self, pipeline):
        self.clock = Clock()
        Scope().join(self)
        with self.scope.subscribing():
            pipeline.subscribe()

    def open(self):
        self.dashboard = Dashboard(self.scope, [], None, clock=self.clock)
        self.scope.run.on_burst.append(self.dashboard.watch)


def ticks(prices, minutes=5):
    """A tick a window for each symbol of `prices`."""
    events = [
        Tick(symbol, OPENING + at * minutes * MINUTE, float(price))
        for symbol, series in prices.items()
        for at, price in enumerate(series)
    ]
    return from_iterable(sorted(events, key=lambda tick: tick.time))


def line_with(frame, text):
    return next(line for line in frame.splitlines() if text in line)


def below(frame, title, count):
    """The words of each of the lines under `title`, in a panel of an 80-column frame."""
    lines = frame.splitlines()
    y = lines.index(line_with(frame, title))
    x = lines[y].index(title)
    return [line[x : x + 25].split() for line in lines[y + 1 : y + 1 + count]]
