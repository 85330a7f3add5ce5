"""A loop wrapped as a built-in function of one row, since a call through ctypes is too slow."""

import ctypes
import math
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from numpy.typing import NDArray

from rxtrading.engine.compiler import ir, machine
from rxtrading.engine.compiler.classes import is_record
from rxtrading.engine.compiler.emitter import Emitter, double, integer, real
from rxtrading.engine.compiler.shapes import FLOAT, FLOATS, Record, Type, without

_PYTHON_API = ("Py_NewRef", "PyFloat_FromDouble", "PyType_GenericAlloc", "PyTuple_SetItem")
# The function's `self` is the bytes of these addresses, and then that of each input.
_ADDRESSES = (
    "loop",
    "arguments",
    "output",
    "record",
    "float",
    "None",
    "NotImplemented",
    *_PYTHON_API,
)
_METH_FASTCALL = 0x80
_BODY = object.__basicsize__  # an object has its type just before, and a float its value here
_TUPLES_KEEP_A_HASH = tuple.__basicsize__ > _BODY + 8  # from Python 3.14


def returns_output(output: Type) -> bool:
    """Return whether the function returns an output of this type itself, and not `None`."""
    record = without(output)
    if isinstance(record, Record):
        return is_record(record.cls) and set(record.items) == {FLOAT}
    return output == FLOATS


def row_function(
    kernel: machine.Kernel,
    arguments: NDArray[Any],
    inputs: Sequence[NDArray[Any]],
    output: NDArray[Any],
    type_: Type,
) -> Callable[..., Any]:
    """Return a function that runs the loop on one row: a float or `None` for each of `inputs`.

    It does not check the number of its arguments, and returns `NotImplemented` if the loop
    deoptimises. The caller must keep the arrays alive.
    """
    record = without(type_)
    objects = (getattr(record, "cls", None), float, None, NotImplemented)
    addresses = [
        *(_address(kernel), arguments.ctypes.data, output.ctypes.data, *map(id, objects)),
        *(_address(getattr(ctypes.pythonapi, name)) for name in _PYTHON_API),
        *(each.ctypes.data for each in inputs),
    ]
    width = None if not returns_output(type_) else len(getattr(record, "items", ()))
    pointer, any_object = ctypes.c_void_p, ctypes.py_object
    new = ctypes.PYFUNCTYPE(any_object, pointer, any_object, pointer)(
        ("PyCFunction_NewEx", ctypes.pythonapi)
    )
    packed = struct.pack(f"{len(addresses)}P", *addresses)
    return new(_definition(len(inputs), width), packed, None)  # type: ignore[no-any-return]


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


@cache
def _definition(input_count: int, width: int | None) -> Any:
    """Return a `PyMethodDef`. It is cached, since it must outlive the functions made from it."""
    function = machine.compiled(_Wrapper(input_count, width).text())
    return (ctypes.c_void_p * 4)(_address(_NAME), _address(function), _METH_FASTCALL, None)


_NAME = ctypes.c_char_p(b"row")


class _Wrapper:
    """The function's text. `width` counts the output tuple's floats, and is 0 for one float."""

    def __init__(self, input_count: int, width: int | None) -> None:
        self._code = code = Emitter()
        self._addresses = self._at("%self", bytes.__basicsize__ - 1)
        for at in range(input_count):
            self._unbox(at)
        code.guard(code.op("icmp ne", self._call("loop", self._get("arguments")), 0))
        output = self._at(self._get("output"))
        if width == 0:
            (cell,) = code.read(output, FLOAT).cells
            code.branch(code.op("fcmp ord", cell, "0.0"), "$some", "$none")
            code.begin("$some")
            code.effect("return", self._boxed(cell))
        elif width:
            code.branch(code.op("icmp eq", code.word(output), 0), "$some", "$none")
            code.begin("$some")
            self._return_tuple(output, width)
        else:
            code.jump("$none")
        for label, name in (("$none", "None"), (ir.DEOPT, "NotImplemented")):
            code.begin(label)
            code.effect("return", self._call("Py_NewRef", self._get(name)))

    def text(self) -> str:
        head = "i64 @LOOP(i64 %self, i64* %values, i64 %count) nounwind"
        return ir.module_text({head: self._code.blocks})

    def _at(self, address: str, offset: int = 0) -> str:
        code = self._code
        return code.op("inttoptr", code.op("add", address, offset))

    def _get(self, name: str) -> str:
        return self._code.word(self._addresses, _ADDRESSES.index(name))

    def _call(self, name: str, *cells: str, slot: str = "i64") -> str:
        return self._code.op(f"invoke {slot}", self._get(name), *cells)

    def _boxed(self, cell: str) -> str:
        return self._call("PyFloat_FromDouble", cell, slot="double")

    def _unbox(self, at: int) -> None:
        code, value = self._code, self._code.word("%values", at)
        cell = self._at(code.word(self._addresses, len(_ADDRESSES) + at))
        code.write(cell, real(double(math.nan)))
        present, onward = code.label(), code.label()
        code.branch(code.op("icmp ne", value, self._get("None")), present, onward)
        code.begin(present)
        body = self._at(value, _BODY)
        code.guard(code.op("icmp eq", code.word(body, -1), self._get("float")))
        code.write(cell, code.read(body, FLOAT))
        code.jump(onward)
        code.begin(onward)

    def _return_tuple(self, output: str, width: int) -> None:
        code, made = self._code, self._call("PyType_GenericAlloc", self._get("record"), str(width))
        code.branch(code.op("icmp ne", made, 0), "$fill", "$filled")
        code.begin("$fill")
        if _TUPLES_KEEP_A_HASH:
            code.write(self._at(made, _BODY + 8), integer("-1"))
        for at in range(width):
            (cell,) = code.read(code.address(output, 1 + at), FLOAT).cells
            self._call("PyTuple_SetItem", made, str(at), self._boxed(cell))
        code.jump("$filled")
        code.begin("$filled")
        code.effect("return", made)
