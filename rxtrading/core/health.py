"""The figures of a run, which the closing counts, the console and the metrics all read."""

from collections import Counter, deque
from dataclasses import dataclass, field

from rxtrading.core.state.plain import saved_as


@saved_as("Health")
@dataclass
class Health:
    """Live figures of one run. Hand one to `monitor()` and read it from any thread."""

    counts: Counter[str] = field(default_factory=Counter)
    """The counts of what has passed, by kind: `events` read, `bars`, `signals` and so on."""
    drops: Counter[str] = field(default_factory=Counter)
    """The counts of what was dropped, by reason: `late`, `bad price` and so on."""
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=1000))
    """The seconds that each of the latest batches took."""
    market_time: int | None = None
    """The time of the latest tick."""
    progress: float | None = None
    """The share of the input that has been read, from 0 to 1, where its size is known."""
    saved_at: float | None = None
    """When the last checkpoint was saved, as `time.time()` gives it."""
    heard_at: float | None = None
    """When a live feed last gave something, as `time.time()` gives it."""
    left_open: Counter[str] = field(default_factory=Counter)
    """What was still held when the input ended with no flush, by kind: `windows`, `events`..."""
    down_since: float | None = None
    """When a live feed was lost, as `time.time()` gives it, or `None` while it is connected."""
    batches: int = 0
    """How many batches have passed."""
    busy_seconds: float = 0.0
    """The seconds that all of them took."""

    def describe_drops(self) -> str:
        """Return the drops as text, such as `1 bad price, 3 late`."""
        drops = sorted(dict(self.drops).items())
        return ", ".join(f"{count:,} {reason}" for reason, count in drops if count)
