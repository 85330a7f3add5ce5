"""The functions of `_bars_kernel`, compiled. Importing this module loads numba."""

from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from rxtrading.core.system.compiled import kernel, subroutine
from rxtrading.operators.bars import _bars_kernel


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        number = ir.IntType(32)
        address = builder.bitcast(arguments[0], ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(fetch, [address, number(0), number(3), number(1)])  # read, keep, data

    return types.void(record), generate


for _function in vars(_bars_kernel).values():
    if _function is _bars_kernel._prefetch:
        overload(_function)(lambda record: lambda record: _prefetch(record))
    elif isinstance(_function, FunctionType) and _function.__module__.startswith("rxtrading"):
        subroutine(_function)

fold_ticks = kernel(_bars_kernel.fold_ticks)
fold_bars = kernel(_bars_kernel.fold_bars)
close_due = kernel(_bars_kernel.close_due)
