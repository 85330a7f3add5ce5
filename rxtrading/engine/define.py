"""Making indicators: from a step, or from several others under their names."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from rxtrading.core.errors import ParameterError
from rxtrading.core.text import describe, describe_call
from rxtrading.core.time import TIME_FIELDS
from rxtrading.engine import arithmetic
from rxtrading.engine.expression import (
    Indicator,
    Operand,
    argument_of,
    as_indicator,
    close,
    graph_of,
    node_of,
    scale_of,
)
from rxtrading.engine.graph import PRICE_FIELDS, Node, field_names, in_order, rebuild

Step = Callable[..., tuple[Any, Any]]
_Maker = TypeVar("_Maker", bound=Callable[..., Indicator])

_OTHER_FIELDS = ("open", "high", "low", "volume")


def indicator(
    *,
    start: Any = None,
    inputs: Indicator | str | Sequence[Indicator | str] | None = None,
    warmup: int | Callable[..., int] = 0,
    outputs: Sequence[str] = (),
    price: bool | Sequence[str] = False,
) -> Callable[[Step], Callable[..., Indicator]]:
    """Turn `step(state, *inputs, *parameters) -> (state, output)` into an indicator's maker.

    >>> @indicator(start=0.0)
    ... def peak(highest, price):
    ...     highest = max(highest, price)
    ...     return highest, highest
    >>> peak().over([3, 5, 4])
    [3.0, 5.0, 5.0]

    The step may update the state that it is given, and touches nothing else. It is not called
    while an input is missing.

    Args:
        start: The first state, copied for each symbol, or a function that makes it from any of
            the step's parameters, which it names: `lambda period: deque(maxlen=period)`.
        inputs: What the step reads after its state: by default the close. Its further arguments
            are parameters.
        warmup: How many of the first outputs to hold back, or a function as for `start`.
        outputs: Names for the parts of an output that is a tuple.
        price: Whether charts draw it on its input's axis, as an average; or which outputs.
    """
    read = close if inputs is None else inputs
    sources = [read] if isinstance(read, Indicator | str) else read
    inputs_read = list(map(as_indicator, sources))
    input_nodes = _with_ports(list(map(node_of, inputs_read)))
    names = tuple(outputs)
    if not input_nodes:
        raise ParameterError("an indicator needs at least one input")

    def decorate(step: Step) -> Callable[..., Indicator]:
        signature = _parameters_of(step, len(input_nodes))
        if inputs is None:
            _check_reads_the_close(step)
        positional, name = _all_positional(step), _name_with_closure(step)
        origin = object()

        @wraps(step)
        def make(*args: Any, **kwargs: Any) -> Indicator:
            try:
                bound = signature.bind(*args, **kwargs)
            except TypeError as error:
                raise ParameterError(f"{step.__name__}{signature}: {error}") from None
            bound.apply_defaults()
            parameters = {key: _plain(value) for key, value in bound.arguments.items()}
            if any(isinstance(value, Indicator) for value in parameters.values()):
                raise ParameterError(f"give an indicator its input with {step.__name__}().of(...)")
            fresh = _given(start, parameters)
            try:
                fresh()
                held_back = _given(warmup, parameters)()
            except (TypeError, ValueError) as error:
                raise ParameterError(f"{step.__name__}{bound.args}: {error}") from error
            node = Node(name, positional, (*input_nodes, *parameters.values()), fresh, origin)
            if names:
                node = Node("named", arithmetic.namer(names), (node,))
            text = describe_call(name.lstrip("_"), *parameters.values())
            if inputs is not None:
                text = describe_call(f"{text}.of", *inputs_read)
            scales = _scales(price, names, scale_of(inputs_read[0]))
            return Indicator(node, names, text, scales).skip(held_back)

        make.__signature__ = signature  # type: ignore[attr-defined]
        make._not_an_operator = Indicator._not_an_operator  # type: ignore[attr-defined]
        return make

    return decorate


def built_in(*, price: bool | Sequence[str] = False) -> Callable[[_Maker], _Maker]:
    """Mark a maker of ours, so that saved state and messages know its indicators by the call.

    Args:
        price: Whether it is on the scale of its input, as an average is; or which outputs are.
    """

    def decorate(make: _Maker) -> _Maker:
        @wraps(make)
        def named(*args: Any, **kwargs: Any) -> Indicator:
            made = make(*args, **kwargs)
            bound = inspect.signature(make).bind(*args, **kwargs)
            bound.apply_defaults()
            # Options at their default are left out, so that a new one changes no old text.
            usual = make.__kwdefaults__ or {}
            options = {
                key: _plain(value)
                for key, value in bound.kwargs.items()
                if key not in usual or repr(value) != repr(usual[key])
            }
            text = describe_call(make.__name__, *map(_plain, bound.args), **options)
            node, scales = graph_of(made), made._scales
            if not any(isinstance(each, Indicator) for each in bound.arguments.values()):
                node = _as_one_step(node)
            if price:
                read = [name for name in field_names(node) if name in PRICE_FIELDS] or ["close"]
                scales = _scales(price, made.output_names, {read[-1]: 1.0})
            return Indicator(node, made.output_names, text, scales)

        named._not_an_operator = Indicator._not_an_operator  # type: ignore[attr-defined]
        return named  # type: ignore[return-value]

    return decorate


def _as_one_step(root: Node) -> Node:
    """A built-in that behaves as one step would, however many it is made of.

    It passes over an event that lacks any of its inputs, so that its parts stay in phase, and its
    conditions wait for both their sides, so that it has no value before its warm-up is over.
    """
    nodes = in_order(root)
    fields = {n.name: n for n in nodes if n.function is None and n.name not in TIME_FIELDS}
    read: dict[Node, set[str]] = {}
    for node in nodes:
        own = set() if node.function else fields.keys() & {node.name}
        read[node] = own.union(*(read[each] for each in node.inputs))
    if not any(node.lenient or (node.fresh and read[node] != fields.keys()) for node in nodes):
        return root
    gates = _gates(fields)
    own_gates = set(gates.values())

    def changed(node: Node) -> Node:
        if node.function is None:
            return gates.get(node.name, node)
        if node.function is arithmetic.gate and own_gates.issuperset(node.inputs):
            return node.inputs[0]  # of a built-in within this one
        is_logic = node.function is arithmetic.both or node.function is arithmetic.either
        return replace(node, lenient=False) if is_logic else node

    return rebuild(root, changed)


def in_phase(*fields: Indicator) -> list[Indicator]:
    """Each of these fields, with no value where any of them has none."""
    gates = _gates({node.name: node for node in map(node_of, fields)})
    return [Indicator(node) for node in gates.values()]


def _gates(fields: dict[str, Node]) -> dict[str, Node]:
    if len(fields) == 1:
        return fields
    gates = {}
    for name, field in fields.items():
        others = (fields[other] for other in sorted(fields) if other != name)
        gates[name] = Node(name, arithmetic.gate, (field, *others), finite=True, was="{0}")
    return gates


def formerly(made: Indicator, was: str) -> Indicator:
    """Return `made` with the text that its last step has beside state of version 1."""
    node = replace(graph_of(made), was=was)
    return Indicator(node, made.output_names, repr(made), made._scales)


def outputs(**named: Operand) -> Indicator:
    """Several indicators as one, whose output is a named tuple once all of them exist.

    >>> outputs(now=close, before=close.lag()).over([1, 2])
    [None, Outputs(now=2.0, before=1.0)]

    One that has several outputs itself gives each: `m=macd()` gives `m_signal` and so on.
    """
    flat: list[tuple[str, Operand]] = []
    for name, each in named.items():
        several = each.output_names if isinstance(each, Indicator) else ()
        flat += [(f"{name}_{part}", each[part]) for part in several] or [(name, each)]  # type: ignore[index]
    names, arguments = tuple(name for name, _ in flat), tuple(argument_of(x) for _, x in flat)
    if not any(isinstance(argument, Node) for argument in arguments):
        raise ParameterError("outputs takes at least one indicator")
    node = Node("outputs", arithmetic.gatherer(names), arguments)
    return Indicator(node, names, describe_call("outputs", **named), [scale_of(x) for _, x in flat])


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _scales(price: bool | Sequence[str], names: tuple[str, ...], scale: Any) -> tuple[Any, ...]:
    chosen = price if isinstance(price, Sequence) else (names or [""]) if price else ()
    return tuple(scale if name in chosen else {} for name in names or [""])


def _with_ports(nodes: list[Node]) -> list[Node]:
    """Number a step's fields if it reads one twice, so that `of` can tell them apart."""
    if any(node.function for node in nodes) or len({node.name for node in nodes}) == len(nodes):
        return nodes
    return [replace(node, port=place) for place, node in enumerate(nodes)]


