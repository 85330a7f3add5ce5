"""The making of indicators: from a step, or from several others under their names."""

import copy
import inspect
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from types import FunctionType
from typing import Any, Concatenate, ParamSpec, TypedDict, TypeVar, Unpack, overload

import numpy as np

from rxtrading.core.errors import ParameterError
from rxtrading.core.text import describe, describe_call
from rxtrading.core.time import TIME_FIELDS
from rxtrading.engine import arithmetic, hints
from rxtrading.engine.events import AMOUNTS, PRICE_FIELDS
from rxtrading.engine.expression import (
    Indicator,
    Operand,
    argument_of,
    as_indicator,
    close,
    graph_of,
    how_to_apply,
    node_of,
    remade,
    scale_of,
)
from rxtrading.engine.graph import Node, field_names, in_order, rebuild
from rxtrading.engine.pickling import PickledAsCall

Step = Callable[..., tuple[Any, Any]]
Input = Indicator | str

_P = ParamSpec("_P")
_Maker = TypeVar("_Maker", bound=Callable[..., Indicator])
# A maker has the parameters that its step takes after the state and the inputs.
_Result = tuple[Any, Any]
_Makes = Callable[_P, Indicator]
_StepOf1 = Callable[Concatenate[Any, Any, _P], _Result]
_StepOf2 = Callable[Concatenate[Any, Any, Any, _P], _Result]
_StepOf3 = Callable[Concatenate[Any, Any, Any, Any, _P], _Result]
_StepOf4 = Callable[Concatenate[Any, Any, Any, Any, Any, _P], _Result]
_StepOf5 = Callable[Concatenate[Any, Any, Any, Any, Any, Any, _P], _Result]

_OTHER_FIELDS = ("open", "high", "low", "volume")
_PLAIN = frozenset({int, float, str, bool, type(None)})
_MOST_MODELS = 16  # of each built-in


class _StepOptions(TypedDict, total=False):
    start: Any
    warmup: int | Callable[..., int]
    outputs: Sequence[str]
    price: bool | Sequence[str]


@overload
def indicator(step: _StepOf1[_P], /) -> _Makes[_P]: ...
@overload
def indicator(
    *, inputs: Input | tuple[Input] | None = None, **options: Unpack[_StepOptions]
) -> Callable[[_StepOf1[_P]], _Makes[_P]]: ...
@overload
def indicator(
    *, inputs: tuple[Input, Input], **options: Unpack[_StepOptions]
) -> Callable[[_StepOf2[_P]], _Makes[_P]]: ...
@overload
def indicator(
    *, inputs: tuple[Input, Input, Input], **options: Unpack[_StepOptions]
) -> Callable[[_StepOf3[_P]], _Makes[_P]]: ...
@overload
def indicator(
    *, inputs: tuple[Input, Input, Input, Input], **options: Unpack[_StepOptions]
) -> Callable[[_StepOf4[_P]], _Makes[_P]]: ...
@overload
def indicator(
    *, inputs: tuple[Input, Input, Input, Input, Input], **options: Unpack[_StepOptions]
) -> Callable[[_StepOf5[_P]], _Makes[_P]]: ...
@overload
def indicator(
    *, inputs: Sequence[Input], **options: Unpack[_StepOptions]
) -> Callable[[Step], Callable[..., Indicator]]: ...
def indicator(
    step: Step | None = None,
    /,
    *,
    start: Any = None,
    inputs: Input | Sequence[Input] | None = None,
    warmup: int | Callable[..., int] = 0,
    outputs: Sequence[str] = (),
    price: bool | Sequence[str] = False,
) -> Any:
    """Turn `step(state, *inputs, *parameters) -> (state, output)` into a maker of indicators.

    A step returns `None` as its output while it has no value. Arguments' names do not choose the
    inputs, so `inputs` must be given if one of those is named `open`, `high`, `low` or `volume`.

    To be pickled, a step must be defined at the top of a module, though its options may be lambdas.
    Its results can depend on the platform: Python's `sum` rounds differently from 3.12 on,
    and the last bits of logarithms, powers and trigonometry are those of the C library.

    >>> @indicator(start=0.0)
    ... def peak(highest, price):
    ...     highest = max(highest, price)
    ...     return highest, highest
    >>> peak().over([3, 5, 4])
    [3.0, 5.0, 5.0]

    The step may update the state that it is given, and touches nothing else. It is not called
    while an input is missing. To have it called then, give it `inputs=(x.missing(), x.fill(0))`.

    Args:
        start: The first state, copied for each symbol, or a function that makes it from any of
            the step's parameters, which it names: `lambda period: deque(maxlen=period)`.
        inputs: What the step reads after its state: by default the close. Its further arguments
            are parameters.
        warmup: How many of the first outputs to hold back, or a function as for `start`.
        outputs: Names for the parts of an output that is a tuple.
        price: Whether charts draw it on its input's axis, as an average; or which outputs.
    """
    if isinstance(inputs, Indicator | str):
        inputs = [inputs]
    sources = None if inputs is None else list(map(as_indicator, inputs))
    if sources is not None and not sources:
        raise ParameterError("an indicator needs at least one input")

    def decorate(step: Step) -> Callable[..., Indicator]:
        definition = _Definition(step, start, sources, warmup, tuple(outputs), price)

        @wraps(step)
        def make(*args: Any, **kwargs: Any) -> Indicator:
            return definition.make(args, kwargs)

        vars(make).update(
            __signature__=definition.signature,
            _definition=definition,
            _not_an_operator=hints.NOT_AN_OPERATOR,
        )
        return make

    return decorate if step is None else decorate(step)


