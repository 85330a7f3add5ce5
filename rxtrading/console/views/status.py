"""The header and the footer: the run's state, its health, and the keys."""

from collections import deque
from datetime import timedelta

import numpy as np

from rxtrading.charts import figures
from rxtrading.console.canvas import ACCENT, FAINT, Canvas, Span, shortened, width_of
from rxtrading.console.selection import Selection
from rxtrading.core.health import Health

_RATE_SECONDS = 3.0
_SILENT_SECONDS = 30


class Rate:
    """A meter of events a second, over the last few seconds."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque(maxlen=100)

    def at(self, now: float, events: int) -> float:
        samples = self._samples
        samples.append((now, events))
        while len(samples) > 2 and now - samples[1][0] >= _RATE_SECONDS:
            samples.popleft()
        then, events_then = samples[0]
        return max(0, events - events_then) / (now - then) if now > then else 0.0


def feed_trouble(health: Health, now: float) -> Span | None:
    """Return what to say of a feed that is down or has long been silent, and since when."""
    down_since, heard_at = health.down_since, health.heard_at
    if down_since is not None:
        return f"✕ feed down for {timedelta(seconds=int(max(now - down_since, 0)))}", "bold red"
    if heard_at is not None and now - heard_at >= _SILENT_SECONDS:
        return f"○ feed silent for {timedelta(seconds=int(now - heard_at))}", "yellow"
    return None


def draw_header(
    canvas: Canvas, title: str, market_time: str, state: Span, progress: float | None
) -> None:
    name = f" {shortened(title, max(20, canvas.width - 70))} "
    spans = [(name, f"{ACCENT} reverse"), (f"  {market_time}  ", "bold"), state]
    x = canvas.write(0, 0, spans)
    if progress is not None and x + 5 <= canvas.width:
        room = max(0, min(30, canvas.width - x - 7))
        done = round(room * min(progress, 1))
        spans = [("━" * done, "cyan"), ("─" * (room - done), FAINT), (f"{progress:5.0%}", "")]
        canvas.write(canvas.width - room - 5, 0, spans)


def draw_health(
    canvas: Canvas, rate: float, latencies: deque[float], health: Health, totals: str
) -> None:
    """Draw the rate, latency and drops, and then the totals if there is room."""
    spans = [("Health ", ACCENT), (figures.amount(rate), "bold"), (" events/s", FAINT)]
    if latencies:
        p50, p90 = np.percentile(latencies.copy(), [50, 90]) * 1000
        spans += [("  batch p50 ", FAINT), (f"{p50:.1f}", "bold"), (" p90 ", FAINT)]
        spans += [(f"{p90:.1f}", "bold"), (" ms", FAINT)]
    x = canvas.write(0, 0, [*spans, ("  drops ", FAINT)])
    # The pipeline's thread may add a reason meanwhile, so work on a copy.
    drops = Health(drops=health.drops.copy())
    reasons = drops.describe_drops() or "0"
    if width_of(reasons) > canvas.width - x:
        reasons = f"{drops.drops.total():,}"
    x = canvas.put(x, 0, reasons, "bold" if reasons == "0" else "bold yellow")
    if x + 2 + len(totals) <= canvas.width:
        canvas.put_right(canvas.width, 0, totals, FAINT)


def draw_keys(canvas: Canvas, keys: list[tuple[str, str]]) -> None:
    """Draw the list of keys. A narrow window loses the first ones."""
    while sum(len(key) + len(meaning) + 3 for key, meaning in keys) - 2 > canvas.width:
        keys = keys[1:]
    x = 0
    for key, meaning in keys:
        x = canvas.write(x, 0, [(key, ACCENT), (f" {meaning}  ", FAINT)])


def draw_search(canvas: Canvas, selection: Selection) -> None:
    x = canvas.write(0, 0, [("Add ", ACCENT), (selection.search or "", "bold"), ("▏ ", ACCENT)])
    matches = selection.matches()
    if not matches:
        canvas.put(x, 0, "No such symbol has traded.", "yellow")
    first = max(0, selection.choice - 3)
    for at, name in enumerate(matches[first:], first):
        x = canvas.put(x, 0, name, "bold reverse" if at == selection.choice else "") + 2
