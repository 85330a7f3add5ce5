"""A subscription's scope and its parts: what each declares, and what they share."""

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from rxtrading.core.columns import Burst
from rxtrading.core.errors import RxTradingError
from rxtrading.core.health import Health
from rxtrading.core.schema import Schema
from rxtrading.core.streams.history import History
from rxtrading.core.streams.input_checks import UnitCheck
from rxtrading.core.streams.lifetime import Lifetime
from rxtrading.core.streams.plan import Plan

log = logging.getLogger("rxtrading")

_current: ContextVar["Scope | None"] = ContextVar("rxtrading_scope", default=None)
_reading: WeakSet["Part"] = WeakSet()
_reading_lock = threading.Lock()


class Stopped(RxTradingError):
    """The run was asked to stop. It ends between two batches, with nothing flushed."""


class Silence(NamedTuple):
    """Symbols that have had no event after `since`, when market time is at `now`."""

    symbols: set[str]
    since: int
    now: int


class NamedIndicator(NamedTuple):
    """One of the indicators of a part. It can keep its state when the others change."""

    call: str
    fields: list[str]
    reads: Collection[str]
    parameters: Sequence[Any]
    steps: list[int]
    """The places of its states among those that the part saves."""


class Part:
    """One source's or operator's share of a subscription. It is made anew for each."""

    scope: "Scope"
    """Set before `restore` and `open` are called."""
    upstream: Plan | None = None
    """The plan of a stage's input."""
    is_source = False
    is_sink = False
    is_live = False
    """Whether it is a source that follows a feed."""
    signature: str | None = None
    """The call that made it, as stable text. A part with a signature has state to save."""
    title: str | None = None
    """What an error calls it, if not by its signature."""
    parameters: Sequence[Any] = ()
    """Users' values and functions that `signature` only names. A checkpoint compares them."""
    version = 1
    """The layout of what `save` returns. Raise it with a step in `core.state.migrations`."""
    across_symbols: str | None = None
    """Why its results depend on more than one symbol, if they do. Spark then refuses it."""
    unsavable: str | None = None
    """Why it cannot resume from saved state, if it cannot. Checkpoints and Spark refuse it."""
    needs_time_order = False
    """Whether it waits for watermarks. A reader then checks its files' order, and sends them."""
    cuts_windows = False
    """Whether it makes bars or windows, which are then all on one clock."""
    infers_ends = False
    """Whether it reads bars that are stamped at their starts alone."""
    drops_any_late_tick = False
    """Whether it follows the challenge's rules. A reader then refuses no file for its order."""
    saved_from_the_start = False
    """Whether a restart must know its state even if the run dies before its first save."""
    paths: Sequence[Any] = ()
    """The files that it reads, which no sink may write."""
    reads: Collection[str] = ()
    """The fields that its results rest on. It fails on one that the input file lacks."""
    reads_any_field = True
    """Whether its state may rest on fields beside `reads`."""
    adds: Sequence[str] | None = None
    """The fields that it adds, if it otherwise passes its events on."""
    file_name: str | None = None
    """The name of the file that it writes."""

    def open(self) -> None:
        """Take hold of files, sockets and threads. Comes after `restore`."""

    def close(self) -> None:
        """Let go of them. Called once, however the subscription ends, if `open` returned."""

    def save(self) -> Any:
        """The state, in types that `to_plain` knows. It need not be a copy."""
        raise NotImplementedError

    def restore(self, state: Any) -> None:
        """Go on from what `save` returned."""
        raise NotImplementedError

    def indicators(self) -> dict[str, NamedIndicator]:
        return {}

    def take_steps(self, places: dict[int, int]) -> None:
        """Have `restore` take these steps' states from these places, and start the rest afresh."""
        raise NotImplementedError

    def start_afresh(self) -> None:
        """Stands in for `restore` when the part is new to a pipeline that resumes."""

    def count_owed(self) -> int:
        """Return how many events it has yet to deliver."""
        return 0

    def still_needs(self, silence: Silence) -> Iterable[str]:
        """Return the silent symbols that no part may forget yet, as while they hold units."""
        return ()

    def forget(self, silence: Silence) -> None:
        """Drop all that it keeps of these symbols. One that returns starts afresh."""


def paths_being_read() -> list[Any]:
    """Return the files of every open source in this process, whatever its scope."""
    with _reading_lock:
        return [path for part in _reading if not part.scope.lifetime.over for path in part.paths]


@dataclass(eq=False)
class Run:
    """What a scope shares with all the scopes inside it."""

    stopping: threading.Event = field(default_factory=threading.Event)
    """Set it from any thread or signal handler, and the source ends with `Stopped`."""
    history: History = field(default_factory=History)
    scopes: WeakKeyDictionary["Scope", None] = field(default_factory=WeakKeyDictionary)
    """All its scopes, oldest first."""
    lacking: dict[str, str] = field(default_factory=dict)
    """For each field that a reader left empty: which file lacks it, and what it has."""
    check_unit: UnitCheck = field(default_factory=UnitCheck)
    """For the events of a stock source. Each source of ours checks its own."""
    eager: bool = False
    """Whether to compile steps at once, and not only when they prove busy."""
    on_burst: list[Callable[[Burst, Schema | None], None]] = field(default_factory=list)
    """Hooks that see every burst that a source or operator of ours emits."""
    on_any_burst: list[Callable[[Burst, Schema | None], None]] = field(default_factory=list)
    """Such hooks that also see into the sources of a `merge`."""
    on_inner_scope: list[Callable[["Scope"], None]] = field(default_factory=list)
    """Hooks that see every inner scope, once it is open."""
    has_said_slow: bool = False

    def join(self, other: "Run") -> None:
        """Follow the live sources of a run that shares a stream with this one."""
        if self.scopes is not other.scopes and not self.history.is_live:
            other.scopes.update(self.scopes)
            other.history.on_end += self.history.on_end
            other.history.before_reading += self.history.before_reading
            self.scopes, self.history = other.scopes, other.history