@dataclass(eq=False)
class _Definition:
    """A step with the options of its `@indicator`. It is the `origin` of the step's nodes."""

    step: Step
    start: Any
    inputs: list[Indicator] | None
    warmup: int | Callable[..., int]
    outputs: tuple[str, ...]
    price: bool | Sequence[str]

    def __post_init__(self) -> None:
        if not hasattr(self.step, "__code__"):
            raise ParameterError(
                f"@indicator goes on a function, not on {describe(self.step)}: "
                "give its options by name, as in @indicator(start=0.0)"
            )
        self._sources = self.inputs or [close]
        self._input_nodes = _with_ports(list(map(node_of, self._sources)))
        self.signature = _parameters_of(self.step, len(self._sources))
        if self.inputs is None:
            _check_reads_the_close(self.step)
        self._name, self.function = _name_with_closure(self.step), _all_positional(self.step)

    def make(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Indicator:
        """Return the indicator for one call of the maker."""
        name = self.step.__name__
        _refuse_inputs(name, args, kwargs, data=False)  # an array may be a step's weights
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            _refuse_inputs(name, args, kwargs, data=True)
            raise ParameterError(f"{name}{self.signature}: {error}") from None
        bound.apply_defaults()
        parameters = tuple(map(_plain, bound.arguments.values()))
        _refuse_inputs(name, parameters, {}, data=False)  # among the defaults
        fresh = self.supplier(self.start, parameters)
        try:
            fresh()
            warmup = self.supplier(self.warmup, parameters)()
        except (TypeError, ValueError) as error:
            raise ParameterError(f"{name}{bound.args}: {error}") from error
        node = Node(self._name, self.function, (*self._input_nodes, *parameters), fresh, self)
        if self.outputs:
            node = Node("named", arithmetic.namer(self.outputs), (node,))
        text = describe_call(self._name.lstrip("_"), *parameters)
        if self.inputs is not None:
            text = describe_call(f"{text}.of", *self.inputs)
        scales = _scales(self.price, self.outputs, scale_of(self._sources[0]))
        return Indicator(node, self.outputs, text, scales).skip(warmup)

    def supplier(self, option: Any, parameters: tuple[Any, ...]) -> Callable[[], Any]:
        """Return a function that copies `option`, or calls it with the parameters that it names."""
        if not callable(option):
            if isinstance(option, int | float | None) or (
                type(option) is tuple and all(isinstance(part, int | float) for part in option)
            ):
                return partial(copy.copy, option)
            return partial(copy.deepcopy, option)
        try:
            wanted = list(inspect.signature(option).parameters)
        except ValueError:  # built-in types such as dict have no signature
            wanted = []
        named = dict(zip(self.signature.parameters, parameters, strict=True))
        return partial(option, **{name: named[name] for name in wanted if name in named})

    def stand_ins(self, node: Node) -> dict[str, Any]:
        """Return what to pickle for the fields of `node` that came from this definition.

        The maker has taken the step's name in its module, so `pickle` finds the step through it.
        """
        maker: Any = sys.modules.get(self.step.__module__)
        for name in self.step.__qualname__.split("."):
            maker = getattr(maker, name, None)
        is_found = getattr(maker, "_definition", None) is self
        origin = PickledAsCall(getattr, maker, "_definition") if is_found else self
        start = PickledAsCall(getattr, origin, "start")
        return {
            "origin": origin,
            "function": PickledAsCall(getattr, origin, "function"),
            "fresh": PickledAsCall(_Definition.supplier, origin, start, node.parameters),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        options = self.start, self.inputs, self.warmup, self.outputs, self.price
        return _Definition, (self.step, *options)


def built_in(
    *, price: bool | Sequence[str] = False, takes_inputs: bool = False
) -> Callable[[_Maker], _Maker]:
    """Mark a maker of ours, so that saved state and messages name its indicators by the call.

    Args:
        price: Whether it is on the scale of its input, as an average is; or which outputs are.
        takes_inputs: Whether its inputs are arguments, as those of `where` are, and not for `of`.
    """

    def decorate(make: _Maker) -> _Maker:
        signature, defaults = inspect.signature(make), make.__kwdefaults__ or {}

        models: dict[Hashable, Indicator] = {}

        @wraps(make)
        def named(*args: Any, **kwargs: Any) -> Indicator:
            # To make the graph anew would take longer than `compute` does on a short series.
            if not _PLAIN.issuperset(map(type, (*args, *kwargs.values()))):
                return make_named(args, kwargs)
            if (model := models.get(key := repr((args, kwargs)))) is not None:
                return remade(model, partial(make_named, args, kwargs))
            if len(models) >= _MOST_MODELS:
                models.clear()
            return models.setdefault(key, make_named(args, kwargs))

        def make_named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Indicator:
            if not takes_inputs:
                _refuse_inputs(make.__name__, args, kwargs, data=True)
            made = make(*args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            # Options at their default are left out, so that a new one changes no old text.
            options = {
                key: _plain(value)
                for key, value in bound.kwargs.items()
                if key not in defaults or repr(value) != repr(defaults[key])
            }
            text = describe_call(make.__name__, *map(_plain, bound.args), **options)
            node, scales = graph_of(made), made._scales
            if not takes_inputs:
                node = _as_one_step(node)
            if price:
                read = [name for name in field_names(node) if name in PRICE_FIELDS] or ["close"]
                scales = _scales(price, made.output_names, {read[-1]: 1.0})
            return Indicator(node, made.output_names, text, scales)

        vars(named).update(_not_an_operator=hints.NOT_AN_OPERATOR)
        return named  # type: ignore[return-value]

    return decorate


def _refuse_inputs(name: str, args: Sequence[Any], kwargs: dict[str, Any], *, data: bool) -> None:
    """Refuse a stream or an indicator among a maker's arguments, and with `data` a series too."""

    def is_input(value: Any) -> bool:
        is_data = hints.is_data(value) or (type(value) is str and value in AMOUNTS)
        return isinstance(value, Indicator) or hints.is_stream(value) or (data and is_data)

    options = {key: value for key, value in kwargs.items() if not isinstance(value, Indicator)}
    inputs = [*filter(is_input, args), *(kwargs[key] for key in kwargs if key not in options)]
    if inputs:
        call = describe_call(name, *(each for each in args if not is_input(each)), **options)
        raise ParameterError(f"{name} takes only its parameters: {how_to_apply(call, inputs)}")


def _as_one_step(root: Node) -> Node:
    """Return a built-in's graph, changed to behave as one step, however many it is made of.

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
    """Return each of these fields, with no value where any of them has none."""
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
    """Join several indicators into one, whose output is a named tuple once all of them exist.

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
            f"close by default: write @indicator(inputs={fields}), "
            'or inputs="close" if that is meant'
        )


def _all_positional(step: Step) -> Step:
    """Return `step`, taking even its keyword-only parameters by position."""
    code = step.__code__
    if not code.co_kwonlyargcount:
        return step
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return FunctionType(code, step.__globals__, closure=step.__closure__)


def _name_with_closure(step: Step) -> str:
    """Return the step's name with the numbers in its closure, which saved state must match."""
    captured = [cell.cell_contents for cell in step.__closure__ or ()]
    numbers = [describe(value) for value in captured if isinstance(value, int | float)]
    return f"{step.__name__}[{', '.join(numbers)}]" if numbers else step.__name__
