"""Market ticks to bars, indicators, patterns and alerts, on RxPY.

The public names are those of `__init__.pyi`, each loaded when it is first used, and those in
`__all__` of `rxtrading.indicators`, `rxtrading.patterns` and `rxtrading.challenger`. Every other
module is private.
"""

import lazy_loader

from rxtrading.core.system import forks as _forks  # noqa: F401  # a fork must wait for a compiler

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("indicators", "patterns")]
