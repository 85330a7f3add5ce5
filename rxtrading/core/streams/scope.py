"""What the sources and operators of one subscription share, from its opening to its close."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from rxtrading.core.columns import Burst
from rxtrading.core.errors import RxTradingError
from rxtrading.core.health import Health
from rxtrading.core.schema import Schema
from rxtrading.core.streams.history import History
from rxtrading.core.streams.input_checks import UnitCheck
from rxtrading.core.streams.lifetime import Lifetime
from rxtrading.core.streams.part import Part

log = logging.getLogger("rxtrading")

_current: ContextVar["Scope | None"] = ContextVar("rxtrading_scope", default=None)
_reading: WeakSet[Part] = WeakSet()
_reading_lock = threading.Lock()


class Stopped(RxTradingError):
    """The run was asked to stop. It ends between two batches, with nothing flushed."""


def paths_being_read() -> list[Any]:
    """The files of every open source in this process, whatever its scope."""
    with _reading_lock:
        return [path for part in _reading if not part.scope.lifetime.over for path in part.paths]


class Scope:
    """One subscription, seen from inside.

    Rx subscribes from the last operator to the first, in one call. The first part of ours on
    that way makes the scope, and the rest find it. What a stock operator subscribes to later,
    as `merge`, `retry` and `flat_map` do, has a scope of its own, which opens and closes by itself
    but is counted, watched and stopped with its `parent`.
    """

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.parent = parent
        self.parts: list[Part] = []  # last operator first
        self.health = Health()
        self.monitored = False
        """Whether somebody shows `health`. If not, drops are logged at the end."""
        self.eager = False
        """Whether to compile steps at once, and not only when they prove busy."""
        self.watchers: list[Callable[[Burst, Schema | None], None]] = []
        """Each is shown every burst that any source or operator of ours emits."""
        self.greeters: list[Callable[[Scope], None]] = []
        """Each is shown every scope within this one, once that is open."""
        self.between_batches: list[Callable[[], None]] = []
        """Called when a batch has passed all the way through, so that state is consistent."""
        self.save_now: Callable[[], None] = lambda: None
        """Saves the checkpoint, if there is one. Call it only between batches."""
        self.lock = threading.RLock()
        """Held while a source's batch is on its way, so that a timer of ours cannot cut in."""
        self.lifetime = Lifetime()
        """Work on the parts `with` it, and no other thread closes them meanwhile."""
        self.is_open = False
        self.inner_part: str | None = None
        """A part with state that a stock operator subscribed to later, out of reach of `save`."""
        self.stopping = threading.Event()
        """Set it from any thread or signal handler, and the source ends with `Stopped`."""
        self.has_source = False
        """Whether a source of ours, here or in a parent, marks the gaps between batches."""
        self.check_unit: UnitCheck = parent.check_unit if parent else UnitCheck()
        """For the events of a stock source. Each source of ours checks its own."""
        self.unended = 0
        """How many sources of ours in this scope have more to give."""
        self.input_ended = False
        """They have no more, and the end is on its way through the operators."""
        self.flushing = 0
        """How many operators are in the middle of emitting what they held at the end."""
        self.drained = False
        """That end has passed through. Whatever still comes is from some other source."""
        self.lacking: dict[str, str] = {}
        """For each field that a reader left empty: which file lacks it, and what it has."""
        self.outputs: set[str] = set()
        """The files that its sinks write."""
        self.history: History = parent.history if parent else History()
        self.resumable: bool = parent.resumable if parent else False
        """Whether its state is saved for a later run, so that its input's end is only a pause."""
        self.joining = False
        """Whether stock `merge`s have yet to bring their sources. Opening waits for them."""
        self.cut_short = False
        """Whether the run that saved the checkpoint went on after that, and never saved its end."""
        self._preparations: list[Callable[[], None]] = []
        self._unopened: list[Part] = []
        self._opening = threading.RLock()
        self._refusal: Exception | None = None
        if parent is None:
            self.on_close(self._log_drops)
        else:
            self._share(parent)

    @property
    def goes_on(self) -> bool:
        """Whether more input may follow the end of this run's: on resuming, or from a feed."""
        return self.resumable or self.history.is_live

    def _share(self, parent: "Scope") -> None:
        self.health, self.monitored, self.eager = parent.health, parent.monitored, parent.eager
        self.watchers, self.stopping, self.lacking = (
            parent.watchers,
            parent.stopping,
            parent.lacking,
        )
        self.greeters = parent.greeters
        self.has_source = parent.has_source
        if not parent.has_source:  # or else our gaps are in the middle of its batch
            self.between_batches = parent.between_batches

    @staticmethod
    def current() -> "Scope | None":
        """The scope of the subscription that is being made, if any."""
        return _current.get()

    @contextmanager
    def subscribing(self) -> Iterator["Scope"]:
        """Parts that subscribe within this block join the scope."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def join(self, part: Part) -> None:
        part.scope = self
        self.parts.append(part)
        self._unopened.append(part)
        self.is_open = False
        if part.paths:
            with _reading_lock:
                _reading.add(part)

    def on_close(self, release: Callable[[], object]) -> None:
        self.lifetime.resources.callback(release)

    def before_opening(self, prepare: Callable[[], None]) -> None:
        """Have `open` call `prepare` first, when all parts have joined."""
        self._preparations.append(prepare)
        self.is_open = False

    def open(self) -> None:
        """Restore, then open, the parts, first operator first.

        All are checked before any is opened, so a refused run has overwritten nothing.
        """
        if self.is_open:
            return
        with self._opening:  # the source may already be running on a thread of its own
            if self._refusal is not None:
                raise self._refusal
            try:
                self._open_parts()
            except Exception as error:
                self._refusal = error
                raise
            self.is_open = True
        for greet in self.greeters if self.parent else ():
            greet(self)

    def _open_parts(self) -> None:
        while self._preparations:
            self._preparations.pop()()
        while self._unopened:
            part = self._unopened.pop()
            part.open()
            self.on_close(part.close)

    def show(self, burst: Burst, schema: Schema | None = None) -> None:
        for watch in self.watchers:
            watch(burst, schema)

    def close(self) -> None:
        self.lifetime.end()

    def _log_drops(self) -> None:
        if not self.monitored and self.health.drops.total():
            log.warning("dropped: %s", self.health.describe_drops())
