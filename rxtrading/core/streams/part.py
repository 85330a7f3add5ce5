"""What every source and operator declares about itself."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rxtrading.core.streams.scope import Scope


class Part:
    """One source's or operator's share of a subscription. It is made anew for each."""

    scope: "Scope"
    """Set before `restore` and `open` are called."""
    is_source = False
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
    drops_any_late_tick = False
    """Whether it follows the challenge's rules. A reader then refuses no file for its order."""
    saved_from_the_start = False
    """Whether a restart must know its state even if the run dies before its first save."""
    paths: Sequence[Any] = ()
    """The files that it reads, which no sink may write."""
    reads: Collection[str] = ()
    """The fields that its results rest on. It fails on one that the input file lacks."""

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