def _parameters_of(step: Step, input_count: int) -> inspect.Signature:
    arguments = list(inspect.signature(step).parameters.values())
    if len(arguments) <= input_count or any(
        argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD) for argument in arguments
    ):
        raise ParameterError(
            f"{step.__name__} must take its state, then {input_count} input(s), "
            "then any parameters, each by name"
        )
    return inspect.Signature(arguments[1 + input_count :])


def _check_reads_the_close(step: Step) -> None:
    """Refuse a step whose arguments are named as if the names chose the fields."""
    _, first, *rest = inspect.signature(step).parameters.values()
    names = [
        each.name.rstrip("_")
        for each in (first, *rest)
        if each is first or each.default is each.empty
    ]
    if misleading := [name for name in names if name in _OTHER_FIELDS]:
        fields = [name if name in _OTHER_FIELDS else "close" for name in names[:1]]
        fields += [name for name in names[1:] if name in (*_OTHER_FIELDS, "close")]
        raise ParameterError(
            f"{step.__name__} has an argument named {misleading[0]}, but a step reads only the "
            f"close unless it is told: write @indicator(inputs={fields}), "
            'or inputs="close" if that is meant'
        )


def _all_positional(step: Step) -> Step:
    """`step`, taking even its keyword-only parameters by position, as the runners pass them."""
    code = step.__code__
    if not code.co_kwonlyargcount:
        return step
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return FunctionType(code, step.__globals__, closure=step.__closure__)


def _name_with_closure(step: Step) -> str:
    """Numbers that a step has captured are parameters too, as far as saved state goes."""
    captured = [cell.cell_contents for cell in step.__closure__ or ()]
    numbers = [describe(value) for value in captured if isinstance(value, int | float)]
    return f"{step.__name__}[{', '.join(numbers)}]" if numbers else step.__name__


def _given(recipe: Any, parameters: dict[str, Any]) -> Callable[[], Any]:
    """A function that gives a fresh copy of `recipe`, or calls it with the parameters it names."""
    if not callable(recipe):
        if isinstance(recipe, int | float | None) or (
            type(recipe) is tuple and all(isinstance(part, int | float) for part in recipe)
        ):
            return partial(copy.copy, recipe)
        return partial(copy.deepcopy, recipe)
    try:
        wanted = list(inspect.signature(recipe).parameters)
    except ValueError:  # built-in types such as dict have no signature
        wanted = []
    return partial(recipe, **{name: parameters[name] for name in wanted if name in parameters})
