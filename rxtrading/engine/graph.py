"""What an indicator is made of: a graph of steps whose leaves read an event's fields."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from rxtrading.core.errors import ParameterError
from rxtrading.core.text import describe
from rxtrading.core.traversal import depth_first
from rxtrading.engine.events import PRICE_FIELDS
from rxtrading.engine.pickling import picklable
from rxtrading.engine.places import Place

ACCOUNT_FIELDS = ("account.units", "account.entry_price", "account.bars_held", "account.equity")
"""The fields that no event has, and that the simulator of orders supplies."""

_LONGEST_TEXT = 400


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A field, a function of other nodes, or a step with state of its own."""

    name: str
    function: Callable[..., Any] | None = None
    """`None` for a field. With `fresh`, it takes the state first and returns it with its output."""
    arguments: tuple[Any, ...] = ()
    """Nodes and parameters, in the order that `function` takes them."""
    fresh: Callable[[], Any] | None = None
    """A function that makes one symbol's initial state."""
    origin: Hashable = None
    """A key that tells apart steps with one function and equal arguments, but other `fresh`."""
    restart: "Node | None" = None
    """A condition. Where it is true, the state is made fresh before the step runs."""
    lenient: bool = False
    """Whether `function` is called even while an input is `None`."""
    repeatable: bool = False
    """Whether it overwrites only what it will not read again, so its writes need no undo log."""
    finite: bool = False
    """Whether its output is finite whenever its inputs are, so that it needs no check."""
    port: int | None = None
    """The place of this field among the inputs of a step that reads one field twice."""
    unbound: str | None = None
    """The error to raise if this field is a placeholder, and `of` has not replaced it."""
    was: str | None = None
    """Its text in `formula`, as a format of its arguments, if that is not a plain call."""
    when: "Node | None" = None
    """A condition. Where it does not hold, the step neither restarts nor runs, and gives `None`."""
    place: Place | None = None
    """The user's line that gave it to `combine`."""
    shown: list[Any] = field(default_factory=list, init=False)
    """The text and scales of the indicator whose root it is. A changed copy has none."""

    @property
    def inputs(self) -> list["Node"]:
        inputs = [argument for argument in self.arguments if isinstance(argument, Node)]
        return inputs + [each for each in (self.restart, self.when) if each is not None]

    @property
    def parameters(self) -> tuple[Any, ...]:
        return tuple(argument for argument in self.arguments if not isinstance(argument, Node))

    @property
    def title(self) -> str:
        return self.name.lstrip("_")

    @property
    def formula(self) -> str:
        """The steps as text. It names an indicator that has no call, and any in version 1."""
        texts: dict[Node, str] = {}
        for node in in_order(self):
            arguments = [texts[a] if isinstance(a, Node) else describe(a) for a in node.arguments]
            text = f"{node.name}({', '.join(arguments)})" if node.function else node.name
            texts[node] = shortened(node.was.format(*arguments) if node.was else text)
        return texts[self]

    def on(self, others: Callable[["Node"], "Node"]) -> "Node":
        """Return the same step, with each input replaced by `others(input)`."""
        arguments = tuple(others(a) if isinstance(a, Node) else a for a in self.arguments)
        restart, when = (each and others(each) for each in (self.restart, self.when))
        return replace(self, arguments=arguments, restart=restart, when=when)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"function": picklable(self.function)}
        if hasattr(self.origin, "stand_ins"):  # it was made by `@indicator`
            state |= self.origin.stand_ins(self)
        return state


def in_order(root: Node) -> list[Node]:
    """Return every node under `root` once, each after its inputs."""
    return depth_first(root, lambda node: node.inputs)


def field_names(root: Node) -> list[str]:
    """Return the fields that `root` reads: open, high, low and close first, in that order."""
    names = dict.fromkeys(node.name for node in in_order(root) if node.function is None)
    return [name for name in PRICE_FIELDS if name in names] + [
        name for name in names if name not in PRICE_FIELDS
    ]


def is_across(root: Node) -> bool:
    """Return whether a symbol's value of `root` depends on other symbols."""
    return any(map(is_cross_section, in_order(root)))


def is_cross_section(node: Node) -> bool:
    return bool(getattr(node.function, "across_symbols", False))


def needs_ends(node: Node) -> bool:
    """Return whether the node reads the field `end`, and takes no bar's stamp in its place."""
    return getattr(node.function, "needs_ends", False) is True and any(
        each.function is None and each.name == "end" for each in node.inputs
    )


def check_bound(node: Node) -> None:
    if node.unbound:
        raise ParameterError(node.unbound)


def rebuild(root: Node, change: Callable[[Node], Node]) -> Node:
    """Return a copy of the graph, with `change` applied to each node after its inputs."""
    rebuilt: dict[Node, Node] = {}
    for node in in_order(root):
        rebuilt[node] = change(node.on(rebuilt.__getitem__) if node.function else node)
    return rebuilt[root]


def shortened(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[:60]}...{hashlib.sha256(text.encode()).hexdigest()[:16]})"