@dataclass
class Saving:
    """How a scope's state is kept for a later run, for which its input's end is only a pause."""

    save: Callable[[], None] = lambda: None
    cut_short: bool = False
    """Whether the run that saved last went on after that, and never saved its end."""
    folder: Path | None = None
    """The checkpoint's folder, where a part may keep files of its own. Other hosts have none."""


class StartBarrier(NamedTuple):
    """The work that is deferred until all of a checkpoint's sources are subscribed to."""

    steps: list[Callable[[], object]]
    """The subscriptions that stock `merge` has scheduled."""
    starts: list[Callable[..., None]]


class Scope:
    """One subscription, seen from inside.

    Rx subscribes from the last operator to the first, in one call. The first part of ours on
    that way makes the scope, and the rest find it. What a stock operator subscribes to later,
    as `merge`, `retry` and `flat_map` do, has an inner scope, which opens and closes by itself
    but is counted, watched and stopped with its `parent`.
    """

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.parent = parent
        self.run: Run = parent.run if parent else Run()
        self.run.scopes[self] = None
        self.parts: list[Part] = []  # last operator first
        self.health: Health = parent.health if parent else Health()
        self.monitored = parent is not None
        """Whether somebody else reports `health`. If not, drops are logged at the end."""
        self.saving: Saving | None = parent.saving if parent else None
        self.barrier: StartBarrier | None = None
        self.between_batches: list[Callable[[], None]] = []
        """Hooks for when a batch has passed all the way through, so that state is consistent."""
        if parent and not any(part.is_source for part in parent.parts_to_the_end()):
            self.between_batches = parent.between_batches  # or else ours are within its batch
        self.turn_due = False
        """Whether stock operators have seen this batch, and may have scheduled work."""
        self.input_ended = False
        """Whether its sources have no more, and the end is on its way through the operators."""
        self.outputs: set[str] = set()
        """The files that its sinks write."""
        self.lock = threading.RLock()
        """Held while a source's batch is on its way, so that a timer of ours cannot cut in."""
        self.lifetime = Lifetime()
        """Work on the parts `with` it, and no other thread closes them meanwhile."""
        self.is_open = False
        self.opening = Opening(self)
        self.on_close(self._log_drops)

    @property
    def resumable(self) -> bool:
        return self.saving is not None

    @property
    def cut_short(self) -> bool:
        return self.saving is not None and self.saving.cut_short

    @property
    def folder(self) -> Path | None:
        return self.saving.folder if self.saving else None

    def save_now(self) -> None:
        """Save the checkpoint, if there is one. Call it only between batches."""
        if self.saving is not None:
            self.saving.save()

    @property
    def is_live(self) -> bool:
        """Whether a feed leads to it. Behind stock `merge`, that shows once the feed has begun."""
        return self.run.history.is_live or any(part.is_live for part in self.parts)

    @property
    def goes_on(self) -> bool:
        """Whether more input may follow the end of this run's: on resuming, or from a feed."""
        return self.resumable or self.is_live

    def parts_to_the_end(self) -> list[Part]:
        """Return its parts and those of the scopes around it, last operator first."""
        return [*(self.parent.parts_to_the_end() if self.parent else ()), *self.parts]

    @staticmethod
    def current() -> "Scope | None":
        """Return the scope of the subscription that is being made, if any."""
        return _current.get()

    @contextmanager
    def subscribing(self) -> Iterator["Scope"]:
        """Have the parts that subscribe within this block join the scope."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def join(self, part: Part) -> None:
        part.scope = self
        self.parts.append(part)
        self.opening.parts.append(part)
        self.is_open = False
        if part.paths:
            with _reading_lock:
                _reading.add(part)

    def on_close(self, release: Callable[[], object]) -> None:
        self.lifetime.resources.callback(release)

    def before_opening(self, prepare: Callable[[], None]) -> None:
        """Have `open` call `prepare` first, when all parts have joined. The last runs first."""
        self.opening.preparations.append(prepare)
        self.is_open = False

    def open(self) -> None:
        """Restore, then open, the parts, first operator first.

        All are checked before any is opened, so a refused run has overwritten nothing.
        """
        if not self.is_open:
            self.opening.run()
            for hook in self.run.on_inner_scope if self.parent else ():
                hook(self)

    def show(self, burst: Burst, schema: Schema | None = None) -> None:
        for hook in self.run.on_burst + self.run.on_any_burst:
            hook(burst, schema)

    def close(self) -> None:
        self.lifetime.end()

    def _log_drops(self) -> None:
        if not self.monitored and self.health.drops.total():
            log.warning("dropped: %s", self.health.describe_drops())


class Opening:
    """What is left to do before a scope is open. Once that has failed, it fails again."""

    def __init__(self, scope: Scope) -> None:
        self.preparations: list[Callable[[], None]] = []
        self.parts: list[Part] = []
        self._scope = scope
        self.lock = threading.RLock()  # the source may already be running on a thread of its own
        self._refusal: Exception | None = None

    def run(self) -> None:
        with self.lock:
            if self._refusal is not None:
                raise self._refusal
            try:
                self._open_parts()
            except Exception as error:
                self._refusal = error
                raise
            self._scope.is_open = True

    def _open_parts(self) -> None:
        while self.preparations:
            self.preparations.pop()()
        while self.parts:
            part = self.parts.pop()
            part.open()
            self._scope.on_close(part.close)
